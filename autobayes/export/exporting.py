"""Export a predictor: choose the rows to check it on, distil it if asked, and explain a refusal."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from autobayes.data.samples import Samples
from autobayes.data.splits import UNKNOWN_GROUP
from autobayes.ensemble.applying import groups_of, training_places
from autobayes.ensemble.manifest import Manifest
from autobayes.ensemble.predictor import Predictor
from autobayes.errors import InputError, require
from autobayes.export.distillation import DistillationCost, Lessons, distil
from autobayes.export.onnx_file import Unexportable, input_columns, input_shape, input_type, to_onnx
from autobayes.features.cache import FeatureCache
from autobayes.features.preprocessing import NO_GROUP
from autobayes.parsing.cells import find_column
from autobayes.parsing.labels import UNKNOWN
from autobayes.tensors.noise import sample_of
from autobayes.tensors.state import shared_tensor

_CHECKED_ROWS, _CHECKED_CELLS = 500, 2**21


class Export(BaseModel, frozen=True):
    bytes: int
    input_shape: tuple[int, ...]
    """Of one row."""
    input_type: str
    columns: list[str] | None
    outputs: list[str]
    checked_rows: int
    checked_on_real_rows: bool
    largest_difference: float
    distillation: DistillationCost | None


def export(predictor: Predictor, samples: Samples | None, *, distill: bool) -> tuple[bytes, Export]:
    """Without `samples`, the file is checked on noise of the training data's level and spread."""
    require("onnxruntime", "export")
    manifest, cost = predictor.manifest, None
    rows = None if samples is None else _rows(manifest.conformed(samples).abridged(), manifest)
    x = predictor.made_up(64) if rows is None else rows.x
    most = 0 if predictor.weights.backbones else min(_CHECKED_ROWS, _CHECKED_CELLS // x[0].numel())
    checked = x[sample_of(np.arange(len(x)), max(8, most), 0)].numpy()
    function: Callable[[Tensor], Tensor] = predictor.forward
    if distill:
        if rows is None or len(rows.y) < 10:
            raise InputError("Distilling needs rows to teach with, such as the training data. Give them (--data FILE).")
        function, cost = distil(predictor, rows)
    else:
        _refuse_known_obstacles(predictor)
    try:
        content, difference = to_onnx(function, manifest, checked)
    except Unexportable as error:
        if distill:
            raise Unexportable(f"The distilled network cannot be exported: {error}. Nothing was written.") from None
        raise _refusal(_culprit(predictor, checked), error) from None
    return content, Export(
        bytes=len(content),
        input_shape=input_shape(manifest.inputs),
        input_type=input_type(manifest.inputs),
        columns=input_columns(manifest.inputs),
        outputs=list(manifest.task.outputs(torch.zeros(1, manifest.task.head.width))),
        checked_rows=len(checked),
        checked_on_real_rows=rows is not None,
        largest_difference=difference,
        distillation=cost,
    )


def _in_use(predictor: Predictor) -> list[int]:
    """The trials that its predictions come from."""
    adapted = (trial for own in predictor.group.summaries.values() for trial in own)
    return list(dict.fromkeys([*predictor.ensembles["rowwise"].trials, *adapted]))


def _title(predictor: Predictor, trial: int) -> str:
    recipe = predictor.manifest.members[trial]
    steps = " ".join(
        [*str(recipe.preprocessing).split(), *(recipe.build(predictor.manifest.task).title or recipe.learner).split()]
    )
    return f"Trial {trial} ({steps})"


def _refusal(culprit: str, cause: object) -> Unexportable:
    return Unexportable(
        f"{culprit} cannot be exported: {cause}. Nothing was written. "
        "Export one small network that imitates the ensemble instead (--distill, or distill=True)."
    )


def _refuse_known_obstacles(predictor: Predictor) -> None:
    for trial in _in_use(predictor):
        if cause := predictor.manifest.members[trial].build(predictor.manifest.task).why_unexportable:
            raise _refusal(_title(predictor, trial), cause)


def _culprit(predictor: Predictor, checked: np.ndarray) -> str:
    """The first member that fails on its own, if any does."""

    summaries = {trial: s for own in predictor.group.summaries.values() for trial, s in own.items()}

    def alone(trial: int, x: Tensor) -> Tensor:
        return predictor.members[trial].predict(FeatureCache(x), summaries.get(trial, NO_GROUP)).mean(0)

    for trial in _in_use(predictor):
        try:
            to_onnx(partial(alone, trial), predictor.manifest, checked)
        except Unexportable:
            return _title(predictor, trial)
    return "The ensemble"


def _rows(samples: Samples, manifest: Manifest) -> Lessons:
    x = shared_tensor(manifest.inputs.encode(samples.x))
    (y, labelled), fold = manifest.labels_of(samples), np.full(len(x), UNKNOWN)
    if manifest.nuisances and find_column(name := manifest.nuisances[0], samples.names):
        codes, groups = groups_of(samples, name, manifest)
        fold = np.append(np.append(manifest.group_folds, 0)[training_places(groups, manifest)], UNKNOWN_GROUP)[codes]
    return Lessons(x, y, labelled, fold)
