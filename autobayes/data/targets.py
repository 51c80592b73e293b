"""Labels and nuisances: from the user's own values to codes."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.cells import categorise, places_among, text_of
from autobayes.data.numbers import decimal_mark, to_numbers
from autobayes.errors import InputError, listing
from autobayes.plugin import Value

MOST_CLASSES = 1000
UNKNOWN = -1

Codes = NDArray[np.int64]


@dataclass(frozen=True)
class Nuisance:
    name: str
    node_type: str
    codes: NDArray[np.int64]
    """Each row's place in `levels`, or UNKNOWN."""
    levels: tuple[str, ...]
    numbers: NDArray[np.float64] | None
    """Each level's value, when all are numbers."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The level that each further id was merged into."""
    as_written: bool = False
    """Whether the user holds ids such as 01 and 1 to be different groups."""

    def merged(self, sets: NDArray[np.int64]) -> "Nuisance":
        """With the levels that have the same number in `sets` as one, under the first one's name."""
        place = pd.factorize(sets)[0]
        first = np.unique(place, return_index=True)[1]
        names = {level: self.levels[first[p]] for level, p in zip(self.levels, place.tolist(), strict=True)}
        aliases = {alias: names[level] for alias, level in self.aliases.items()}
        return replace(
            self,
            codes=np.append(place, UNKNOWN)[self.codes],
            levels=tuple(self.levels[i] for i in first),
            numbers=None if self.numbers is None else self.numbers[first],
            aliases=aliases | {level: name for level, name in names.items() if level != name},
        )


def as_column(values: Any, name: str, rows: int) -> "pd.Series[Any]":
    """One value a row. An index is dropped, so rows pair up by position."""
    if not isinstance(values, pd.Series):
        array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        if array.ndim == 0 or array.size != len(array):
            raise InputError(f"{name!r} must have one value a row; its shape is {array.shape}.")
        values = pd.Series(array.ravel()).infer_objects()
    if len(values) != rows:
        raise InputError(f"{name!r} has {len(values)} values, but the measurements have {rows} rows.")
    return pd.Series(values).reset_index(drop=True)


def _sorted_levels(column: "pd.Series[Any]", *, fold_case: bool) -> tuple[NDArray[np.int64], list[str], Any]:
    codes, texts = categorise(column, fold_case=fold_case)
    numbers, _ = to_numbers(pd.Series(texts, dtype=object), decimal_mark(texts) or ".")
    numeric = not np.isnan(numbers).any()
    order = np.argsort(numbers if numeric else [t.casefold() if fold_case else t for t in texts], kind="stable")
    recoded = np.append(np.argsort(order), UNKNOWN)[codes]
    return recoded, [texts[i] for i in order], numbers[order] if numeric else None


def encode_labels(
    column: "pd.Series[Any]", name: str, *, from_text: bool = False
) -> tuple[NDArray[np.int64], tuple[Value, ...], list[str]]:
    """Each row's class, or UNKNOWN; the classes in the user's own values; and notes.

    A text file has no types, so labels that come `from_text` get the type that they look like.
    """
    codes, texts, numbers = _sorted_levels(column, fold_case=False)
    labelled = int((codes >= 0).sum())
    fractional = numbers is not None and (numbers != np.round(numbers)).any()
    if len(texts) > max(labelled / 2, 2) or (fractional and len(texts) > 50):
        raise InputError(
            f"The label {name!r} has {len(texts)} different values in {labelled} rows: this is not "
            "classification. Choose a column of classes, or cut a continuous one into bins."
        )
    if not 2 <= len(texts) <= MOST_CLASSES:
        raise InputError(f"The label {name!r} has {len(texts)} classes; it needs 2 to {MOST_CLASSES}.")

    notes = []
    if labelled < len(codes):
        notes.append(f"{len(codes) - labelled} rows have no label (empty or NA), and serve as unlabelled rows.")
    spellings = Counter(text.casefold() for text in texts)
    if twins := [text for text in texts if spellings[text.casefold()] > 1]:
        notes.append(f"These classes differ only in letter case, and are kept apart: {listing(twins)}.")

    stopped = {text_of(value) for value in column.dropna().unique()} - set(texts)
    if stopped := {text for text in stopped if text.endswith(".")}:
        notes.append(f"These labels are read without their full stop: {listing(map(repr, sorted(stopped)))}.")
    return codes, _classes(column, texts, from_text=from_text), notes


def _classes(column: "pd.Series[Any]", texts: list[str], *, from_text: bool) -> tuple[Value, ...]:
    own = {text_of(value): value.item() if isinstance(value, np.generic) else value for value in column.unique()[::-1]}
    originals = [own[text] for text in texts]
    if all(isinstance(value, bool | int | float) for value in originals):
        return tuple(originals)
    if not all(isinstance(value, str) for value in originals):
        return tuple(texts)
    if from_text and set(texts) == {"True", "False"}:
        return tuple(text == "True" for text in texts)
    if from_text and all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d{1,15})?", value) for value in originals):
        numbers = tuple(float(value) if "." in value else int(value) for value in originals)
        return numbers if len(set(numbers)) == len(numbers) else tuple(originals)
    return tuple(originals)


def match_labels(column: "pd.Series[Any]", classes: Sequence[Value]) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's class or UNKNOWN, and the values that are no class, whose codes follow the classes'."""
    codes, texts = categorise(column, fold_case=False)
    places = places_among(texts, [text_of(value) for value in classes])
    strangers = [text for text, place in zip(texts, places, strict=True) if place < 0]
    places[places < 0] = len(classes) + np.arange(len(strangers))
    return np.append(places, UNKNOWN)[codes], strangers


def encode_nuisance(column: "pd.Series[Any]", name: str, node_type: str | None, *, held_out: bool) -> Nuisance:
    """Letter case is ignored: splitting one person in two would leak, while merging two is harmless."""
    codes, levels, numbers = _sorted_levels(column, fold_case=True)
    if not levels:
        raise InputError(f"The nuisance {name!r} is empty.")
    fractional = numbers is not None and (numbers != np.round(numbers)).any()
    default = "gaussian" if fractional and not held_out else "categorical"
    nuisance = Nuisance(name, node_type or default, codes, tuple(levels), numbers)
    # The audit sees to the held-out nuisance's ids, and says what it does with them.
    return nuisance if held_out or numbers is None else nuisance.merged(pd.factorize(numbers)[0])
