"""From what a user gives as `members` to trials of a search."""

import functools
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from autobayes.errors import InputError
from autobayes.importing import import_member
from autobayes.learners.own.given import GIVEN, path_of
from autobayes.learners.own.plain import key_of, title_of
from autobayes.plugin import Value
from autobayes.tasks.task import Task

_LONGEST_TITLE = 60


@dataclass(frozen=True)
class OwnModel:
    title: str
    key: str
    """The same only for the same model."""
    point: dict[str, Value]
    """The trial of the model as it is."""
    as_encoder: dict[str, Value] = field(default_factory=dict)
    """The settings under which it serves a graph, if it can."""


def own_models(members: Any, task: Task, rate: float | None) -> list[OwnModel]:
    """Each member is an estimator or its class, a module's class or a partial of one, or MODULE:NAME."""
    listed = members if isinstance(members, list | tuple) else [members]
    given = [import_member(member) if isinstance(member, str) else member for member in listed]
    classes = {kind for kind in map(_class_of, given) if kind}
    if len({path_of(kind) for kind in classes}) < len(classes):
        raise InputError("Two of the members are different classes of one name. Give each a name of its own.")
    found: dict[str, OwnModel] = {}
    for member in given:
        model = _own_model(member, task, rate, [other.title for other in found.values()])
        found.setdefault(model.key, model)
    return list(found.values())


def _class_of(given: Any) -> type | None:
    """If it is a torch module's class, or a partial of one."""
    kind = given.func if isinstance(given, functools.partial) else given
    return kind if isinstance(kind, type) and issubclass(kind, nn.Module) else None


def _own_model(given: Any, task: Task, rate: float | None, taken: Sequence[str]) -> OwnModel:
    if kind := _class_of(given):
        GIVEN[path_of(kind)], key = kind, key_of(given, rate)
        encoder: dict[str, Value] = {"encoder": "module", "encoder.module.source": key}
        return OwnModel(title_of(key), key, {"learner": "module", "learner.module.source": key}, encoder)
    if isinstance(given, nn.Module):
        raise InputError(
            f"Give the class of a torch module, not an instance of {type(given).__name__}: each fold builds its own. "
            "functools.partial(Class, name=value) sets its arguments."
        )
    estimator = _estimator(given, task)
    steps = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
    title = " > ".join(" ".join(repr(step).split()).removesuffix("()") for step in steps)
    title = title if len(title) <= _LONGEST_TITLE else " > ".join(type(step).__name__ for step in steps)
    title += f" ({len(taken) + 1})" * (title in taken)
    GIVEN[key := f"{title}#{_digest(estimator)}"] = estimator
    return OwnModel(title, key, {"learner": "estimator", "learner.estimator.model": key})


def _estimator(given: Any, task: Task) -> Any:
    from sklearn.base import clone
    from sklearn.utils import get_tags

    try:
        estimator = clone(given() if isinstance(given, type | functools.partial) else given)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"A member must be a scikit-learn estimator or pipeline, or a subclass of torch.nn.Module; got {given!r} "
            f"({' '.join(str(error).split())})"
        ) from None
    kind = get_tags(estimator).estimator_type if hasattr(estimator, "__sklearn_tags__") else None
    if kind and task.estimator_type and kind != task.estimator_type:
        raise InputError(
            f"The member {type(estimator).__name__} is a {kind}, but {task.name()} needs a {task.estimator_type}."
        )
    return estimator


def _digest(estimator: Any) -> str:
    """Of all its parameters, so that a resumed search notices a change."""
    import joblib

    try:
        return str(joblib.hash(estimator))[:8]
    except pickle.PicklingError:  # Then it cannot be saved either, and will fail alone.
        return "unsaved"
