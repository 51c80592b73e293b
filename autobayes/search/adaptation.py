"""Choose how to adapt, and find what that would have given each held-out group."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from autobayes.data.splits import Indices, Split
from autobayes.ensemble.crossfit import CrossFit, block_losses, clearly_better, shortlist
from autobayes.ensemble.manifest import Refiner
from autobayes.ensemble.metrics import Probabilities, class_prior
from autobayes.ensemble.refining import BALANCES, fit_refinement, refined
from autobayes.ensemble.trust import fit_trust, trust
from autobayes.nets.encoders import ENCODERS, FixedEncoder
from autobayes.search.rounds import Run
from autobayes.training.batches import take
from autobayes.training.committee import Committee, means
from autobayes.training.trial import Recipe
from autobayes.training.views import Viewer

_MUST_WIN_BY = 1.0
"""Standard errors, across blocks."""
_MOST_GROUPS = 120
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class Plan:
    wins: bool
    refiner: Refiner | None
    rows: Indices
    """The places among the scored rows on which it was judged: all, or those of a sample of the groups."""
    held_out: Probabilities
    """For those rows, with the way of adapting and the trust chosen without their block."""


def plan_adaptation(run: Run, adapted: CrossFit, rowwise: CrossFit) -> Plan:
    split, metric = run.split, run.ledger.metric
    rows = np.flatnonzero(np.isin(split.unit, _sampled_groups(split)))
    y, block, unit = rowwise.y[rows], split.block[rows], split.unit[rows]
    plain, ways = rowwise.held_out()[rows], dict[Refiner | None, Probabilities]({None: adapted.held_out()[rows]})
    # Under a random split, one group's rows would be encoded by several networks.
    if run.settings.split == "group" and (trial := _clustering_trial(run, rowwise)) is not None:
        features = _features(run, trial, split.rows[rows])
        mixes = [torch.from_numpy(class_prior(rowwise.y[split.block != b], plain.shape[1])) for b in rowwise.blocks]
        for balance in BALANCES:
            p = ways[Refiner(trial=trial, balance=balance)] = ways[None].copy()
            for own in (np.flatnonzero(unit == group) for group in np.unique(unit)):
                if len(own) >= _FEWEST_ROWS:
                    x, prior = features[own], torch.from_numpy(p[own])
                    p[own] = refined(x, prior, fit_refinement(x, prior, mixes[block[own[0]]], balance)).numpy()
    losses = {way: np.array(block_losses(metric, y, p, block)) for way, p in ways.items()}
    plain_losses = np.array(block_losses(metric, y, plain, block))

    def choose(without: int | None) -> tuple[bool, Refiner | None]:
        """With too few blocks for a fair test, adapting does not win."""
        kept = np.arange(len(plain_losses)) != without
        way = min(losses, key=lambda way: losses[way][kept].sum())
        return kept.sum() > 1 and clearly_better(losses[way][kept], plain_losses[kept], _MUST_WIN_BY), way

    p = plain.copy()
    for b in rowwise.blocks:
        wins, way = choose(b)
        if wins:
            others, seen = split.block != b, rowwise.predict(rowwise.best(frozenset({b})))
            coefficients = fit_trust(seen[others], rowwise.y[others], split.unit[others])
            for group in np.unique(unit[block == b]):
                own = np.flatnonzero((block == b) & (unit == group))
                p[own] += trust(coefficients, plain[None, own]) * (ways[way][own] - p[own])
    return Plan(*choose(None), rows, p)


def _sampled_groups(split: Split) -> Indices:
    rng, each = np.random.default_rng(0), _MOST_GROUPS // split.n_blocks
    pools = [np.unique(split.unit[split.block == b]) for b in range(split.n_blocks)]
    return np.concatenate([rng.permutation(pool)[:each] for pool in pools])


def _clustering_trial(run: Run, rowwise: CrossFit) -> int | None:
    """The best trial that reads its input plainly. An encoder that was trained clusters rows by its own mistakes."""
    encoders = {t.id: ENCODERS.get(str(t.settings["encoder"])) for t in run.ledger.finished()}
    usable = [t for t in shortlist(rowwise.trials) if not issubclass(encoders[t], FixedEncoder)]
    is_image = run.rows.x.ndim == 4
    return min(usable, key=lambda t: encoders[t].convolutional != is_image, default=None)


def _features(run: Run, trial: int, rows: Indices) -> Tensor:
    """Each row as its own fold's network encodes it."""
    recipe = Recipe.model_validate(next(t.recipe for t in run.ledger.trials if t.id == trial))
    committee, fold = Committee(recipe.network, means(run.ledger.scored_weights(trial))), run.split.fold[rows]
    pieces = []
    for f in np.unique(fold).tolist():
        x = Viewer(take(run.rows, rows[fold == f]).x)(recipe.view)
        pieces.append(committee.encoded(x, f * recipe.training.replicas))
    return torch.cat(pieces)[np.argsort(np.argsort(fold, kind="stable"))]
