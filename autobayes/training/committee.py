"""Trained inference networks of one shape, ready to predict."""

import math
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from autobayes.nets.encoders import ENCODERS
from autobayes.nets.inference import Inference, initialising
from autobayes.nets.layers import Block
from autobayes.nets.spec import NetworkSpec
from autobayes.training.population import State

SPREAD = "spread."
"""Before a weight's name, it names that weight's posterior standard deviations."""
DRAWS = 4

_CELLS_AT_ONCE = 2**18


def is_convolutional(spec: NetworkSpec) -> bool:
    return ENCODERS.get(spec.architecture.encoder.name).convolutional


def means(state: State) -> State:
    return {name: tensor for name, tensor in state.items() if not name.startswith(SPREAD)}


def drawn(state: State) -> State:
    """Each member that has a posterior, replaced by fixed draws from it in opposite pairs."""
    found = means(state)
    if len(found) == len(state):
        return state
    rng = np.random.RandomState(0)  # A saved model needs the same draws for ever, and only this stream is frozen.
    for name, mean in sorted(found.items()):
        draws = mean[:, None].expand(-1, DRAWS, *mean.shape[1:])
        if (spread := state.get(SPREAD + name)) is not None:
            noise = mean.new_tensor(rng.standard_normal((DRAWS // 2, *mean.shape[1:])))
            draws = draws + spread[:, None] * torch.cat([noise, -noise])
        found[name] = draws.flatten(0, 1)
    return found


def network_of(spec: NetworkSpec, state: State, member: int) -> Inference:
    """One member, at the mean of any posterior."""
    with initialising(0):
        network = Inference(spec)
    network.load_state_dict({name: tensor[member] for name, tensor in means(state).items()}, assign=True)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.to(memory_format=torch.channels_last)
    return network.eval().requires_grad_(False)


class Committee(nn.Module):
    """A row's output never depends on the other rows, so members that are all dense layers can run as one network."""

    def __init__(self, spec: NetworkSpec, state: State) -> None:
        super().__init__()
        state = drawn(state)
        self.size = len(next(iter(state.values())))
        first = network_of(spec, state, 0)
        self.stacked = not any(name.startswith("encoders.") for name in state) and not is_convolutional(spec)
        if self.stacked:
            for name, _ in list(first.scaler.named_buffers()):  # Each member then gets its own copy of the rows.
                setattr(first.scaler, name, state[f"scaler.{name}"][:, None])
            for i, block in enumerate(first.blocks):
                assert isinstance(block, Block)
                for j in range(len(block.layers)):
                    block.layers[j] = _StackedLinear(*(state[f"blocks.{i}.layers.{j}.{n}"] for n in ("weight", "bias")))
        others = [] if self.stacked else [network_of(spec, state, i) for i in range(1, self.size)]
        self.networks = nn.ModuleList([first, *others])
        nodes = (node for factor in first.factors for node in (*factor.inputs, *factor.nodes))
        cells = max(spec.architecture.width, math.prod(spec.shapes.row), *(first.widths[node] for node in nodes))
        self.rows_at_once = max(
            32, _CELLS_AT_ONCE // (cells * (self.size if self.stacked else 1 + 3 * is_convolutional(spec)))
        )

    def forward(self, x: Tensor, nodes: tuple[str, ...] = ()) -> Tensor:
        """(networks, rows, classes) probabilities, or the embeddings of `nodes`. A member's draws are adjacent."""
        if self.stacked:
            network = cast(Inference, self.networks[0])
            outputs = network.answer(network.scaler(x).flatten(0, 1), nodes)
            return torch.unflatten(outputs, 0, (self.size, -1))
        return torch.stack([network(x, nodes) for network in self.networks])

    def predict(self, x: Tensor, nodes: tuple[str, ...] = ()) -> Tensor:
        """The same, in pieces that fit the processor's cache."""
        if torch.compiler.is_exporting() or len(x) <= self.rows_at_once:
            return self.forward(x, nodes)
        return torch.cat([self.forward(rows, nodes) for rows in x.split(self.rows_at_once)], 1)

    def encoded(self, x: Tensor, network: int = 0) -> Tensor:
        """What one network's encoders make of the rows."""
        measurements = tuple(cast(Inference, self.networks[0]).encoders)
        pieces = [x] if torch.compiler.is_exporting() else x.split(self.rows_at_once)
        if self.stacked:
            return torch.cat([self.forward(rows, measurements)[network] for rows in pieces])
        return torch.cat([self.networks[network](rows, measurements) for rows in pieces])


class _StackedLinear(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight.mT.contiguous())
        self.register_buffer("bias", bias[:, None].clone())

    def forward(self, x: Tensor) -> Tensor:
        members, inputs, _ = self.weight.shape
        return torch.baddbmm(self.bias, x.reshape(members, -1, inputs), self.weight).flatten(0, 1)
