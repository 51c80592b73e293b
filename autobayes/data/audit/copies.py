"""The same rows under two groups. A model that has trained on one group has then seen the other's answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.measurements import spaced
from autobayes.parsing.labels import Codes

_MOST_COPIES = 8
"""A row that occurs more often is a commonplace, such as a blank."""
_HASHED_CELLS, _FEWEST_COLUMNS, _MOST_COLUMNS, _SAMPLE_ROWS = 2**21, 8, 512, 500
_LEAST_SHARE, _LEAST_SHARE_OF_COMMON_ROWS = 0.2, 0.5
_AGREEMENT = 0.8
"""Of the columns, where one was blanked or converted in the copy."""
_FALSE_MERGES, _SCREENED_ROWS = 1e-3, 500_000
_NEAR_ROWS, _DIRECTIONS, _NEARNESS, _FEWEST_NEAR = 2000, 6, 0.1, 5


@dataclass(frozen=True)
class Copies:
    sets: Codes
    """For each group, a number that it shares with those that it has a recording in common with."""
    strays: NDArray[np.bool_]
    """Rows that repeat one of an otherwise unrelated group, or any if there are no groups. A labelled one stays."""

    def __bool__(self) -> bool:
        return bool(self.strays.any() or self.sets.max() < len(self.sets) - 1)


def find_copies(x: NDArray[Any], groups: Codes | None, is_labelled: NDArray[np.bool_]) -> Copies:
    """Two groups are linked when they share a fifth of the smaller one's rows, but for rounding or a few columns.

    Where rows are so plain that they repeat by chance, it takes a half, and far more than other pairs of groups share.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    flat, strays = x.reshape(len(x), -1), np.zeros(len(x), bool)
    owners = np.arange(len(x)) if groups is None else groups
    sets = np.arange(owners.max() + 1)
    columns, is_distinctive = _telling_columns(flat, groups)
    if not len(columns):
        return Copies(sets, strays)
    if len(x) > _SCREENED_ROWS:  # Few large sets have copies, and a slice by value shows that in a moment.
        widest = flat[:, columns[0]]
        edge = np.sort(widest[spaced(len(x), _SAMPLE_ROWS)])[_SAMPLE_ROWS // 2 :][[0, _SAMPLE_ROWS // 20]]
        rows = np.flatnonzero((widest >= edge[0]) & (widest <= edge[1]))
        some = None if groups is None else groups[rows]
        if 0 < len(rows) < len(x) / 2 and not find_copies(flat[rows], some, is_labelled[rows]):
            return Copies(sets, strays)
    values = flat.take(columns, 1).astype(np.float32) + np.float32(0)  # Minus zero becomes zero.
    values[~np.isfinite(values)] = np.nan
    content, pairs = _equal_rows(values, owners >= 0)
    if groups is not None:
        single = np.flatnonzero((np.bincount(content)[content] == 1) & (groups >= 0))
        found = [
            _linked_exactly(pairs, content, groups, is_distinctive=is_distinctive),
            _linked_nearly(values, single, groups),
        ]
        for half in (0, 1) if is_distinctive and len(columns) >= 5 else ():
            alike, candidates = _equal_rows(values[:, half::2], groups >= 0)
            agreeing = candidates[_agreement(values, candidates) >= _AGREEMENT]
            found.append(_linked_exactly(agreeing, alike, groups, is_distinctive=True))
        links = np.concatenate(found)
        graph = coo_array((np.ones(len(links)), tuple(links.T)), (len(sets), len(sets)))
        sets = connected_components(graph, directed=False)[1].astype(np.int64)
    if is_distinctive:
        pairs = pairs[sets[owners[pairs[:, 0]]] != sets[owners[pairs[:, 1]]]]
        first, later = pairs[_agreement(flat, pairs) == 1].T
        strays[np.where(is_labelled[later] & ~is_labelled[first], first, later)] = True
    return Copies(sets, strays)


def _telling_columns(flat: NDArray[Any], groups: Codes | None) -> tuple[Codes, bool]:
    """The most varied columns, best first, and whether they vary so much that no two rows agree in them by chance.

    A column that is constant within each group describes the group, and may differ between two copies.
    """
    rng = np.random.default_rng(0)
    rows = np.sort(rng.choice(len(flat), min(len(flat), _SAMPLE_ROWS), replace=False))
    columns = spaced(flat.shape[1], _MOST_COLUMNS)
    if groups is not None:
        rows = rows[np.argsort(groups[rows], kind="stable")]
    sample = np.nan_to_num(flat[np.ix_(rows, columns)].astype(np.float64), nan=np.inf)
    if groups is not None and (within := np.diff(groups[rows]) == 0).sum() >= 10:
        varies = (sample[1:] != sample[:-1])[within].any(0)
        sample, columns = sample[:, varies], columns[varies]
    ordered, place = np.sort(sample, 0), np.arange(len(rows))[:, None]
    is_new = np.r_[np.ones((1, len(columns)), bool), ordered[1:] != ordered[:-1]]
    agreeing_pairs = (place - np.maximum.accumulate(place * is_new)).sum(0)
    entropy = -np.log((agreeing_pairs + 1) / (len(rows) * (len(rows) - 1) / 2 + 1))
    best = np.argsort(-entropy, kind="stable")[: max(_FEWEST_COLUMNS, _HASHED_CELLS // len(flat))]
    # Columns with few values often imply one another, so they are not counted on.
    is_distinctive = entropy[best][entropy[best] > np.log(16)].sum() > 2 * np.log(len(flat)) + 7
    return columns[best], bool(is_distinctive)


def _equal_rows(values: NDArray[np.float32], counted: NDArray[np.bool_]) -> tuple[Codes, Codes]:
    """A number for each row's content, and the pairs of counted rows that have the same, with the earlier one first."""
    multipliers = np.random.default_rng(0).integers(2**64, size=values.shape[1], dtype=np.uint64)
    content = pd.factorize(np.einsum("nc,c->n", values.view(np.uint32), multipliers, dtype=np.uint64))[0]
    counts = np.bincount(content)[content]
    rows = np.flatnonzero((counts > 1) & (counts <= _MOST_COPIES) & counted)
    rows = rows[np.argsort(content[rows], kind="stable")]
    pairs = np.concatenate([np.stack([rows[:-gap], rows[gap:]], 1) for gap in range(1, _MOST_COPIES)])
    return content, pairs.compress(content[pairs[:, 0]] == content[pairs[:, 1]], 0)


def _agreement(values: NDArray[Any], pairs: Codes) -> NDArray[np.float64]:
    """The share of the columns in which each pair of rows has the same value, or none."""
    pieces = (values[piece.T] for piece in np.array_split(pairs, 1 + len(pairs) * values.shape[1] // 2**22))
    return np.concatenate([((a == b) | ((a != a) & (b != b))).mean(1) for a, b in pieces])


def _tallied(pairs: Codes, groups: Codes, content: Codes) -> tuple[Codes, Codes]:
    """Each pair of groups among the pairs of rows, and how many different rows it shares."""
    owners, n = np.sort(groups[pairs], 1), groups.max() + 1
    shared = pd.DataFrame({"pair": owners[:, 0] * n + owners[:, 1], "row": content[pairs[:, 0]]})
    keys, counts = np.unique(shared[owners[:, 0] != owners[:, 1]].drop_duplicates()["pair"], return_counts=True)
    return np.stack(np.divmod(keys, n), 1), counts


def _linked_exactly(pairs: Codes, content: Codes, groups: Codes, *, is_distinctive: bool) -> Codes:
    from scipy.special import gammainc

    links, shared = _tallied(pairs, groups, content)
    if not len(links):
        return links
    known, n = groups >= 0, groups.max() + 1
    sizes = np.bincount(groups[known])
    smaller = np.bincount(pd.unique(content[known] * n + groups[known]) % n)[links].min(1)
    if is_distinctive:
        return links.compress(shared >= np.maximum(np.minimum(3, sizes[links].min(1)), _LEAST_SHARE * smaller), 0)
    between = sizes[links].prod(1).astype(np.float64)
    expected = between * (len(pairs) - shared + 1) / (known.sum() ** 2 / 2 - between + 1)
    by_chance = gammainc(shared, expected) * n**2 / 2  # The Poisson tail, over all pairs of groups.
    return links.compress((by_chance < _FALSE_MERGES) & (shared >= _LEAST_SHARE_OF_COMMON_ROWS * smaller), 0)


def _linked_nearly(values: NDArray[np.float32], rows: Codes, groups: Codes) -> Codes:
    """By rows that are ten times closer to each other than either is to any third."""
    from scipy.spatial import KDTree

    if len(rows) < 2 * _FEWEST_NEAR:
        return np.empty((0, 2), np.int64)
    columns = spaced(values.shape[1], 32)
    sample = np.nan_to_num(values[np.ix_(rows[spaced(len(rows), _SAMPLE_ROWS)], columns)].astype(np.float64))
    low, centre, high = np.quantile(sample, [0.05, 0.5, 0.95], axis=0)
    if len(rows) > _NEAR_ROWS:  # A slice by value, unlike a random sample, holds both rows of a pair.
        rows = rows[np.argpartition(np.abs(values[rows, 0] - centre[0]), _NEAR_ROWS)[:_NEAR_ROWS]]
    points = np.nan_to_num((values[np.ix_(rows, columns)] - centre) / np.where(high > low, high - low, np.inf))
    if len(columns) > _DIRECTIONS:
        points = points @ np.random.default_rng(0).standard_normal((len(columns), _DIRECTIONS))
    distances, nearest = map(np.asarray, KDTree(points).query(points, 3))
    is_close, twin = distances[:, 1] < _NEARNESS * distances[:, 2], nearest[:, 1]
    pairs = np.stack([rows, rows[twin]], 1)[is_close & is_close[twin] & (twin > np.arange(len(rows)))]
    links, shared = _tallied(pairs, groups, np.arange(len(groups)))
    smaller = np.bincount(groups[rows])[links].min(1)
    return links.compress(shared >= np.maximum(_FEWEST_NEAR, 1.5 * _LEAST_SHARE * smaller), 0)
