"""From the arguments of `fit` to samples with named columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autobayes.data.samples import Samples
from autobayes.errors import InputError
from autobayes.parsing.cells import find_column


def name_of_values(values: Any, default: str, samples: Samples) -> str:
    """The values' own name or, if they have none, one that no column has."""
    while find_column(default, samples.names):
        default += "'"
    name = values.columns[0] if isinstance(values, pd.DataFrame) else getattr(values, "name", None)
    return name if isinstance(name, str) else default


def nuisance_columns(nuisance: Any, samples: Samples) -> tuple[list[str], dict[str, Any]]:
    """The nuisances' names, with any node types, and the values of those that are not columns of X."""
    if nuisance is None or isinstance(nuisance, str):
        return [nuisance] if nuisance else [], {}
    if isinstance(nuisance, list | tuple) and samples.names and len(nuisance) <= len(samples.names):
        is_names = all(isinstance(name, str) for name in nuisance) and len(nuisance) != len(samples.x)
        if is_names:
            return list(nuisance), {}
    if not isinstance(nuisance, Mapping | pd.DataFrame):
        columns = np.asarray(nuisance, dtype=object).T if np.ndim(nuisance) == 2 else [nuisance]
        nuisance = {
            name_of_values(values, "s" + str(i + 1) * bool(i), samples): values for i, values in enumerate(columns)
        }
    specs = {str(name): values for name, values in nuisance.items()}
    return list(specs), {spec.partition(":")[0]: values for spec, values in specs.items()}


def with_columns(samples: Samples, columns: Mapping[str, Any]) -> Samples:
    """With these values in place of any columns of their names. A string names a column that is there already."""
    x, columns = samples.x, {name: values for name, values in columns.items() if not isinstance(values, str)}
    if isinstance(x, pd.DataFrame):
        x = x.drop(columns=[name for name in columns if name in x.columns])
    return replace(samples, x=x, columns=samples.columns | columns)


def target_rows(unlabelled: Any, labelled: Any, labels: Any) -> tuple[Any, Any] | None:
    """The arguments of `adapt`, from those with which MOABB hands over a new subject's rows."""
    if (labelled is None) != (labels is None) or not (unlabelled is None or labelled is None):
        raise InputError("Give either X_target_unlabeled, or X_target_labeled with y_target_labeled.")
    return None if unlabelled is None and labelled is None else (labelled if unlabelled is None else unlabelled, labels)
