"""Read the activations of one fold's model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from autobayes.features.scalers import Scaler
from autobayes.graphs.bayesian import LABEL, is_measurement
from autobayes.learners.models import FoldModels, MemberFolds, ParametricMember
from autobayes.learners.networks.models import NetworkFolds, network_of
from autobayes.nets.layers import Block
from autobayes.ood.activations import Activations
from autobayes.tasks.head import Head
from autobayes.tasks.task import Task

_RECTIFIERS = (nn.ReLU, nn.ELU, nn.GELU, nn.SiLU, nn.LeakyReLU, nn.Tanh)
_CELLS_AT_ONCE = 2**17
_SEEN: ContextVar[list[Tensor]] = ContextVar("activations")


class Tap(ABC):
    has_hidden_layer = False

    def __init__(self, scaler: Scaler, head: Head, weight: Tensor, bias: Tensor) -> None:
        self.scaler = scaler
        self.last_layer = Activations(torch.empty(0), weight, bias, doubt_of=head.doubt)

    @torch.no_grad()
    def __call__(self, x: Tensor) -> Activations:
        pieces = [self._layers(rows) for rows in x.split(max(32, _CELLS_AT_ONCE // math.prod(x.shape[1:])))]
        features, *earlier = (torch.cat(layer) for layer in zip(*pieces, strict=True))
        return replace(self.last_layer, features=features, earlier=tuple(earlier))

    @abstractmethod
    def _layers(self, x: Tensor) -> list[Tensor]:
        """The features, and then each earlier layer from the input on."""

    def _input(self, x: Tensor) -> Tensor:
        # A missing value is filled with the mean, which would make an empty row the most usual of all.
        missing = 1 - x.isfinite().flatten(1).float().mean(1, keepdim=True)
        return torch.cat([_summary(self.scaler.standardised(x)), missing], 1)


class _MemberTap(Tap):
    """Of any member, its input and its answer can be read."""

    def __init__(self, models: MemberFolds, fold: int, task: Task) -> None:
        self.read, member, calibration = partial(models.read, fold=fold), models.members[fold], task.calibration_type
        self.logits: Callable[[Tensor], Tensor] = lambda x: calibration.link(calibration.admitted(member.predict(x)))
        self.width = task.head.width
        if isinstance(member, ParametricMember):
            self.logits, self.width = member.parameters, task.head.node.n_parameters
        super().__init__(models.scalers[fold], task.head, torch.eye(self.width), torch.zeros(self.width))

    def _layers(self, x: Tensor) -> list[Tensor]:
        return [self.logits(self.read(x)).float() if len(x) else torch.empty(0, self.width), self._input(x)]


class _NetworkTap(Tap):
    """Hooks on a copy of the fold's first network."""

    def __init__(self, models: NetworkFolds, fold: int) -> None:
        self.network = network = network_of(models.spec, models.state, fold * models.replicas)
        factor, block = next((f, b) for f, b in zip(network.factors, network.blocks, strict=True) if LABEL in f.nodes)
        assert isinstance(block, Block)
        last = block.layers[-1]
        assert isinstance(last, nn.Linear)
        start = sum(network.types[node].n_parameters for node in factor.nodes[: factor.nodes.index(LABEL)])
        label = slice(start, start + network.types[LABEL].n_parameters)
        self.weight, self.bias = last.weight[label].detach(), last.bias[label].detach()
        encodes = any(True for _ in network.encoders.parameters())
        self.has_hidden_layer = encodes or len(block.layers) > 1 or not any(map(is_measurement, factor.inputs))
        on_logits = (torch.eye(len(self.bias)), torch.zeros_like(self.bias))
        super().__init__(
            network.scaler, network.head, *((self.weight, self.bias) if self.has_hidden_layer else on_logits)
        )

        def keep_output(layer: nn.Module, inputs: Any, output: Tensor) -> None:
            _SEEN.get().append(_summary(output))

        def keep_input(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            _SEEN.get().insert(0 if layer is last else len(_SEEN.get()), inputs[0])

        for layer in network.encoders.modules() if models.spec.encoder.keeps_rows_first else ():
            if isinstance(layer, _RECTIFIERS):
                layer.register_forward_hook(keep_output)
        hidden = [layer for b in network.blocks if isinstance(b, Block) for layer in list(b.layers)[1:]]
        for layer in {*hidden, last}:
            layer.register_forward_pre_hook(keep_input)

    def _layers(self, x: Tensor) -> list[Tensor]:
        token = _SEEN.set(seen := [self._input(x)])
        try:
            self.network.infer(self.scaler(x))
        finally:
            _SEEN.reset(token)
        features = seen[0] if self.has_hidden_layer else torch.addmm(self.bias, seen[0], self.weight.T)
        return [features, *(layer for layer in seen[1:] if layer is not seen[0])]


def tap_on(models: FoldModels, fold: int, task: Task) -> Tap:
    if isinstance(models, NetworkFolds):
        return _NetworkTap(models, fold)
    assert isinstance(models, MemberFolds)
    return _MemberTap(models, fold, task)


def _summary(x: Tensor) -> Tensor:
    if x.ndim == 2:
        return x
    axes = tuple(range(2, x.ndim))
    mean = x.mean(axes)
    return torch.cat([mean, (x.square().mean(axes) - mean.square()).clamp(min=0).sqrt()], 1)
