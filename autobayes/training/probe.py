"""How much of a nuisance a fresh model can still read from a latent."""

import torch
from pydantic import BaseModel
from torch import Tensor

_RANDOM_FEATURES = 128


class Leakage(BaseModel, frozen=True):
    latent: str
    nuisance: str
    accuracy: float
    chance: float
    """The accuracy of always guessing the commonest value."""


def probe(latent: Tensor, codes: Tensor) -> tuple[float, float]:
    """The accuracy at `codes`, and chance, of a ridge classifier fitted on one half of the rows.

    It reads the latent and random rectified projections of it, so it is not fooled by a mere non-linearity.
    """
    generator = torch.Generator().manual_seed(0)
    z = latent.cpu().double()
    z = (z - z.mean(0)) / z.std(0).clamp(min=1e-12)
    projection = torch.randn(z.shape[1] + 1, _RANDOM_FEATURES, generator=generator, dtype=z.dtype)
    hidden = (z @ projection[1:] / z.shape[1] ** 0.5 + projection[0]).relu()
    features = torch.cat([z, hidden, torch.ones_like(z[:, :1])], 1)
    codes = codes.cpu().unique(return_inverse=True)[1]
    fit, test = torch.randperm(len(z), generator=generator).tensor_split(2)
    gram = features[fit].T @ features[fit] + torch.eye(features.shape[1])
    sums = z.new_zeros(int(codes.max()) + 1, features.shape[1]).index_add_(0, codes[fit], features[fit])
    guesses = (features[test] @ torch.linalg.solve(gram, sums.T)).argmax(1)
    return (guesses == codes[test]).double().mean().item(), codes.bincount().max().item() / len(codes)
