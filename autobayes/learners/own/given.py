"""The user's own objects by name, so that a recipe stays plain data and opening a run imports nothing."""

import functools
import sys
from typing import Any

from autobayes.errors import InputError

GIVEN: dict[str, Any] = {}
"""What searches in this process were given, under the keys that their recipes use."""


def path_of(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"


def imported(module: str, name: str) -> Any:
    """Something in a module that is imported already."""
    try:
        return functools.reduce(getattr, name.split("."), sys.modules[module])
    except (KeyError, AttributeError):
        raise InputError(
            f"This run has a member that needs {name} from the module {module!r}. Name that module: "
            f"--plugin {module}, or load(path, plugins=[{module!r}]). What a script defined must be defined again."
        ) from None


def find(key: str) -> Any:
    """What was given under this key, or else what MODULE:NAME means."""
    if not key:
        raise InputError("The space asks for a model of your own, but none is given. Name one with --member.")
    return GIVEN[key] if key in GIVEN else imported(*key.partition(":")[::2])
