"""Adapting as format 2 had it: a trusted share of an ensemble of moments, which a group's clusters then refined.

That is a mixture of up to three of today's graphs, under a gate that reads the same signs of skew.
"""

import math

import torch
from torch import Tensor

from autobayes.features.preprocessing import GroupSummary, Preprocessing
from autobayes.graphs.plates import GroupBlueprint
from autobayes.groups.gate import REGIMES, TERMS, TOO_FEW, Gate
from autobayes.groups.projection import Projection
from autobayes.groups.saved import GroupPrior, GroupSpec, GroupState
from autobayes.store.migrations.trials import Json
from autobayes.tensors.state import State, part

_MOMENTS = GroupBlueprint(name="style>X (moments)", links=("style",), ensemble="moments")
_REFINED = GroupBlueprint(
    name="class_style>X (moments)", links=("class_style",), ensemble="moments", nodes=("class_style",)
)
_REFINED_SHARE = 0.8
_VAGUE = 10.0


def migrated_groups(
    manifest: Json, members: dict[int, Json], tensors: State
) -> tuple[GroupSpec, GroupPrior, GroupState | None]:
    if "adapted" not in manifest["ensembles"]:
        return GroupSpec(), GroupPrior(), None if manifest["trust"] is None else GroupState()
    refiner, refinement = manifest["refiner"], part(tensors, "refinement")
    width = _width(members[refiner["trial"]], refinement) if refiner else None
    shares = [1.0] if width is None else [1 - _REFINED_SHARE, _REFINED_SHARE]
    usual = tensors.get("mix", torch.ones(len(manifest["classes"])) / len(manifest["classes"]))
    spec, prior = (
        GroupSpec(blueprints=(GroupBlueprint(), _MOMENTS)),
        GroupPrior(gate=_gate(tensors["trust"], usual, shares)),
    )
    if width is not None:
        refined = (
            _REFINED.model_copy(update={"nodes": ("class_style", "usual_mix")}) if refiner["balance"] else _REFINED
        )
        blueprints = (*spec.blueprints, _REFINED if refinement else refined)
        spec = GroupSpec(blueprints=blueprints, trial=refiner["trial"])
        projection = Projection(centre=refinement.get("centre", torch.zeros(width)), basis=torch.eye(width))
        prior = GroupPrior(gate=prior.gate, projection=projection, nodes=_vague_priors(tensors["mix"], width))
    if not (trust := manifest["trust"]):
        return spec, prior, None if trust is None else GroupState()
    summaries = {t: _group_summary(member["preprocessing"], part(tensors, "group")) for t, member in members.items()}
    return (
        spec,
        prior,
        GroupState(
            weights=dict(enumerate([1.0 - trust, *(trust * share for share in (shares if refinement else [1.0]))])),
            summaries={"moments": summaries},
            posteriors={2: {"class_style": _linear(refinement)}} if refinement else {},
        ),
    )


def _width(recipe: Json, refinement: State) -> int | None:
    """Of the refiner's features. Those of a trained encoder are known only from a refinement."""
    if refinement:
        return len(refinement["centre"])
    is_plain = recipe["settings"]["architecture"]["encoder"]["name"] == "dense"
    return math.prod(recipe["shapes"]["row"]) if is_plain else None


def _gate(trust: Tensor, usual: Tensor, shares: list[float]) -> Gate:
    """The log-odds of trust were minus the skew."""
    slopes, offsets = torch.zeros(TERMS, 1 + len(shares)), torch.tensor([1.0, *shares]).log().repeat(len(REGIMES), 1)
    slopes[[1, 5], 1:] = -1
    offsets[TOO_FEW, 1:] = -torch.inf
    skew = torch.nn.functional.pad(-trust[:, None], (0, 1, 0, 8))
    return Gate(usual=usual, skew=skew, slopes=slopes, offsets=offsets, negligible=0.0)


def _vague_priors(mix: Tensor, width: int) -> dict[str, State]:
    means, variance = torch.zeros(len(mix), width), torch.full((width,), _VAGUE)
    style = {"means": means, "precision": torch.eye(width), "variance": variance, "mix": mix}
    return {"class_style": style, "usual_mix": {"usual": mix}}


def _linear(refinement: State) -> State:
    weight, bias = refinement["weight"][None], refinement["bias"][None, None]
    return {"power": torch.ones(1, 1, 1), "square": torch.zeros_like(weight), "linear": weight, "bias": bias}


def _group_summary(view: Json, saved: State) -> GroupSummary:
    """They were named by the JSON of the steps that lead to them, or by Python's spelling of an alignment."""
    steps = Preprocessing.model_validate(view)
    by_steps = {
        repr(Preprocessing.model_validate_json(name)) if name[0] == "{" else name: t for name, t in saved.items()
    }
    alignment = by_steps.get(repr(steps.alignment), by_steps.get(repr(Preprocessing(alignment=steps.alignment))))
    adapter = by_steps.get(repr(steps)) if steps.adapter else None
    return GroupSummary(
        alignment=None if alignment is None else alignment.clone(), adapter=None if adapter is None else adapter.clone()
    )
