"""Errors that users can act on."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the data, options or plugins. The message names the cause and the fix."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """The valid name that is spelled most like `name`."""
    return max(valid, key=lambda other: difflib.SequenceMatcher(None, name.lower(), other.lower()).ratio())


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
