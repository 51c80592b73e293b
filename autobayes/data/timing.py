"""What a long table's clocks say: how fast it was sampled, and where it has gaps."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.schema import Clock
from autobayes.errors import InputError
from autobayes.parsing.numbers import NumberFormat

Times = NDArray[np.float64]
Changes = NDArray[np.bool_]
"""Whether a new recording starts after each row but the last."""

_GAP = 2.5
"""A step in time of this many usual ones starts a new recording."""
_MIXED_RATES, _OTHER_RATE = 1.2, 1.08
_FEWEST_TICKS = 3
_LIKE_A_DATE = r"(?i)\d[-/.:]\d|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d{4}"


def times_of(cells: "pd.Series[Any]", written: NumberFormat, *, to_sort: bool = False) -> Times:
    """Numbers as they are, and dates and durations in seconds. Dates to sort by must leave no doubt of their order."""
    if cells.dtype.kind not in "Mm":
        if not written.read(cells.dropna().iloc[:20])[1].any():
            return written.read(cells)[0]
        if not cells.dropna().iloc[:20].astype(str).str.contains(_LIKE_A_DATE).all():
            return np.full(len(cells), np.nan)
        text = cells.astype("string").str.replace(r"^(\d+:\d\d([.,]\d+)?)$", r"0:\1", regex=True)
        if text.dropna().iloc[:20].str.fullmatch(r"(\d+ days? )?\d+:\d\d:\d\d([.,]\d+)?").all():
            cells = pd.to_timedelta(text.str.replace(",", "."), errors="coerce")
        else:
            cells = _dates(text, to_sort)
    return np.array((cells - cells.min()).dt.total_seconds(), np.float64)


def _dates(text: "pd.Series[str]", to_sort: bool) -> "pd.Series[Any]":
    """With the day or the month first: whichever reads more of them, or else puts them closer together."""
    if text.dropna().iloc[:20].str.match(r"\d{4}-\d\d-\d\d").all():
        return pd.to_datetime(text, errors="coerce", utc=True, format="ISO8601")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of the format that it guesses.
        readings = [pd.to_datetime(text, errors="coerce", utc=True, dayfirst=first) for first in (False, True)]
    if (
        to_sort
        and all(r.count() == text.count() for r in readings)
        and not readings[0].rank().equals(readings[1].rank())
    ):
        raise InputError(
            f"The dates in {text.name!r}, such as {text.dropna().iloc[0]!r}, may have the day or the month first, "
            "which changes their order. Write them as 2024-03-31."
        )
    return min(readings, key=lambda dates: (dates.isna().sum(), dates.max() - dates.min()))


def _periods(times: Times, changes: Changes) -> "pd.DataFrame":
    """Each recording's usual time from row to row, and the share of its ticks that keep to it.

    A coarse clock stands still for many rows, so each tick is divided among the rows since the last.
    """
    steps = np.diff(times)
    ticks = np.flatnonzero((steps != 0) | changes)
    periods = pd.Series(steps[ticks] / np.diff(ticks, prepend=-1))
    periods = periods[(steps[ticks] > 0) & ~changes[ticks]]
    recording = changes.cumsum()[ticks[periods.index]]
    by_recording = periods.groupby(recording)
    even = ((periods / by_recording.transform("median") - 1).abs() < 0.01).groupby(recording).mean()
    return pd.DataFrame({"usual": by_recording.median(), "even": even})[by_recording.size() >= _FEWEST_TICKS]


def learn_clock(name: str, written: NumberFormat, times: Times, changes: Changes, *, is_named: bool) -> Clock | None:
    """None for a column that counts up, but does not keep time, as a distance. Mixed sampling rates are refused."""
    steps, periods = np.diff(times)[~changes], _periods(times, changes)
    if periods.empty:
        return Clock(name=name, format=written) if is_named else None
    tick, least, most = float(np.median(steps[steps > 0])), periods["usual"].min(), periods["usual"].max()
    is_mixed = most > _MIXED_RATES * least
    keeps_time = periods["even"].min() > 0.6 if is_mixed else (np.abs(steps / tick - 1) < 0.5).mean() > 0.8
    if not (is_named or (keeps_time and (steps > 0).mean() > 0.5)):
        return None
    if is_mixed:
        raise InputError(
            f"The sampling rates differ: {name!r} advances by {least:g} in one recording "
            f"and by {most:g} in another. Resample to one rate or, if it does not keep time, leave it out (--ignore)."
        )
    return Clock(name=name, format=written, shows_gaps=is_named, tick=tick, periods=(least, most))


def check_rate(clock: Clock, times: Times, changes: Changes) -> None:
    """Refuse a new table if any of its recordings was sampled at another rate than the training ones."""
    if clock.periods is None:
        return
    (least, most), usual = clock.periods, _periods(times, changes | (np.diff(times) < 0))["usual"]
    if len(odd := usual[(usual < least / _OTHER_RATE) | (usual > most * _OTHER_RATE)]):
        raise InputError(
            f"The sampling rate is not the model's: {clock.name!r} advances by {odd.iloc[0]:g} from row to row, and "
            f"did by {(least + most) / 2:g} in training. Resample, or give the time in the same units."
        )


def gaps(clock: Clock, times: Times) -> Changes:
    """Where time runs backwards or skips."""
    steps = np.diff(times) * clock.shows_gaps
    tick = clock.tick or (np.median(steps[steps > 0]) if (steps > 0).any() else np.inf)
    return np.asarray((steps < 0) | (steps > _GAP * tick))
