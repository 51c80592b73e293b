"""Predictions as a CSV file that is safe to open in a spreadsheet."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def predictions_csv(
    columns: Mapping[str, Any], ood_scores: NDArray[Any], threshold: float, index: Mapping[str, Any]
) -> bytes:
    """`columns` are the task's, and `index` says where each row came from."""
    table = pd.DataFrame({name: _safe(values) for name, values in {**columns, **index}.items()})
    table["ood_score"], table["is_ood"] = ood_scores, ood_scores > threshold
    return table.to_csv(index=False, lineterminator="\n").encode()


def _safe(values: Any) -> NDArray[Any]:
    if (array := np.asarray(values)).dtype.kind in "biuf":
        return array
    codes, distinct = pd.factorize(array, use_na_sentinel=False)
    return np.asarray(np.array([_as_text(str(value)) for value in distinct], object)[codes])


def _as_text(label: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula. Numbers need none."""
    is_formula = re.match(r"[=+\-@\t\r].", label, re.DOTALL) and not re.fullmatch(r"[+-][\d.]+(e[+-]?\d+)?", label)
    return f"'{label}" if is_formula else label
