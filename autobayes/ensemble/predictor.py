"""The saved ensembles."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from torch import Tensor

from autobayes.data.schema import Schema
from autobayes.ensemble.results import Summary
from autobayes.ensemble.stack import Stack
from autobayes.ensemble.trust import trust
from autobayes.errors import InputError
from autobayes.nets.front_ends import ADAPTERS, FRONT_ENDS
from autobayes.nets.inference import initialising
from autobayes.nets.spec import NetworkSpec
from autobayes.plugin import Value
from autobayes.training.batches import shared_tensor
from autobayes.training.population import Committee, State
from autobayes.training.views import View, Viewer

Use = Literal["rowwise", "adapted"]

_CELLS_AT_ONCE = 2**22


class Member(BaseModel, frozen=True):
    network: NetworkSpec
    view: View


class Lineup(BaseModel, frozen=True):
    learner: str
    slots: tuple[int | None, ...]
    """The trial behind each of the stack's inputs, or None where the stack does not read it."""


class Manifest(BaseModel, frozen=True):
    inputs: Schema
    label: str
    classes: tuple[Value, ...]
    nuisances: tuple[str, ...]
    training_groups: tuple[str, ...]
    dataset: str | None
    n_folds: int
    members: dict[int, Member]
    ensembles: dict[Use, Lineup]
    summary: Summary
    trust: float | None = None
    """Once adapted to a group: the adapted ensemble's share of each prediction."""


@dataclass(frozen=True)
class Predictor:
    """Each fold's networks feed a stack, as they did when it was scored, and the folds are averaged."""

    manifest: Manifest
    tensors: State
    """Under a prefix each: a stack by its use, a member by its trial, "trust", and one "group"'s summaries."""

    def _part(self, prefix: object) -> State:
        start = f"{prefix}."
        return {name.removeprefix(start): t for name, t in self.tensors.items() if name.startswith(start)}

    @cached_property
    def compiled(self) -> tuple[dict[Use, Stack], dict[int, tuple[Committee, State]]]:
        """The stacks and members. Compiling them is what needs their plugins."""
        manifest, stacks = self.manifest, {}
        for use, lineup in manifest.ensembles.items():
            with initialising(0):
                stacks[use] = Stack(lineup.learner, len(lineup.slots), len(manifest.classes)).eval()
            stacks[use].load_state_dict(self._part(use))
        for view in (member.view for member in manifest.members.values()):
            for step in filter(None, (view.alignment, *view.front_ends, view.adapter)):
                (FRONT_ENDS if step in view.front_ends else ADAPTERS).get(step.name)
        return stacks, {trial: (Committee(m.network), self._part(trial)) for trial, m in manifest.members.items()}

    def _by_fold(self, x: Tensor, shares: dict[Use, float]) -> Tensor:
        """(folds, rows, classes): a mixture of the ensembles."""
        manifest, (stacks, members) = self.manifest, self.compiled
        folds, classes = manifest.n_folds, len(manifest.classes)
        lineups = {use: manifest.ensembles[use].slots for use, share in shares.items() if share}
        trials = {trial for slots in lineups.values() for trial in slots if trial is not None}
        cells = max(math.prod(x.shape[1:]), *(folds * len(slots) * classes for slots in lineups.values()))
        mixture = torch.zeros(folds, len(x), classes)
        step = max(1, _CELLS_AT_ONCE // cells)
        for rows, out in zip(x.split(step), mixture.split(step, 1), strict=True):
            viewer = Viewer(rows, summaries=self._part("group"))
            posteriors: dict[int | None, Tensor] = {None: torch.full_like(out, 1 / classes)}
            for trial in trials:
                committee, state = members[trial]
                posteriors[trial] = (
                    committee(state, viewer(manifest.members[trial].view)).unflatten(0, (folds, -1)).mean(1)
                )
            for use, slots in lineups.items():
                stacked = torch.stack([posteriors[trial] for trial in slots], 2).flatten(0, 1)
                out += shares[use] * stacks[use](stacked).view_as(out)
        return mixture

    def probabilities(self, x: Any) -> NDArray[np.float32]:
        """(rows, classes) for measurements as users give them."""
        share = self.manifest.trust or 0.0
        rows = shared_tensor(self.manifest.inputs.encode(x))
        return self._by_fold(rows, {"rowwise": 1 - share, "adapted": share}).mean(0).numpy()

    def adapt(self, x: Any) -> "Predictor":
        """A predictor for the one group that the unlabelled rows `x` come from."""
        manifest = self.manifest
        if manifest.summary.adapted is None:
            raise InputError("This model was searched without adaptation. Search again with --adapt (adapt=True).")
        rows = shared_tensor(manifest.inputs.encode(x))
        share, viewer = 0.0, Viewer(rows)
        if "adapted" in manifest.ensembles:
            share = trust(self.tensors["trust"].numpy(), self._by_fold(rows, {"rowwise": 1}).numpy())
        for member in manifest.members.values():
            if share and member.view.is_adaptive:
                viewer(member.view)
        tensors = {name: tensor for name, tensor in self.tensors.items() if not name.startswith("group.")}
        tensors |= {f"group.{key}": summary for key, summary in viewer.summaries.items()}
        adapted = Predictor(manifest.model_copy(update={"trust": share}), tensors)
        vars(adapted)["compiled"] = self.compiled
        return adapted

    def __getstate__(self) -> dict[str, Any]:
        return {"manifest": self.manifest, "tensors": self.tensors}
