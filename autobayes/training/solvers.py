"""Model A without gradient descent: a solver finds its one linear layer at once."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from autobayes.nets.encoders import FixedEncoder
from autobayes.nets.inference import Inference
from autobayes.nets.layers import joined
from autobayes.nets.network import Batch
from autobayes.plugin import Component, Plugin
from autobayes.registry import Registry
from autobayes.training.population import State


class Solver(Plugin, ABC):
    @abstractmethod
    def solve(self, features: Tensor, labels: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
        """The (classes, features) weights and the biases of the logits."""


SOLVERS: Registry[Solver] = Registry("solver", Solver)
register_solver = SOLVERS.register


@torch.no_grad()
def solved(network: Inference, rows: Batch, solver: Component | None, seed: int) -> State:
    """The network's weights, as a population of one. Its scaler is fitted already.

    Without a solver, the encoders give logits, and those are averaged.
    """
    x, labels = network.scaler(rows.x), rows.codes[:, 0]
    for name, encoder in network.encoders.items():
        if isinstance(encoder, FixedEncoder):
            encoder.fit(network.part(name, x), labels, seed)
    weight, bias = network.blocks.parameters()
    if solver is None:
        weight[:], bias[:] = torch.eye(len(bias)).repeat(1, len(network.encoders)) / len(network.encoders), 0
    else:
        features = joined([encoder(network.part(name, x)) for name, encoder in network.encoders.items()])
        weight[:], bias[:] = SOLVERS.create(solver).solve(features, labels, len(bias))
    return {name: tensor[None] for name, tensor in network.state_dict().items()}
