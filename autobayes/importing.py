"""Import what the user names. A run folder never decides what is imported."""

import functools
import importlib
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from autobayes.errors import InputError, nearest

NAMED_MODULES = {"__main__"}
"""Those that the user has named. A saved estimator may call their functions."""


def import_named(module: str, role: str = "plugin") -> ModuleType:
    """An installed module, or a file by its path or its name in the current folder."""
    path = Path(module)
    if (folder := str(path.parent.resolve())) not in sys.path:
        sys.path.append(folder)
    try:
        found = importlib.import_module(path.name.removesuffix(".py"))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot import the {role} module {module!r}: {error!r}.") from None
    NAMED_MODULES.add(found.__name__)
    return found


def import_plugins(modules: Iterable[str] | None) -> list[Path]:
    """Gives their files."""
    return [Path(file) for module in modules or () if (file := getattr(import_named(module), "__file__", None))]


def import_member(text: str) -> Any:
    """What MODULE:NAME means."""
    module, _, name = text.rpartition(":")
    if not (module and name):
        raise InputError(f"Write a member as MODULE:NAME, such as my_models:svc, not {text!r}.")
    found = import_named(module, "member's")
    try:
        return functools.reduce(getattr, name.split("."), found)
    except AttributeError:
        raise InputError(f"{module} has no {name!r}. Did you mean {nearest(name, dir(found))!r}?") from None
