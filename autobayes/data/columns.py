"""Decide what each column of a table is: a number, a category, or something to leave out."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from autobayes.data.cells import categorise, fold_name, text_of, to_numbers
from autobayes.data.schema import Column, Schema, has_names, not_a_number
from autobayes.errors import InputError, listing

MOST_CATEGORIES = 64
"""A text column gets indicators for this many of its commonest values."""

_ID_NAME = re.compile(r"(.*_)?(id|idx|index|row|no|nr)|unnamed.*")


def table_schema(frame: pd.DataFrame, targets: Mapping[str, Any]) -> tuple[Schema, list[str]]:
    """The schema of `frame`, and notes on what it does. Copies of the `targets` are left out."""
    names = [str(name) for name in frame.columns]
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns are named {listing(repeated)}. Give each its own name.")
    columns = []
    notes: dict[str, list[str]] = defaultdict(list)
    for position, name in enumerate(names):
        cells = frame.iloc[:, position]
        column, note = _judge(name, position, cells, targets)
        columns += [column] if column else []
        if note:
            notes[note].append(name)
    lines = [f"{note}: {listing(affected)}." for note, affected in notes.items()]
    if not columns:
        raise InputError(" ".join(["No column is left to learn from.", *lines]))
    return Schema(modality="table", given_shape=(len(names),), columns=tuple(columns), named=has_names(frame)), lines


def _likeness(cells: "pd.Series[Any]", target: "pd.Series[Any]") -> Literal["copy", "recoding"] | None:
    """Whether the two sort the rows alike where both are known, and whether by the same values."""
    for rows in (slice(50), slice(None)):  # Nearly every column differs in its first rows.
        if (known := (cells.iloc[rows].notna().to_numpy() & target.iloc[rows].notna().to_numpy())).any():
            (ours, our_values), (theirs, their_values) = (pd.factorize(c.iloc[rows][known]) for c in (cells, target))
            if (ours != theirs).any():
                return None
    if not known.any() or len(our_values) < 2:
        return None
    same = all(text_of(a).casefold() == text_of(b).casefold() for a, b in zip(our_values, their_values, strict=True))
    return "copy" if same else "recoding"


def _judge(name: str, position: int, cells: "pd.Series[Any]", targets: Mapping[str, Any]) -> tuple[Column | None, str]:
    """The first of `targets` is the label."""
    if cells.dtype == object and not all(map(pd.api.types.is_hashable, cells.dropna().iloc[:1000])):
        return None, "Left out as holding lists rather than single values"
    likeness = {target: _likeness(cells, values) for target, values in targets.items()}
    if copied := next((target for target, kind in likeness.items() if kind == "copy"), None):
        return None, f"Left out as a copy of {copied}"
    column, note = _interpret(name, position, cells)
    if column and next(iter(likeness.values())):
        note = "Warning: these tell the label exactly, so ignore them if they are derived from it"
    return column, note


def _interpret(name: str, position: int, cells: "pd.Series[Any]") -> tuple[Column | None, str]:
    if pd.api.types.is_datetime64_any_dtype(cells):
        return None, "Left out as an identifier, date or free text"
    numbers, unreadable = to_numbers(cells)
    present = numbers[np.isfinite(numbers)]
    if not unreadable.any():
        if len(present) == 0 or present.min() == present.max():
            return None, "Left out as constant or empty"
        if _is_row_id(name, numbers):
            return None, "Left out as a row number"
        note = "Empty cells are filled with the training mean" if len(present) < len(numbers) else ""
        return Column(name=name, position=position), note
    if len(present) > unreadable.sum() / 2 and len(np.unique(present)) > 12 and not _ID_NAME.fullmatch(fold_name(name)):
        raise not_a_number(name, cells, unreadable)

    codes, texts = categorise(cells, fold_case=True)
    counts = np.bincount(codes[codes >= 0])
    if len(texts) == 1 and codes.min() == 0:
        return None, "Left out as constant or empty"
    if len(texts) > max(2, counts.sum() / 2):
        return None, "Left out as an identifier, date or free text"
    commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    categories = tuple(texts[i].casefold() for i in commonest)
    return Column(name=name, position=position, categories=categories), "Encoded as categories"


def _is_row_id(name: str, numbers: Any) -> bool:
    """Whole numbers, all different, that count the rows or are named like an identifier."""
    head = numbers[:50]
    if len(numbers) < 10 or (head != np.round(head)).any() or len(np.unique(numbers)) < len(numbers):
        return False
    return bool(np.ptp(numbers) == len(numbers) - 1 or _ID_NAME.fullmatch(fold_name(name)))
