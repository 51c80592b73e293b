"""The options of a search."""

import re
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError, field_validator

from autobayes.ensemble.metrics import find_metric
from autobayes.errors import InputError, nearest
from autobayes.nets.spec import Settings

M = TypeVar("M", bound=BaseModel)

MOST_LATENTS = 32


class SearchSettings(Settings, frozen=True):
    budget: float = Field(default=600.0, gt=0)
    """Wall-clock seconds for everything, over all the times that the search is resumed."""
    trials: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    space: str = "default"
    latents: int | None = Field(default=None, ge=0, le=MOST_LATENTS)
    metric: str = "accuracy"
    split: Literal["group", "random"] = "group"
    adapt: bool = False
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
    def _metric(cls, name: str) -> str:
        return find_metric(name).name


def validated(model: type[M], values: Any, where: str = "") -> M:
    """`values` as `model`, or a one-line error about the first thing that is wrong."""
    try:
        return model.model_validate(values)
    except ValidationError as errors:
        error = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
        name = str(error["loc"][0]) if error["loc"] else "content"
        if error["type"] == "extra_forbidden":
            problem = f"there is no key {name!r}. Did you mean {nearest(name, model.model_fields)!r}?"
        else:
            problem = f"{name} cannot be {error['input']!r}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."
        raise InputError(f"{where}: {problem}" if where else problem[0].upper() + problem[1:]) from None
