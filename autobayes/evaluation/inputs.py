"""The parts of a row whose importance is measured, and how much each tells of the group."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.data.schema import Schema
from autobayes.errors import InputError
from autobayes.parsing.labels import Codes

MOST_INPUTS = 200
_EEG_EDGES = (0, 4, 8, 13, 30, 60, 120, 240)


@dataclass(frozen=True)
class Input(ABC):
    kind: ClassVar[Literal["column", "channel", "band"]]
    name: str
    span: slice

    def swapped(self, x: Tensor, donors: Tensor) -> Tensor:
        """The rows, with this part of the donors' in place of their own."""
        (mixed := x.clone())[:, self.span] = donors[:, self.span]
        return mixed

    @abstractmethod
    def numbers(self, x: Tensor) -> Tensor:
        """(rows, numbers) that describe this part."""


class Column(Input):
    kind = "column"

    def numbers(self, x: Tensor) -> Tensor:
        return x[:, self.span]


class Channel(Input):
    kind = "channel"

    def numbers(self, x: Tensor) -> Tensor:
        """Its level and its spread."""
        level = (own := x[:, self.span]).nanmean(2, keepdim=True)
        return torch.cat([level[..., 0], (own - level).square().nanmean(2)], 1)


class Band(Input):
    """Of all the channels. Its span is of Fourier coefficients."""

    kind = "band"

    def swapped(self, x: Tensor, donors: Tensor) -> Tensor:
        spectrum = torch.fft.rfft((donors - x).nan_to_num(0, 0, 0))
        (own := torch.zeros_like(spectrum))[..., self.span] = spectrum[..., self.span]
        mixed: Tensor = x + torch.fft.irfft(own, x.shape[2])
        return mixed

    def numbers(self, x: Tensor) -> Tensor:
        """Its power, as a geometric mean over the channels."""
        power = torch.fft.rfft(x.nan_to_num(0, 0, 0).double())[..., self.span].abs().square().sum(2)
        return torch.where(power > 0, power.log(), torch.nan).nanmean(1, keepdim=True)


def inputs_of(schema: Schema) -> list[Input]:
    """Of very many columns or channels, neighbours go together."""
    if schema.modality == "image":
        raise InputError("Importance is measured for columns, channels and bands, and images have none.")
    kind, names = Column if schema.modality == "table" else Channel, list(schema.places)
    found: list[Input] = []
    for run in np.array_split(np.arange(len(names)), min(len(names), MOST_INPUTS)):
        first, last = names[run[0]], names[run[-1]]
        span = slice(schema.places[first].start, schema.places[last].stop)
        found.append(kind(first if len(run) == 1 else f"{first} to {last}", span))
    return found if schema.modality == "table" else found + _bands(schema.given_shape[-1], schema.rate)


def _bands(length: int, rate: float | None) -> list[Input]:
    """EEG's, where the rate reaches them, and otherwise octaves."""
    top, unit = (rate or 1) / 2, "Hz" if rate else "cycles a sample"
    edges = [edge for edge in _EEG_EDGES if edge < top] if top > 30 else [0, *(top / 2**i for i in (4, 3, 2, 1))]
    starts = [*np.searchsorted(np.fft.rfftfreq(length, 0.5 / top), edges).tolist(), length // 2 + 1]
    spans = zip(pairwise([*edges, top]), pairwise(starts), strict=True)
    return [Band(f"{low:.3g} to {high:.3g} {unit}", slice(a, b)) for (low, high), (a, b) in spans if a < b]


class Telling(NamedTuple):
    """Shares of the variance of an input's ranks, for whichever of its numbers has the greatest."""

    group: float
    """Between groups, once the label's share is removed. It is adjusted for chance, as epsilon squared is."""
    label: float
    """That the label explains in one group, going by the other groups."""


def telling(numbers: Tensor, strata: Codes, unit: Codes) -> Telling | None:
    ranks = pd.DataFrame(numbers.numpy()[unit >= 0]).rank()
    strata, unit = strata[unit >= 0], unit[unit >= 0]
    if not 1 < (groups := len(np.unique(unit))) < len(unit):
        return None
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()

    def sums(values: NDArray[Any], codes: Codes) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each row, the sum and the count of those with its code."""
        totals = np.zeros((codes.max() + 1, values.shape[1]))
        np.add.at(totals, codes, values)
        return totals[codes], np.bincount(codes)[codes, None]

    def share(rest: NDArray[Any], whole: NDArray[Any], scale: float = 1.0) -> float:
        left, total = np.square(rest).sum(0), np.square(whole).sum(0)
        return float((1 - scale * left[total > 1e-9] / total[total > 1e-9]).clip(0, 1).max(initial=0))

    cell = np.unique(unit * (strata.max() + 1) + strata, return_inverse=True)[1]
    (alike, n_alike), (own, n_own), (both, n_both) = (sums(centred, codes) for codes in (strata, unit, cell))
    beyond = centred - alike / n_alike
    by_label, by_nothing = (alike - both) / (n_alike - n_both).clip(1), -own / (len(unit) - n_own)
    return Telling(
        share(beyond - np.divide(*sums(beyond, unit)), beyond, (len(unit) - 1) / (len(unit) - groups)),
        share(centred - by_label, centred - by_nothing),
    )
