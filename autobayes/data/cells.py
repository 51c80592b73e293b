"""What a cell of a table means: a missing value, a number in some spelling, or text."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Decimal = Literal[".", ","]

MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "<NA>", "?")
"""Spellings of a missing value in any column. "None" is not one: it is a common class name."""

MISSING_NUMBER = (
    "none",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    ".",
    "#div/0!",
    "#value!",
    "#num!",
    "missing",
)
"""Further spellings, in a column of numbers."""

_ORNAMENTS = "[\\s'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}$€£¥%]"
_NUMBER = {
    mark: rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    for mark, other in (".,", ",.")
}


def fold_name(name: object) -> str:
    """A column's name without the letter case and spacing that people vary."""
    return re.sub(r"[\s_\-]+", "_", str(name).strip().casefold())


def text_of(value: object) -> str:
    """One spelling for a category, so that 5, 5.0, "5" and " 5.0" are the same."""
    text = unicodedata.normalize("NFKC", value.decode() if isinstance(value, bytes) else str(value)).strip().strip("\0")
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,]0{1,2}", text)) else text


def categorise(values: Any, *, fold_case: bool) -> tuple[NDArray[np.int64], list[str]]:
    """Each value's code, or -1 where it is missing, and each code's text, in order of appearance."""
    raw_codes, uniques = pd.factorize(pd.Series(values))
    texts = [text_of(value) for value in uniques]
    keys = [None if text in MISSING else text.casefold() if fold_case else text for text in texts]
    codes, _ = pd.factorize(np.array([*keys, None], dtype=object))
    spellings = dict(zip(codes[-2::-1], reversed(texts), strict=True))
    return codes[raw_codes].astype(np.int64), [spellings[code] for code in range(codes.max() + 1)]


def _bare(cells: "pd.Series[Any]") -> "pd.Series[str]":
    text = (
        cells.astype("string")
        .str.normalize("NFKC")
        .str.replace(_ORNAMENTS, "", regex=True)
        .str.replace("\N{MINUS SIGN}", "-")
    )
    return text.str.replace(r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2", regex=True).fillna("")


def decimal_mark(cells: Iterable[str]) -> Decimal | None:
    """The decimal mark that the cells show. A cell such as 1,234 shows neither."""
    bare = _bare(pd.Series(list(cells), dtype=object))
    point, comma = (bare.str.fullmatch(_NUMBER[mark]) for mark in ".,")
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return None if points == commas else "." if points > commas else ","


def to_numbers(cells: "pd.Series[Any]", mark: Decimal = ".") -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The cells as numbers, and which of them hold something that is neither a number nor missing."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(np.float64, na_value=np.nan), np.zeros(len(cells), bool)
    codes, uniques = pd.factorize(cells)
    bare = _bare(pd.Series([*uniques, ""], dtype=object))
    bare = bare.replace({"(?i)^true$": "1", "(?i)^false$": "0"}, regex=True)
    is_number = bare.str.fullmatch(_NUMBER[mark])
    plain = bare.where(is_number).str.replace("," if mark == "." else ".", "").str.replace(",", ".")
    is_missing = bare.isin(MISSING) | bare.str.lower().isin((*MISSING_NUMBER, "inf", "-inf"))
    numbers = pd.to_numeric(plain).to_numpy(np.float64, na_value=np.nan)
    return numbers[codes], ~(is_number | is_missing).to_numpy(bool)[codes]
