"""Columns from which the label can be read off, alone or together. They may have been derived from it."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from autobayes.parsing.labels import Codes

_MOST_ROWS, _FEWEST_ROWS, _SCREENED_CELLS = 1500, 64, 2**19
_MOST_VALUES, _MOST_CANDIDATES, _MOST_TOGETHER = 32, 16, 6
_FOLDS = 5


def find_giveaways(x: NDArray[np.float32], places: Mapping[str, range], y: Codes, groups: Codes) -> list[list[str]]:
    """Each set of columns that tells the label in all but one row in fifty. `places` says where each lies in `x`."""
    rows = np.flatnonzero(y >= 0)
    rows = np.random.default_rng(0).choice(rows, min(len(rows), _MOST_ROWS), replace=False)
    y, folds = y[rows], np.unique(groups[rows], return_inverse=True)[1] % _FOLDS
    guessing = len(y) - np.bincount(y).max()
    bits = -np.log2(np.bincount(y)[y] / len(y)).sum()
    if bits < 8 + np.log2(len(places) * len(y) ** 3):  # So plain a label, some column would tell by chance.
        return []
    allowed = max(1, min(len(y) // 50, int(guessing) // 10))
    names = _promising(x, places, rows, y)
    columns = {name: _one_value(x[rows, places[name].start : places[name].stop]) for name in names}
    codes = {name: np.unique(values, return_inverse=True)[1] for name, values in columns.items()}
    few = {name: c for name, c in codes.items() if len(places[name]) > 1 or c.max() < _MOST_VALUES}

    alone = [name for name in names if _runs(columns[name][:, None], y)[0] <= len(np.unique(y)) + 2]
    alone += [name for name, c in few.items() if name not in alone and _missed(c, y, folds) <= allowed]
    rest = sorted((name for name in few if name not in alone), key=lambda name: _impurity(few[name], y))
    together = _together({name: few[name] for name in rest[:_MOST_CANDIDATES]}, y, folds, allowed)
    in_order = [name for name in names if name in together]
    return [[name] for name in alone] + [in_order] * bool(together)


def _promising(x: NDArray[np.float32], places: Mapping[str, range], rows: Codes, y: Codes) -> list[str]:
    """Text, the columns that sort the label best, and the best of those with few values."""
    single = [name for name, place in places.items() if len(place) == 1]
    most = max(_FEWEST_ROWS, _SCREENED_CELLS // max(1, len(single)))
    values = x[np.ix_(rows[:most], np.array([places[name].start for name in single], np.int64))]
    order = np.argsort(_runs(values, y[:most]), kind="stable")
    has_few = (np.diff(np.sort(values, 0), axis=0) > 0).sum(0) < min(_MOST_VALUES, len(values) / 4)
    chosen = {single[i] for i in (*order[:_MOST_CANDIDATES], *order[has_few[order]][: 2 * _MOST_CANDIDATES])}
    chosen.update([name for name, place in places.items() if len(place) > 1][:200])
    return [name for name in places if name in chosen]


def _one_value(encoded: NDArray[np.float32]) -> NDArray[np.float32]:
    """A number, or the place of a category."""
    return encoded[:, 0] if encoded.shape[1] == 1 else encoded @ np.arange(1, encoded.shape[1] + 1, dtype=np.float32)


def _runs(values: NDArray[np.float32], y: Codes) -> Codes:
    """Into how many stretches of one class each column sorts the rows, which come in random order."""
    return np.asarray(1 + np.count_nonzero(np.diff(y[np.argsort(values, 0)], axis=0), axis=0))


def _impurity(cells: Codes, y: Codes) -> float:
    """Gini's, with each row left out of its own cell, so that many small cells are no gain."""
    keys, counts = np.unique(cells * (y.max() + 1) + y, return_counts=True)
    sizes = np.bincount(cells)[keys // (y.max() + 1)]
    return float(len(y) - (counts * (counts - 1) / np.maximum(sizes - 1, 1)).sum())


def _missed(cells: Codes, y: Codes, folds: Codes) -> int:
    """The rows that a table of each cell's commonest class gets wrong, when it is made from other groups."""
    missed, n_classes = 0, y.max() + 1
    for fold in range(_FOLDS):
        keys, counts = np.unique((cells * n_classes + y)[folds != fold], return_counts=True)
        cell, answer = np.divmod(keys[np.argsort(counts)], n_classes)
        table = np.full(cells.max() + 1, -1)
        table[cell] = answer
        missed += int((table[cells] != y)[folds == fold].sum())
    return missed


def _together(codes: Mapping[str, Codes], y: Codes, folds: Codes, allowed: int) -> list[str]:
    """From the best pair on, add the column that helps most until the label is told."""

    def cells_of(names: list[str]) -> Codes:
        cells = np.zeros(len(y), np.int64)
        for name in names:
            cells = cells * (codes[name].max() + 1) + codes[name]
        return cells if cells.max() < 2**12 else np.unique(cells, return_inverse=True)[1]

    candidates = [list(pair) for pair in combinations(codes, 2)]
    while candidates and len(candidates[0]) <= _MOST_TOGETHER:
        best = min(candidates, key=lambda names: _impurity(cells_of(names), y))
        if _missed(cells_of(best), y, folds) <= allowed:
            for name in list(best):  # An early choice may be needless in the end.
                if _missed(cells_of(fewer := [other for other in best if other != name]), y, folds) <= allowed:
                    best = fewer
            return best
        candidates = [[*best, name] for name in codes if name not in best]
    return []
