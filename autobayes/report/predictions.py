"""Predictions as a CSV file that is safe to open in a spreadsheet."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.plugin import Value


def predictions_csv(
    p: NDArray[np.float32],
    classes: Sequence[Value],
    ood_scores: NDArray[Any],
    threshold: float,
    index: Mapping[str, Any],
) -> bytes:
    """`index` says where each row came from, in further columns."""
    table = pd.DataFrame(p, columns=[f"p_{value}" for value in classes])
    table.insert(0, "confidence", p.max(1))
    table.insert(0, "prediction", np.array([_as_text(str(value)) for value in classes], object)[p.argmax(1)])
    for name, values in index.items():
        table[name] = [_as_text(str(value)) for value in values]
    table["ood_score"], table["is_ood"] = ood_scores, ood_scores > threshold
    return table.to_csv(index=False, lineterminator="\n").encode()


def _as_text(label: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula. Numbers need none."""
    is_formula = re.match(r"[=+\-@\t\r].", label, re.DOTALL) and not re.fullmatch(r"[+-][\d.]+(e[+-]?\d+)?", label)
    return f"'{label}" if is_formula else label
