"""Hand out a portfolio's entries, so that workers neither wait for the same front ends nor fail at them twice."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autobayes.search.candidates import Candidate
from autobayes.search.hyperparameters import Point
from autobayes.store.records import Trial


class Portfolio:
    """Entries are of one kind if they fit the same model to the same front ends. The first does the shared work."""

    def __init__(self, points: Sequence[Point], earlier: Sequence[Trial] = ()) -> None:
        """Each `earlier` trial stands for the first entry whose settings it has."""
        self._points = list(points)
        for settings in ({"graph": trial.graph} | trial.settings for trial in earlier):
            if tried := next((point for point in self._points if point.items() <= settings.items()), None):
                self._points.remove(tried)
        self._under_way: set[str] = set()
        self._done: set[str] = set()
        self._too_slow: set[str] = set()

    def candidates(self, draw: Callable[[Point], Candidate]) -> Iterator[Candidate]:
        """In order, but those of a kind whose first is under way come last, and those too slow are dropped."""
        for may_wait in (False, True):
            for point in list(self._points):
                if (kind := _kind_of(candidate := draw(point))) in self._under_way and not may_wait:
                    continue
                self._points.remove(point)
                if kind not in self._too_slow:
                    yield candidate

    def begun(self, candidate: Candidate) -> None:
        if candidate.recipe.preprocessing.front_ends and "optimizer" not in candidate.point:
            self._under_way |= {_kind_of(candidate)} - self._done

    def observe(self, trial: Trial) -> None:
        if (kind := _kind(trial.recipe["preprocessing"], trial.model)) in self._under_way:
            self._under_way.remove(kind)
            (self._too_slow if trial.starved else self._done).add(kind)


def _kind_of(candidate: Candidate) -> str:
    return _kind(candidate.recipe.preprocessing.model_dump(mode="json"), candidate.model)


def _kind(preprocessing: dict[str, Any], model: str) -> str:
    return repr((preprocessing, model))
