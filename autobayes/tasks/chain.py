"""The link from one row's label to the next."""

from typing import ClassVar

import torch
from torch import Tensor


class Chain:
    """The default is an exponential average, which is the steady Kalman filter of a level that wanders.

    Predictions are (settings, recordings, time, columns), and `linked` is (recordings, time, 1): whether each row
    follows on from the one before. `settings` is (settings, 1, numbers), a row of `candidates` in each place.
    """

    candidates: ClassVar[Tensor] = torch.tensor([[0.6], [0.3], [0.8], [0.9], [0.97]])
    """Validation chooses among these. The first is the default. Here each is the share that the past keeps."""

    def __init__(self, prior: Tensor, settings: Tensor) -> None:
        self.prior, self.settings = prior, settings

    @classmethod
    def fit(cls, labels: Tensor, linked: Tensor) -> Tensor:
        """The prior, from (rows, width) embedded labels in order of time, and (rows,) links."""
        return torch.zeros(1)

    def evidence(self, p: Tensor) -> Tensor:
        """Predictions as `step` gets them."""
        return p

    def step(self, before: Tensor, p: Tensor, linked: Tensor) -> Tensor:
        """The belief about one row, from that about the row before."""
        return p.lerp(before, self.settings * linked)

    def filtered(self, p: Tensor, linked: Tensor, before: Tensor | None = None) -> Tensor:
        """From each row and the earlier ones."""
        beliefs = [p[:, :, 0] if before is None else before]
        for own, follows in zip(self.evidence(p).unbind(2), linked.unbind(1), strict=True):
            beliefs.append(self.step(beliefs[-1], own, follows))
        return torch.stack(beliefs[1:], 2)

    def smoothed(self, p: Tensor, linked: Tensor) -> Tensor:
        """From all the rows."""
        backward = self.filtered(p.flip(2), linked.roll(-1, 1).flip(1)).flip(2)
        return (self.filtered(p, linked) + backward) / 2
