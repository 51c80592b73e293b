"""Answer one group's rows as they arrive."""

import warnings
from collections import deque
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.data.files import as_samples
from autobayes.data.measurements import has_names
from autobayes.data.timeline import read_times
from autobayes.data.timing import gaps
from autobayes.ensemble.predictor import Predictor
from autobayes.errors import InputError
from autobayes.groups.lags import Filter, Follower
from autobayes.parsing.cells import find_column

_SUSPICIOUS_GAPS = 10


class Stream:
    """Each answer comes from its own row and the earlier ones. The memory that it takes does not grow."""

    def __init__(self, predictor: Predictor) -> None:
        schema, plan = predictor.manifest.inputs, predictor.manifest.groups.streaming
        if schema.time is None:
            raise InputError("A stream needs a model that knows the order of rows. Search with --time COL (time=).")
        self._predictor, self._schema, self._clock = predictor, schema, schema.time
        # A model that is adapted already keeps the style that it was given.
        self._follower = Follower(predictor.group_model, plan) if plan.style and predictor.group.is_rowwise else None
        self._filter = Filter(predictor.group_model, plan.chain) if plan.chain else None
        self._samples: deque[NDArray[Any]] = deque(maxlen=schema.given_shape[-1])
        self._time: Any = None
        self._ticks, self._gaps_in_a_row = 1, 0
        self.interrupt()

    def interrupt(self) -> None:
        """Say that the next row does not follow on from the last. What was learned of the group's style is kept."""
        self._linked, self._due = False, self._schema.given_shape[-1]
        self._latest: NDArray[Any] | None = None
        self._samples.clear()

    def update(self, x: Any, time: Any = None) -> NDArray[Any] | None:
        """The class probabilities, or a number with its interval, for one row or one window.

        A model of windows also takes raw samples, one or several at a time. It then gives the answer for the latest
        window, and None before the first is full. `time` is that of the row, or of the first sample, unless `x` has
        the time column. A jump in it breaks the chain.
        """
        x = pd.DataFrame([x]) if isinstance(x, dict | pd.Series) else x if has_names(x) else np.asarray(x)
        if time is None and has_names(x) and (name := find_column(self._clock.name, map(str, x.columns))):
            time = x[name]
        if not (plan := self._schema.windowing) or (not has_names(x) and x.shape[-2:] == self._schema.given_shape):
            self._advance(time, plan.stride if plan else 1)
            return self._answer(x)
        samples = plan.table.values(x if has_names(x) else np.atleast_2d(x), np.float64)
        self._advance(time, len(samples))
        for sample in samples:
            self._samples.append(sample)
            self._due -= 1
            if not self._due:
                self._latest, self._due = self._answer(np.stack(self._samples, 1)), plan.stride
        return self._latest

    def _advance(self, time: Any, ticks: int) -> None:
        """To something that starts at `time`, and lasts so many usual steps."""
        time = None if time is None else pd.Series(time).iloc[0]
        time = None if pd.isna(time) or time == "" else time
        times = np.full(2, np.nan) if time is None else read_times(pd.Series([time, self._time]), self._clock)[::-1]
        is_gap = gaps(self._clock, times + np.array([(self._ticks - 1) * (self._clock.tick or 0), 0]))[0]
        self._time, self._ticks, self._gaps_in_a_row = time, ticks, (self._gaps_in_a_row + 1) * is_gap
        if is_gap:
            self.interrupt()
        if self._gaps_in_a_row == _SUSPICIOUS_GAPS:
            warnings.warn(f"Every step in time is a gap. In training, a step was {self._clock.tick:g}.", stacklevel=3)

    @torch.no_grad()
    def _answer(self, x: Any) -> NDArray[Any]:
        predictor, task = self._predictor, self._predictor.manifest.task
        rows = predictor.encode(predictor.manifest.conformed(as_samples(x[None] if x.ndim == 1 else x)).x)
        if len(rows) != 1:
            raise InputError(f"A stream takes one row at a time; this has {len(rows)}.")
        linked, self._linked = torch.full((1, 1, 1), self._linked), True
        p: Tensor
        if self._follower:
            seen = predictor.seen(rows)
            p = self._follower(seen.z[None], seen.rowwise.mean(0, keepdim=True), linked)
        else:
            p = predictor.forward(rows)[None]
        answer = (self._filter(p, linked) if self._filter else p)[0].numpy()
        return np.array(task.decoded(task.point(answer), answer)[1][0], np.float64)
