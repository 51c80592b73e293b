"""Decide what each column of a training table is: a number, a category, or something to leave out."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.measurements import has_names
from autobayes.data.schema import Column, Schema
from autobayes.errors import InputError, listing
from autobayes.parsing.cells import categorise, fold_name, loose_key, text_of
from autobayes.parsing.numbers import Mark, NumberFormat, holds_single_values, is_coarse, not_a_number, to_numbers

MOST_CATEGORIES = 64
"""A text column gets indicators for this many of its commonest values."""

_ID_NAME = re.compile(r"(.*_)?(id|idx|index|row|no|nr)|unnamed.*")
_HEAD = 50
"""Nearly every column shows what it is not in so many rows."""
_COMPARED = 1000
_CELLS_AT_ONCE = 2**22
_FRACTIONS = NumberFormat(comma="decimal", fractions=True)
_CONSTANT, _IDENTIFIER = "Left out as constant or empty", "Left out as an identifier, date or free text"


@dataclass(frozen=True)
class TableReading:
    """What is known of a table before its columns are judged."""

    targets: Mapping[str, "pd.Series[Any]"]
    """The label and nuisances, whose copies are left out."""
    formats: Mapping[str, NumberFormat] = field(default_factory=dict)
    decimal: Mark | None = None
    keep: Collection[str] = ()
    """Columns to use even if they number the rows."""


def table_schema(frame: pd.DataFrame, reading: TableReading) -> tuple[Schema, list[str]]:
    """The schema of `frame`, and notes on what it does."""
    names = [str(name) for name in frame.columns]
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns are named {listing(repeated)}. Give each its own name.")
    columns, plain = [], _plain_measurements(frame, reading)
    notes: dict[str, list[str]] = defaultdict(list)
    for position, name in enumerate(names):
        column, note = plain.get(position) or _judge(name, position, frame.iloc[:, position], reading)
        columns += [column] if column else []
        if note:
            notes[note].append(name)
    lines = [f"{note}: {listing(affected)}." for note, affected in notes.items()]
    if not columns:
        raise InputError(" ".join(["No column is left to learn from.", *lines]))
    return Schema(modality="table", given_shape=(len(names),), columns=tuple(columns), named=has_names(frame)), lines


def _plain_measurements(frame: pd.DataFrame, reading: TableReading) -> dict[int, tuple[Column | None, str]]:
    """By position, the columns of numbers whose first rows show that they are no constant, row number or copy.

    That is nearly all of a wide table, and they are judged at once.
    """
    numeric = np.flatnonzero([isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in frame.dtypes])
    head = frame.iloc[:_HEAD].iloc[:, numeric].to_numpy(np.float64)
    head = np.where(np.isfinite(head), head, np.nan)
    steps = np.diff(np.sort(head, 0), axis=0)
    is_plain = (steps > 0).any(0) & ((steps == 0).any(0) | (head % 1 > 0).any(0))
    for target in reading.targets.values():
        codes = pd.factorize(target.iloc[:_HEAD])[0]
        _, first, place = np.unique(codes, return_index=True, return_inverse=True)
        varies_within = (np.abs(head - head[first[place]])[codes >= 0] > 0).any(0)
        numbers = to_numbers(target.iloc[:_HEAD], reading.decimal or ".")[0][:, None]
        is_plain &= varies_within | (np.abs(head - numbers) > 1e-6 * np.abs(numbers)).any(0)
    if not len(positions := numeric[is_plain]):
        return {}
    largest, gaps = np.zeros(len(positions)), np.zeros(len(positions), bool)
    coarse, step = is_coarse(head[:, is_plain]), max(1, _CELLS_AT_ONCE // frame.shape[1])
    for start in range(0, len(frame), step):
        sizes = np.abs(frame.iloc[start : start + step].iloc[:, positions].to_numpy())
        gaps |= ~(known := np.isfinite(sizes)).all(0)
        largest = np.maximum(largest, sizes.max(0, initial=0, where=known))
        coarse[coarse] = is_coarse(sizes[:, coarse])
    names = map(str, frame.columns[positions])
    facts = zip(positions.tolist(), names, largest.tolist(), coarse.tolist(), gaps.tolist(), strict=True)
    return {i: _number(name, i, size, reading, coarse=c, gaps=g) for i, name, size, c, g in facts}


def _number(
    name: str, position: int, largest: float, reading: TableReading, *, coarse: bool, gaps: bool
) -> tuple[Column, str]:
    written = reading.formats.get(name) or (
        _FRACTIONS if largest <= 1 else NumberFormat.for_size(largest, coarse=coarse, mark=reading.decimal)
    )
    return Column(name=name, position=position, format=written), "Empty cells are filled with the training mean" * gaps


def _is_copy(cells: "pd.Series[Any]", target: "pd.Series[Any]") -> bool:
    """Whether the two hold the same values wherever both are known."""
    for rows in (slice(_HEAD), slice(None)):
        if (known := (cells.iloc[rows].notna().to_numpy() & target.iloc[rows].notna().to_numpy())).any():
            (ours, our_values), (theirs, their_values) = (pd.factorize(c.iloc[rows][known]) for c in (cells, target))
            if (ours != theirs).any():
                return False
    if not known.any() or len(our_values) < 2:
        return False
    ours_spelled, theirs_spelled = (
        [loose_key(text_of(value).casefold()) for value in some[:_COMPARED]] for some in (our_values, their_values)
    )
    return ours_spelled == theirs_spelled


def _judge(name: str, position: int, cells: "pd.Series[Any]", reading: TableReading) -> tuple[Column | None, str]:
    if not holds_single_values(cells):
        return None, "Left out as holding lists rather than single values"
    if copied := next((target for target, values in reading.targets.items() if _is_copy(cells, values)), None):
        return None, f"Left out as a copy of {copied}"
    if cells.dtype.kind in "Mm":
        return None, _IDENTIFIER
    numbers, unreadable = to_numbers(cells, reading.decimal or ".")
    present = numbers[np.isfinite(numbers)]
    if not unreadable.any():
        if len(present) == 0 or present.min() == present.max():
            return None, _CONSTANT
        if name not in reading.keep and _is_row_id(name, numbers):
            return None, "Left out as a row number"
        coarse, gaps = bool(is_coarse(present)), len(present) < len(numbers)
        return _number(name, position, np.abs(present).max(), reading, coarse=coarse, gaps=gaps)
    if len(present) > unreadable.sum() / 2 and len(np.unique(present)) > 12 and not _ID_NAME.fullmatch(fold_name(name)):
        raise not_a_number(name, cells, unreadable)

    codes, texts = categorise(cells, fold_case=True)
    counts = np.bincount(codes[codes >= 0])
    if len(texts) == 1 and codes.min() == 0:
        return None, _CONSTANT
    if len(texts) > max(2, counts.sum() / 2):
        return None, _IDENTIFIER
    commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    categories = tuple(texts[i].casefold() for i in commonest)
    return Column(name=name, position=position, categories=categories), "Encoded as categories"


def _is_row_id(name: str, numbers: NDArray[np.float64]) -> bool:
    """Whole numbers, all different, that count the rows or are named like an identifier."""
    head = numbers[:_HEAD]
    if len(numbers) < 10 or (head != np.round(head)).any() or len(np.unique(head)) < len(head):
        return False
    is_dense = np.ptp(numbers) == len(numbers) - 1
    return bool(is_dense or _ID_NAME.fullmatch(fold_name(name))) and len(np.unique(numbers)) == len(numbers)
