"""Bring what an earlier release saved up to today's format, in memory. Its folder is left as it is."""

import json
from typing import Any

from pydantic_core import to_json

from autobayes.data.dataset import Dataset
from autobayes.data.numbers import NumberFormat
from autobayes.ensemble.estimate import guessing
from autobayes.ensemble.metrics import ACCURACY, METRICS
from autobayes.store.tensors import Damaged
from autobayes.training.population import State
from autobayes.training.views import View

Json = dict[str, Any]


def migrate(version: int, manifest: Json, tensors: State, sample: State) -> None:
    """Each step changes the manifest and the tensors in place."""
    for step in _STEPS[version - 2 :]:
        step(manifest, tensors, sample)


def is_same_data(data: Dataset, checksum: str) -> bool:
    """Whether a search of format 2 would have given `data` this checksum, so that it can be resumed."""
    schema, plan = data.schema, data.schema.windowing
    described = schema.model_dump(include={"modality", "given_shape", "columns", "named", "rate", "channels"})
    described["columns"] = [column.model_dump(exclude={"format"}) for column in schema.columns]
    described["windowing"] = plan and plan.model_dump(include={"length", "stride", "breaks"}) | {
        "clock": plan.clocks[0].name if plan.clocks else None
    }
    described["pixels"] = schema.pixels and (schema.pixels.black, schema.pixels.white)
    spellings = (data.classes, tuple(map(str, data.classes)))  # Labels from a text file were text.
    return any(data.checksum((classes, to_json(described).decode())) == checksum for classes in spellings)


def _from_format_2(manifest: Json, tensors: State, sample: State) -> None:
    if not all(tensors[f"{use}.temperature"] > 0 for use in manifest["ensembles"]):  # All that shows, with no checksum.
        raise Damaged("a stack is blank")
    _settle_input(manifest["inputs"], tensors)
    _rename_group_summaries(manifest, tensors)
    manifest["guard"]["folds"] = list(range(manifest["n_folds"]))
    summary = manifest["summary"]
    if (labels := sample.get(f"{manifest['guard']['trial']}.scored.labels")) is not None:
        y, estimate = labels.long().numpy(), summary["estimate"]
        p = guessing(y, len(manifest["classes"]))
        estimate |= {"guessing": METRICS[estimate["metric"]].score(y, p), "guessing_accuracy": ACCURACY.score(y, p)}
    if adapted := summary["adapted"]:
        gain, is_used = adapted["over_rowwise"], bool(adapted["members"])
        if is_used != (gain["verdict"] == "helped"):
            gain["verdict"] = "probably helped" if is_used else "did not matter"


def _settle_input(schema: Json, tensors: State) -> None:
    """Format 2 guessed the format of numbers afresh. That is still needed for a column with large numbers."""
    mean, inverse_spread = tensors["moments"].flatten(1)
    sizes = (mean.abs() + 3 / inverse_spread.where(inverse_spread > 0, 1)).tolist()
    if windowing := schema["windowing"]:
        windowing["columns"] = [{"name": name, "position": i} for i, name in enumerate(schema["channels"])]
        windowing["clocks"] = [{"name": windowing["clock"], "format": {"comma": "decimal"}}] * bool(windowing["clock"])
    place = 0
    for column in windowing["columns"] if windowing else schema["columns"]:
        by_size = NumberFormat.for_size(sizes[place])
        column["format"] = by_size if by_size.comma else NumberFormat(comma="thousands", follows_file=True)
        place += len(column.get("categories") or [None])
    if pixels := schema["pixels"]:
        schema["pixels"] = {"black": pixels[0], "white": pixels[1]}


def _rename_group_summaries(manifest: Json, tensors: State) -> None:
    """Format 2 named them by the JSON of the whole view, and by Python's spelling of its alignment."""
    names = {}
    for view in (View.model_validate(member["view"]) for member in manifest["members"].values()):
        if step := view.alignment:
            names[f"Component(name={step.name!r}, options={step.options!r})"] = view.alignment_key
    for name in [name for name in tensors if name.startswith("group.")]:
        old = name.removeprefix("group.")
        tensors[f"group.{names.get(old) or View.model_validate(json.loads(old)).adapter_key}"] = tensors.pop(name)


_STEPS = (_from_format_2,)
