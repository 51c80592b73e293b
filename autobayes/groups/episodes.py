"""Ways in which a new group is met. Validation plays each on held-out groups."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from autobayes.data.splits import Indices
from autobayes.groups.gate import SUPPORT_ROWS
from autobayes.tasks.metric import Labels
from autobayes.tasks.task import Task

_NONE = np.arange(0)
_SCORED_ROWS = 96


class Episode(NamedTuple):
    """Places among one group's rows."""

    unlabelled: Indices
    labelled: Indices
    scored: Indices


@dataclass(frozen=True)
class Recorded:
    """One group's labels, in recorded order."""

    task: Task
    y: Labels
    strata: Indices
    rng: np.random.Generator
    overlap: int = 0
    """The windows to each side with which a window shares samples."""

    @property
    def rows(self) -> Indices:
        return np.arange(len(self.y))

    def some(self, rows: Indices, most: int) -> Indices:
        return self.rng.permutation(rows)[:most]

    def episode(self, unlabelled: Indices, scored: Indices, labelled: Indices = _NONE) -> Episode:
        given_away = labelled[:, None] + np.arange(-self.overlap, self.overlap + 1)
        scored = self.some(np.setdiff1d(scored, given_away), _SCORED_ROWS)
        unlabelled = self.some(np.setdiff1d(unlabelled, labelled), SUPPORT_ROWS)
        return Episode(unlabelled, self.some(labelled, SUPPORT_ROWS), scored)

    def of_classes(self, count: int) -> Indices:
        return self.rows[np.isin(self.strata, self.some(np.unique(self.strata), count))]


class Scenario(NamedTuple):
    name: str
    kind: Literal["unlabelled", "labelled", "awkward"]
    """Awkward ones are those in which adapting must above all do no harm."""
    draw: Callable[[Recorded], Episode]
    importance: float = 1.0
    regret: float = 0.0
    """How much more a setback counts than a gain. It is high where one group's luck is another's ruin."""
    can_mislead: bool = True
    """If so, adapting must be shown harmless. Several labels seldom do, and pay most in the rare hard group."""


def _all_rows(group: Recorded) -> Episode:
    return Episode(group.rows, _NONE, group.rows)


def _random_rows(count: int, group: Recorded) -> Episode:
    return group.episode(group.some(group.rows, count), group.rows)


def _first(share: float, group: Recorded) -> Episode:
    return group.episode(*np.split(group.rows, [round(share * len(group.y))]))


def _first_half_for_all(group: Recorded) -> Episode:
    return group.episode(group.rows[: len(group.y) // 2], group.rows)


def _skewed(group: Recorded) -> Episode:
    common = group.of_classes(1)
    rows = np.r_[common, group.some(np.setdiff1d(group.rows, common), len(common) // 4)]
    return group.episode(rows, rows)


def _some_classes(share: float, group: Recorded) -> Episode:
    return group.episode(group.of_classes(max(1, int(share * len(np.unique(group.strata))))), group.rows)


def _shots(count: int, group: Recorded, *, with_the_rest: bool = False) -> Episode:
    labelled, later = group.task.first_rows(group.y, count, group.rng)
    return group.episode(group.rows if with_the_rest and len(labelled) else _NONE, later, labelled)


def _first_labelled(count: int, group: Recorded) -> Episode:
    labelled, later = np.split(group.rows, [min(count, len(group.y) // 2)])
    return group.episode(_NONE, later, labelled)


ALL_ROWS = Scenario("all rows", "unlabelled", _all_rows, importance=4.0)


def scenarios(task: Task) -> list[Scenario]:
    one_shot = task.shots.format(1)
    return [
        *(Scenario(f"{count} random rows", "unlabelled", partial(_random_rows, count)) for count in (5, 20, 60)),
        ALL_ROWS,
        *(
            Scenario(task.shots.format(count), "labelled", partial(_shots, count), regret=1, can_mislead=count == 1)
            for count in (1, 5, 20)
        ),
        Scenario(f"{one_shot}, among all rows", "awkward", partial(_shots, 1, with_the_rest=True), regret=1),
        Scenario("the first 10 rows, all labelled", "awkward", partial(_first_labelled, 10), regret=1),
        Scenario("the first tenth", "awkward", partial(_first, 0.1)),
        Scenario("the first half", "awkward", partial(_first, 0.5)),
        Scenario("the first half, for all rows", "awkward", _first_half_for_all, regret=4),
        Scenario("80% of one label", "awkward", _skewed),
        Scenario("only one label", "awkward", partial(_some_classes, 0), regret=10),
        Scenario("a third of the labels missing", "awkward", partial(_some_classes, 2 / 3)),
    ]
