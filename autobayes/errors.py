"""Errors that users can act on."""

import difflib
import importlib
import logging
import re
import shlex
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """A mistake in the data, options or plugins. The message names the cause and the fix."""


@dataclass(frozen=True)
class Fault:
    """An exception as text, which can be stored, or sent from a worker."""

    error: str
    traceback: str

    @classmethod
    def of(cls, error: Exception) -> "Fault":
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


def nearest(name: str, valid: Iterable[str]) -> str:
    """The valid name that is spelled most like `name`."""
    return max(valid, key=lambda other: difflib.SequenceMatcher(None, name.lower(), other.lower()).ratio())


def printable(text: str) -> str:
    """Users' text without control codes, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Explain a failure to read `path`. File libraries raise almost any exception on a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise InputError(f"Cannot read {path}, which may be cut short or damaged ({cause}).") from None


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        needs = [
            line.partition(";")[0] for line in metadata.requires("autobayes") or () if f'extra == "{extra}"' in line
        ]
        command = shlex.join(["pip", "install", *needs])
        raise InputError(
            f"This needs {module}. Run: {command} (or, in the checkout: pip install '.[{extra}]')"
        ) from None


@contextmanager
def silenced(*names: str) -> Iterator[None]:
    """Keep other libraries' loggers from reporting what is explained here in a better way."""
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
