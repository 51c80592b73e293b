"""Which row and fold each held-out prediction is of, as it is saved."""

import json
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.tensors.state import Saved


class SavedColumn(Saved, frozen=True):
    """A column of the user's numbers or text."""

    header: Tensor
    """JSON of its name and, unless it is numbers, its distinct values."""
    values: Tensor
    """The numbers, or each row's place among those values, or -1."""

    @classmethod
    def of(cls, name: str, values: NDArray[Any]) -> "SavedColumn":
        codes, distinct = (values, None) if values.dtype in (np.int64, np.float64) else pd.factorize(values)
        header = json.dumps([name, None if distinct is None else pd.Index(distinct).tolist()], default=_plain).encode()
        return cls(header=torch.tensor(np.frombuffer(header, np.uint8)), values=torch.from_numpy(np.array(codes)))

    def restored(self) -> tuple[str, NDArray[Any]]:
        (name, distinct), values = json.loads(self.header.numpy().tobytes()), self.values.numpy()
        return name, values if distinct is None else np.array([*distinct, None], object)[values]


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


class Decided(Saved, frozen=True):
    """Where the label belongs to the group: one decision for each group, each time that it was held out."""

    first: Tensor
    """The place of its first prediction."""
    of_rows: Tensor
    """For each prediction, its decision."""
    predictions: Tensor


class Probed(Saved, frozen=True):
    """The rows on which importance is measured, by which they are known again in the training data."""

    rows: Tensor
    digests: Tensor
    folds: Tensor
    """Whose saved models never saw each."""


class Record(Saved, frozen=True):
    rows: Tensor
    """For each prediction, its row of the data. Some folds hold out a row more than once."""
    folds: Tensor
    """And its fold, by its place among the `fold_names`."""
    fold_names: SavedColumn
    ood: Tensor
    """From here on, of every row of the data."""
    truth: SavedColumn
    nuisances: dict[int, SavedColumn] = {}
    origin: dict[int, SavedColumn]
    """The row's number, and then whatever else says where it came from."""
    decided: Decided | None = None
    probed: Probed
