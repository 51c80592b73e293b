"""Write a function of raw rows as ONNX, and prove that the file agrees with it."""

import json
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from autobayes.data.measurements import channels_first
from autobayes.data.schema import Schema
from autobayes.ensemble.manifest import Manifest
from autobayes.errors import InputError, require, silenced
from autobayes.tasks.task import Task
from autobayes.tensors.state import shared_tensor

TOLERANCE = 1e-4
_OPSET, _ROUNDINGS = 18, 64


class Unexportable(InputError):
    """The model cannot be written so that it gives the same answers."""


def input_columns(schema: Schema) -> list[str] | None:
    """The columns of the file's input, if they are not simply those that the model was given, by position."""
    return schema.encoded_columns if schema.modality == "table" and (schema.named or schema.text_columns) else None


def input_shape(schema: Schema) -> tuple[int, ...]:
    return (len(columns),) if (columns := input_columns(schema)) else schema.given_shape


def input_type(schema: Schema) -> str:
    """Single precision would lose what varies in a column that has an offset."""
    return "float64" if schema.offsets else "float32"


class _FromRaw(nn.Module):
    """The part of `Schema.encode` that works on numbers, then the function, and then the task's outputs."""

    def __init__(self, function: Callable[[Tensor], Tensor], schema: Schema, task: Task) -> None:
        super().__init__()
        # Not a submodule, so that its weights are plain constants.
        self.function: Callable[[Tensor], tuple[Tensor, ...]] = lambda x: tuple(task.outputs(function(x)).values())
        self.schema, self.is_image = schema, schema.modality == "image"
        self.positions = schema.used_channels if schema.unused_channels else None
        if schema.modality == "table" and input_columns(schema) is None:
            self.positions = [column.position for column in schema.columns]
        self.levels = torch.from_numpy(schema.levels) if schema.offsets else None

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        if self.positions is not None and len(self.positions) != x.shape[1]:
            x = x[:, self.positions]
        x = x if self.levels is None else (x - self.levels).float()
        return self.function(channels_first(x) if self.is_image else x)

    def raw(self, encoded: Tensor) -> Tensor:
        """The input that the networks would read as `encoded`."""
        values = encoded.float() if self.levels is None else encoded + self.levels
        x = values.new_zeros(len(encoded), *input_shape(self.schema))
        (channels_first(x) if self.is_image else x)[:, self.positions or slice(None)] = values
        return x


def to_onnx(function: Callable[[Tensor], Tensor], manifest: Manifest, rows: NDArray[Any]) -> tuple[bytes, float]:
    """The file, and its largest difference from `function` on `rows`, which are as `Schema.encode` gives them."""
    onnx, runtime, _ = (require(name, "export") for name in ("onnx", "onnxruntime", "onnxscript"))
    schema, encoded = manifest.inputs, shared_tensor(rows)
    module = _FromRaw(function, schema, manifest.task).eval()
    raw, example = (module.raw(x) for x in (encoded, encoded[[0, -1, 0]]))
    with (
        silenced("torch", "torch.onnx", "onnxscript", "onnx_ir"),
        warnings.catch_warnings(action="ignore"),
        torch.no_grad(),
    ):
        expected = manifest.task.outputs(function(encoded))
        try:
            traced = torch.export.export(
                module, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), strict=False
            )
            program = torch.onnx.export(
                traced, input_names=["x"], output_names=list(expected), opset_version=_OPSET, verbose=False
            )
            assert program is not None
            model = _described(onnx, program.model_proto, manifest)
            options = runtime.SessionOptions()
            options.log_severity_level = 4
            session = runtime.InferenceSession(content := model.SerializeToString(), options, ["CPUExecutionProvider"])
            found = [session.run(None, {"x": x.numpy()}) for x in raw.tensor_split([1]) if len(x)]
        except Exception as error:  # The exporter and the runtime raise many kinds.
            cause = error.__cause__ or error
            raise Unexportable(f"ONNX cannot express it ({' '.join(str(cause).split())[:160]})") from error
    gaps = [np.concatenate(pieces) - own.numpy() for *pieces, own in zip(*found, expected.values(), strict=True)]
    rounding = max(_ROUNDINGS * torch.finfo(own.dtype).eps * float(own.abs().max()) for own in expected.values())
    if not (difference := float(np.max([np.abs(gap).max() for gap in gaps]))) <= (
        allowed := max(TOLERANCE * manifest.task.unit, rounding)
    ):
        raise Unexportable(f"its outputs would differ by up to {difference:.2g}, and {allowed:.2g} is allowed")
    return content, difference


def _described(onnx: Any, model: Any, manifest: Manifest) -> Any:
    """With what a user needs to know, and without the exporter's notes, which hold paths of this machine."""
    graph, schema = model.graph, manifest.inputs
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    graph.ClearField("value_info")
    for end in (*graph.input, *graph.output):
        end.type.tensor_type.shape.dim[0].dim_param = "rows"
    facts = {
        **manifest.task.facts,
        "columns": input_columns(schema),
        "channels": schema.channels,
        "rate": schema.rate,
    }
    onnx.helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items() if value})
    return model
