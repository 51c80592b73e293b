"""The saved ensemble."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pydantic import BaseModel

from autobayes.data.samples import Samples, find_column
from autobayes.data.schema import Schema
from autobayes.ensemble.results import Summary
from autobayes.ensemble.stack import Stack
from autobayes.nets.inference import initialising
from autobayes.nets.spec import NetworkSpec
from autobayes.plugin import Value
from autobayes.training.batches import shared_tensor
from autobayes.training.population import Committee, State

_POSTERIOR_CELLS = 2**22


class Member(BaseModel, frozen=True):
    slot: int
    """Its place among the stack's inputs."""
    network: NetworkSpec


class Manifest(BaseModel, frozen=True):
    inputs: Schema
    label: str
    classes: tuple[Value, ...]
    nuisances: tuple[str, ...]
    training_groups: tuple[str, ...]
    dataset: str | None
    n_folds: int
    n_slots: int
    members: tuple[Member, ...]
    summary: Summary

    @property
    def text_columns(self) -> list[str]:
        return [self.label, *self.nuisances, *self.inputs.text_columns]

    def measurements_of(self, samples: Samples) -> Any:
        """The measurements, less any label and nuisance columns, which would upset a match by position."""
        if self.inputs.named or not isinstance(samples.x, pd.DataFrame):
            return samples.x
        names = [find_column(name, samples.names) for name in (self.label, *self.nuisances)]
        return samples.x.drop(columns=[name for name in names if name in samples.x.columns])


@dataclass(frozen=True)
class Predictor:
    """Each fold's networks feed the stack, as they did when it was scored, and the folds are averaged."""

    manifest: Manifest
    tensors: State
    """The stack's under "stack.", and each member's under its slot."""

    def _part(self, prefix: str) -> State:
        return {name.removeprefix(prefix): t for name, t in self.tensors.items() if name.startswith(prefix)}

    @cached_property
    def networks(self) -> tuple[Stack, dict[int, tuple[Committee, State]]]:
        """The compiled stack and members. Compiling them is what needs their plugins."""
        manifest = self.manifest
        with initialising(0):
            stack = Stack(manifest.summary.meta_learner, manifest.n_slots, len(manifest.classes))
        stack.load_state_dict(self._part("stack."))
        return stack.eval(), {m.slot: (Committee(m.network), self._part(f"{m.slot}.")) for m in manifest.members}

    def probabilities(self, x: Any) -> NDArray[np.float32]:
        """(rows, classes) for raw measurements."""
        manifest, (stack, members) = self.manifest, self.networks
        folds, slots, classes = manifest.n_folds, manifest.n_slots, len(manifest.classes)
        chunks = []
        encoded = shared_tensor(manifest.inputs.encode(x))
        for rows in encoded.split(max(1, _POSTERIOR_CELLS // (folds * slots * classes))):
            posteriors = torch.full((folds, len(rows), slots, classes), 1 / classes)
            for slot, (committee, state) in members.items():
                posteriors[:, :, slot] = committee(state, rows).unflatten(0, (folds, -1)).mean(1)
            chunks.append(stack(posteriors.flatten(0, 1)).unflatten(0, (folds, -1)).mean(0))
        return torch.cat(chunks).numpy()

    def __getstate__(self) -> dict[str, Any]:
        return {"manifest": self.manifest, "tensors": self.tensors}
