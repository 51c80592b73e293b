"""A run's held-out predictions. Its estimate, its report and its table of them all read this."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.ensemble.record import Record
from autobayes.ensemble.weights import RunSample
from autobayes.errors import InputError
from autobayes.evaluation.estimate import estimate, gain
from autobayes.evaluation.results import Estimate
from autobayes.parsing.cells import free_name
from autobayes.parsing.labels import UNKNOWN, Codes
from autobayes.tasks.metric import Labels, Predictions
from autobayes.tasks.objective import Objective


@dataclass(frozen=True)
class HeldOut:
    """One entry for each prediction: of a row or, `per_group`, of a whole group."""

    objective: Objective
    groups: tuple[str, ...]
    sample: RunSample
    per_group: bool = False

    def __post_init__(self) -> None:
        if self.per_group and not self.record.decided:
            raise InputError("The labels differ within groups, so the search made no decision for a whole group.")

    @property
    def record(self) -> Record:
        if not self.sample.record:
            raise InputError(
                "This run does not record its held-out rows. Repeat its search command, which adds them with no "
                "new trials."
            )
        return self.sample.record

    @cached_property
    def _places(self) -> Codes | slice:
        return self.record.decided.first.numpy() if self.per_group and self.record.decided else slice(None)

    @cached_property
    def rows(self) -> Codes:
        """Of the data."""
        return self.record.rows.numpy()[self._places] if self.sample.record else np.arange(len(self.sample.labels))

    @cached_property
    def fold(self) -> Codes:
        return self.record.folds.numpy()[self._places] if self.sample.record else 0 * self.rows

    @cached_property
    def p(self) -> Predictions:
        return (self.record.decided if self.per_group and self.record.decided else self.sample).predictions.numpy()

    @cached_property
    def labelled(self) -> NDArray[np.bool_]:
        return np.asarray(self.objective.task.strata(self.sample.labels.numpy())[self.rows] != UNKNOWN)

    @cached_property
    def scored(self) -> tuple[Labels, Predictions, Codes]:
        """The labels, predictions and units of the entries that have a label."""
        rows = self.rows[self.labelled]
        return self.sample.labels.numpy()[rows], self.p[self.labelled], self.sample.units.numpy()[rows]

    def estimate(self) -> Estimate:
        found = estimate(self.objective, *self.scored, self.groups, self.fold[self.labelled], self.rows[self.labelled])
        return found.model_copy(update={"worst_group": None, "group_range": None}) if self.per_group else found

    def verdicts(self) -> dict[str, Any]:
        """The fields of a summary that follow from these predictions. Where groups were decided, they count."""
        counted = replace(self, per_group=self.record.decided is not None)
        y, p, unit = counted.scored
        return {
            "estimate": counted.estimate(),
            "of_rows": self.estimate() if counted.per_group else None,
            "over_guessing": gain(self.objective, y, p, self.objective.task.guess(y), unit),
        }

    def threshold_for(self, sensitivity: float) -> float:
        return self.objective.task.threshold_for(sensitivity, *self.scored[:2])

    def notes(self) -> list[str]:
        if not (lacking := len(self.sample.labels) - len(self.record.rows.unique())):
            return []
        return [f"{lacking} rows were never held out, such as any of unknown group, so they have no prediction here."]

    def table(self, ood_threshold: float) -> pd.DataFrame:
        """In the order of the repeats, and within each in that of the rows."""
        record, rows, task = self.record, self.rows, self.objective.task
        repeat = pd.Series(rows).groupby(rows).cumcount().to_numpy() + 1
        (_, numbers), *origin = (record.origin[i].restored() for i in range(len(record.origin)))
        nuisances = [record.nuisances[i].restored() for i in range(len(record.nuisances))]
        folds = {"fold": record.fold_names.restored()[1][self.fold]} | ({"repeat": repeat} if repeat.max() > 1 else {})
        answers = {"truth": record.truth.restored()[1][rows]} | task.answers(self.p)
        ood = record.ood.numpy()[rows]
        if self.per_group and record.decided:
            by_group = pd.Series(record.ood.numpy()[record.rows.numpy()]).groupby(record.decided.of_rows.numpy())
            ood, answers["rows"] = by_group.median().to_numpy(), by_group.size().to_numpy()
        else:
            folds, answers = {"row": numbers[rows]} | folds, answers | {name: values[rows] for name, values in origin}
        answers |= {"ood_score": ood, "is_ood": ood > ood_threshold}
        groups: dict[str, Any] = {
            free_name(name, [*folds, *answers]): values[rows]
            for name, values in nuisances[: 1 if self.per_group else None]
        }
        table = pd.DataFrame(groups | folds | answers if self.per_group else folds | groups | answers).infer_objects()
        return table.iloc[np.lexsort((numbers[rows], repeat))].reset_index(drop=True)
