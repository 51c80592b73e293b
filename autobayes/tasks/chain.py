"""The link from one row's label to the next."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor


class Links(NamedTuple):
    """Of (recordings, time, 1) rows."""

    age: Tensor
    """How many rows lead up to each without a gap."""
    given: Tensor
    """1 where its label is known, and otherwise 0."""

    @classmethod
    def of(cls, linked: Tensor, given: Tensor | None = None, age_before: Tensor | int = 0) -> "Links":
        """`linked` says whether each row follows on from the one before."""
        places = torch.arange(linked.shape[1])[:, None]
        starts = torch.where(linked, -1 - age_before, places).cummax(1).values
        return cls(places - starts, torch.zeros(linked.shape) if given is None else given)

    @property
    def linked(self) -> Tensor:
        return self.age > 0


class Chain:
    """The default is an exponential average, which is the steady Kalman filter of a level that wanders.

    Predictions are (settings, recordings, time, columns). `settings` is (settings, 1, numbers), a row of `candidates`
    in each place.
    """

    candidates: ClassVar[Tensor] = torch.tensor([[0.6], [0.3], [0.8], [0.9], [0.97]])
    """Validation chooses among these. The first is the default. Here each is the share that the past keeps."""

    def __init__(self, prior: Tensor, settings: Tensor) -> None:
        self.prior, self.settings = prior, settings

    @classmethod
    def fit(cls, labels: Tensor, linked: Tensor) -> Tensor:
        """The prior, from (rows, width) embedded labels in order of time, and (rows,) links."""
        return torch.zeros(1)

    def evidence(self, p: Tensor, links: Links) -> Tensor:
        """Predictions as `step` gets them."""
        return p

    def step(self, before: Tensor, p: Tensor, linked: Tensor) -> Tensor:
        """The belief about one row, from that about the row before."""
        return p.lerp(before, self.settings * linked)

    def filtered(self, p: Tensor, links: Links, before: Tensor | None = None) -> Tensor:
        """From each row and the earlier ones."""
        beliefs = [p[:, :, 0] if before is None else before]
        for own, follows in zip(self.evidence(p, links).unbind(2), links.linked.unbind(1), strict=True):
            beliefs.append(self.step(beliefs[-1], own, follows))
        return torch.stack(beliefs[1:], 2)

    def smoothed(self, p: Tensor, links: Links) -> Tensor:
        """From all the rows."""
        reversed_links = Links.of(links.linked.roll(-1, 1).flip(1), links.given.flip(1))
        return (self.filtered(p, links) + self.filtered(p.flip(2), reversed_links).flip(2)) / 2
