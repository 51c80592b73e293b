"""Decide which columns of a long training table are channels, which keep time, and which mark its recordings."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from autobayes.data.audit.checks import Audit
from autobayes.data.columns import TableReading, table_schema
from autobayes.data.samples import Samples, Spelling
from autobayes.data.schema import Clock, Windowing
from autobayes.data.timing import learn_clock, times_of
from autobayes.data.windows import changes_in, cut_windows, long_table
from autobayes.errors import InputError, listing
from autobayes.parsing.cells import fold_name
from autobayes.parsing.numbers import NumberFormat, holds_single_values, settle_numbers

_RECORDING = re.compile(r"(recording|record|session|trial|run|file|segment|repetition|rep|block|take)(_?(id|no|name))?")
_TIME = re.compile(r"(t|time|timestamp|date_?time|seconds|sample)(_?[(\[]?(s|sec|ms|us|ns|utc|index)[)\]]?)?")
_OF_TIME = re.compile(r"time|second|milli|clock|stamp")


@dataclass(frozen=True)
class Wanted:
    """The windows that a user asks for."""

    length: int
    stride: int | None
    targets: Sequence[str]
    may_flow: Collection[str] = ()
    """Those of the targets that can change within a window, as a number does and a class does not."""
    ignored: Collection[str] = ()
    time: str | None = None
    breaks: Sequence[str] = ()
    """Those of the targets that a model will not know as its label or nuisances."""


def windows(
    table: pd.DataFrame, length: int, stride: int | None = None, *, by: Sequence[str] = (), keep: Sequence[str] = ()
) -> Samples:
    """Windows of a long table, for `fit` and `predict`.

    `by` names the label and nuisance columns that it has, and `keep` any clocks that are to be channels.
    """
    samples = Samples(long_table(Samples(table), ()))
    targets, kept = ([samples.column(name)[0] for name in names] for names in (by, keep))
    numbers = [name for name in targets if samples.labels(name).has_fractions]
    return planned_windows(samples, Wanted(length, stride, targets, numbers), Audit(kept))


def planned_windows(samples: Samples, wanted: Wanted, audit: Audit) -> Samples:
    """The table's windows, with their plan and notes. A column that marks recordings counts even if it is ignored."""
    length, targets, ignored = wanted.length, wanted.targets, wanted.ignored
    stride = length if wanted.stride is None else wanted.stride
    if samples.x.ndim != 2:
        raise InputError(f"A window needs a table with a row for each sample; this has shape {samples.x.shape}.")
    if length < 2 or stride < 1:
        raise InputError("The window must be at least 2 rows, and the stride at least 1.")
    markers = [name for name in samples.columns if any(p.fullmatch(fold_name(name)) for p in (_RECORDING, _TIME))]
    markers += [wanted.time] if wanted.time else []
    mark = (samples.spelling or Spelling()).decimal
    table, formats = settle_numbers(long_table(samples, {*targets, *markers}), mark, targets)
    others = {str(name): cells for name, cells in table.items() if name not in targets}
    timed = [name for name, cells in others.items() if name == wanted.time or _is_named_clock(name, cells)]
    breaks = [n for n, cells in others.items() if n not in timed and _marks_recordings(n, cells, length, n in ignored)]
    breaks += wanted.breaks
    flowing = [name for name in wanted.may_flow if changes_in(table, [name]).sum() * length >= len(table)]
    steady = [name for name in (*targets, *breaks) if name not in flowing]
    changes = changes_in(table, steady)

    unused = {*timed, *breaks} - set(audit.keep) | set(ignored)
    rest = table[[name for name in others if name not in unused]]
    schema, notes = table_schema(rest, TableReading({name: table[name] for name in targets}, formats, mark, audit.keep))
    notes = [note for note in notes if note.startswith("Left out")]
    if not (schema := schema.without(schema.text_columns)).columns:
        raise InputError("The table has no column of numbers to cut into windows.")
    # The order of `by` is the user's, so each stretch of one label and group stands in for a group.
    stretches = np.r_[0, changes.cumsum()]
    candidates = set(schema.places)
    schema, clock_notes = audit.clocks(schema, rest, stretches, np.zeros_like(stretches))

    def learned(name: str, *, is_named: bool) -> Clock | None:
        written = formats.get(name) or NumberFormat(comma="decimal" if mark == "," else None)
        return learn_clock(name, written, times_of(table[name], written), changes, is_named=is_named)

    spare = [n for n in rest if n not in (*schema.places, *timed) and holds_single_values(table[n])]
    named = [*timed, *(name for name in map(str, spare) if name in candidates and _OF_TIME.search(fold_name(name)))]
    clocks = [learned(name, is_named=True) for name in named]
    if not any(clock and clock.periods for clock in clocks):
        clocks += [learned(str(name), is_named=False) for name in spare if name not in named]
    plan = Windowing(
        length=length,
        stride=stride,
        columns=tuple(column.model_copy(update={"position": i}) for i, column in enumerate(schema.columns)),
        breaks=tuple(breaks),
        flowing=tuple(flowing),
        clocks=tuple(filter(None, clocks)),
        precise=bool(schema.with_offsets_for(rest).offsets),
    )
    bounds = {"a change in": steady, "a jump in": [c.name for c in plan.clocks if c.shows_gaps]}
    spans = ", or ".join(f"{kind} {listing(names)}" for kind, names in bounds.items() if names)
    notes.append(f"Channels: {listing(schema.places)}." + (f" No window spans {spans}." if spans else ""))
    notes += [f"{name!r} changes within windows, so each has the value of its last row." for name in flowing]
    return cut_windows(replace(samples, x=table, columns={}, channels=()), plan, targets).noting(*notes, *clock_notes)


def _is_named_clock(name: str, cells: "pd.Series[Any]") -> bool:
    """Dates, or a column with a clock's name that seldom runs backwards: "T" may well be a temperature."""
    if not _TIME.fullmatch(fold_name(name)):
        return cells.dtype.kind in "Mm"
    steps = np.diff(times_of(cells, NumberFormat()))
    return bool((steps < 0).sum() <= 0.2 * (steps > 0).sum())


def _marks_recordings(name: str, cells: "pd.Series[Any]", length: int, is_ignored: bool) -> bool:
    if _RECORDING.fullmatch(fold_name(name)):
        return True
    if not (is_ignored or cells.dtype.kind == "O") or not holds_single_values(cells):
        return False
    codes = pd.factorize(cells)[0]
    is_text = is_ignored or NumberFormat(comma="decimal").read(cells.iloc[:50])[1].all()
    return bool(is_text and codes.min() >= 0 and np.count_nonzero(np.diff(codes)) * length < len(codes))
