"""Read a CSV or TSV file as people and spreadsheets really save one."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd

from autobayes.data.cells import MISSING, Decimal, decimal_mark, fold_name, to_numbers
from autobayes.errors import InputError

_SEPARATORS = "\t;,|"
_BLANK_ROW = re.compile(rb'(\n)[\t;,| "]+(?=[\r\n]|$)')
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 20_000


def read_delimited(path: Path, text_columns: Collection[str] = ()) -> pd.DataFrame:
    """The table in `path`. The columns named in `text_columns` keep their text, such as a leading zero."""
    decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None:
        raise InputError(f"{path} is not a text file. Save it as CSV in UTF-8.")
    return parse_delimited(str(decoded).encode(), path, text_columns)


def parse_delimited(content: bytes, path: Path, text_columns: Collection[str]) -> pd.DataFrame:
    try:
        separator, skipped, header, sample = _layout(content)
        as_text = {fold_name(name) for name in text_columns}
        text = [i for i, name in enumerate(header) if fold_name(name) in as_text]
        cells = (cell for row in sample for i, cell in enumerate(row) if i not in text)
        mark = decimal_mark(islice(cells, _SAMPLE_CELLS))
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                io.BytesIO(_BLANK_ROW.sub(rb"\1", content)),
                sep=separator,
                skiprows=skipped + 1,
                names=range(len(header)),
                index_col=False,
                dtype=dict.fromkeys(text, str),
                decimal="," if mark == "," and separator != "," else ".",
                na_values=MISSING,
                keep_default_na=False,
                skipinitialspace=True,
            )
    except (ValueError, csv.Error, pd.errors.ParserWarning) as error:
        raise InputError(f"Cannot read {path} as a table: {str(error).strip()}") from None

    repeated_header = frame[len(header) - 1].isin([header[-1]]) & frame[0].isin([header[0]])
    frame = frame[~repeated_header].reset_index(drop=True) if repeated_header.any() else frame
    if frame.empty:
        raise InputError(f"{path} has a header but no rows.")
    for i, dtype in enumerate(frame.dtypes):
        if i in text:
            frame[i] = frame[i].str.strip()
        elif not pd.api.types.is_numeric_dtype(dtype):
            frame[i] = _respelled(frame[i], mark, f"column {header[i]!r} of {path}")
    frame.columns = pd.Index([name or f"unnamed {i + 1}" for i, name in enumerate(header)])
    return frame.drop(columns=[c for c, name in zip(frame, header, strict=True) if not name and frame[c].isna().all()])


def _layout(content: bytes) -> tuple[str, int, list[str], list[list[str]]]:
    """The separator, the place of the header's last row, the header, and the first rows below it."""
    lines = list(islice(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), 5 * _SAMPLE_ROWS))

    def parsed(separator: str) -> tuple[tuple[bool, int], int, list[list[str]]]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in islice(reader, _SAMPLE_ROWS)]
        widths = Counter(len(row) for row in rows if any(row))
        if not widths:
            raise ValueError("it is empty.")
        width = max(widths, key=lambda width: (widths[width], width))
        return (width > 1, widths[width]), width, rows

    separator = max(_SEPARATORS, key=lambda separator: parsed(separator)[0])
    _, width, rows = parsed(separator)
    filled = [sum(map(bool, row)) for row in rows]
    # A title fills a cell or two; a header fills all, but perhaps for one over a row index.
    enough = max(min(2, max(filled)), min(width, max(filled)) - 1)
    start = next(i for i, count in enumerate(filled) if count >= enough)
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
    if _is_units(rows[start + 1 : start + 3]):
        start, body = start + 1, body[1:]
    return separator, start, header + [""] * (max(map(len, rows[start:])) - len(header)), body


def _is_units(rows: list[list[str]]) -> bool:
    """Whether the first of two rows has words, and only words, wherever the second has numbers."""
    if len(rows) < 2:
        return False
    above = [unit for unit, cell in zip(*rows, strict=False) if re.fullmatch(r"[-+]?\d+[.,]\d+", cell)]
    return (
        any(unit not in MISSING for unit in above)
        and not any(re.match(r"[-+.,]*\d", unit) for unit in above)
        and len(above) > 1
    )


def _respelled(cells: pd.Series, mark: Decimal | None, where: str) -> pd.Series:
    """A column of numbers with thousands marks, units or decimal commas as numbers; any other as it is."""
    texts = [cell for cell in cells.dropna().unique()[:_SAMPLE_CELLS] if isinstance(cell, str)]
    mark = decimal_mark(texts) or mark
    numbers, unreadable = to_numbers(cells, mark or ".")
    if unreadable.any():
        return cells
    if mark is None and (unclear := next((text for text in texts if re.search(r"\d,\d", text)), None)):
        raise InputError(
            f"In {where}, {unclear!r} may have a decimal comma or a thousands mark. "
            "Save the numbers with a decimal point and no thousands mark."
        )
    return pd.Series(numbers, index=cells.index)
