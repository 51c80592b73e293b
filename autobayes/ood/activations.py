"""What a network computes on the way to its answer."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from autobayes.graphs.bayesian import LABEL, is_measurement
from autobayes.nets.inference import Inference
from autobayes.nets.layers import Block

_RECTIFIERS = (nn.ReLU, nn.ELU, nn.GELU, nn.SiLU, nn.LeakyReLU, nn.Tanh)
_CELLS_AT_ONCE = 2**17
_SEEN: ContextVar[list[Tensor]] = ContextVar("activations")


@dataclass(frozen=True)
class Activations:
    """Some rows inside one network. Every tensor but the last layer's has the rows first."""

    features: Tensor
    """What the classifier's last layer reads or, if that would be the measurement itself, the logits."""
    weight: Tensor
    bias: Tensor
    earlier: tuple[Tensor, ...] = ()
    """The input and each layer before `features`. A channel is summarised by its mean and spread."""
    others: Callable[[], Tensor] | None = None
    """Computes (rows, networks, classes) probabilities from the rest of the ensemble. None for training rows."""

    @property
    def logits(self) -> Tensor:
        return torch.addmm(self.bias, self.features, self.weight.T)

    @property
    def opinions(self) -> Tensor:
        """(rows, networks, classes) probabilities, with this network's first."""
        own = self.logits.softmax(1)[:, None]
        return own if self.others is None else torch.cat([own, self.others()], 1)


def _summary(x: Tensor) -> Tensor:
    if x.ndim == 2:
        return x
    axes = tuple(range(2, x.ndim))
    mean = x.mean(axes)
    return torch.cat([mean, (x.square().mean(axes) - mean.square()).clamp(min=0).sqrt()], 1)


class Tap:
    """Hooks on a network that serves no other purpose."""

    def __init__(self, network: Inference) -> None:
        self.network = network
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
        self.last_layer = Activations(
            torch.empty(0), *((self.weight, self.bias) if self.has_hidden_layer else on_logits)
        )

        def keep_output(layer: nn.Module, inputs: Any, output: Tensor) -> None:
            _SEEN.get().append(_summary(output))

        def keep_input(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            _SEEN.get().insert(0 if layer is last else len(_SEEN.get()), inputs[0])

        for layer in network.encoders.modules():
            if isinstance(layer, _RECTIFIERS):
                layer.register_forward_hook(keep_output)
        hidden = [layer for b in network.blocks if isinstance(b, Block) for layer in list(b.layers)[1:]]
        for layer in {*hidden, last}:
            layer.register_forward_pre_hook(keep_input)

    @torch.no_grad()
    def __call__(self, x: Tensor) -> Activations:
        pieces = [self._layers(rows) for rows in x.split(max(32, _CELLS_AT_ONCE // math.prod(x.shape[1:])))]
        features, *earlier = (torch.cat(layer) for layer in zip(*pieces, strict=True))
        features = features if self.has_hidden_layer else torch.addmm(self.bias, features, self.weight.T)
        return replace(self.last_layer, features=features, earlier=tuple(earlier))

    def _layers(self, x: Tensor) -> list[Tensor]:
        scaler = self.network.scaler
        # A missing value is filled with the mean, which would make an empty row the most usual of all.
        missing = 1 - x.isfinite().flatten(1).float().mean(1, keepdim=True)
        token = _SEEN.set(seen := [torch.cat([_summary(scaler.standardised(x)), missing], 1)])
        try:
            self.network.infer(scaler(x))
        finally:
            _SEEN.reset(token)
        return [seen[0], *(layer for layer in seen[1:] if layer is not seen[0])]
