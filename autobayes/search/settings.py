"""The options of a search."""

import re
from numbers import Integral, Number
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from autobayes.errors import InputError
from autobayes.settings import Settings
from autobayes.tasks.metric import find_metric

MOST_LATENTS = 32


class SearchSettings(Settings, frozen=True):
    budget: float = Field(default=600.0, gt=0)
    """Wall-clock seconds for everything, over all the times that the search is resumed."""
    trials: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    space: str = "default"
    latents: int | None = Field(default=None, ge=0, le=MOST_LATENTS)
    metric: str | None = None
    """By default, the task's headline metric."""
    split: Literal["group", "random"] = "group"
    folds: Annotated[int, Field(ge=2)] | Literal["all"] | None = None
    """The user's own are part of the data."""
    repeats: int = Field(default=1, ge=1)
    adapt: bool = False
    backbone: str | None = None
    """A name on the hub, a folder, or "none". By default the search decides."""
    device: str = "auto"
    gpus_per_trial: float = Field(default=1.0, ge=1 / 64, le=1)
    ray: str | None = None
    """The word local, or a cluster's address."""

    @field_validator("budget", mode="before")
    @classmethod
    def _seconds(cls, budget: object) -> object:
        if not isinstance(budget, str):
            return budget
        if not (match := re.fullmatch(r"(\d+\.?\d*)\s*(s|sec|m|min|h|)", budget.strip().lower())):
            raise ValueError("write it like 90s, 10m or 2h")
        return float(match[1]) * {"m": 60, "h": 3600}.get(match[2][:1], 1)

    @field_validator("metric")
    @classmethod
    def _metric(cls, name: str | None) -> str | None:
        return name and find_metric(name).name


def count_or_own(folds: Any) -> tuple[Any, Any]:
    """The option `folds` as a setting, or else as the user's own: a column or a splitter."""
    if isinstance(folds, str) and re.fullmatch(r"-?\d+|all", word := folds.strip().lower()):
        folds = word if word == "all" else int(word)
    elif not (folds is None or isinstance(folds, Number)):
        return None, folds
    if isinstance(folds, Number) and not (isinstance(folds, Integral) and int(folds) >= 2):
        raise InputError(f"The folds are a whole number of at least 2, 'all', or a column; got {folds}.")
    return folds, None
