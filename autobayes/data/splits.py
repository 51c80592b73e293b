"""Which rows each fold trains on, and which it is judged on."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from autobayes.data.dataset import Dataset
from autobayes.data.folds import Fold, OwnFolds, check_count
from autobayes.errors import InputError
from autobayes.parsing.labels import UNKNOWN, places_by

Indices = NDArray[np.int64]
SplitKind = Literal["group", "random"]
FoldCount = int | Literal["all"] | None

FOLDS = 5
MOST_SEARCHED_FOLDS = 10
"""Beyond this, trials are fitted to bundles of the folds, and only the ensemble's members to each."""
_STRETCHES = 30
ALWAYS_TRAINED = -1
UNKNOWN_GROUP = -2
"""A row whose group is unknown. It may be a held-out person's, so no scored network trains on it."""

_MOST_SCORED_ROWS = 40_000
_MOST_SCORED_CELLS = 1_000_000
_RUN_OF_ROWS = 300


@dataclass(frozen=True)
class Split:
    fold: Indices
    """For each row of the data, the fold that holds it out, ALWAYS_TRAINED or UNKNOWN_GROUP."""
    rows: Indices
    """The scored rows: held out, labelled and, in large sets, a sample."""
    block: Indices
    """For each scored row, its block. A block is scored by an ensemble fitted on the other blocks."""
    unit: Indices
    """For each scored row, its group, or its own number when there are no groups."""
    description: str
    notes: tuple[str, ...] = ()
    draws: Indices | None = None
    """Where the label belongs to the group: how often each row of the data counts, so that all groups count alike."""
    study: tuple[Fold, ...] = ()
    """The folds of the estimate, which as a rule are those that every trial is fitted to."""

    @property
    def n_folds(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def n_blocks(self) -> int:
        return int(self.block.max()) + 1

    def training_rows(self, fold: int, *, refit: bool = False) -> Indices:
        """A `refit` also trains on the rows of unknown group."""
        return self._drawn((self.fold != fold) & (refit | (self.fold != UNKNOWN_GROUP)))

    def training_rows_of(self, fold: Fold) -> Indices:
        is_trained = self.fold != UNKNOWN_GROUP
        is_trained[fold.held] = is_trained[fold.unused] = False
        return self._drawn(is_trained)

    def _drawn(self, is_trained: NDArray[np.bool_]) -> Indices:
        rows = np.flatnonzero(is_trained)
        return rows if self.draws is None else rows.repeat(self.draws[rows])

    @cached_property
    def counted(self) -> Indices:
        """The places among the scored rows by which trials and stacks are judged."""
        return np.arange(len(self.rows)).repeat(1 if self.draws is None else self.draws[self.rows])

    @cached_property
    def searched(self) -> tuple[Fold, ...]:
        return tuple(Fold(str(i + 1), np.flatnonzero(self.fold == i), searched=i) for i in range(self.n_folds))

    def held_out(self, fold: int) -> Indices:
        """The places, among the scored rows, of those that this fold holds out."""
        return np.flatnonzero(self.fold[self.rows] == fold)

    def shuffled(self, labelled: NDArray[np.bool_]) -> "Split":
        """Folds of the same sizes, but of random rows, as a tool that ignores groups would make them."""
        rng, fold = np.random.default_rng(0), self.fold.copy()
        dealt = np.flatnonzero(labelled & (fold != UNKNOWN_GROUP))
        fold[dealt] = rng.permutation(fold[dealt])
        rows = np.sort(rng.permutation(dealt[fold[dealt] >= 0])[: len(self.rows)])
        return Split(fold, rows, fold[rows], rows, "random rows")


def _in_stretches(data: Dataset, kind: SplitKind) -> bool:
    """Neighbouring windows share samples, or nearly so."""
    return (
        not data.nuisances
        and kind == "group"
        and bool(data.schema.windowing or data.schema.epoching)
        and not data.folds
    )


def owners(data: Dataset, kind: SplitKind) -> Indices:
    """For each row, a number that it shares with those that must be held out with it; or UNKNOWN."""
    if data.nuisances and kind == "group":
        return data.nuisances[0].codes
    rows = np.arange(len(data.y))
    return rows * _STRETCHES // len(rows) if _in_stretches(data, kind) else rows


@dataclass(frozen=True)
class _Dealer:
    """Deals the labelled `rows` into folds, each with the other rows of its owner."""

    strata: Indices
    owner: Indices
    rows: Indices

    def deal(self, hands: int, rng: np.random.Generator) -> Indices:
        """For each row of the data, its fold."""
        fold_of_owner = np.full(self.owner.max() + 2, ALWAYS_TRAINED)
        fold_of_owner[self.owner[self.rows]] = _deal(self.strata[self.rows], self.owner[self.rows], hands, rng)
        fold_of_owner[UNKNOWN] = UNKNOWN_GROUP
        return np.asarray(fold_of_owner[self.owner])

    def for_search(self, fold: Indices, rng: np.random.Generator) -> tuple[Indices, list[Fold]]:
        """Those folds or, if they are many, bundles of them. Also each of them, for the estimate."""
        folds = _folds_of(fold)
        if len(folds) <= MOST_SEARCHED_FOLDS:
            return fold, [each._replace(searched=i) for i, each in enumerate(folds)]
        bundles = replace(self, owner=fold.clip(UNKNOWN)).deal(FOLDS, rng)
        return np.where(fold < 0, fold, bundles), folds


Layout = tuple[Indices, list[list[Fold]]]
"""Each row's fold in the search, and the folds of each repeat of the estimate."""


def _dealt(dealer: _Dealer, count: int, repeats: int, seed: int, rng: np.random.Generator) -> Layout:
    fold, first = dealer.for_search(dealer.deal(count, rng), rng)
    return fold, [first, *(_folds_of(dealer.deal(count, np.random.default_rng([seed, i]))) for i in range(1, repeats))]


def _holdout(dealer: _Dealer, count: int, rng: np.random.Generator) -> Layout:
    fold, folds = dealer.for_search(np.where((fold := dealer.deal(count, rng)) > 0, ALWAYS_TRAINED, fold), rng)
    return fold, [folds]


def _own(dealer: _Dealer, own: OwnFolds, count: int, repeats: int, rng: np.random.Generator) -> Layout:
    """The search needs each row in one fold. Where the user's folds differ from that, it deals `count` of its own."""
    if (partition := own.partition(dealer.rows, len(dealer.owner))) is None:
        fold = dealer.deal(count, rng)
        first = [each._replace(held=each.held[fold[each.held] >= 0], apart=True) for each in own.folds]
    else:
        fold, first = dealer.for_search(np.where(dealer.owner == UNKNOWN, UNKNOWN_GROUP, partition), rng)
        first = [each._replace(name=named.name) for each, named in zip(first, own.folds, strict=True)]
    return fold, [first, *[[each._replace(searched=None) for each in first]] * (repeats - 1)]


def make_split(
    data: Dataset, kind: SplitKind, seed: int, folds: FoldCount = None, repeats: int = 1, *, holdout: bool = False
) -> Split:
    """Folds that hold out every group in turn, or else one `holdout` that is cut into blocks."""
    rng, owner = np.random.default_rng(seed), owners(data, kind)
    groups = data.nuisances[0] if data.nuisances else None
    grouped = groups is not None and kind == "group"
    dealer = _Dealer(data.strata, owner, np.flatnonzero(data.labelled & (owner != UNKNOWN)))
    n_owners = len(np.unique(owner[dealer.rows]))
    if groups and grouped and n_owners < 2:
        raise InputError(
            f"The labelled rows have {n_owners} value of {groups.name!r}, so no group can be held out. "
            "Add groups, or use --split random, which says nothing about new groups."
        )
    usual = n_owners if grouped and n_owners < MOST_SEARCHED_FOLDS else FOLDS
    count = n_owners if folds == "all" else folds or usual
    check_count(repeats * (len(data.folds.folds) if data.folds else min(count, n_owners)))
    if data.folds:
        fold, study = _own(dealer, _usable(data, data.folds, owner, grouped=grouped), count, repeats, rng)
    elif holdout:
        fold, study = _holdout(dealer, 2 * FOLDS if n_owners >= 100 else FOLDS, rng)
    else:
        fold, study = _dealt(dealer, count, repeats, seed, rng)

    rows, most = dealer.rows[fold[dealer.rows] >= 0], min(_MOST_SCORED_ROWS, _MOST_SCORED_CELLS // data.task.head.width)
    if len(rows) > most:
        rows = sampled(data, rows, most, rng)
    block = (
        _deal(data.strata[rows], owner[rows], FOLDS, rng) if holdout else np.unique(fold[rows], return_inverse=True)[1]
    )
    if block.max() == 0:
        block = _deal(data.strata[rows], rows, FOLDS, rng)

    made, (parts, notes) = len(study[0]), _described(data, kind, n_owners, count)
    description = f"{'one holdout' if made == 1 else f'{made} folds'} of {parts}"
    description += ", leaving out one at a time" * (grouped and made == n_owners and not study[0][0].apart)
    description += (f", from {data.folds.origin}" if data.folds else "") + f", repeated {repeats} times" * (repeats > 1)
    if data.folds and (never := len(np.setdiff1d(dealer.rows, np.concatenate([each.held for each in study[0]])))):
        notes.append(f"No fold holds out {never} of the labelled rows, so they have no part in the estimate.")
    unit = groups.codes[rows] if groups else owner[rows]
    draws = _evened(owner, data.labelled, rng) if grouped and data.has_shared_label else None
    return Split(fold, rows, block, unit, description, tuple(notes), draws, tuple(chain.from_iterable(study)))


def _usable(data: Dataset, own: OwnFolds, owner: Indices, *, grouped: bool) -> OwnFolds:
    """Without the folds that have nothing to score."""
    if grouped:
        own.check_whole(data.nuisances[0])
    is_scored = data.labelled & (owner != UNKNOWN)
    own = replace(own, folds=tuple(fold for fold in own.folds if is_scored[fold.held].any()))
    if not own.folds:
        raise InputError(f"No fold of {own.origin} holds out a labelled row.")
    for fold in own.folds:
        if is_scored[fold.held].sum() + is_scored[fold.unused].sum() == is_scored.sum():
            raise InputError(f"Fold {fold.name} of {own.origin} leaves no labelled row to train on.")
    return own


def _folds_of(fold: Indices) -> list[Fold]:
    return [Fold(str(fold[rows[0]] + 1), rows) for rows in places_by(fold) if fold[rows[0]] >= 0]


def _described(data: Dataset, kind: SplitKind, n_owners: int, count: int) -> tuple[str, list[str]]:
    """What the folds are of, and notes."""
    rows = "rows" if data.folds else "random rows, stratified by the label"
    if not data.nuisances:
        if _in_stretches(data, kind):
            note = "No nuisance was given, so the estimate is for other stretches of these recordings."
            return "stretches of consecutive windows", [note]
        if data.folds:
            return rows, [
                "No nuisance was given, so intervals count rows. If the folds are groups, such as sites, name "
                "them with --nuisance too."
            ]
        return rows, ["No nuisance was given, so the split is stratified and the estimate is for rows like these."]
    name = data.nuisances[0].name
    if kind == "group":
        return f"whole {name} groups", _group_notes(data, n_owners, count)
    return rows, [f"The split is random (within-{name}): the estimate says nothing about a new {name}."]


def sampled(data: Dataset, rows: Indices, most: int, rng: np.random.Generator) -> Indices:
    """Rows in time are drawn in runs, so that they keep their neighbours."""
    if data.timeline is None:
        return np.sort(rng.choice(rows, most, replace=False))
    runs = np.array_split(data.timeline.ordered(rows), -(-len(rows) // _RUN_OF_ROWS))
    return np.sort(np.concatenate([runs[i] for i in rng.permutation(len(runs))])[:most])


def _evened(owner: Indices, labelled: NDArray[np.bool_], rng: np.random.Generator) -> Indices:
    """For each row, its number of draws when every group is resampled to the mean size."""
    counts, rows = np.ones(len(owner), np.int64), np.flatnonzero(labelled & (owner != UNKNOWN))
    groups = places_by(owner[rows])
    for places in groups:
        draws = np.resize(rng.permutation(len(places)), len(rows) // len(groups))
        counts[rows[places]] = np.bincount(draws, minlength=len(places))
    return counts


def _deal(y: Indices, owner: Indices, hands: int, rng: np.random.Generator) -> Indices:
    """Deal whole owners into at most `hands` hands with similar class counts; give each row's hand."""
    owners, owner = np.unique(owner, return_inverse=True)
    owner = rng.permutation(len(owners))[owner]
    if len(owners) <= hands:
        return owner
    if len(owners) > 1000 or len(owners) == len(y) or np.bincount(y).max() < hands:
        # Many small owners balance well enough when dealt in turn, sorted by class.
        a_class = np.zeros(len(owners), np.int64)
        a_class[owner] = y
        return (np.argsort(np.argsort(a_class, kind="stable")) % hands)[owner]
    counts = np.zeros((len(owners), y.max() + 1))
    np.add.at(counts, (owner, y), 1)
    return np.unique(_balanced_hands(counts[:, counts.any(0)], hands)[owner], return_inverse=True)[1]


def _balanced_hands(counts: NDArray[np.float64], hands: int) -> Indices:
    """Each owner, the most lopsided first, goes where it leaves the classes most evenly spread, or else the rows.

    The result is that of scikit-learn's StratifiedGroupKFold. A resumed search relies on it never changing.
    """
    held, hand = np.zeros((hands, counts.shape[1])), np.empty(len(counts), np.int64)
    totals, only = counts.sum(0), np.eye(hands)[:, :, None]
    for owner in np.argsort(-counts.std(1), kind="stable"):
        unevenness, sizes, best = ((held + only * counts[owner]) / totals).std(1).mean(1), held.sum(1), 0
        for i in range(1, hands):
            is_tied = np.isclose(unevenness[i], unevenness[best])
            best = i if unevenness[i] < unevenness[best] or (is_tied and sizes[i] < sizes[best]) else best
        held[best], hand[owner] = held[best] + counts[owner], best
    return hand


def _group_notes(data: Dataset, n_groups: int, count: int) -> list[str]:
    groups = data.nuisances[0]
    notes = []
    if n_groups < max(count, FOLDS):
        folds = "" if data.folds or count < n_groups else f" there are {n_groups} folds, and"
        notes.append(f"With only {n_groups} groups{folds} the estimate is rough.")
    if n_groups > len(data.y) / 2:
        notes.append(f"Warning: most values of {groups.name} occur once, so this is no better than a random split.")
    if data.has_shared_label:
        notes.append(
            f"Each {groups.name} has one {data.label}. So groups count alike in training, the estimate counts groups, "
            f"and --per {groups.name} (predict_groups) gives one decision for each."
        )
    notes += data.task.group_notes(data.y, groups.codes, groups.name)
    if unknown := int((groups.codes == UNKNOWN).sum()):
        notes.append(
            f"{unknown} rows have no {groups.name}. The saved networks train on them, "
            "but the estimate comes from networks that do not."
        )
    return notes
