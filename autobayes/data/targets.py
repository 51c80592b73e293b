"""Labels and nuisances: from the user's own values to codes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.cells import categorise, decimal_mark, text_of, to_numbers
from autobayes.errors import InputError, listing
from autobayes.plugin import Value

MOST_CLASSES = 1000
UNKNOWN = -1


@dataclass(frozen=True)
class Nuisance:
    name: str
    node_type: str
    codes: NDArray[np.int64]
    """Each row's place in `levels`, or UNKNOWN."""
    levels: tuple[str, ...]
    numbers: NDArray[np.float64] | None
    """Each level's value, when all are numbers."""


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


def encode_labels(column: "pd.Series[Any]", name: str) -> tuple[NDArray[np.int64], tuple[Value, ...], list[str]]:
    """Each row's class, or UNKNOWN; the classes in the user's own values; and notes."""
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

    classes: Sequence[Value] = texts
    first_rows = np.unique(codes, return_index=True)[1][-len(texts) :]
    originals = [v.item() if isinstance(v, np.generic) else v for v in column.iloc[first_rows]]
    if all(isinstance(value, bool | int | float) for value in originals) or all(isinstance(v, str) for v in originals):
        classes = originals
    return codes, tuple(classes), notes


def match_labels(column: "pd.Series[Any]", classes: Sequence[Value]) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's class or UNKNOWN, and the values that are no class, whose codes follow the classes'."""
    codes, texts = categorise(column, fold_case=False)
    known = [text_of(value) for value in classes]
    strangers = [text for text in texts if text not in known]
    place = {text: i for i, text in enumerate(known + strangers)}
    return np.array([*(place[text] for text in texts), UNKNOWN])[codes], strangers


def encode_nuisance(column: "pd.Series[Any]", name: str, node_type: str | None, *, held_out: bool) -> Nuisance:
    """Letter case is ignored: splitting one person in two would leak, while merging two is harmless."""
    codes, levels, numbers = _sorted_levels(column, fold_case=True)
    if not levels:
        raise InputError(f"The nuisance {name!r} is empty.")
    if numbers is not None:  # Likewise, 01 and 1 are one group.
        numbers, first, merged = np.unique(numbers, return_index=True, return_inverse=True)
        codes, levels = np.append(merged, UNKNOWN)[codes], [levels[i] for i in first]
    fractional = numbers is not None and (numbers != np.round(numbers)).any()
    default = "gaussian" if fractional and not held_out else "categorical"
    return Nuisance(name, node_type or default, codes, tuple(levels), numbers)
