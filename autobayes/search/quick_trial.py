"""Whether a backbone's features tell small or grey pictures apart better than their pixels do."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.data.dataset import Dataset
from autobayes.tensors.moments import without_gaps
from autobayes.tensors.noise import sample_of

ROWS = 300
_SMALLEST_SIDE, _LEAST_BUDGET, _EASY = 20, 45.0, 0.05


class QuickTrial:
    def __init__(self, data: Dataset) -> None:
        self.data = data

    def is_worth(self, budget: float) -> bool:
        return min(self.data.x.shape[2:]) >= _SMALLEST_SIDE and budget >= _LEAST_BUDGET and self.pixel_error > _EASY

    @cached_property
    def pixel_error(self) -> float:
        return self.error(lambda x: x.flatten(1))

    @cached_property
    def _rows(self) -> NDArray[np.int64]:
        return np.sort(sample_of(np.flatnonzero(self.data.labelled), ROWS, 0))

    def error(self, features_of: Callable[[Tensor], Tensor]) -> float:
        """Of kernel ridge regression, over five folds of whole groups. Strata stand for the label."""
        data, rows = self.data, self._rows
        features = features_of(without_gaps(torch.from_numpy(data.x[rows])))
        strata, groups = torch.from_numpy(data.strata[rows]), data.nuisances[0].codes[rows] if data.nuisances else rows
        fold = torch.from_numpy(np.unique(groups if np.ptp(groups) else rows, return_inverse=True)[1] % 5)
        distances = torch.cdist(features, features).double().square()
        kernel = (-distances / distances.mean().clamp(min=1e-12)).exp()
        targets, wrong = torch.eye(int(strata.max()) + 1).double()[strata], 0
        for held in (fold == number for number in fold.unique()):
            weights = torch.linalg.solve(kernel[~held][:, ~held] + 0.1 * torch.eye(int((~held).sum())), targets[~held])
            wrong += int(((kernel[held][:, ~held] @ weights).argmax(1) != strata[held]).sum())
        return wrong / len(rows)
