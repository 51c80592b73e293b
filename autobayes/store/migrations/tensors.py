"""The ensemble, the sample and the trials' weights of a run from before runs named their task."""

import torch
from pydantic_core import to_json
from torch import Tensor

from autobayes.data.dataset import Dataset
from autobayes.ensemble.weights import EnsembleWeights, RunSample
from autobayes.learners.trial import TrialWeights
from autobayes.ood.fitted import FoldSample
from autobayes.ood.scorer import OODSample, OODState
from autobayes.parsing.numbers import NumberFormat
from autobayes.store.migrations.groups import migrated_groups
from autobayes.store.migrations.trials import TREES, Json, migrated_recipe
from autobayes.store.tensors import Damaged
from autobayes.tasks.classification.task import Classification
from autobayes.tasks.objective import Objective
from autobayes.tensors.state import State, part, prefixed


def is_same_data(data: Dataset, checksum: str) -> bool:
    """Whether a search of format 2 would have given `data` this checksum, so that it can be resumed."""
    schema, plan = data.schema, data.schema.windowing
    described = schema.model_dump(include={"modality", "given_shape", "columns", "named", "rate", "channels"})
    described["columns"] = [column.model_dump(exclude={"format"}) for column in schema.columns]
    described["windowing"] = plan and plan.model_dump(include={"length", "stride", "breaks"}) | {
        "clock": plan.clocks[0].name if plan.clocks else None
    }
    described["pixels"] = schema.pixels and (schema.pixels.black, schema.pixels.white)
    labels = data.task.facts.get("labels", ())
    spellings = (labels, tuple(map(str, labels)))  # Labels from a text file were text.
    return any(data.checksum((classes, to_json(described).decode())) == checksum for classes in spellings)


def migrated_weights(state: State, learner: str) -> State:
    """Of one trial in the database, as `TrialWeights`."""
    if any("/" in name for name in state):
        return state
    shipped = {name: tensor for name, tensor in state.items() if not name.startswith("scored.")}
    return TrialWeights(
        shipped=_member(shipped, learner), scored=_member(part(state, "scored"), learner) or None
    ).flat()


def migrated_ensemble(version: int, manifest: Json, tensors: State, sample: State) -> tuple[Json, State, State]:
    """As a `Manifest`, `EnsembleWeights` and a `RunSample`, which is empty if the old one was."""
    if "task" in manifest:
        return manifest, tensors, sample
    if not all(tensors[f"{use}.temperature"] > 0 for use in manifest["ensembles"]):  # All that shows, with no checksum.
        raise Damaged("a stack is blank")
    if version == 2:
        settle_input(manifest["inputs"], tensors["moments"])
    task = Classification(classes=manifest["classes"])
    members = {int(trial): migrated_recipe(member) for trial, member in manifest["members"].items()}
    ood = {"folds": list(range(manifest["n_folds"]))} | manifest["guard"]
    kept = _sample(part(sample, ood["trial"]), ood["trial"], manifest["n_folds"], task.size)
    summary = _summary(manifest["summary"], task, kept)
    groups, prior, group = migrated_groups(manifest, members, tensors)
    if adapted := summary["adapted"]:
        adapted |= {"graphs": [b.name for b in groups.blueprints[1:]], "is_used": bool(adapted["members"])}
    weights = EnsembleWeights(
        moments=tensors["moments"],
        stacks={use: _stack(part(tensors, use)) for use in manifest["ensembles"]},
        members={trial: _member(part(tensors, trial), member["learner"]) for trial, member in members.items()},
        ood=OODState(
            held_out=tensors["detector.held_out"],
            detectors={fold: part(tensors, f"detector.{fold}") for fold in range(manifest["n_folds"])},
            tapped=_member(part(tensors, "tapped"), members[ood["trial"]]["learner"]) or None,
        ),
        group_prior=prior,
        group=group,
    )
    manifest |= {
        "task": task,
        "members": members,
        "ood": ood,
        "groups": groups,
        "summary": summary,
        "has_refits": bool(weights.ood.tapped),
    }
    return manifest, weights.flat(), kept.flat() if kept else {}


def settle_input(schema: Json, moments: Tensor) -> None:
    """Format 2 guessed the format of numbers afresh. That is still needed for a column with large numbers."""
    mean, inverse_spread = moments.flatten(1)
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


def _stack(state: State) -> State:
    return {name if name.startswith("learner.") else f"calibration.{name}": t for name, t in state.items()}


def _member(state: State, learner: str) -> State:
    """Trees were an encoder of each measurement, with the folds along the first axis and a forest's votes in bytes."""
    if learner not in TREES or not state:
        return state
    measurements = sorted(
        {name.split(".")[1] for name in state if name.startswith("encoders.")}, key=lambda x: (len(x), x)
    )
    found: State = {}
    for fold in range(len(state["scaler.mean"])):
        own = {name: t[fold] / 255 if t.dtype == torch.uint8 else t[fold].clone() for name, t in state.items()}
        found |= prefixed(f"{fold}.scaler", part(own, "scaler"))
        for i, x in enumerate(measurements):
            found |= prefixed(f"{fold}.member.{i}", part(own, f"encoders.{x}"))
    return found


def _sample(old: State, trial: int, n_folds: int, n_classes: int) -> RunSample | None:
    """Of each scored row, only the answer and its probability were kept. The other classes share the rest."""
    if not old:
        return None
    confidence = old["scored.confidence"][:, None].float()
    predictions = ((1 - confidence) / (n_classes - 1)).minimum(confidence - 1e-6).repeat(1, n_classes)
    ood = OODSample(
        folds={fold: FoldSample(**part(old, fold)) for fold in range(n_folds)},
        predictions=old["held_out.probabilities"],
        labels=old["held_out.labels"],
        strata=old["latent.labels"],
        groups=old["latent.groups"],
    )
    return RunSample(
        trial=torch.tensor(trial),
        ood=ood,
        predictions=predictions.scatter_(1, old["scored.guesses"][:, None].long(), confidence),
        labels=old["scored.labels"].long(),
        units=old["scored.units"].long(),
    )


def _summary(old: Json, task: Classification, sample: RunSample | None) -> Json:
    estimate = _estimate(old["estimate"])
    if sample:
        y = sample.labels.numpy()
        for name, score in estimate["scores"].items():
            score["guessing"] = None if score["value"] is None else Objective.of(task, name).score(y, task.guess(y))
    if adapted := old["adapted"]:
        gain, is_used = adapted["over_rowwise"], bool(adapted["members"])
        if is_used != gain["verdict"].endswith("helped"):
            gain["verdict"] = "probably helped" if is_used else "did not matter"
        adapted["estimate"] = _estimate(adapted["estimate"])
    return old | {"estimate": estimate, "task": task.name()}


def _estimate(old: Json) -> Json:
    scores = {
        "accuracy": {"value": old["accuracy"], "interval": old["interval"], "guessing": old.get("guessing_accuracy")},
        old["metric"]: {"value": old["score"], "interval": old["score_interval"], "guessing": old.get("guessing")},
    }
    worst = old["worst_group"]
    return old | {"scores": scores, "worst_group": worst and worst | {"metric": "accuracy", "score": worst["accuracy"]}}
