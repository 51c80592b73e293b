"""Predictions and other tables as CSV files that are safe to open in a spreadsheet."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.ensemble.applying import PerGroup
from autobayes.errors import InputError, listing
from autobayes.parsing.cells import free_name
from autobayes.tasks.task import Task

Columns = Mapping[str, Any]


def csv_of(table: Columns | pd.DataFrame) -> bytes:
    safe = pd.DataFrame({_as_text(str(name)): _safe(values) for name, values in table.items()})
    return safe.to_csv(index=False, lineterminator="\n").encode()


def predictions_csv(kept: Columns, columns: Columns, ood_scores: NDArray[Any], threshold: float) -> bytes:
    """`kept` are the user's own, and `columns` the task's and those that say where each row came from."""
    ours = {**columns, "ood_score": ood_scores, "is_ood": ood_scores > threshold}
    return csv_of({free_name(name, ours): values for name, values in kept.items()} | ours)


def groups_csv(kept: Columns, pooled: PerGroup, task: Task, ood_scores: NDArray[Any], threshold: float) -> bytes:
    """A group's OOD score is the median of its rows'."""
    of_groups = {name: _one_a_group(name, values, pooled) for name, values in kept.items() if name != pooled.column}
    medians = np.array([np.median(ood_scores[rows]) for rows in pooled.places])
    columns = task.columns(pooled.p) | {"rows": list(map(len, pooled.places))}
    return predictions_csv({pooled.column: pooled.names} | of_groups, columns, medians, threshold)


def _one_a_group(name: str, values: NDArray[Any], pooled: PerGroup) -> NDArray[Any]:
    codes = pd.factorize(values)[0]
    if mixed := [group for group, rows in zip(pooled.names, pooled.places, strict=True) if np.ptp(codes[rows])]:
        raise InputError(f"The rows of {pooled.column} {listing(mixed)} differ in {name!r}, so it cannot be kept.")
    return values[[rows[0] for rows in pooled.places]]


def _safe(values: Any) -> NDArray[Any]:
    if (array := np.asarray(values)).dtype.kind in "biuf":
        return array
    codes, distinct = pd.factorize(array)
    return np.asarray(np.array([*(_as_text(str(value)) for value in distinct), ""], object)[codes])


def _as_text(label: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula. Numbers need none."""
    is_formula = re.match(r"[=+\-@\t\r].", label, re.DOTALL) and not re.fullmatch(r"[+-][\d.]+(e[+-]?\d+)?", label)
    return f"'{label}" if is_formula else label
