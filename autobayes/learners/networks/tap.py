"""Hooks on a copy of one network."""

from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from autobayes.graphs.bayesian import LABEL, is_measurement
from autobayes.learners.taps import Tap, by_channel
from autobayes.nets.inference import Inference
from autobayes.nets.layers import Block

_RECTIFIERS = (nn.ReLU, nn.ELU, nn.GELU, nn.SiLU, nn.LeakyReLU, nn.Tanh)
_SEEN: ContextVar[list[Tensor]] = ContextVar("activations")


class NetworkTap(Tap):
    def __init__(self, network: Inference) -> None:
        self.network, self.scaler, self.predict = network, network.scaler, network.head.predict
        factor, block = next((f, b) for f, b in zip(network.factors, network.blocks, strict=True) if LABEL in f.nodes)
        assert isinstance(block, Block)
        last = block.layers[-1]
        assert isinstance(last, nn.Linear)
        start = sum(network.types[node].n_parameters for node in factor.nodes[: factor.nodes.index(LABEL)])
        label = slice(start, start + network.types[LABEL].n_parameters)
        self.last = _, bias = last.weight[label].detach(), last.bias[label].detach()
        encodes = any(True for _ in network.encoders.parameters())
        self.has_hidden_layer = encodes or len(block.layers) > 1 or not any(map(is_measurement, factor.inputs))
        self.weight, self.bias = self.last if self.has_hidden_layer else (torch.eye(len(bias)), torch.zeros_like(bias))

        def keep_output(layer: nn.Module, inputs: Any, output: Tensor) -> None:
            _SEEN.get().append(by_channel(output))

        def keep_input(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            _SEEN.get().insert(0 if layer is last else len(_SEEN.get()), inputs[0])

        read = (
            encoder for x, encoder in network.all_encoders.items() if x in network.read and not encoder.is_users_code
        )
        for layer in (layer for encoder in read for layer in encoder.modules()):
            if isinstance(layer, _RECTIFIERS):
                layer.register_forward_hook(keep_output)
        hidden = [layer for b in network.blocks if isinstance(b, Block) for layer in list(b.layers)[1:]]
        for layer in {*hidden, last}:
            layer.register_forward_pre_hook(keep_input)

    def layers(self, x: Tensor) -> list[Tensor]:
        token = _SEEN.set(seen := [self.input_layer(x)])
        try:
            self.network.infer(self.scaler(x))
        finally:
            _SEEN.reset(token)
        features = seen[0] if self.has_hidden_layer else torch.addmm(self.last[1], seen[0], self.last[0].T)
        return [features, *(layer for layer in seen[1:] if layer is not seen[0])]
