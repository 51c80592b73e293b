"""Compare over groups, which are the independent units however many episodes each has played."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from autobayes.data.splits import Indices


def sure_gain(gains: NDArray[np.floating], unit: Indices, confidence: float) -> NDArray[np.float64]:
    """The lower bound on the mean of each column of (episodes, columns) gains. It is -inf without two groups."""
    members = np.unique(unit)[:, None] == unit
    if (count := len(members)) < 2:
        return np.full(gains.shape[1:], -np.inf)
    means = members @ gains / members.sum(1, keepdims=True)
    return np.asarray(means.mean(0) - stdtrit(count - 1, confidence) * means.std(0, ddof=1) / count**0.5)
