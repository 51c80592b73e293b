"""The learner of graphs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from autobayes.data.rows import Rows
from autobayes.data.splits import Indices
from autobayes.features.scalers import Scaling
from autobayes.graphs.blueprint import Design
from autobayes.learners.choices import Choices, Chosen, named
from autobayes.learners.fitting import Diverged, Fitting
from autobayes.learners.learner import BaseLearner
from autobayes.learners.networks.models import NetworkFolds
from autobayes.learners.networks.settings import NetworkSettings, choose_network
from autobayes.nets.augmentations import AUGMENTATIONS
from autobayes.nets.encoders import FixedEncoder, is_fixed
from autobayes.nets.network import Network
from autobayes.nets.spec import NetworkSpec
from autobayes.plugin import Hyperparameters
from autobayes.tensors.noise import initialising, sample_of
from autobayes.tensors.state import State, concatenated, select
from autobayes.training.batches import Feed
from autobayes.training.trainer import fitted_to, train

_FITTED_ROWS, _MOST_CELLS = 600, 2**25


class GraphNetwork(BaseLearner):
    priority = 2
    settings_type = NetworkSettings
    modalities = ("table", "signal", "image")
    compiles_graphs = True
    settings: NetworkSettings

    @classmethod
    def honours(cls, limits: Hyperparameters) -> bool:
        return "encoder" not in limits or not all(map(is_fixed, named(limits, "encoder")))

    @classmethod
    def choose(cls, choices: Choices, design: Design) -> Chosen:
        return choose_network(choices, design)

    @cached_property
    def spec(self) -> NetworkSpec:
        return NetworkSpec(self.task, self.shapes, self.blueprint, self.settings.architecture)

    @property
    def title(self) -> str:
        architecture = self.settings.architecture
        names = (self.spec.encoder.title(architecture.encoder), architecture.scaling)
        return "  ".join(name for name in names if name not in ("dense", "standard"))

    @property
    def scaling(self) -> Scaling:
        return self.settings.architecture.scaling

    @property
    def uses_nuisances(self) -> bool:
        readers = (AUGMENTATIONS.get(c.name).uses_groups() for c in self.settings.architecture.augmentations)
        return not self.blueprint.is_plain or bool(self.shapes.nuisances and any(readers))

    @property
    def learns_features(self) -> bool:
        return self.spec.encoder.trains_alone()

    @property
    def runs_users_code(self) -> bool:
        return self.spec.encoder.is_users_code

    @property
    def offers_features(self) -> bool:
        return not issubclass(self.spec.encoder, FixedEncoder)

    def fit_folds(self, rows: Rows, pools: Sequence[Indices], fitting: Fitting) -> State:
        replicas, encoder = self.settings.training.replicas, self.spec.encoder

        def measure(state: State) -> None:
            if fitting.watch:
                fitting.watch(NetworkFolds(self.spec, select(state, slice(1)), 1))

        def train_all(at_once: int) -> State:
            networks, feeds = self.untrained(rows, pools, fitting.seed)
            training, states = fitted_to(self.settings.training, feeds), []
            fitting.record.curve.clear()
            for first in range(0, len(networks), at_once):
                some, watch = slice(first, first + at_once), None if first else measure
                with fitting.share(len(networks[some]) / (len(networks) - first)).schedule(training) as schedule:
                    how = training, schedule, fitting.seed, watch
                    states.append(train(networks[some], feeds[some], rows, *how, convolutional=encoder.convolutional))
            return concatenated(states)

        state = _within_memory(train_all, 1 if encoder.trains_alone() else len(pools) * replicas)
        state, diverged = _survivors(state, replicas)
        fitting.record.diverged += diverged
        return state

    def load_folds(self, state: State, n_folds: int) -> NetworkFolds:
        return NetworkFolds(self.spec, state, n_folds)

    def untrained(self, rows: Rows, pools: Sequence[Indices], seed: int) -> tuple[list[Network], list[Feed]]:
        """For each pool of training rows, its replicas, scaled to that pool alone."""
        training, labelled = self.settings.training, rows.labelled
        scales = np.geomspace(0.5, 2, training.replicas) if training.replicas > 1 else [1.0]
        fitted_rows = max(rows.sample_size, min(_FITTED_ROWS, _MOST_CELLS // rows.cells))
        networks: list[Network] = []
        feeds: list[Feed] = []
        for i, pool in enumerate(pools):
            feed = Feed(pool[labelled[pool]], pool[~labelled[pool]], seed)
            if not training.unlabelled:  # Then they have no say in the scaling either.
                pool, feed = feed.labelled, replace(feed, unlabelled=pool[:0])
            sample = rows.take(sample_of(pool, fitted_rows, seed)).cpu()
            for j, scale in enumerate(scales):
                own_seed = int(np.random.SeedSequence([seed, i, j]).generate_state(1)[0])
                with initialising(own_seed):
                    network = Network(self.spec, self.settings.weights)
                    if j == 0:
                        roles = (role.cpu()[feed.labelled] for role in (rows.label, rows.nuisance_strata))
                        network.fit_statistics(sample, *roles)
                if j:
                    for buffer, fitted in zip(network.buffers(), networks[-j].buffers(), strict=True):
                        buffer.copy_(fitted)
                network.weights *= scale / scales[0] if j else scale
                networks.append(network)
                feeds.append(replace(feed, seed=own_seed))
        return networks, feeds


def _within_memory(train_all: Callable[[int], State], at_once: int) -> State:
    """Halve the population until it fits. Members are independent, so the result is the same."""
    while True:
        try:
            return train_all(at_once)
        except torch.OutOfMemoryError:
            if at_once == 1:
                raise
            at_once = (at_once + 1) // 2


def _survivors(state: State, replicas: int) -> tuple[State, int]:
    """Give each diverged member's place to a sound replica of the same fold."""
    finite = [tensor.reshape(len(tensor), -1).isfinite().all(1) for tensor in state.values()]
    sound = torch.stack(finite).all(0).view(-1, replicas)
    if not sound.any(1).all():
        raise Diverged("the loss turned NaN in every network of a fold")
    places = torch.arange(sound.numel(), device=sound.device).view_as(sound)
    stand_ins = places.gather(1, sound.int().argmax(1, keepdim=True))
    return select(state, torch.where(sound, places, stand_ins).flatten()), int((~sound).sum())
