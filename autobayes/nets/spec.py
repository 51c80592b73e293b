"""Everything that the compiler needs, as plain data."""

from typing import Literal

from pydantic import BaseModel, Field

from autobayes.graphs.blueprint import Blueprint
from autobayes.plugin import Component


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The base of all settings: immutable, and strict about names."""


class Architecture(Settings, frozen=True):
    encoder: Component = Component("dense")
    latent: Component = Component("deterministic")
    censor: Component | None = Component("adversary")
    augmentations: tuple[Component, ...] = ()
    scaling: Literal["standard", "rank", "relevance"] = "standard"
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


class Shapes(Settings, frozen=True):
    row: tuple[int, ...]
    n_classes: int
    nuisances: tuple[tuple[str, int], ...] = ()
    """Each nuisance's node type and number of strata."""
    parts: tuple[tuple[int, ...], ...] = ()
    """Each measurement node's places along a row's first axis, when there are several."""


class NetworkSpec(Settings, frozen=True):
    blueprint: Blueprint
    shapes: Shapes
    architecture: Architecture = Architecture()
