"""One trial's inference networks, ready to predict."""

import math
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from autobayes.data.rows import Batch
from autobayes.learners.models import FoldModels, in_pieces
from autobayes.learners.networks.tap import NetworkTap
from autobayes.learners.taps import Tap
from autobayes.nets.inference import Inference
from autobayes.nets.layers import Block
from autobayes.nets.spec import NetworkSpec
from autobayes.tasks.task import Task
from autobayes.tensors.noise import initialising
from autobayes.tensors.state import State, select
from autobayes.training.probe import Leakage, probe
from autobayes.training.trainer import SPREAD

DRAWS = 4
_SCALERS = ("scaler.", "label_scaler.")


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
        if isinstance(layer, nn.Conv2d) and spec.encoder.convolutional:
            layer.weight.data = layer.weight.to(memory_format=torch.channels_last)
    return network.eval().requires_grad_(False)


class NetworkFolds(FoldModels):
    """`state` has the first fold's replicas, then the second's, and so on."""

    def __init__(self, spec: NetworkSpec, state: State, n_folds: int) -> None:
        self.spec, self.state, self.n_folds = spec, state, n_folds
        self.replicas, weights = len(next(iter(state.values()))) // n_folds, drawn(state)
        self.count = len(next(iter(weights.values())))
        first = network_of(spec, weights, 0)
        self.stacked = not any(name.startswith("encoders.") for name in state) and not spec.encoder.trains_alone()
        if self.stacked:
            _stack(first, weights)
        self.networks = [first, *(network_of(spec, weights, i) for i in range(1, 1 if self.stacked else self.count))]
        nodes = (node for factor in first.factors for node in (*factor.inputs, *factor.nodes))
        cells = max(spec.architecture.width, math.prod(spec.shapes.row), *(first.widths[node] for node in nodes))
        self.cells = cells * (self.count if self.stacked else 1 + 3 * spec.encoder.trains_alone())

    def outputs(self, x: Tensor, nodes: tuple[str, ...] = ()) -> Tensor:
        """(networks, rows, columns) predictions, or the embeddings of `nodes`. A replica's draws are adjacent."""

        def of(rows: Tensor) -> Tensor:
            each = [network(rows, nodes) for network in self.networks]
            return cast(Tensor, each[0]) if self.stacked else torch.stack(each)

        return in_pieces(of, x, self.cells, 1)

    def opinions(self, x: Tensor) -> Tensor:
        return torch.unflatten(self.outputs(x), 0, (self.n_folds, -1))

    def fold(self, number: int) -> "NetworkFolds":
        own = slice(number * self.replicas, (number + 1) * self.replicas)
        return self if self.n_folds == 1 else NetworkFolds(self.spec, select(self.state, own), 1)

    def tap(self, fold: int, task: Task) -> Tap:
        return NetworkTap(network_of(self.spec, self.state, fold * self.replicas))

    def features(self, x: Tensor) -> Tensor:
        first = self.networks[0]

        def of(rows: Tensor) -> Tensor:
            encoded: Tensor = first(rows, tuple(first.encoders))
            return encoded[0] if self.stacked else encoded

        return in_pieces(of, x, self.cells, 0)

    @property
    def size(self) -> int:
        return sum(t[0].numel() for name, t in means(self.state).items() if not name.startswith(_SCALERS))

    def leakage(self, sample: Batch) -> tuple[Leakage, ...]:
        latents, nuisances = self.spec.blueprint.latents, self.spec.blueprint.variables.nuisances
        if not (latents and nuisances):
            return ()
        first, found = NetworkFolds(self.spec, means(select(self.state, slice(1))), 1), []
        for z, embedding in zip(latents, first.outputs(sample.x, latents)[0].chunk(len(latents), 1), strict=True):
            for s, codes in zip(nuisances, sample.nuisance_strata.T, strict=True):
                if (known := codes >= 0).sum() >= 4:
                    accuracy, chance = probe(embedding[known], codes[known])
                    found.append(Leakage(latent=z, nuisance=s, accuracy=accuracy, chance=chance))
        return tuple(found)


def _stack(network: Inference, weights: State) -> None:
    """A row's output never depends on the other rows, so networks that are all dense layers can run as one."""
    for name in (name for name in weights if name.startswith(_SCALERS)):  # Each then gets its own copy of the rows.
        owner, _, buffer = name.partition(".")
        setattr(network.get_submodule(owner), buffer, weights[name][:, None])
    for i, block in enumerate(network.blocks):
        assert isinstance(block, Block)
        for j in range(len(block.layers)):
            block.layers[j] = _StackedLinear(*(weights[f"blocks.{i}.layers.{j}.{n}"] for n in ("weight", "bias")))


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
