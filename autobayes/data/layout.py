"""Find a delimited file's separator and header, under any title and above any row of units."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from autobayes.data.schema import Schema
from autobayes.parsing.cells import MISSING, fold_name
from autobayes.parsing.numbers import to_numbers

_SEPARATORS = "\t;,|"
_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_BYTES = 200, 20, 2**20
_SYMBOL = (
    r"[kcdmµμunp]?(m|g|s|V|A|S|N|W|J|Hz|Pa|l|L|mol)|°[CF]?|deg[CF]?|rad|bpm|mmHg|dB|ppm|min|h|sec|years?|a\.u\.|[%$€£¥]"
)
_UNIT = re.compile(rf"\(\D.*\)|\[.*\]|({_SYMBOL})(/({_SYMBOL})(\^?\d|²)?)?")

Row = list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Row
    """All empty if the file has none."""
    first_row: int
    """How many rows stand above the data."""
    units: tuple[str, ...]
    sample: list[Row]
    """The first rows of data."""


def find_layout(content: bytes, text_columns: Collection[str], schema: Schema | None) -> Layout:
    """A model's own names find the header, whatever the rows below it hold. `text_columns` are folded names."""
    by_separator = _first_rows(content)
    wanted = {fold_name(name) for name in schema.needed_columns} if schema else set()
    separator, start = _header_with(wanted, by_separator) or _likeliest_header(by_separator)
    rows = by_separator[separator]
    if schema and schema.modality == "table" and not schema.named:
        start = next(
            i for i, row in enumerate(rows) if i == start or (len(row) == len(rows[start]) > 1 and _is_data(row))
        )
        if _is_data(rows[start]):
            return Layout(separator, [""] * len(rows[start]), start, (), rows[start:])
    header, body = rows[start], [row for row in rows[start + 1 :] if any(row)]
    if body and all(len(row) == len(header) + 1 and row[-1] for row in body):
        raise ValueError(
            f"its header has {len(header)} names but its rows have {len(header) + 1} cells. Name every column."
        )
    if long := next((i for i, row in enumerate(rows) if i > start and any(row[len(header) :])), None):
        raise ValueError(
            f"row {long + 1} has {len(rows[long])} cells but the header has {len(header)}. "
            f"Quote any cell that holds {separator!r}."
        )
    units: tuple[str, ...] = ()
    if body and rows[start + 1] is body[0]:
        is_text = [fold_name(name) in text_columns for name in header]
        units = _known_units(body[0], is_text, schema) if schema else _likely_units(body, is_text)
    header = header + [""] * (max(map(len, rows[start:])) - len(header))
    return Layout(separator, header, start + 1 + bool(units), units, body[bool(units) :])


def _first_rows(content: bytes) -> dict[str, list[Row]]:
    """As each separator splits them. A wrong one can make a cell of a whole line, which the csv module refuses."""
    lines, size = [], 0
    for line in islice(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), 5 * _SAMPLE_ROWS):
        lines.append(line)
        if (size := size + len(line)) > _SAMPLE_BYTES and len(lines) >= _FEWEST_ROWS:
            break
    found, failure = {}, ValueError("it is empty.")
    for separator in _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            found[separator] = [[cell.strip() for cell in row] for row in islice(reader, _SAMPLE_ROWS)]
        except csv.Error as error:
            failure = ValueError(f"{error}. Look for a quotation mark that is never closed.")
    if not (found := {separator: rows for separator, rows in found.items() if any(map(any, rows))}):
        raise failure
    return found


def _header_with(names: set[str], by_separator: dict[str, list[Row]]) -> tuple[str, int] | None:
    places = (
        (separator, i)
        for separator, rows in by_separator.items()
        for i, row in enumerate(rows)
        if len(row) >= len(names) > 0 and names <= set(map(fold_name, row))
    )
    return next(places, None)


def _likeliest_header(by_separator: dict[str, list[Row]]) -> tuple[str, int]:
    def usual_width(separator: str) -> tuple[bool, int, int]:
        widths = Counter(len(row) for row in by_separator[separator] if any(row))
        width = max(widths, key=lambda width: (widths[width], width))
        return width > 1, widths[width], width

    separator = max(by_separator, key=lambda separator: usual_width(separator)[:2])
    filled = [sum(map(bool, row)) for row in by_separator[separator]]
    # A title fills a cell or two; a header fills all, but perhaps for one over a row index.
    enough = max(min(2, max(filled)), min(usual_width(separator)[2], max(filled)) - 1)
    return separator, next(i for i, count in enumerate(filled) if count >= enough)


def _words_and_numbers(cells: Iterable[str]) -> tuple[list[str], int]:
    """The cells that are neither numbers nor missing, and how many are numbers."""
    series = pd.Series(list(cells), dtype=object)
    numbers, unreadable = to_numbers(series)
    is_symbol = series.str.fullmatch("[%$€£¥]").to_numpy(bool)
    return series[unreadable | is_symbol].tolist(), int(np.isfinite(numbers).sum())


def _is_data(row: Row) -> bool:
    """In place of a header, for a model that knows no names. pandas heads unnamed columns 0, 1, 2."""
    counts = row[1:] if row[:1] == [""] else row
    return not _words_and_numbers(row)[0] and not (counts and counts == [str(i) for i in range(len(counts))])


def _known_units(row: Row, is_text: list[bool], schema: Schema) -> tuple[str, ...]:
    """For a model, only the training file's units and the usual symbols count, so that no row of data is lost."""
    words, numbers = _words_and_numbers(cell for cell, text in zip(row, is_text, strict=False) if not text)
    return tuple(words) if not numbers and all(w in schema.units or _UNIT.fullmatch(w) for w in words) else ()


def _likely_units(body: list[Row], is_text: list[bool]) -> tuple[str, ...]:
    """The first row's words, if it has no number, no label that recurs, and words above the next row's numbers."""
    first, *rest = body
    words, numbers = _words_and_numbers(cell for cell, text in zip(first, is_text, strict=False) if not text)
    if numbers or not rest:
        return ()
    for i, (cell, text) in enumerate(zip(first, is_text, strict=False)):
        if text and cell not in MISSING and any(row[i : i + 1] == [cell] for row in rest):
            return ()
    is_number = np.isfinite(to_numbers(pd.Series(rest[0], dtype=object))[0])
    above = [cell for cell, number in zip(first, is_number, strict=False) if number and cell in set(words)]
    return tuple(words) if len(above) > 1 or any(map(_UNIT.fullmatch, above)) else ()
