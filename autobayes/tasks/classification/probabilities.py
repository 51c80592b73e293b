"""Class probabilities: from logits, under a class prior, and calibrated."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from autobayes.parsing.labels import Codes
from autobayes.tasks.calibration import Calibration
from autobayes.tasks.head import Head
from autobayes.tasks.metric import Labels, Metric, Predictions

if TYPE_CHECKING:
    from autobayes.tasks.objective import Objective

FLOOR = 1e-6
"""No member's probability reaches a meta-learner below this, so logarithms are safe."""


class ClassMetric(Metric):
    """Scores class probabilities against codes."""

    tasks = ("classification",)
    greater_is_better = True
    bounds: ClassVar[tuple[float, float]] = (0, 1)
    balanced: ClassVar[bool] = False
    """Whether each class counts the same, however rare."""
    prior_powers: ClassVar[tuple[float, ...]] = (0.0,)
    """Predictions are divided by the class prior to the best of these powers, to move the decisions."""
    ranks: ClassVar[bool] = False
    """Whether it only ranks the rows. No temperature is fitted for it, which would put each fold on its own scale."""
    has_positive: ClassVar[bool] = False
    """Whether, of two classes, it scores the positive one alone."""

    positive: int | None = None
    """That class's code, which the task sets."""
    decide: Callable[[Predictions], Labels] = staticmethod(lambda p: p.argmax(1))
    """Each row's predicted class. The task sets it, so that it heeds a threshold."""


def as_class_metric(metric: Metric) -> type[ClassMetric]:
    """A plain metric has the defaults."""
    return type(metric) if isinstance(metric, ClassMetric) else ClassMetric


def probabilities_of(logits: Tensor) -> Tensor:
    """The softmax of each row. With few classes, it is several times faster down the columns of the transpose."""
    return logits.T.softmax(0).T


def brier(y: Labels, p: Predictions) -> Predictions:
    """Each row's squared distance from the truth."""
    return np.asarray(np.einsum("nc,nc->n", p, p) - 2 * p[np.arange(len(y)), y] + 1)


def class_prior(y: Labels, n_classes: int) -> Predictions:
    """Each class's share. An absent class gets the largest, so that dividing by the prior cannot favour it."""
    counts = np.bincount(y, minlength=n_classes)
    return (np.where(counts, counts, counts.max()) / len(y)).astype(np.float32)


def shifted(p: Predictions, prior: Predictions, power: float) -> Predictions:
    p = p / prior**power
    normalised: Predictions = p / p.sum(1, keepdims=True)
    return normalised


class ClassHead(Head):
    smooths = True

    def predict(self, parameters: Tensor) -> Tensor:
        return probabilities_of(parameters)

    def loss(self, parameters: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
        loss = super().loss(parameters, labels)
        return loss.lerp(parameters.logsumexp(-1) - parameters.mean(-1), smoothing) if smoothing else loss

    def imitation_loss(self, parameters: Tensor, predictions: Tensor) -> Tensor:
        return -(predictions * parameters.log_softmax(-1)).sum(-1)

    def label_mix(self, labels: Tensor, groups: Tensor, n_groups: int) -> Tensor:
        counts = torch.zeros(n_groups, self.width).index_put_((groups, labels), torch.ones(()), accumulate=True)
        prior = (counts.sum(0) + 1) / (counts.sum(0) + 1).sum()
        mix = counts + len(prior) * prior  # Each group gets one imagined row a class.
        return (mix / mix.sum(1, keepdim=True) / prior).log()

    def constant(self, labels: Tensor) -> Tensor:
        return (labels.bincount(minlength=self.width) + 0.5).log()

    def newton(self, parameters: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        p = parameters.softmax(1)
        return self.embed(labels) - p, p * (1 - p)

    def parameters_for(self, mean: Tensor, votes: int) -> Tensor:
        return torch.log(mean + 0.5 / (votes + self.width))

    @staticmethod
    def doubt(logits: Tensor) -> Tensor:
        return logits.softmax(1).amax(1).log().abs().sqrt()


class TemperatureScaling(Calibration):
    """A temperature, and the shift of the class prior that the metric calls for."""

    temperature: Tensor
    shift: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("shift", torch.zeros(width))

    @property
    def method(self) -> str:
        return "its probabilities were calibrated by temperature scaling (Guo et al. 2017)" * bool(
            self.temperature != 1
        )

    @staticmethod
    def admitted(predictions: Tensor) -> Tensor:
        return predictions.clamp(min=FLOOR)

    @staticmethod
    def link(predictions: Tensor) -> Tensor:
        return predictions.log()

    @staticmethod
    def unlink(outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def fit(self, outputs: Tensor, y: Labels, unit: Codes, objective: "Objective") -> None:
        from scipy.optimize import minimize_scalar

        metric = objective.metric
        labels, powers = torch.from_numpy(y), as_class_metric(metric).prior_powers

        def log_loss(log_temperature: float) -> float:
            loss = functional.cross_entropy(outputs / math.exp(log_temperature), labels).item()
            # One imagined row pulls towards 1, so that a few perfect rows do not make the stack certain.
            return loss + log_temperature**2 / len(y)

        if not as_class_metric(metric).ranks:
            found = minimize_scalar(log_loss, bounds=(-1.5, 3.0), method="bounded", options={"xatol": 0.01})
            self.temperature.fill_(math.exp(found.x))
        prior, power = class_prior(y, outputs.shape[1]), powers[0]
        if len(powers) > 1:
            p = self(outputs).numpy()
            power = max(powers, key=lambda power: metric.sign * metric.score(y, shifted(p, prior, power)))
        self.shift.copy_(torch.from_numpy(-power * np.log(prior)))

    def forward(self, outputs: Tensor) -> Tensor:
        return probabilities_of(outputs / self.temperature + self.shift).contiguous()
