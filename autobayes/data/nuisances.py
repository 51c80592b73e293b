"""Nuisances: from the user's own values to codes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.errors import InputError
from autobayes.parsing.labels import UNKNOWN, sorted_levels


@dataclass(frozen=True)
class Nuisance:
    name: str
    node_type: str
    codes: NDArray[np.int64]
    """Each row's place in `levels`, or UNKNOWN."""
    levels: tuple[str, ...]
    numbers: NDArray[np.float64] | None
    """Each level's value, when all are numbers."""
    given: NDArray[Any]
    """Each row's own cell."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The level that each further id was merged into."""
    as_written: bool = False
    """Whether the user holds ids such as 01 and 1 to be different groups."""

    def take(self, rows: NDArray[np.int64]) -> "Nuisance":
        return replace(self, codes=self.codes[rows], given=self.given[rows])

    def merged(self, sets: NDArray[np.int64]) -> "Nuisance":
        """With the levels that have the same number in `sets` as one, under the first one's name."""
        place = pd.factorize(sets)[0]
        first = np.unique(place, return_index=True)[1]
        names = {level: self.levels[first[p]] for level, p in zip(self.levels, place.tolist(), strict=True)}
        aliases = {alias: names[level] for alias, level in self.aliases.items()}
        return replace(
            self,
            codes=np.append(place, UNKNOWN)[self.codes],
            levels=tuple(self.levels[i] for i in first),
            numbers=None if self.numbers is None else self.numbers[first],
            aliases=aliases | {level: name for level, name in names.items() if level != name},
        )


def encode_nuisance(column: "pd.Series[Any]", name: str, node_type: str | None, *, held_out: bool) -> Nuisance:
    """Letter case is ignored: splitting one person in two would leak, while merging two is harmless."""
    codes, levels, numbers = sorted_levels(column, fold_case=True)
    if not levels:
        raise InputError(f"The nuisance {name!r} is empty.")
    fractional = numbers is not None and (numbers != np.round(numbers)).any()
    default = "gaussian" if fractional and not held_out else "categorical"
    nuisance = Nuisance(name, node_type or default, codes, tuple(levels), numbers, column.to_numpy())
    # The audit sees to the held-out nuisance's ids, and says what it does with them.
    return nuisance if held_out or numbers is None else nuisance.merged(pd.factorize(numbers)[0])
