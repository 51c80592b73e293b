"""Export a predictor: choose the rows to check it on, distil it if asked, and explain a refusal."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from autobayes.data.cells import find_column
from autobayes.data.measurements import channels_first
from autobayes.data.samples import Samples
from autobayes.data.splits import ANYONE
from autobayes.data.targets import UNKNOWN
from autobayes.ensemble.applying import conformed, groups_of, labels_of, training_places
from autobayes.ensemble.manifest import Manifest
from autobayes.ensemble.predictor import Predictor
from autobayes.errors import InputError, listing, require
from autobayes.export.distillation import Loss, Rows, distil
from autobayes.export.onnx_file import Unexportable, input_columns, input_shape, input_type, to_onnx
from autobayes.training.batches import shared_tensor
from autobayes.training.trial import sample_of
from autobayes.training.views import Viewer

_CHECKED_ROWS, _CHECKED_CELLS = 500, 2**21


class Export(BaseModel, frozen=True):
    bytes: int
    input_shape: tuple[int, ...]
    """Of one row."""
    input_type: str
    columns: list[str] | None
    checked_rows: int
    checked_on_real_rows: bool
    largest_difference: float
    distillation: Loss | None


def export(predictor: Predictor, samples: Samples | None, *, distill: bool) -> tuple[bytes, Export]:
    """Without `samples`, the file is checked on noise of the training data's level and spread."""
    require("onnxruntime", "export")
    manifest, loss = predictor.manifest, None
    rows = None if samples is None else _rows(conformed(samples, manifest), manifest)
    x = _noise(predictor) if rows is None else rows.x
    checked = x[sample_of(np.arange(len(x)), max(8, min(_CHECKED_ROWS, _CHECKED_CELLS // x[0].numel())), 0)].numpy()
    function: Callable[[Tensor], Tensor] = partial(_whole, predictor)
    if distill:
        if rows is None or len(rows.y) < 10:
            raise InputError("Distilling needs rows to teach with, such as the training data. Give them (--data FILE).")
        function, loss = distil(predictor, rows)
    try:
        content, difference = to_onnx(function, manifest, checked)
    except Unexportable as error:
        if distill:
            raise Unexportable(f"The distilled network cannot be exported: {error}. Nothing was written.") from None
        culprits = _culprits(predictor, checked) or ["The ensemble"]
        raise Unexportable(
            f"{listing(culprits)} cannot be exported: {error}. Nothing was written. "
            "Export one small network that imitates the ensemble instead (--distill)."
        ) from None
    return content, Export(
        bytes=len(content),
        input_shape=input_shape(manifest.inputs),
        input_type=input_type(manifest.inputs),
        columns=input_columns(manifest.inputs),
        checked_rows=len(checked),
        checked_on_real_rows=rows is not None,
        largest_difference=difference,
        distillation=loss,
    )


def _whole(predictor: Predictor, x: Tensor) -> Tensor:
    return predictor.forward(Viewer(x, summaries=predictor.summaries))


def _culprits(predictor: Predictor, checked: np.ndarray) -> list[str]:
    """The first member that fails on its own, if any does."""
    for trial, member in predictor.manifest.members.items():

        def alone(x: Tensor, trial: int = trial) -> Tensor:
            view = predictor.manifest.members[trial].view
            return predictor.compiled[1][trial].predict(Viewer(x, summaries=predictor.summaries)(view)).mean(0)

        try:
            if predictor.manifest.trust or not member.view.is_adaptive:
                to_onnx(alone, predictor.manifest, checked)
        except Unexportable:
            steps = f"{member.view} {member.network.architecture.encoder.name}".strip()
            return [f"Trial {trial} ({steps})"]
    return []


def _noise(predictor: Predictor) -> Tensor:
    schema, (mean, inverse_spread) = predictor.manifest.inputs, predictor.tensors["moments"]
    shape = schema.given_shape if schema.modality == "image" else (len(mean), *schema.given_shape[1:])
    noise = torch.randn(64, *shape, generator=torch.Generator().manual_seed(0))
    noise = channels_first(noise) if schema.modality == "image" else noise
    return torch.addcmul(mean, noise, torch.where(inverse_spread > 0, 1 / inverse_spread, 0)).contiguous()


def _rows(samples: Samples, manifest: Manifest) -> Rows:
    x = shared_tensor(manifest.inputs.encode(samples.x))
    y, fold = labels_of(samples, manifest)[0], np.full(len(x), UNKNOWN)
    if manifest.nuisances and find_column(name := manifest.nuisances[0], samples.names):
        codes, groups = groups_of(samples, name, manifest)
        fold = np.append(np.append(manifest.group_folds, 0)[training_places(groups, manifest)], ANYONE)[codes]
    return Rows(x, y, fold)
