"""Give a search's ensemble its detector. No unusual rows are needed, or seen."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch

from autobayes.data.splits import ANYONE
from autobayes.ensemble.manifest import Guard
from autobayes.ensemble.metrics import Probabilities
from autobayes.ensemble.watch import Fitted, Fold, other_opinions, taps
from autobayes.ood.detectors import Chain
from autobayes.search.rounds import Run
from autobayes.training.batches import take
from autobayes.training.committee import Committee
from autobayes.training.population import State, prefixed, select
from autobayes.training.trial import Recipe, sample_of
from autobayes.training.views import Viewer

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 3000, 200, 2**23


def fit_guard(
    run: Run,
    chain: Chain,
    members: Mapping[int, tuple[Recipe, State]],
    predictions: Callable[[int], Probabilities],
    held_out_p: Probabilities,
) -> tuple[Guard, State, State]:
    """The guard, its tensors, and the sample that it was fitted to. `members` come in order of their weight."""
    split, rows = run.split, run.rows
    layered = (t for t, (recipe, state) in members.items() if taps(recipe.network, state, 1)[0].has_hidden_layer)
    trial = next(layered, next(iter(members)))
    recipe, state = members[trial]

    most = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // math.prod(rows.x.shape[1:])))
    scored = np.sort(sample_of(np.arange(len(split.rows)), most, 0))
    trainable = (rows.codes[:, 0] >= 0).numpy() & (split.fold != ANYONE)
    chosen = split.rows[scored]
    if split.n_folds == 1:  # With more, each fold trains on the others' scored rows.
        chosen = np.concatenate([chosen, sample_of(np.flatnonzero(trainable & (split.fold != 0)), 2 * most, 0)])
    sample = take(rows, chosen)
    x, folds = Viewer(sample.x)(recipe.view), []
    replicas = recipe.training.replicas
    for fold, tap in enumerate(taps(recipe.network, state, split.n_folds)):
        held = split.fold[chosen] == fold
        places, held_out = scored[held[: len(scored)]], tap(x[held])
        own = Committee(recipe.network, select(state, slice(fold * replicas, (fold + 1) * replicas)))
        others = other_opinions(
            own.predict(x[held]) if own.size > 1 and held.any() else held_out.opinions.transpose(0, 1),
            [torch.from_numpy(predictions(other)[places]) for other in members if other != trial],
        )
        folds.append(Fold(tap(x[~held]), sample.codes[~held, 0], replace(held_out, others=others.float)))

    fitted = Fitted.on(folds, chain)
    tensors = {name: t for i, s in enumerate(fitted.states) for name, t in prefixed(f"detector.{i}", s).items()}
    tensors["detector.held_out"] = torch.from_numpy(fitted.held_out)
    kept = {name: t for i, fold in enumerate(folds) for name, t in prefixed(f"{trial}.{i}", fold.tensors()).items()}
    in_order = scored[np.argsort(split.fold[split.rows[scored]], kind="stable")]
    y, first_fold = run.ledger.y, split.fold[chosen] == 0
    facts = {
        "held_out.probabilities": held_out_p[in_order],
        "held_out.labels": y[in_order],
        "latent.labels": np.concatenate([sample.codes[which, 0] for which in (~first_fold, first_fold)]),
        "latent.groups": np.concatenate([sample.groups[which] for which in (~first_fold, first_fold)]),
        "scored.confidence": held_out_p.max(1),
        "scored.guesses": held_out_p.argmax(1).astype(np.int16),
        "scored.labels": y.astype(np.int16),
        "scored.units": split.unit.astype(np.int32),
    }
    kept |= prefixed(trial, {name: torch.from_numpy(values) for name, values in facts.items()})
    return Guard(detector=chain.name, trial=trial, threshold=fitted.threshold), tensors, kept
