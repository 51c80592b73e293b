"""Detectors that fit a Gaussian to each class. They keep moments, and no row."""

import torch
from torch import Tensor

from autobayes import Activations, Detector, State, means_by

_MOST_DIMENSIONS = 512
_SMALLEST_SPREAD = 0.05
"""Of a unit, as a share of its layer's mean spread."""


def _class_means(x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of each class that occurs, and each row's difference from its own."""
    means, place = means_by(x, labels)
    return means, x - means[place]


def _whitening(residuals: Tensor, ridge: float) -> Tensor:
    """The matrix under which distances are Mahalanobis's. `ridge` is a share of the mean variance."""
    covariance = (residuals.T @ residuals).double() / len(residuals)
    covariance.diagonal().add_(ridge * covariance.diagonal().mean() + 1e-12)
    identity = torch.eye(len(covariance), dtype=covariance.dtype)
    inverse: Tensor = torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), identity, upper=False)
    return inverse.T.float()


def _nearest(x: Tensor, means: Tensor) -> Tensor:
    """The squared distance to the nearest mean."""
    return (x - means[(means.square().sum(1) - 2 * x @ means.T).argmin(1)]).square().sum(1)


class Mahalanobis(Detector):
    """The squared distance to the nearest class mean, under one shared covariance (Lee et al. 2018)."""

    def fit(self, activations: Activations, labels: Tensor) -> State:
        means, residuals = _class_means(activations.features, labels)
        whitening = _whitening(residuals, 1e-4)
        return {"whitening": whitening, "means": means @ whitening}

    def score(self, activations: Activations, state: State) -> Tensor:
        return _nearest(activations.features @ state["whitening"], state["means"])


class Layerwise(Detector):
    """A weighted mean of several signs, each on the scale of training rows that it was not fitted to.

    They are that distance at the input; the same at every layer, between activations of unit length; and the
    classifier's doubt. Early layers notice strange textures, and count the most, since later ones have
    learned to ignore them. An input that is far out decides alone.
    """

    priority = 1
    reads_earlier_layers = True

    def fit(self, activations: Activations, labels: Tensor) -> State:
        spare, fitted = torch.randperm(len(labels)).tensor_split([len(labels) // 5])
        state: State = {}
        for i, x in enumerate(_layers(activations)):
            means, residuals = _class_means(x[fitted], labels[fitted])
            spread = residuals.square().mean(0).sqrt()
            size = min(x.shape[1], _MOST_DIMENSIONS, max(16, len(fitted) // 3))
            # A layer with more units than the rows can describe is folded, with random signs, into fewer.
            signs = 2 * torch.randint(2, spread.shape) - 1
            scale = signs / spread.clamp(min=_SMALLEST_SPREAD * spread.mean().item() + 1e-6)
            whitening = _whitening(_folded(residuals * scale, size), 0.01 + size / len(fitted) / 8)
            means = _folded(means * scale, size) @ whitening
            state |= {f"scale{i}": scale, f"whitening{i}": whitening, f"means{i}": means}
        signs = _signs(activations, state)[spare if len(spare) > 1 else fitted]
        return state | {"usual": signs.mean(0), "spread": signs.std(0, correction=0).clamp(min=_SMALLEST_SPREAD)}

    def score(self, activations: Activations, state: State) -> Tensor:
        signs = (_signs(activations, state) - state["usual"]) / state["spread"]
        weights = torch.linspace(3, 1, signs.shape[1])
        return (signs @ weights / weights.sum()).maximum(signs[:, 0] - 2)


def _layers(activations: Activations) -> list[Tensor]:
    first, *deeper = (*activations.earlier, activations.features)
    return [first, *map(torch.nn.functional.normalize, deeper)]


def _signs(activations: Activations, state: State) -> Tensor:
    signs = []
    for i, x in enumerate(_layers(activations)):
        whitening = state[f"whitening{i}"]
        signs.append(_nearest(_folded(x * state[f"scale{i}"], len(whitening)) @ whitening, state[f"means{i}"]).log1p())
    return torch.stack([*signs, activations.doubt], 1)


def _folded(x: Tensor, size: int) -> Tensor:
    return torch.unflatten(torch.nn.functional.pad(x, (0, -x.shape[1] % size)), 1, (-1, size)).sum(1)
