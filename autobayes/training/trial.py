"""One trial: a pure function of the data, the split and a job. Every executor calls `run_trial`."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from autobayes.data.splits import ANYONE, Indices, Split
from autobayes.nets.inference import Inference, initialising
from autobayes.nets.network import Batch, Network
from autobayes.nets.spec import LossWeights, NetworkSpec, Settings
from autobayes.training.batches import Feed, take
from autobayes.training.committee import Committee, is_convolutional, means
from autobayes.training.population import State, select
from autobayes.training.probe import Leakage, probe
from autobayes.training.schedule import Allowance, Cancelled, GivenUp, Schedule, Starved
from autobayes.training.solvers import solved
from autobayes.training.trainer import Training, train
from autobayes.training.views import Pace, View, Viewer

_SAMPLE_CELLS = 2**22
_SAMPLE_ROWS, _FITTED_ROWS, _MOST_CELLS = 8192, 600, 2**25
_SOLVED_ROWS, _SOLVED_CELLS = 30_000, 2**22
_MONITORED_ROWS = 2000
_FEWEST_STEPS = 20
_STARVED_SHARE, _ENOUGH_STEPS = 0.05, 50
_SHARE_OF_A_PIECE = 0.7
_UNLIMITED = Allowance()


class Recipe(Settings, frozen=True):
    """What to train, and how."""

    network: NetworkSpec
    view: View = View()
    weights: LossWeights = LossWeights()
    training: Training = Training()


class Measurements(Settings, frozen=True):
    steps: int
    """Steps taken, which are fewer than planned when time ran short."""
    curve: tuple[float, ...]
    """The first fold's held-out accuracy after each fifth of training. No weights are chosen by it."""
    leakage: tuple[Leakage, ...]
    parameters: int
    """Weights in one inference network."""
    diverged: int
    starved: bool = False
    """Whether it was kept only as the search's one hope, with too few steps to say anything of its settings."""


@dataclass(frozen=True)
class Outcome:
    weights: State
    """The inference networks that ship: the first fold's replicas, then the second's, and so on."""
    predictions: NDArray[np.float32]
    """Probabilities for the split's scored rows, each from networks that never saw its group."""
    measurements: Measurements
    scored_weights: State | None = None
    """The networks behind `predictions`, if those that ship have also trained on rows of unknown group."""


class Diverged(ArithmeticError):
    pass


def run_trial(
    rows: Batch,
    split: Split,
    recipe: Recipe,
    *,
    seed: int,
    allowance: Allowance = _UNLIMITED,
    stop: threading.Event | None = None,
    viewer: Viewer | None = None,
) -> Outcome:
    """Train every fold's replicas on the device that holds `rows`.

    `viewer` is a cache of views of `rows`.
    """
    start, stop = time.monotonic(), stop or threading.Event()

    rows = rows._replace(x=(viewer or viewer_of(rows))(recipe.view, _pace(allowance, start, stop)))
    deadline = min(time.monotonic() + allowance.training, start + allowance.total)
    replicas, n_folds = recipe.training.replicas, split.n_folds
    size = n_folds * replicas
    # Rows of unknown group could inflate the score, so they train only twins that ship but are not scored.
    twins = (False, True) if (split.fold == ANYONE).any() and not recipe.view.is_adaptive else (False,)
    pools = [split.training_rows(fold, anyone=twin) for twin in twins for fold in range(n_folds)]

    held_out = [np.flatnonzero(split.fold[split.rows] == fold) for fold in range(n_folds)]
    few = min(_MONITORED_ROWS, _sample_size(rows))
    monitored = take(rows, sample_of(split.rows[held_out[0]], few, seed))
    curve: list[float] = []

    def measure(state: State) -> None:
        guesses = Committee(recipe.network, means(select(state, slice(1)))).predict(monitored.x)[0].argmax(1)
        curve.append((guesses == monitored.codes[:, 0]).float().mean().item())
        if len(curve) <= len(allowance.floors) and curve[-1] < allowance.floors[len(curve) - 1]:
            raise GivenUp("it was among the weakest at this point of training")

    planned = recipe.training.steps
    enough = min(planned, max(_FEWEST_STEPS + 1, min(_ENOUGH_STEPS, round(_STARVED_SHARE * planned))))

    def train_all(at_once: int) -> tuple[State, int]:
        networks, feeds = build_members(rows, pools, recipe, seed)
        states, steps = [], []
        curve.clear()
        for start in range(0, len(networks), size):  # Twins have other rows, so they are a population of their own.
            training = _fitted_to(recipe.training, feeds[start : start + size])
            # Predicting a row costs about half as much as training on it.
            spare = (len(split.rows) / n_folds + 2 * few / len(networks)) / training.batch_size / 2
            for first in range(start, start + size, at_once):
                now, chosen = time.monotonic(), slice(first, min(first + at_once, start + size))
                until = now + (deadline - now) * len(networks[chosen]) / (len(networks) - first)
                schedule = Schedule(training.steps, until, spare, _FEWEST_STEPS * allowance.must_finish, stop)
                watch = None if first else measure
                states.append(train(networks[chosen], feeds[chosen], rows, training, schedule, seed, watch))
                steps.append(schedule.taken)
                if schedule.taken < enough and not allowance.must_finish:
                    raise Starved(f"it had time for only {schedule.taken} of its {planned} steps")
        return {name: torch.cat([state[name] for state in states]) for name in states[0]}, min(steps)

    if not recipe.training.steps:
        state, steps = _solve_all(rows, pools, recipe, seed, _pace(allowance, start, stop)), 0
    else:
        state, steps = _within_memory(train_all, 1 if is_convolutional(recipe.network) else size)
    state, diverged = _survivors(state, replicas)
    measure(state)

    predictions = np.empty((len(split.rows), recipe.network.shapes.n_classes), np.float32)
    for fold, places in enumerate(held_out):
        members = Committee(recipe.network, select(state, slice(fold * replicas, (fold + 1) * replicas)))
        for chunk in np.array_split(places, 1 + len(places) * rows.x[0].numel() // _SAMPLE_CELLS):
            if len(chunk):
                predictions[chunk] = members.predict(take(rows, split.rows[chunk]).x).mean(0).cpu().numpy()
    if not np.isfinite(predictions).all():
        raise Diverged("the predictions are not finite")

    measurements = Measurements(
        steps=steps,
        curve=tuple(curve),
        leakage=_leakage(state, take(rows, sample_of(pools[0], few, seed)), recipe.network),
        parameters=sum(t[0].numel() for name, t in means(state).items() if not name.startswith("scaler.")),
        diverged=diverged,
        starved=steps < enough,
    )

    def saved(members: slice) -> State:
        return {name: t.cpu().contiguous() for name, t in select(state, members).items()}

    return Outcome(saved(slice(-size, None)), predictions, measurements, saved(slice(size)) if twins[-1] else None)


def _pace(allowance: Allowance, trial_start: float, stop: threading.Event) -> Pace:
    """For a piece of work that begins now. It is given up once its speed shows that it would leave too little time."""
    start = time.monotonic()
    seconds = _SHARE_OF_A_PIECE * (trial_start + allowance.total - start)

    def pace(done: float) -> None:
        if stop.is_set():
            raise Cancelled
        if not allowance.must_finish and time.monotonic() - start > seconds * min(1, done + 0.1):
            raise Starved("it would not be ready in time")

    return pace


def build_members(rows: Batch, pools: list[Indices], recipe: Recipe, seed: int) -> tuple[list[Network], list[Feed]]:
    """For each pool of training rows, its replicas: untrained, but scaled to that pool alone."""
    replicas = recipe.training.replicas
    scales = np.geomspace(0.5, 2, replicas) if replicas > 1 else [1.0]
    labelled = (rows.codes[:, 0] >= 0).cpu().numpy()
    fitted_rows = max(_sample_size(rows), min(_FITTED_ROWS, _MOST_CELLS // rows.x[0].numel()))
    networks: list[Network] = []
    feeds: list[Feed] = []
    for i, pool in enumerate(pools):
        if not recipe.training.unlabelled:  # Then they have no say in the scaling either.
            pool = pool[labelled[pool]]
        sample = Batch(*(field.cpu() for field in take(rows, sample_of(pool, fitted_rows, seed))))
        feed = Feed(pool[labelled[pool]], pool[~labelled[pool]], seed)
        for j, scale in enumerate(scales):
            member_seed = int(np.random.SeedSequence([seed, i, j]).generate_state(1)[0])
            with initialising(member_seed):
                network = Network(recipe.network, recipe.weights)
                if j == 0:
                    network.fit_statistics(sample, rows.codes.cpu()[pool])
            if j:
                for buffer, fitted in zip(network.buffers(), networks[-j].buffers(), strict=True):
                    buffer.copy_(fitted)
                network.weights *= scale / scales[0]
            else:
                network.weights *= scale
            networks.append(network)
            feeds.append(replace(feed, seed=member_seed))
    return networks, feeds


def _solve_all(rows: Batch, pools: list[Indices], recipe: Recipe, seed: int, pace: Pace) -> State:
    labelled, states = (rows.codes[:, 0] >= 0).cpu().numpy(), []
    for i, pool in enumerate(pools):
        pace(i / len(pools))
        with initialising(seed + i):
            network = Inference(recipe.network)
        width = max(network.width(network.encoders), rows.x[0].numel())
        most = min(_SOLVED_ROWS, max(_SOLVED_CELLS // width, min(_SOLVED_ROWS // 10, _MOST_CELLS // width)))
        sample = Batch(*(field.cpu() for field in take(rows, sample_of(pool[labelled[pool]], most, seed + i))))
        network.scaler.fit(sample.x[: _sample_size(rows)], sample.codes[: _sample_size(rows), 0])
        states.append(solved(network, sample, recipe.training.solver, seed + i))
    return {name: torch.cat([state[name] for state in states]).to(rows.x.device) for name in states[0]}


def viewer_of(rows: Batch) -> Viewer:
    """Views in which each held-out nuisance's group is adapted by its own rows, as it will be in use."""
    return Viewer(rows.x, rows.codes[:, 1] if rows.codes.shape[1] > 1 else None)


def _within_memory(train_all: Callable[[int], tuple[State, int]], at_once: int) -> tuple[State, int]:
    """Halve the population until it fits. Members are independent, so the result is the same."""
    while True:
        try:
            return train_all(at_once)
        except torch.OutOfMemoryError:
            if at_once == 1:
                raise
            at_once = (at_once + 1) // 2


def _sample_size(rows: Batch) -> int:
    return max(16, min(_SAMPLE_ROWS, _SAMPLE_CELLS // rows.x[0].numel()))


def sample_of(pool: Indices, most: int, seed: int) -> Indices:
    """At most so many of the pool, in random order."""
    return np.random.default_rng(seed).choice(pool, min(most, len(pool)), replace=False)


def _fitted_to(training: Training, feeds: list[Feed]) -> Training:
    """No batch is larger than a fold's rows, and none asks for unlabelled rows that a fold lacks."""
    fewest = min(len(feed.labelled) for feed in feeds)
    unlabelled = training.unlabelled if all(len(feed.unlabelled) for feed in feeds) else 0
    return training.model_copy(
        update={"batch_size": max(2, min(training.batch_size, fewest)), "unlabelled": unlabelled}
    )


def _survivors(state: State, replicas: int) -> tuple[State, int]:
    """Give each diverged member's place to a sound replica of the same fold."""
    finite = [tensor.reshape(len(tensor), -1).isfinite().all(1) for tensor in state.values()]
    sound = torch.stack(finite).all(0).view(-1, replicas)
    if not sound.any(1).all():
        raise Diverged("the loss turned NaN in every network of a fold")
    places = torch.arange(sound.numel(), device=sound.device).view_as(sound)
    stand_ins = places.gather(1, sound.int().argmax(1, keepdim=True))
    return select(state, torch.where(sound, places, stand_ins).flatten()), int((~sound).sum())


def _leakage(state: State, sample: Batch, spec: NetworkSpec) -> tuple[Leakage, ...]:
    latents, nuisances = spec.blueprint.latents, spec.blueprint.variables.nuisances
    if not (latents and nuisances):
        return ()
    embeddings = Committee(spec, means(select(state, slice(1)))).predict(sample.x, latents)[0].chunk(len(latents), 1)
    found = []
    for z, embedding in zip(latents, embeddings, strict=True):
        for s, codes in zip(nuisances, sample.codes.T[1:], strict=True):
            if (known := codes >= 0).sum() >= 4:
                accuracy, chance = probe(embedding[known], codes[known])
                found.append(Leakage(latent=z, nuisance=s, accuracy=accuracy, chance=chance))
    return tuple(found)
