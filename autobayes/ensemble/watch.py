"""Detectors on a saved ensemble. Each fold has its own, fitted without the groups that set the threshold."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from autobayes.ensemble.manifest import Manifest
from autobayes.errors import InputError
from autobayes.nets.spec import NetworkSpec
from autobayes.ood.activations import Activations, Tap
from autobayes.ood.detectors import Chain
from autobayes.ood.metrics import Scores, threshold_of
from autobayes.training.batches import shared_tensor
from autobayes.training.committee import Committee, network_of
from autobayes.training.population import State, part
from autobayes.training.views import Viewer

_CELLS_AT_ONCE, _ROWS_AT_ONCE = 2**22, 2**13
_LEAST_SHARE = 0.05

TAPPED = "tapped"
"""The prefix of the networks that detectors read, where those that predict were also trained on rows of no group."""


@dataclass(frozen=True)
class Fold:
    """What a fold's detector is fitted to, and judged by."""

    training: Activations
    labels: Tensor
    held_out: Activations

    def tensors(self) -> State:
        found = {"training": self.training.features, "held_out": self.held_out.features}
        found["others"] = self.held_out.opinions[:, 1:]
        return {name: t.clamp(-6e4, 6e4).half() for name, t in found.items()} | {"labels": self.labels.short()}

    @classmethod
    def of(cls, tensors: State, last_layer: Activations) -> "Fold":
        training = replace(last_layer, features=tensors["training"].float(), earlier=(), others=None)
        held_out = replace(training, features=tensors["held_out"].float(), others=tensors["others"].float)
        return cls(training, tensors["labels"].long(), held_out)


@dataclass(frozen=True)
class Fitted:
    chain: Chain
    states: list[State]
    threshold: float
    held_out: Scores
    """The scores of held-out rows, fold after fold."""
    folds: Sequence[int]
    """Those that score rows and set the threshold."""

    @classmethod
    def on(cls, folds: Sequence[Fold], chain: Chain) -> "Fitted":
        """A fold that holds out nearly all the rows has seen too few to know what is usual, and has no say."""
        states = [chain.fit(fold.training, fold.labels) for fold in folds]
        scores = {i: chain.score(f.held_out, states[i]) for i, f in enumerate(folds) if len(f.held_out.features)}
        enough = _LEAST_SHARE * max(len(folds[i].labels) for i in scores)
        informed = [i for i, fold in enumerate(folds) if len(fold.labels) >= enough]
        threshold = threshold_of(torch.cat([scores[i] for i in informed if i in scores]).numpy())
        return cls(chain, states, threshold, torch.cat(list(scores.values())).numpy(), informed)

    def score(self, by_fold: Sequence[Activations]) -> Tensor:
        return torch.stack([self.chain.score(by_fold[i], self.states[i]) for i in self.folds]).mean(0)


def taps(spec: NetworkSpec, state: State, n_folds: int) -> list[Tap]:
    """On each fold's first network."""
    size = len(next(iter(state.values())))
    return [Tap(network_of(spec, state, first)) for first in range(0, size, size // n_folds)]


def other_opinions(own: Tensor, members: Sequence[Tensor]) -> Tensor:
    """(rows, networks, classes) from the tapped trial's further networks in a fold, and the other trials' means."""
    return torch.stack([*own, *members], 1)[:, 1:]


class Watch:
    def __init__(self, manifest: Manifest, tensors: State, members: Mapping[int, Committee], sample: State) -> None:
        self.manifest, self.members, self.sample = manifest, members, part(sample, manifest.guard.trial)
        guard, folds = manifest.guard, manifest.n_folds
        self.taps = taps(
            manifest.members[guard.trial].network, part(tensors, TAPPED) or part(tensors, guard.trial), folds
        )
        states = [part(tensors, f"detector.{fold}") for fold in range(folds)]
        held_out = tensors["detector.held_out"].numpy()
        self.own = Fitted(Chain.parse(guard.detector), states, guard.threshold, held_out, guard.folds)
        self._fitted = {guard.detector: self.own}

    def fitted(self, name: str | None = None) -> Fitted:
        """The run's own detector, or another that is fitted now to the run's sample."""
        name = name or self.own.chain.name
        if name not in self._fitted:
            self._fitted[name] = self._fit(name)
        return self._fitted[name]

    def _fit(self, name: str) -> Fitted:
        chain = Chain.parse(name)
        if chain.detector.reads_earlier_layers:
            raise InputError(f"{name} reads layers that a run does not keep. Search with it as the space's `detector`.")
        if not self.sample:
            raise InputError(
                f"This run has no readable sample.safetensors, so its only detector is {self.own.chain.name}."
            )
        return Fitted.on([Fold.of(part(self.sample, i), tap.last_layer) for i, tap in enumerate(self.taps)], chain)

    def activations(self, x: Any) -> Iterator[list[Activations]]:
        """For one stretch of the rows after another, each fold's."""
        rows = shared_tensor(self.manifest.inputs.encode(x))
        for stretch in rows.split(max(1, min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // rows[0].numel()))):
            yield self._activations(Viewer(stretch))

    def _activations(self, viewer: Viewer) -> list[Activations]:
        manifest, tapped = self.manifest, self.manifest.guard.trial

        @functools.cache
        def answers(trial: int) -> Tensor:
            networks = self.members[trial].predict(viewer(manifest.members[trial].view))
            return torch.unflatten(networks, 0, (len(self.taps), -1))

        def others(fold: int) -> Tensor:
            rest = [trial for trial in manifest.ensembles["rowwise"].slots if trial is not None and trial != tapped]
            return other_opinions(answers(tapped)[fold], [answers(trial)[fold].mean(0) for trial in rest])

        x = viewer(manifest.members[tapped].view)
        return [replace(tap(x), others=functools.partial(others, fold)) for fold, tap in enumerate(self.taps)]

    def scores(self, x: Any, detector: Fitted | None = None) -> Scores:
        return np.concatenate([(detector or self.own).score(by_fold).numpy() for by_fold in self.activations(x)])
