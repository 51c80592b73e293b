"""Every setting that can be searched, under one flat set of names, and the limits that users put on them."""

import fnmatch
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from autobayes.errors import InputError, nearest
from autobayes.features.front_ends import ADAPTERS, FRONT_ENDS
from autobayes.features.scalers import SCALERS
from autobayes.graphs.nodes import NODES
from autobayes.learners.learner import LEARNERS
from autobayes.learners.linear import SOLVERS
from autobayes.learners.networks.settings import HYPERPARAMETERS
from autobayes.nets.augmentations import AUGMENTATIONS
from autobayes.nets.censors import CENSORS
from autobayes.nets.encoders import ENCODERS
from autobayes.nets.spec import Architecture, LossWeights
from autobayes.plugin import Choice, Hyperparameter, Plugin, Range, Value
from autobayes.settings import Settings, validated
from autobayes.training.optimizers import OPTIMIZERS
from autobayes.training.trainer import Training

Point = dict[str, Value]


def plugin_kinds() -> dict[str, Mapping[str, type[Plugin]]]:
    """The plugins that a trial chooses among, by the name of the choice."""
    return {
        "learner": LEARNERS.available(),
        "front_end": FRONT_ENDS.available(),
        "adapter": {name: adapter for name, adapter in ADAPTERS.available().items() if adapter.stage == "adapter"},
        "alignment": {name: adapter for name, adapter in ADAPTERS.available().items() if adapter.stage == "alignment"},
        "encoder": ENCODERS.available(),
        "latent": {name: node for name, node in NODES.available().items() if "latent" in node.roles},
        "censor": CENSORS.available(),
        "optimizer": OPTIMIZERS.available(),
        "solver": SOLVERS.available(),
        "augmentation": AUGMENTATIONS.available(),
    }


def declared() -> dict[str, Hyperparameter]:
    found: dict[str, Hyperparameter] = {
        "scaling": Choice(*SCALERS),
        "missingness": Choice(False, True),
        **HYPERPARAMETERS,
    }
    kinds = plugin_kinds()
    for kind, plugins in kinds.items():
        if kind == "augmentation":
            found |= {f"{kind}.{name}": Choice(False, True) for name in plugins}
        else:
            found[kind] = Choice(*plugins, *(["none"] if kind in ("censor", "adapter") else []))
        for name, plugin in plugins.items():
            found |= {f"{kind}.{name}.{option}": h for option, h in plugin.hyperparameters.items()}
    for optional, kind in (("alignment", "alignment"), ("solver", "solver"), ("second_front_end", "front_end")):
        found[optional] = Choice("none", *kinds[kind])
    return found


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested keys as dotted names. A mapping with bounds is a range, not a nesting."""
    for key, value in settings.items():
        if isinstance(value, dict) and not {"low", "high"} & set(value):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def with_learners_named(values: Mapping[str, Any]) -> dict[str, Any]:
    """A learner that needs no encoder may be written as one, as in `encoder: boosting` or `encoder.forest.trees`."""
    learners = LEARNERS.available().keys() - ENCODERS.available().keys()
    found = {
        name.replace("encoder", "learner", 1)
        if name.startswith("encoder.") and name.split(".")[1] in learners
        else name: value
        for name, value in values.items()
    }
    listed = given if isinstance(given := found.get("encoder"), list) else [given]
    if not listed:
        return found
    if not (encoders := [name for name in listed if str(name) not in learners]):
        found["learner"] = found.pop("encoder")
    elif encoders != listed:
        limits = {"encoder": Choice(*(checked(declared(), "encoder", name) for name in encoders))}
        readers = [name for name, learner in LEARNERS.available().items() if learner.honours(limits)]
        each = (readers if name in encoders else [name] for name in listed)
        found |= {"encoder": encoders, "learner": list(dict.fromkeys(name for names in each for name in names))}
    return found


def matching(known: Mapping[str, Hyperparameter], pattern: str) -> list[str]:
    """The names that `pattern` means. A star stands for one part of a name, as in `augmentation.*`."""
    depth = pattern.count(".")
    return [name for name in fnmatch.filter(known, pattern) if name.count(".") == depth] or [pattern]


class _Bounds(Settings, frozen=True):
    low: float
    high: float
    default: float | None = None
    log: bool = False


def restricted(known: Mapping[str, Hyperparameter], name: str, given: Any) -> Hyperparameter:
    """The hyperparameter `name` as a user has given it: a value, a list of values or a range."""
    if not isinstance(given, dict):
        values = given if isinstance(given, list) and given else [given]
        return Choice(*(checked(known, name, value) for value in values))
    bounds = validated(_Bounds, given, name)
    low, high = checked(known, name, bounds.low), checked(known, name, bounds.high)
    default = known[name].default if bounds.default is None else checked(known, name, bounds.default)
    if isinstance(low, str | bool) or isinstance(high, str) or isinstance(default, str):
        raise InputError(f"{name} takes a value or a list of values, not a range.")
    if low > high or (bounds.log and low <= 0):
        raise InputError(f"The range of {name} needs low <= high, and low > 0 if it is logarithmic.")
    return Range(low, high, min(max(default, low), high), bounds.log)


def checked(known: Mapping[str, Hyperparameter], name: str, value: Any) -> Value:
    """`value` in the type that `name` takes. A number may lie outside the range that is searched by default."""
    if name not in known:
        raise InputError(f"There is no setting {name!r}. Did you mean {nearest(name, known)!r}?")
    original = known[name]
    if isinstance(original, Choice) and isinstance(original.default, str):
        if value not in original:
            raise InputError(f"{name} cannot be {value!r}. Use one of: {original}.")
        return str(value)
    kind = type(original.default) if isinstance(original, Choice) else int if original.whole else float
    try:
        typed: Value = TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{name} cannot be {value!r}: {error.errors()[0]['msg']}.") from None
    if isinstance(original, Range) and original.log and float(typed) < 0:
        raise InputError(f"{name} cannot be {value!r}: it must not be negative.")
    for model, field in ((Architecture, name), (Training, name), (LossWeights, name.removeprefix("weight."))):
        if field in model.model_fields:
            validated(model, {field: typed})
    return typed
