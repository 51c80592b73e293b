"""How well scores tell unusual rows from usual ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

OODScores = NDArray[np.floating[Any]]

ACCEPTED = 0.95


def threshold_of(usual: OODScores) -> float:
    """The lowest score that accepts at least 95% of the rows. A row is accepted up to and at the threshold."""
    return float(np.quantile(usual, ACCEPTED, method="inverted_cdf"))


def fpr95(usual: OODScores, unusual: OODScores) -> float:
    """The share of unusual rows that pass where 95% of the usual ones do."""
    return float((unusual <= threshold_of(usual)).mean())


def _labelled(usual: OODScores, unusual: OODScores) -> tuple[NDArray[np.bool_], OODScores]:
    return np.arange(len(usual) + len(unusual)) < len(usual), -np.concatenate([usual, unusual])


def auroc(usual: OODScores, unusual: OODScores) -> float:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(*_labelled(usual, unusual)))


def auin(usual: OODScores, unusual: OODScores) -> float:
    """The area under precision and recall, with the usual rows as positive."""
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(*_labelled(usual, unusual)))
