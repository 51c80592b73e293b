"""The folds that an estimate is made on, and those that users bring: a column, or a scikit-learn splitter."""

import hashlib
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autobayes.data.nuisances import Nuisance
from autobayes.errors import InputError, listing
from autobayes.parsing.labels import UNKNOWN, Codes, places_by, sorted_levels

MOST_FOLDS = 2000
"""Over all repeats."""
_NO_ROWS: Codes = np.empty(0, np.int64)


class Fold(NamedTuple):
    name: str
    held: Codes
    """The rows that it predicts."""
    unused: Codes = _NO_ROWS
    """Further rows that it does not train on."""
    searched: int | None = None
    """Its number among the folds that every trial is fitted to, if it is one."""
    apart: bool = False
    """Whether the search's folds take no heed of it, so that it needs a stack of its own."""


def check_count(folds: int) -> None:
    if folds > MOST_FOLDS:
        raise InputError(f"That makes more than {MOST_FOLDS:,} folds, which is the limit. Ask for fewer.")


@dataclass(frozen=True)
class OwnFolds:
    origin: str
    """As in "the column 'site'"."""
    folds: tuple[Fold, ...]

    @classmethod
    def of_column(cls, name: str, cells: "pd.Series[Any]") -> "OwnFolds":
        """A row whose cell is empty is never held out."""
        codes, levels, _ = sorted_levels(cells, fold_case=True)
        check_count(len(levels))
        folds = (Fold(levels[codes[rows[0]]], rows) for rows in places_by(codes) if codes[rows[0]] != UNKNOWN)
        return cls(f"the column {name!r}", tuple(folds))

    @classmethod
    def of_splitter(cls, splitter: Any, x: Any, y: Any, groups: Any) -> "OwnFolds":
        """`splitter` may also be a list of pairs of training and test rows."""
        if isinstance(splitter, type):
            raise InputError(f"`folds` needs a splitter, not its class. Write {splitter.__name__}().")
        origin = type(splitter).__name__ if hasattr(splitter, "split") else "the list of folds"
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # That it ignores the groups.
                pairs: Iterable[Any] = splitter.split(x, y, groups) if hasattr(splitter, "split") else splitter
                folds = [_fold(str(i), len(y), *pair) for i, pair in enumerate(islice(pairs, MOST_FOLDS + 1), 1)]
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(
                f"Cannot get folds from {origin}: {error} `folds` takes a number, 'all', the name of a column, "
                "a scikit-learn splitter, or a list of (train, test) rows."
            ) from None
        check_count(len(folds))
        return cls(origin, tuple(folds))

    def take(self, rows: Codes) -> "OwnFolds":
        place = pd.Index(rows)

        def among(old: Codes) -> Codes:
            return np.asarray((new := place.get_indexer(pd.Index(old)))[new >= 0], np.int64)

        return replace(self, folds=tuple(Fold(f.name, among(f.held), among(f.unused)) for f in self.folds))

    def check_whole(self, groups: Nuisance) -> None:
        sizes = np.bincount(groups.codes + 1)
        for fold in self.folds:
            held, unused = (np.bincount(groups.codes[rows] + 1, minlength=len(sizes)) for rows in fold[1:3])
            if len(split := np.flatnonzero(((held > 0) & (held + unused < sizes))[1:])):
                names = [groups.levels[i] for i in split]
                merged = [f"{alias} and {level}" for alias, level in groups.aliases.items() if level in names]
                raise InputError(
                    f"Fold {fold.name} of {self.origin} splits {groups.name} {listing(names, 3)} between training and "
                    "testing, which would flatter the estimate. "
                    + f"The audit takes {listing(merged, 3)} for one group. "
                    * bool(merged)
                    + f"Keep each {groups.name} in one fold, or declare the split random with --split random "
                    '(split="random").'
                )

    def partition(self, rows: Codes, count: int) -> Codes | None:
        """The fold of each of `count` rows or -1, if each of these `rows` is held out once and trained on otherwise."""
        fold, times = np.full(count, -1), np.zeros(count, np.int64)
        for i, each in enumerate(self.folds):
            fold[each.held] = i
            times[each.held] += 1
        is_partition = (times[rows] == 1).all() and not any(len(each.unused) for each in self.folds)
        return fold if is_partition else None

    @property
    def checksum(self) -> str:
        content = b"|".join(rows.tobytes() for fold in self.folds for rows in (fold.held, fold.unused))
        return f"{len(self.folds)} with checksum {hashlib.sha256(content).hexdigest()[:16]}"


def _fold(name: str, count: int, train: Any, test: Any) -> Fold:
    is_trained, is_held = np.zeros((2, count), bool)
    is_trained[train], is_held[test] = True, True
    if (is_trained & is_held).any():
        raise ValueError(f"fold {name} trains on rows that it tests.")
    return Fold(name, np.flatnonzero(is_held), np.flatnonzero(~is_trained & ~is_held))
