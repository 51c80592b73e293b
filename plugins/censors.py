"""Three ways to remove a nuisance from a latent."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from autobayes import Block, Censor, CensorSite, Evidence, Hyperparameters, Range, mean_where


def _standardised(latent: Tensor) -> Tensor:
    """Unit variance in the batch, so that an encoder cannot defeat its critic by shrinking or growing."""
    centred = latent - latent.mean(0)
    return centred * ((centred * centred).mean(0) + 1e-5).rsqrt()


class Adversary(Censor):
    """A network learns to recover the nuisance, and its reversed gradient teaches the encoder to hide it."""

    priority = 1

    def __init__(self, site: CensorSite, **options: Any) -> None:
        super().__init__(site, **options)
        self.net = Block(site.latent_width + site.label_width, [site.hidden], site.nuisance.n_parameters)

    def forward(self, evidence: Evidence, weight: Tensor) -> Tensor:
        latent = _standardised(evidence.latent)
        # The value is unchanged and the gradient is multiplied by -weight: both updates in one pass.
        seen = latent.detach() - weight * (latent - latent.detach())
        if evidence.label is not None:
            seen = torch.cat([seen, evidence.label], -1)
        return mean_where(self.site.nuisance.score(self.net(seen).float(), evidence.nuisance), evidence.known)


class MMD(Censor):
    """The squared maximum mean discrepancy between q(z|s) and q(z), within each class if conditional.

    With a Gaussian kernel it is the mean over pairs of rows that share s, less the mean over all pairs.
    """

    hyperparameters: ClassVar[Hyperparameters] = {"gain": Range(3.0, 100.0, 20.0, log=True)}

    def forward(self, evidence: Evidence, weight: Tensor) -> Tensor:
        z = _standardised(evidence.latent)
        norms = (z * z).sum(-1)
        kernel = ((2 * (z @ z.T).float() - norms - norms[:, None]) / (2 * z.shape[-1])).exp()
        pairs = 1 - torch.eye(len(z), device=z.device)
        if evidence.label is not None:
            pairs = pairs * (evidence.label @ evidence.label.T)
        if evidence.known is not None:
            pairs = pairs * evidence.known * evidence.known[:, None]
        alike = pairs * (evidence.strata == evidence.strata[:, None])
        n_alike, n_pairs = alike.sum(1, keepdim=True), pairs.sum(1, keepdim=True)
        contrast = (alike / n_alike.clamp(min=1e-6) - pairs / n_pairs.clamp(min=1e-6)) * (n_alike > 0)
        loss: Tensor = weight * self.options["gain"] * (kernel * contrast).sum(1).mean()
        return loss


class KLWeight(Censor):
    """A heavier KL term. Given s, the decoder has no use for it in z, so a costly latent drops it first."""

    hyperparameters: ClassVar[Hyperparameters] = {"gain": Range(1.0, 10.0, 4.0, log=True)}

    def forward(self, evidence: Evidence, weight: Tensor) -> Tensor:
        loss: Tensor = weight * self.options["gain"] * evidence.divergence().mean()
        return loss
