"""A group's style, as Gaussian random effects on the features.

For group g and class k, z = mean_k + b_g + c_gk + noise, where b ~ N(0, B), c ~ N(0, C), and C is diagonal.
"""

from typing import ClassVar

import torch
from torch import Tensor

from autobayes import ConjugateNode, State, Support, TrainingGroups, covariance, effects_of, towards_sphere

_SHRINKAGE = 0.3
_ENSEMBLE_POWER, _LIKELIHOOD_POWER = 0.7, 0.5
"""Both read the same row, so each is tempered."""
_PRIOR_ROWS = 40
"""How firmly a group's own noise is held to that of the training groups."""


class Style(ConjugateNode):
    """Each group shifts all of its classes alike."""

    priority = 3
    tasks = ("classification",)
    child = "X"
    finding = "differ in style"
    set_encoder: ClassVar[str | None] = "style_encoder"
    interaction: ClassVar[float] = 0.05
    """The share of C that is kept. A little stops a common class from passing for the group's offset."""

    def fit(self, rows: TrainingGroups) -> State:
        effects = effects_of(rows.z, rows.label.argmax(1), rows.group, rows.label.shape[1])
        between, within = (towards_sphere(covariance(e), _SHRINKAGE) for e in (effects.offsets, effects.interactions))
        counts = rows.label.sum(0) + 1e-3
        return {
            "means": effects.means,
            "precision": between.inverse(),
            "variance": self.interaction * within.diagonal(),
            "mix": counts / counts.sum(),
        }

    def statistics(self, support: Support) -> State:
        shares = support.label * support.weight
        return {"counts": shares.sum(1)[..., None], "sums": shares.mT @ support.z}

    def posterior(self, prior: State, statistics: State) -> State:
        means, doubt = self.class_means(prior, statistics)
        return likelihood(prior, means, 1 + doubt)

    def class_means(self, prior: State, statistics: State) -> tuple[Tensor, Tensor]:
        """Each class's mean in this group, and its variance. A class that was not seen moves with the offset."""
        counts, c = statistics["counts"], prior["variance"]
        gaps, precision = statistics["sums"] / counts.clamp(min=1e-6) - prior["means"], counts / (counts * c + 1)
        factor = torch.linalg.cholesky_ex(prior["precision"] + precision.sum(1).diag_embed()).L
        offset = torch.cholesky_solve((precision * gaps).sum(1)[..., None], factor).mT
        return prior["means"] + offset + c * precision * (gaps - offset), c * (1 - c * precision)

    def update(self, posterior: State, z: Tensor, logits: Tensor) -> Tensor:
        z = z @ posterior["whitening"] if "whitening" in posterior else z
        return (
            posterior["power"] * logits + z.square() @ posterior["square"] + z @ posterior["linear"] + posterior["bias"]
        )


class ClassStyle(Style):
    """Each group performs each class in its own way, and has its own noise."""

    priority = 2
    finding = "each have their own way of showing each class"
    extends = "style"
    set_encoder = None
    interaction = 1.0

    def statistics(self, support: Support) -> State:
        return super().statistics(support) | {"squares": (support.z * support.weight).mT @ support.z}

    def posterior(self, prior: State, statistics: State) -> State:
        (means, doubt), counts, sums = self.class_means(prior, statistics), statistics["counts"], statistics["sums"]
        scatter, identity = statistics["squares"] - sums.mT @ (sums / counts.clamp(min=1e-6)), torch.eye(sums.shape[2])
        freedom = (counts * counts / (counts + 1)).sum(1, keepdim=True)
        factor = torch.linalg.cholesky_ex((scatter + _PRIOR_ROWS * identity) / (freedom + _PRIOR_ROWS)).L
        whitening = torch.linalg.solve_triangular(factor, identity, upper=False).mT
        return likelihood(prior, means @ whitening, 1 + doubt @ whitening.square()) | {"whitening": whitening}


def likelihood(prior: State, means: Tensor, variances: Tensor) -> State:
    """Of (groups, classes, features) Gaussians, as a quadratic in z."""
    constant = -(means.square() / variances + variances.log()).sum(2)[:, None] / 2
    return {
        "power": torch.full((len(means), 1, 1), _ENSEMBLE_POWER),
        "square": -_LIKELIHOOD_POWER / 2 / variances.mT,
        "linear": _LIKELIHOOD_POWER * (means / variances).mT,
        "bias": _LIKELIHOOD_POWER * constant + (1 - _ENSEMBLE_POWER) * prior["mix"].log(),
    }
