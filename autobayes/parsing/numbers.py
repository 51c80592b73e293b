"""Numbers as people write them, and the format that tells what 1,234 means in one column."""

from collections.abc import Collection, Iterable
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from autobayes.errors import InputError
from autobayes.parsing.cells import MISSING

Mark = Literal[".", ","]
Meaning = Literal["decimal", "thousands"]
Parsed = tuple[NDArray[np.float64], NDArray[np.bool_]]
"""Numbers, and which cells hold something that is neither a number nor missing."""

DASHES = ("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}")
_MISSING_NUMBER = (*map(str.lower, MISSING), *DASHES, ".", "none", "missing", "#div/0!", "#value!", "#num!")
_ORNAMENTS = "[\\s'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}$€£¥%]"
_NUMBER = {
    mark: rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    for mark, other in (".,", ",.")
}
_SMALL = 500
"""In a column that stays below this, no number has a thousands mark."""
_INSPECTED_CELLS = 20_000


class NumberFormat(BaseModel, frozen=True):
    """What a mark means in a cell that could be read both ways, such as 1.234 or 1,234.

    Any other cell speaks for itself, so no cell's value ever depends on another's.
    """

    point: Meaning | None = "decimal"
    comma: Meaning | None = None
    """None where training left it open. Such a cell is then refused, unless its file's separator settles it."""
    largest: float | None = None
    """In training. A mark is never taken for thousands if that would give over ten times as much."""
    fractions: bool = False
    """Whether training had plain numbers up to 1, so that 20% is 0.2 and not 20."""
    follows_file: bool = False
    """For a model that saved no format: each file's own decimal mark decides, as it did for that model."""

    @classmethod
    def under(cls, mark: Mark) -> "NumberFormat":
        """With this as the decimal mark, and the other for thousands."""
        return cls(comma="thousands") if mark == "." else cls(point="thousands", comma="decimal")

    @classmethod
    def for_size(cls, largest: float, *, coarse: bool = False, mark: Mark | None = None) -> "NumberFormat":
        """For a column in which no mark was seen to stand for thousands. `mark` is its decimal mark.

        A `coarse` column never had three decimals.
        """
        if largest < _SMALL:
            return cls(comma="decimal")
        if coarse:
            return cls(point=None, comma=None if mark == "," else "thousands", largest=largest)
        return cls(comma="decimal" if mark == "," else None, largest=largest)

    def in_file(self, separator: str, mark: Mark | None) -> "NumberFormat":
        """In a file with commas between the cells, a point is decimal. With semicolons, a comma is."""
        if self.follows_file and mark == ",":
            return NumberFormat.under(mark)
        usual = {",": {"point": "decimal"}, ";": {"point": "thousands", "comma": "decimal"}}.get(separator, {})
        return self.model_copy(update={sign: getattr(self, sign) or meaning for sign, meaning in usual.items()})

    def is_decimal(self, mark: Mark) -> bool:
        return (self.point if mark == "." else self.comma) == "decimal"

    def read(self, cells: "pd.Series[Any]") -> Parsed:
        if pd.api.types.is_numeric_dtype(cells):
            return cells.to_numpy(np.float64, na_value=np.nan), np.zeros(len(cells), bool)
        codes, uniques = pd.factorize(cells)
        values = pd.Series([*uniques, np.nan], dtype=object)
        has_points = self.is_decimal(".")
        plain = np.array([has_points if isinstance(v, str) else isinstance(v, Real) for v in values.to_numpy()])
        numbers = np.array(pd.to_numeric(values.where(plain), errors="coerce"), np.float64)
        unreadable = np.zeros(len(values), bool)
        if len(rest := np.flatnonzero(np.isnan(numbers[:-1]))):
            numbers[rest], unreadable[rest] = self._read_spelled(_bare(values[rest]))
            if self.fractions:
                numbers[rest[values[rest].astype(str).str.contains("%")]] /= 100
        return numbers[codes], unreadable[codes]

    def _read_spelled(self, bare: "pd.Series[str]") -> Parsed:
        by_point, by_comma = _values(bare, "."), _values(bare, ",")
        numbers = np.where(np.isnan(by_point), by_comma, by_point)
        doubtful, has_comma = _doubtful(by_point, by_comma), bare.str.contains(",").to_numpy(bool)
        for meaning, marked, decimal, thousands in (
            (self.point, doubtful & ~has_comma, by_point, by_comma),
            (self.comma, doubtful & has_comma, by_comma, by_point),
        ):
            is_decimal = (meaning == "decimal") | (np.abs(thousands) > 10 * (self.largest or np.inf))
            numbers = np.where(marked, np.where(is_decimal, decimal, thousands if meaning else np.nan), numbers)
        return numbers, np.isnan(numbers) & ~bare.str.lower().isin(_MISSING_NUMBER).to_numpy(bool)


def _bare(cells: "pd.Series[Any]") -> "pd.Series[str]":
    text = cells.astype("string").fillna("").str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    text = text.str.replace(_ORNAMENTS, "", regex=True).str.replace(r"([\d)])\.$", r"\1", regex=True)
    text = text.str.replace(r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)
    return text.str.replace("(?i)^true$", "1", regex=True).str.replace("(?i)^false$", "0", regex=True)


def _values(bare: "pd.Series[str]", mark: Mark) -> NDArray[np.float64]:
    """NaN for a cell that is no number under this decimal mark."""
    plain = bare.where(bare.str.fullmatch(_NUMBER[mark])).str.replace("," if mark == "." else ".", "")
    return np.array(plain.str.replace(",", ".").to_numpy(object, na_value=np.nan), np.float64)


def _doubtful(by_point: NDArray[np.float64], by_comma: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((by_point != by_comma) & ~np.isnan(by_point) & ~np.isnan(by_comma))


def decimal_mark(cells: Iterable[str]) -> Mark | None:
    """The decimal mark that the cells show. A cell such as 1,234 shows neither."""
    bare = _bare(pd.Series(list(cells), dtype=object))
    point, comma = (bare.str.fullmatch(_NUMBER[mark]) for mark in ".,")
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return None if points == commas else "." if points > commas else ","


def to_numbers(cells: "pd.Series[Any]", mark: Mark = ".") -> Parsed:
    """The cells under a known decimal mark."""
    return NumberFormat.under(mark).read(cells)


def settle_numbers(
    frame: pd.DataFrame, mark: Mark | None, text: Collection[str]
) -> tuple[pd.DataFrame, dict[str, NumberFormat]]:
    """A training table with its spelled numbers read, and the format of each column that has one of its own.

    `mark` is the file's decimal mark, which a column's own cells overrule. The columns in `text` are left alone.
    """
    frame, formats = frame.copy(deep=False), {}
    for i, (name, dtype) in enumerate(zip(map(str, frame.columns), frame.dtypes, strict=True)):
        if name in text or dtype.kind != "O" or not holds_single_values(cells := frame.iloc[:, i]):
            continue
        texts = [cell for cell in cells.dropna().unique() if isinstance(cell, str)]
        if to_numbers(pd.Series(texts[:20], dtype=object))[1].any():
            continue
        marked = [cell for cell in texts if "." in cell or "," in cell]
        own = decimal_mark(marked[:_INSPECTED_CELLS]) or mark
        numbers, unreadable = to_numbers(cells, own or ".")
        if unreadable.any():
            continue
        frame.isetitem(i, numbers)
        # Only the other mark's cells can have been read as thousands.
        bare = _bare(pd.Series([cell for cell in marked if ("." if own == "," else ",") in cell], dtype=object))
        if (doubtful := _doubtful(_values(bare, "."), _values(bare, ","))).any():
            if own is None:
                raise doubtful_number(name, bare[doubtful].iloc[0])
            formats[name] = NumberFormat.under(own)
        elif (own != mark or "%" in "".join(texts)) and (present := numbers[np.isfinite(numbers)]).size:
            formats[name] = NumberFormat.for_size(np.abs(present).max(), coarse=bool(is_coarse(present)), mark=own)
    return frame, formats


def is_coarse(numbers: NDArray[Any]) -> NDArray[np.bool_]:
    """For each column, whether none of its numbers has more than two decimals."""
    with np.errstate(invalid="ignore", over="ignore"):
        cents = 100 * numbers.astype(np.float64)
        return np.asarray(~(np.abs(cents - np.rint(cents)) > 1e-3).any(0))


def holds_single_values(cells: "pd.Series[Any]") -> bool:
    return cells.dtype != object or all(map(pd.api.types.is_hashable, cells.dropna().iloc[:1000]))


def doubtful_number(column: str, cell: object) -> InputError:
    return InputError(
        f"In column {column!r}, {cell!r} may have a decimal comma or a thousands mark. "
        "Save the numbers with a decimal point and no thousands mark."
    )


def not_a_number(column: str, cells: "pd.Series[Any]", unreadable: NDArray[np.bool_]) -> InputError:
    row = int(unreadable.argmax())
    if not to_numbers(cells.iloc[[row]])[1].any():
        return doubtful_number(column, cells.iloc[row])
    return InputError(
        f"Column {column!r} holds numbers, but its row {row + 1} holds {cells.iloc[row]!r}. "
        "Correct that cell, or delete the row if it is not a measurement."
    )
