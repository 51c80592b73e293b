"""The contract for a kind of variable."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.graphs.group_nodes import GROUP_NODES, GroupNode
from autobayes.plugin import Plugin
from autobayes.registry import Registry

Role = Literal["latent", "nuisance"]


class NodeType(Plugin, ABC):
    """How a variable is embedded, parameterised, sampled and scored. It holds no weights of its own.

    A block outputs `n_parameters` numbers a row for the variable, and later blocks read `width` numbers.
    Every tensor has one row per example. Methods run under `torch.vmap`, so they must not branch on values.
    """

    roles: ClassVar[tuple[Role, ...]] = ("latent", "nuisance")
    discrete: ClassVar[bool] = False
    """Observed values are integer codes, shape (rows,), in sorted order; otherwise floats, (rows, size)."""
    stochastic: ClassVar[bool] = True
    """Whether, as a latent, it pays the divergence from its prior."""

    def __init__(self, size: int, **options: Any) -> None:
        """`size` is a nuisance's number of levels (1 if it is continuous), or a latent's dimension."""
        super().__init__(**options)
        self.size = size

    @classmethod
    def prepare(cls, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """A continuous nuisance's known values, as `embed` and `score` will get them. By default they are z-scores.

        A count or an angle keeps its own units. Raise ValueError for values that the type cannot take.
        """
        return np.asarray((values - values.mean()) / (values.std() or 1))

    @property
    def n_parameters(self) -> int:
        return self.size

    @property
    def width(self) -> int:
        return self.size

    @abstractmethod
    def embed(self, value: Tensor) -> Tensor:
        """An observed value as other blocks read it."""

    @abstractmethod
    def expect(self, parameters: Tensor) -> Tensor:
        """The mean embedding. Prediction uses it."""

    @abstractmethod
    def sample(self, parameters: Tensor, generator: torch.Generator) -> Tensor:
        """A differentiable draw of the embedding. All noise must come from `generator`."""

    @abstractmethod
    def score(self, parameters: Tensor, value: Tensor) -> Tensor:
        """Each row's negative log-likelihood of an observed value."""

    def divergence(self, parameters: Tensor, prior: Tensor) -> Tensor:
        """Each row's KL divergence from a prior, per dimension. Zeros are the standard prior."""
        raise NotImplementedError(f"{type(self).__name__} needs `divergence` to be a latent.")


NODES: Registry[NodeType] = Registry("node", NodeType)


def register_node[C: type](name: str) -> Callable[[C], C]:
    """A class decorator that adds a `NodeType` or a `GroupNode` under `name`."""
    return lambda cls: (GROUP_NODES if issubclass(cls, GroupNode) else NODES).register(name)(cls)
