"""Weighted means of the members' predictions."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from autobayes import MetaLearner
from autobayes.tasks.classification.probabilities import as_class_metric

_MOST_AVERAGED, _SHRUNK_TOWARDS = 8, 6
_ROUNDS = 16
_SHARPNESSES, _TEMPERED_CELLS = (1.0, 1.4, 0.7, 2.0, 0.5, 3.0, 0.3), 12_000


def _selected(products: Tensor, rounds: int, most_each: int) -> Tensor:
    """Each round adds the member that most lowers the mean's squared error."""
    matrix, counts = products.numpy(), np.zeros(len(products), np.float32)
    for _ in range(rounds):
        counts[np.where(counts < most_each, 2 * matrix @ counts + matrix.diagonal(), np.inf).argmin()] += 1
    return torch.from_numpy(counts / rounds)


def _broad(products: Tensor, most: int) -> Tensor:
    return _selected(products, min(most, (len(products) + 1) // 2), most_each=1)


def shrunk_shares(products: Tensor) -> Tensor:
    return (_selected(products, _ROUNDS, most_each=_ROUNDS) + _broad(products, _SHRUNK_TOWARDS)) / 2


class Average(MetaLearner):
    """The plain mean of the members that go best together: half of them, and eight at most."""

    priority = 3
    tasks: ClassVar[tuple[str, ...] | None] = None
    shares: Tensor

    def __init__(self, n_members: int, n_classes: int, **options: Any) -> None:
        super().__init__(n_members, n_classes, **options)
        self.register_buffer("shares", torch.zeros(n_members))

    def fit(self, posteriors: Tensor, labels: Tensor) -> None:
        if self._aims_at_a_ranking:  # Squared error says little of one, but the members come in its order.
            best = min(_MOST_AVERAGED, (self.n_members + 2) // 3)
            self.shares[:best] = 1 / best
        else:
            self.shares.copy_(_broad(self._error_products(posteriors, labels), _MOST_AVERAGED))

    @property
    def _aims_at_a_ranking(self) -> bool:
        return self.metric is not None and as_class_metric(self.metric).ranks

    def _error_products(self, posteriors: Tensor, labels: Tensor) -> Tensor:
        """The squared error of any mixture, for classes its Brier score, is a quadratic form in this small matrix."""
        errors = self.task.head.expected(posteriors) - self.task.head.embed(labels)[:, None]
        return torch.einsum("nac,nbc->ab", errors, errors)

    def forward(self, posteriors: Tensor) -> Tensor:
        return self.task.calibration_type.link((posteriors * self.shares[:, None]).sum(1))

    def importances(self) -> Tensor:
        return self.shares


class Greedy(Average):
    """Forward selection with replacement (Caruana et al. 2004), which weights the members."""

    priority = 4

    def fit(self, posteriors: Tensor, labels: Tensor) -> None:
        self.shares.copy_(_selected(self._error_products(posteriors, labels), _ROUNDS, most_each=_ROUNDS))


class Shrunk(Average):
    """Greedy's weights, pulled halfway to a broad average, so that a few groups cannot decide everything.

    Each member first gets its own temperature. Otherwise the surest would outvote the best.
    """

    priority = 5
    tasks = ("classification",)
    sharpness: Tensor

    def __init__(self, n_members: int, n_classes: int, **options: Any) -> None:
        super().__init__(n_members, n_classes, **options)
        self.register_buffer("sharpness", torch.ones(n_members, 1))

    def fit(self, posteriors: Tensor, labels: Tensor) -> None:
        if not self._aims_at_a_ranking:
            self._fit_temperatures(posteriors, labels)
        self.shares.copy_(shrunk_shares(self._error_products(self._tempered(posteriors), labels)))

    def _fit_temperatures(self, posteriors: Tensor, labels: Tensor) -> None:
        some = slice(_TEMPERED_CELLS // self.n_classes)
        logs, truth = (
            posteriors[some].log().permute(2, 1, 0).contiguous(),
            self.task.head.embed(labels[some]).T[:, None],
        )
        errors = torch.stack([((each * logs).softmax(0) - truth).square().sum((0, 2)) for each in _SHARPNESSES])
        self.sharpness[:, 0] = torch.tensor(_SHARPNESSES)[errors.argmin(0)]

    def _tempered(self, posteriors: Tensor) -> Tensor:
        powers = (posteriors.log() * self.sharpness).exp()
        return powers / powers.sum(2, keepdim=True)

    def forward(self, posteriors: Tensor) -> Tensor:
        return super().forward(self._tempered(posteriors))
