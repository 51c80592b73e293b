"""Give a search's ensemble its detector. No unusual rows are needed, or seen."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch

from autobayes.data.splits import ANYONE, Indices
from autobayes.ensemble.manifest import Guard
from autobayes.ensemble.metrics import Probabilities
from autobayes.ensemble.watch import TAPPED, Fitted, Fold, other_opinions, taps
from autobayes.ood.detectors import Chain
from autobayes.search.rounds import Run
from autobayes.training.batches import take
from autobayes.training.committee import Committee, means
from autobayes.training.population import State, prefixed, select
from autobayes.training.trial import Recipe, sample_of
from autobayes.training.views import Viewer

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 3000, 200, 2**23
_FEWEST_HELD_OUT = 20


def fit_guard(
    run: Run,
    chain: Chain,
    members: Mapping[int, tuple[Recipe, State]],
    predictions: Callable[[int], Probabilities],
    held_out_p: Probabilities,
) -> tuple[Guard, State, State]:
    """The guard, its tensors, and the sample that it was fitted to.

    `members` come in order of their weight, each with the networks that were scored.
    """
    split, rows = run.split, run.rows
    layered = (t for t, (recipe, state) in members.items() if taps(recipe.network, state, 1)[0].has_hidden_layer)
    trial = next(layered, next(iter(members)))
    recipe, state = members[trial]

    most = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // math.prod(rows.x.shape[1:])))
    of_each_fold = [
        sample_of(np.flatnonzero(split.fold[split.rows] == f), _FEWEST_HELD_OUT, 0) for f in range(split.n_folds)
    ]
    scored = np.union1d(sample_of(np.arange(len(split.rows)), most, 0), np.concatenate(of_each_fold))
    trainable = (rows.codes[:, 0] >= 0).numpy() & (split.fold != ANYONE)
    chosen = split.rows[scored]
    for fold in range(split.n_folds):  # As a rule, each fold has enough to train on in the others' scored rows.
        if (split.fold[chosen] != fold).sum() < _FEWEST_ROWS:
            pool = np.setdiff1d(np.flatnonzero(trainable & (split.fold != fold)), chosen)
            chosen = np.concatenate([chosen, sample_of(pool, 2 * most, 0)])
    sample = take(rows, chosen)
    x, folds = Viewer(sample.x)(recipe.view), []
    replicas = recipe.training.replicas
    for fold, tap in enumerate(taps(recipe.network, state, split.n_folds)):
        trained = split.fold[chosen] != fold
        held = ~trained & (np.arange(len(chosen)) < len(scored))
        places, held_out = scored[held[: len(scored)]], tap(x[held])
        own = Committee(recipe.network, select(state, slice(fold * replicas, (fold + 1) * replicas)))
        others = other_opinions(
            own.predict(x[held]) if own.size > 1 and held.any() else held_out.opinions.transpose(0, 1),
            [torch.from_numpy(predictions(other)[places]) for other in members if other != trial],
        )
        folds.append(Fold(tap(x[trained]), sample.codes[trained, 0], replace(held_out, others=others.float)))

    fitted = Fitted.on(folds, chain)
    tensors = {name: t for i, s in enumerate(fitted.states) for name, t in prefixed(f"detector.{i}", s).items()}
    tensors["detector.held_out"] = torch.from_numpy(fitted.held_out)
    if (split.fold == ANYONE).any():
        tensors |= prefixed(TAPPED, means(state))
    kept = {name: t for i, fold in enumerate(folds) for name, t in prefixed(f"{trial}.{i}", fold.tensors()).items()}
    kept |= prefixed(trial, _answers(run, held_out_p, scored, chosen))
    guard = Guard(detector=chain.name, trial=trial, threshold=fitted.threshold, folds=tuple(fitted.folds))
    return guard, tensors, kept


def _answers(run: Run, p: Probabilities, scored: Indices, chosen: Indices) -> State:
    """What goes with the activations: the first fold's labels and groups, and the ensemble's held-out answers."""
    split, y = run.split, run.ledger.y
    in_order = scored[np.argsort(split.fold[split.rows[scored]], kind="stable")]
    held_out = split.rows[scored]
    latent = np.concatenate([chosen[split.fold[chosen] != 0], held_out[split.fold[held_out] == 0]])
    facts = {
        "held_out.probabilities": p[in_order],
        "held_out.labels": y[in_order],
        "latent.labels": run.rows.codes[latent, 0].numpy(),
        "latent.groups": run.rows.groups[latent].numpy(),
        "scored.confidence": p.max(1),
        "scored.guesses": p.argmax(1).astype(np.int16),
        "scored.labels": y.astype(np.int16),
        "scored.units": split.unit.astype(np.int32),
    }
    return {name: torch.from_numpy(values) for name, values in facts.items()}
