"""The contract for a way of removing a nuisance from a latent."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from autobayes.graphs.nodes import NodeType
from autobayes.plugin import Plugin
from autobayes.registry import Registry


@dataclass(frozen=True)
class CensorSite:
    """Where a censor is attached."""

    latent_width: int
    label_width: int
    """The number of the label's strata when censoring is conditional, and 0 when it is marginal."""
    nuisance: NodeType
    hidden: int


@dataclass(frozen=True)
class Evidence:
    """One batch as a censor sees it."""

    latent: Tensor
    divergence: Callable[[], Tensor]
    """Computes each row's divergence of the latent from its prior."""
    nuisance: Tensor
    """Observed values, as the nuisance's node type scores them."""
    strata: Tensor
    """The nuisance as codes: its levels, or quantile bins if it is continuous."""
    label: Tensor | None
    """One-hot classes, or quantile bins of a number, when censoring is conditional."""
    known: Tensor | None
    """Which rows have the nuisance. None when all do."""


class Censor(Plugin, nn.Module, ABC):
    def __init__(self, site: CensorSite, **options: Any) -> None:
        super().__init__(**options)
        self.site = site

    @abstractmethod
    def forward(self, evidence: Evidence, weight: Tensor) -> Tensor:
        """A scalar to add to the loss. The latent's gradient must scale with `weight`, which ramps from 0."""


CENSORS: Registry[Censor] = Registry("censor", Censor)
register_censor = CENSORS.register
