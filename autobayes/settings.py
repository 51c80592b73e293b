"""Typed settings, and the one way in which a wrong one is explained."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from autobayes.errors import InputError, nearest
from autobayes.plugin import Hyperparameter, Hyperparameters


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True):
    """The base of all settings: immutable, and strict about names."""


def searched(hyperparameter: Hyperparameter) -> Any:
    """A field of a learner's settings, with its default and the values that the search may give it."""
    declared: Any = Field(default=hyperparameter.default)
    declared.metadata.append(hyperparameter)
    return declared


def searched_fields(model: type[Settings]) -> Hyperparameters:
    return {name: h for name, f in model.model_fields.items() for h in f.metadata if isinstance(h, Hyperparameter)}


def validated[M: BaseModel](model: type[M], values: Any, where: str = "") -> M:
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
