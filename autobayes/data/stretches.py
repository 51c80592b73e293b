"""Rows of continuous recordings, which are read, resampled and filtered only around the stretches that are wanted."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from autobayes.data.lazy import Array, LazyArray, Windows
from autobayes.data.recordings import Recording, channel_key
from autobayes.errors import reading, require
from autobayes.parsing.labels import Codes
from autobayes.progress import counting
from autobayes.tensors.scratch import scratch_array

_CELLS_AT_ONCE = 2**22
_RESAMPLING_REACH = 12
"""Of the polyphase filter, in samples at the lower of the two rates."""


@dataclass(frozen=True)
class Conditioning:
    """What every recording is brought to."""

    rate: float
    channels: tuple[str, ...]
    band: tuple[float, float] | None

    @cached_property
    def _edges(self) -> tuple[float | None, float | None]:
        low, high = self.band or (0, np.inf)
        return low or None, high if high < self.rate / 2 else None

    @cached_property
    def reach(self) -> int:
        """The samples on either side that the filter draws on."""
        if self._edges == (None, None):
            return 0
        return len(require("mne", "signals").filter.create_filter(None, self.rate, *self._edges, verbose="error"))

    def _ratio(self, recording: Recording) -> Fraction:
        return Fraction(self.rate / recording.rate).limit_denominator(10_000)

    def length(self, recording: Recording) -> int:
        return int(int(recording.raw.n_times) * self._ratio(recording))

    def stretch(self, recording: Recording, start: int, stop: int) -> NDArray[Any]:
        """(time, channels), as if the whole recording had been resampled and filtered. A bad channel is missing."""
        from scipy.signal import resample_poly

        (up, down), raw = self._ratio(recording).as_integer_ratio(), recording.raw
        margin = self.reach + (_RESAMPLING_REACH * -(-up // down) if up != down else 0)
        first, last = max(0, start - margin) // up, -(-(stop + margin) // up)
        names = [recording.channels.get(channel_key(name)) or recording.channels[name] for name in self.channels]
        with reading(Path(recording.name)):
            x = raw.get_data(
                list(map(raw.ch_names.index, names)), first * down, min(last * down, raw.n_times), verbose="error"
            )
        if up != down:
            x = resample_poly(x, up, down, axis=1, padtype="mean")
        if self.reach:
            x = require("mne", "signals").filter.filter_data(x, self.rate, *self._edges, verbose="error")
        x[np.isin(names, raw.info["bads"])] = np.nan
        return np.asarray(x[:, start - first * up : stop - first * up].T)


@dataclass(frozen=True, eq=False)
class Stretches(LazyArray):
    recordings: tuple[Recording, ...]
    conditioning: Conditioning
    which: Codes
    starts: Codes
    """For each row, its recording, and its first sample there."""
    length: int

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.starts), len(self.conditioning.channels), self.length

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32)

    def take(self, rows: Codes) -> Self:
        return replace(self, which=self.which[rows], starts=self.starts[rows])

    def read(self) -> NDArray[Any]:
        return self._windows().read() if len(self) else np.empty(self.shape, self.dtype)

    def stored(self) -> Array:
        return self._windows().stored()

    def _windows(self) -> Windows:
        """Rows that lie close together are read as one span, which holds each of their samples once."""
        order, channels = np.lexsort((self.starts, self.which)), len(self.conditioning.channels)
        which, starts, reach = self.which[order], self.starts[order], self.conditioning.reach
        longest = max(_CELLS_AT_ONCE // channels, 4 * (self.length + reach))
        is_far = np.diff(starts) > self.length + max(2 * reach, self.length // 2)
        spans = np.split(order, 1 + np.flatnonzero(is_far | (np.diff(which) != 0) | (np.diff(starts // longest) != 0)))
        ends = np.cumsum([self.starts[span[-1]] - self.starts[span[0]] + self.length for span in spans])
        signal, places = scratch_array((int(ends[-1]), channels), np.float32), np.empty_like(starts)
        for span, end in zip(counting(spans, len(self), "Reading rows"), ends, strict=True):
            start, stop = int(self.starts[span[0]]), int(self.starts[span[-1]]) + self.length
            signal[end - (stop - start) : end] = self.conditioning.stretch(
                self.recordings[self.which[span[0]]], start, stop
            )
            places[span] = self.starts[span] + end - stop
        return Windows(signal, places, self.length)
