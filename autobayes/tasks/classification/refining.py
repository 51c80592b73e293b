"""The second step of adapting: let a group's own clusters correct the ensemble's answers.

Within one person or batch the classes are usually far tighter than across them. So Gaussian classes with one
covariance are fitted to the group's unlabelled rows by expectation maximisation, with the ensemble's answer as each
row's prior. What is kept is one linear layer, so later rows are still predicted one by one.
"""

import torch
from torch import Tensor

from autobayes.tasks.classification.probabilities import FLOOR, class_prior
from autobayes.tasks.metric import Labels
from autobayes.tasks.refining import Refining
from autobayes.tensors.moments import channel_moments
from autobayes.tensors.state import State

_ROUNDS, _BALANCING_ROUNDS = 5, 8
_SHRINKAGE = 0.3
_MOST_ROWS, _MOST_DIMENSIONS = 2000, 256
_KEPT = 0.2
"""The ensemble's own share of the answer, since the clusters are certain even where they are wrong."""


def _balancing(logits: Tensor, mix: Tensor, balance: float) -> Tensor:
    shift = torch.zeros_like(mix)
    for _ in range(_BALANCING_ROUNDS if balance else 0):
        shift = balance * (shift - ((logits + shift).softmax(1).mean(0).clamp(min=FLOOR) / mix).log())
    return shift


class Clusters(Refining):
    balances = (0.0, 0.8)

    def usual_mix(self, y: Labels, size: int) -> Tensor:
        return torch.from_numpy(class_prior(y, size))

    def fit(self, features: Tensor, p: Tensor, mix: Tensor, balance: float) -> State:
        rows = torch.linspace(0, len(p) - 1, min(len(p), _MOST_ROWS)).long()
        centre, scale = channel_moments(features[rows])
        z, prior = (features[rows] - centre) * scale, p[rows].clamp(min=FLOOR).log()
        basis = (
            torch.linalg.svd(z, full_matrices=False).Vh[:_MOST_DIMENSIONS]
            if z.shape[1] > min(len(z), 2 * _MOST_DIMENSIONS)
            else None
        )
        units = z.shape[1]
        z = z if basis is None else z @ basis.T
        total, identity = z.T @ z / len(z), torch.eye(z.shape[1])
        # With few rows for their classes and features, the clusters are mostly noise.
        belief = len(z) / (len(z) + 2 * p.shape[1] + units / 2)
        logits = prior
        for _ in range(_ROUNDS):
            q = (logits + _balancing(logits, mix, balance)).softmax(1)
            counts = q.sum(0) + 1
            means = q.T @ z / counts[:, None]
            within = total - (means.T * counts / len(z)) @ means
            within = within.lerp(identity * within.trace() / units, _SHRINKAGE) + 1e-3 * identity
            weight = belief * torch.linalg.solve(within, means.T)
            bias = -(means * weight.T).sum(1) / 2
            logits = prior + z @ weight + bias
        weight = scale[:, None] * (weight if basis is None else basis.T @ weight)
        return {"centre": centre, "weight": weight, "bias": bias + _balancing(logits, mix, balance)}

    def apply(self, features: Tensor, p: Tensor, refinement: State) -> Tensor:
        evidence = torch.addmm(refinement["bias"], features - refinement["centre"], refinement["weight"])
        return (p.clamp(min=FLOOR).log() + evidence).softmax(1).lerp(p, _KEPT)
