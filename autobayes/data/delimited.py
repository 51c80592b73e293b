"""Read a CSV or TSV file as people and spreadsheets really save one."""

import csv
import io
import re
import warnings
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd

from autobayes.data.layout import Layout, find_layout
from autobayes.data.samples import Samples, Spelling
from autobayes.data.schema import Schema
from autobayes.errors import InputError
from autobayes.parsing.cells import MISSING, fold_name
from autobayes.parsing.numbers import Mark, NumberFormat, decimal_mark

_EMPTY_ROW = re.compile(rb'(\n)[\t;,| "]+(?=[\r\n]|$)')
_SAMPLE_CELLS = 20_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_delimited(path: Path, text_columns: Collection[str] = (), schema: Schema | None = None) -> Samples:
    """The table in `path`. The columns named in `text_columns` keep their text, such as a leading zero."""
    readings = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1)
    decoded = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if decoded is None:
        raise InputError(f"{path} is not a text file. Save it as CSV in UTF-8.")
    return parse_delimited(str(decoded).encode(), path, text_columns, schema)


def parse_delimited(content: bytes, path: Path, text_columns: Collection[str], schema: Schema | None) -> Samples:
    """With a model's `schema`, a row of empty cells is a row, and numbers are read in the formats that it saved."""
    as_text = {fold_name(name) for name in text_columns}
    try:
        layout = find_layout(content, as_text, schema)
        text = {i for i, name in enumerate(layout.header) if fold_name(name) in as_text}
        cells = (cell for row in layout.sample for i, cell in enumerate(row) if i not in text)
        mark = decimal_mark(islice(cells, _SAMPLE_CELLS))
        formats = _formats(layout, schema, mark) if schema else {}
        # pandas reads the columns in which this mark can only be decimal, which is faster and changes no value.
        quick: Mark = "," if mark == "," and layout.separator != "," else "."
        slow = {i for i, written in formats.items() if not written.is_decimal(quick)}
        frame = _parse(content if schema else _EMPTY_ROW.sub(rb"\1", content), layout, text | slow, quick, schema)
    except (ValueError, csv.Error, pd.errors.ParserWarning) as error:
        raise InputError(f"Cannot read {path} as a table: {str(error).strip()}") from None

    header = layout.header
    repeated_header = frame[len(header) - 1].isin([header[-1]]) & frame[0].isin([header[0]])
    frame = frame[~repeated_header].reset_index(drop=True) if repeated_header.any() else frame
    if frame.empty:
        raise InputError(f"{path} has a header but no rows.")
    for i, dtype in enumerate(frame.dtypes):
        if i in text:
            frame[i] = frame[i].str.strip()
        elif i in formats and dtype.kind == "O":
            frame[i] = _as_numbers(frame[i], formats[i])
    if not any(header):
        return Samples(frame.set_axis(pd.RangeIndex(len(header)), axis=1))
    frame.columns = pd.Index([name or f"unnamed {i + 1}" for i, name in enumerate(header)])
    void = [c for c, name in zip(frame, header, strict=True) if not name and frame[c].isna().all()]
    return Samples(frame.drop(columns=void) if void else frame, spelling=Spelling(mark, layout.units))


def _formats(layout: Layout, schema: Schema, mark: Mark | None) -> dict[int, NumberFormat]:
    """For each column of the file. One that the model does not know by name gets the plainest."""
    saved = {fold_name(name): written for name, written in schema.formats.items()}
    formats = (saved.get(fold_name(name), NumberFormat()) for name in layout.header)
    return dict(enumerate(written.in_file(layout.separator, mark) for written in formats))


def _parse(content: bytes, layout: Layout, text: Collection[int], decimal: Mark, schema: Schema | None) -> pd.DataFrame:
    # A spreadsheet saves the empty cell of a single column as an empty line.
    lines_are_cells = schema is not None and len(layout.header) == 1
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        return pd.read_csv(
            io.BytesIO(content.rstrip(b"\r\n") if lines_are_cells else content),
            sep=layout.separator,
            skiprows=layout.first_row,
            names=range(len(layout.header)),
            index_col=False,
            dtype=dict.fromkeys(text, str) or None,
            decimal=decimal,
            na_values=MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=not lines_are_cells,
        )


def _as_numbers(cells: pd.Series, written: NumberFormat) -> pd.Series:
    """Each cell that is a number becomes one. Any other stays, to be named if the model needs it."""
    if written.read(cells.dropna().iloc[:50])[1].sum() == 50:
        return cells
    numbers, unreadable = written.read(cells)
    return cells.astype(object).where(unreadable, numbers) if unreadable.any() else pd.Series(numbers, cells.index)
