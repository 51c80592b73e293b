"""Predictions as a CSV file that is safe to open in a spreadsheet."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.ensemble.applying import PerGroup
from autobayes.tasks.task import Task


def predictions_csv(
    columns: Mapping[str, Any], ood_scores: NDArray[Any], threshold: float, index: Mapping[str, Any]
) -> bytes:
    """`columns` are the task's, and `index` says where each row came from."""
    table = pd.DataFrame({name: _safe(values) for name, values in {**columns, **index}.items()})
    table["ood_score"], table["is_ood"] = ood_scores, ood_scores > threshold
    return table.to_csv(index=False, lineterminator="\n").encode()


def groups_csv(pooled: PerGroup, task: Task, ood_scores: NDArray[Any], threshold: float) -> bytes:
    """A group's OOD score is the median of its rows'."""
    columns, sizes = task.columns(pooled.p), {"rows": list(map(len, pooled.places))}
    name = pooled.column + "_" * (pooled.column in (*columns, *sizes, "ood_score", "is_ood"))
    medians = np.array([np.median(ood_scores[rows]) for rows in pooled.places])
    return predictions_csv({_as_text(name): pooled.names} | columns, medians, threshold, sizes)


def _safe(values: Any) -> NDArray[Any]:
    if (array := np.asarray(values)).dtype.kind in "biuf":
        return array
    codes, distinct = pd.factorize(array, use_na_sentinel=False)
    return np.asarray(np.array([_as_text(str(value)) for value in distinct], object)[codes])


def _as_text(label: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula. Numbers need none."""
    is_formula = re.match(r"[=+\-@\t\r].", label, re.DOTALL) and not re.fullmatch(r"[+-][\d.]+(e[+-]?\d+)?", label)
    return f"'{label}" if is_formula else label
