"""Every setting that can be searched, under one flat set of names, and the limits that users put on them."""

import fnmatch
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from autobayes.errors import InputError, nearest
from autobayes.nets.augmentations import AUGMENTATIONS
from autobayes.nets.censors import CENSORS
from autobayes.nets.encoders import ENCODERS
from autobayes.nets.front_ends import ADAPTERS, FRONT_ENDS
from autobayes.nets.nodes import NODES
from autobayes.nets.scalers import SCALERS
from autobayes.nets.spec import Architecture, LossWeights, Settings
from autobayes.plugin import Choice, Hyperparameter, Plugin, Range, Value
from autobayes.search.settings import validated
from autobayes.training.optimizers import OPTIMIZERS
from autobayes.training.solvers import SOLVERS
from autobayes.training.trainer import Training

Point = dict[str, Value]

_CORE: dict[str, Hyperparameter] = {
    "scaling": Choice(*SCALERS),
    "width": Choice(64, 32, 128),
    "depth": Choice(1, 0, 2),
    "head_depth": Choice(0, 1),
    "latent_size": Choice(16, 8, 32),
    "dropout": Range(0.0, 0.5, 0.1),
    "smoothing": Choice(0.0, 0.1),
    "soft_split": Choice(False, True),
    "prior": Choice("standard", "learned"),
    "weight.estimator": Range(1e-3, 1.0, 0.01, log=True),
    "weight.reconstruction": Range(1e-3, 3.0, 0.1, log=True),
    "weight.divergence": Range(1e-3, 1.0, 0.03, log=True),
    "weight.censor": Range(1e-2, 2.0, 0.1, log=True),
    "length": Range(0.3, 4.0, 1.0, log=True),
    "batch_size": Choice(128),
    "unlabelled": Choice(0.0, 1.0),
    "averaging": Choice(0.3, 0.1, 0.6),
    "replicas": Choice(3),
}


def plugin_kinds() -> dict[str, Mapping[str, type[Plugin]]]:
    """The plugins that a trial chooses among, by the name of the choice."""
    return {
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
    found, kinds = dict(_CORE), plugin_kinds()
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
