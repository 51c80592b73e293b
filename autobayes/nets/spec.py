"""Everything that the compiler needs."""

from dataclasses import dataclass, field

from pydantic import Field

from autobayes.data.rows import Shapes
from autobayes.features.scalers import Scaling
from autobayes.graphs.blueprint import Blueprint
from autobayes.nets.encoders import ENCODERS, Encoder
from autobayes.plugin import Component
from autobayes.settings import Settings
from autobayes.tasks.task import Task


class Architecture(Settings, frozen=True):
    encoder: Component = Component("dense")
    latent: Component = Component("deterministic")
    censor: Component | None = Component("adversary")
    augmentations: tuple[Component, ...] = ()
    scaling: Scaling = "standard"
    width: int = Field(default=64, ge=1, le=4096)
    depth: int = Field(default=1, ge=0, le=16)
    """Hidden layers in a block that reads a measurement."""
    head_depth: int = Field(default=0, ge=0, le=16)
    """Hidden layers in an inference block that does not."""
    latent_size: int = Field(default=16, ge=1, le=4096)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    smoothing: float = Field(default=0.0, ge=0, lt=1)
    """The share of each label that is spread evenly over the classes."""
    soft_split: bool = False
    """Rateless disentangling: a censored latent and its complement share their units by a random split."""


class LossWeights(Settings, frozen=True):
    estimator: float = Field(default=0.01, ge=0)
    reconstruction: float = Field(default=0.01, ge=0)
    divergence: float = Field(default=0.01, ge=0)
    censor: float = Field(default=0.01, ge=0)


@dataclass(frozen=True)
class NetworkSpec:
    task: Task
    shapes: Shapes
    blueprint: Blueprint
    architecture: Architecture = field(default_factory=Architecture)

    @property
    def encoder(self) -> type[Encoder]:
        return ENCODERS.get(self.architecture.encoder.name)
