"""Weighted means of the members' predictions."""

from typing import Any

import torch
from torch import Tensor

from autobayes import MetaLearner

_MOST_AVERAGED = 8
_ROUNDS = 16


class Average(MetaLearner):
    """The plain mean of the members that go best together: half of them, and eight at most."""

    priority = 3
    tasks = None
    shares: Tensor

    def __init__(self, n_members: int, n_classes: int, **options: Any) -> None:
        super().__init__(n_members, n_classes, **options)
        self.register_buffer("shares", torch.zeros(n_members))

    def fit(self, posteriors: Tensor, labels: Tensor) -> None:
        self._select(posteriors, labels, min(_MOST_AVERAGED, (self.n_members + 1) // 2), most_each=1)

    def _select(self, posteriors: Tensor, labels: Tensor, rounds: int, most_each: int) -> None:
        """Each round adds the member that most lowers the mean's squared error, for classes the Brier score."""
        head = self.task.head
        errors = head.expected(posteriors) - head.embed(labels)[:, None]
        # The error of any mixture is a quadratic form in this small matrix.
        gram = torch.einsum("nac,nbc->ab", errors, errors)
        counts = torch.zeros(self.n_members)
        for _ in range(rounds):
            counts[(2 * gram @ counts + gram.diagonal()).masked_fill(counts >= most_each, torch.inf).argmin()] += 1
        self.shares.copy_(counts / rounds)

    def forward(self, posteriors: Tensor) -> Tensor:
        return self.task.calibration_type.link((posteriors * self.shares[:, None]).sum(1))

    def importances(self) -> Tensor:
        return self.shares


class Greedy(Average):
    """Forward selection with replacement (Caruana et al. 2004), which weights the members."""

    priority = 4

    def fit(self, posteriors: Tensor, labels: Tensor) -> None:
        self._select(posteriors, labels, _ROUNDS, most_each=_ROUNDS)
