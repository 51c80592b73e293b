"""What a cell of text means: a missing value, or a name that people spell in several ways."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.errors import InputError

MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "<NA>", "?")
"""Spellings of a missing value in any column. "None" is not one: it is a common class name."""

_PLAIN_NUMBER = re.compile(r"[-+]?(\d{1,99}([.,]\d{0,99})?|[.,]\d{1,99})([eE][-+]?\d\d?)?")
_JOINT = re.compile(r"(?<=[^\W_])[\s_.\-\u2010-\u2015\u2212]+(?=[^\W_])")
_INVISIBLE = re.compile(r"[\0\u00ad\u200b\u200e\u200f\u2060\ufeff]")


def fold_name(name: object) -> str:
    """A column's name without the letter case, spacing and final full stop that people vary."""
    return re.sub(r"[\s_\-]+", "_", str(name).strip().casefold()).removesuffix(".")


def text_of(value: object) -> str:
    """One spelling for a category, so that 5, 5.0, "5" and " 5.0" are the same."""
    text = unicodedata.normalize("NFKC", value.decode() if isinstance(value, bytes) else str(value))
    text = _INVISIBLE.sub("", text).strip()
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,]0{1,2}", text)) else text


def _without_stop(text: str) -> str:
    return text_of(text[:-1]) if text.endswith(".") and len(text) > 1 else text


def categorise(values: Any, *, fold_case: bool) -> tuple[NDArray[np.int64], list[str]]:
    """Each value's code, or -1 where it is missing, and each code's text, in order of appearance.

    A stray full stop at the end makes no new value.
    """
    raw_codes, uniques = pd.factorize(pd.Series(values))
    texts = [text_of(value) for value in uniques]
    keys = [None if text in MISSING else _without_stop(text.casefold() if fold_case else text) for text in texts]
    codes, _ = pd.factorize(np.array([*keys, None], dtype=object))
    spellings: dict[int, str] = {}
    for code, text in zip(codes.tolist(), texts, strict=False):
        if spellings.get(code, ".").endswith("."):
            spellings[code] = text
    return codes[raw_codes].astype(np.int64), [spellings[code] for code in range(codes.max() + 1)]


def loose_key(text: str) -> Hashable:
    """What is left of a name without its padding: 01 is 1, and S001 and S-1 are S1. But 1-11 is not 11-1."""
    text = _without_stop(text)
    if _PLAIN_NUMBER.fullmatch(text):
        return Fraction(text.replace(",", "."))
    pieces = (piece for word in _JOINT.split(text) for piece in re.findall(r"\d+|\D+", word))
    return tuple((piece.lstrip("0") or "0") if piece.isdigit() else piece for piece in pieces)


def id_key(name: str, *, as_written: bool = False) -> Hashable:
    """What two spellings of one group's id share. As ids, 1.1 and 1.10 differ."""
    name = name.casefold()
    if as_written:
        return name
    return name.lstrip("0") if re.fullmatch(r"\d+\.\d+", name) else loose_key(name)


def id_sets(names: Iterable[str], *, as_written: bool = False) -> NDArray[np.int64]:
    """For each id, a number that it shares with its other spellings, in order of appearance."""
    return pd.factorize(pd.Series([id_key(name, as_written=as_written) for name in names], dtype=object))[0]


def places_among(texts: Sequence[str], known: Sequence[str]) -> NDArray[np.int64]:
    """Each text's place in `known`, or -1: as it is spelled, or else loosely if that leaves no doubt."""
    exact = {text: i for i, text in enumerate(known)}
    loose = {}
    if not exact.keys() >= set(texts):
        keys = [loose_key(text) for text in known]
        counts = Counter(keys)
        loose = {key: i for i, key in enumerate(keys) if counts[key] == 1}
    return np.array([exact[text] if text in exact else loose.get(loose_key(text), -1) for text in texts], np.int64)


def find_column(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is `name` exactly or, failing that, but for letter case and spacing."""
    folded = fold_name(name)
    alike = [other for other in names if fold_name(other) == folded]
    matches = [other for other in alike if other == name] or alike
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
    return matches[0] if matches else None


def free_name(name: str, taken: Collection[str]) -> str:
    """For a user's column in a table of ours."""
    return free_name(f"{name}_", taken) if name in taken else name
