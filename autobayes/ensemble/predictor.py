"""The saved ensembles."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.data.lazy import LazyArray, pieces_of
from autobayes.data.measurements import channels_first
from autobayes.ensemble.held_out import HeldOut
from autobayes.ensemble.manifest import Manifest, Use
from autobayes.ensemble.stack import Stack
from autobayes.ensemble.weights import EnsembleWeights, RunSample
from autobayes.errors import InputError
from autobayes.features.backbone import CHECKPOINTS
from autobayes.features.cache import FeatureCache
from autobayes.groups.model import GroupModel
from autobayes.groups.recording import digests_of
from autobayes.groups.rows import GroupRows, Stacked
from autobayes.groups.saved import GroupState
from autobayes.learners.learner import FittedTrial
from autobayes.ood.fitted import FittedDetector
from autobayes.ood.scorer import OODScorer
from autobayes.progress import counting
from autobayes.tasks.objective import Objective
from autobayes.tasks.task import Task
from autobayes.tensors.hardware import cpu_workers, thread_pool
from autobayes.tensors.noise import initialising
from autobayes.tensors.state import shared_tensor

_CELLS_AT_ONCE = 2**21
_CELLS_A_PIECE, _PICTURES_A_PIECE = 2**24, 128
_NO_GROUP = GroupState()


@dataclass(frozen=True)
class Predictor:
    """Each fold's models feed a stack, as they did when it was scored, and the folds are averaged."""

    manifest: Manifest
    weights: EnsembleWeights
    sample: RunSample | None = None

    @cached_property
    def members(self) -> dict[int, FittedTrial]:
        """Building them is what needs their plugins."""
        manifest, states = self.manifest, self.weights.members
        CHECKPOINTS.update(self.weights.backbones)
        return {t: recipe.load(manifest.task, states[t], manifest.n_folds) for t, recipe in manifest.members.items()}

    @cached_property
    def stacks(self) -> dict[Use, Stack]:
        stacks = {}
        for use, lineup in self.manifest.ensembles.items():
            with initialising(0):
                stacks[use] = Stack(self.manifest.task, lineup.learner, len(lineup.slots)).eval()
            stacks[use].load_state_dict(self.weights.stacks.get(use, {}))
        return stacks

    @cached_property
    def ood(self) -> OODScorer:
        manifest, spec, state = self.manifest, self.manifest.ood, self.weights.ood
        tapped = self.members[spec.trial]
        if state.tapped:
            tapped = manifest.members[spec.trial].load(manifest.task, state.tapped, manifest.n_folds)
        others = [self.members[t] for t in manifest.ensembles["rowwise"].slots if t is not None and t != spec.trial]
        return OODScorer(manifest.task, spec, state, tapped, others, self.sample.ood if self.sample else None)

    @cached_property
    def ensembles(self) -> dict[Use, Stacked]:
        return {use: Stacked(self.members, self.manifest.ensembles[use].slots, s) for use, s in self.stacks.items()}

    @cached_property
    def group_model(self) -> GroupModel:
        blueprints, moments = self.manifest.groups.blueprints, self.ensembles.get("adapted")
        return GroupModel(self.manifest.task, blueprints, self.weights.group_prior, moments)

    @property
    def group(self) -> GroupState:
        return self.weights.group or _NO_GROUP

    def held_out(self, *, per_group: bool = False) -> HeldOut:
        if not self.sample:
            raise InputError("This run has no readable sample.safetensors, which holds its held-out predictions.")
        manifest = self.manifest
        objective = Objective.of(manifest.task, manifest.summary.estimate.metric)
        return HeldOut(objective, manifest.training_groups, self.sample, per_group)

    def deciding(self, threshold: float | None, sensitivity: float | None, *, per_group: bool = False) -> "Predictor":
        """One that calls the positive class from a threshold on, or from that which finds so many held-out ones."""
        if sensitivity is not None:
            if threshold is not None:
                raise InputError("Give a threshold or a sensitivity, not both.")
            per_group &= self.manifest.summary.of_rows is not None
            threshold = self.held_out(per_group=per_group).threshold_for(sensitivity)
        return self if threshold is None else self.noting(task=self.manifest.task.with_threshold(threshold))

    def rescored(self, task: Task) -> "Predictor":
        """With the estimate for another positive class or threshold."""
        verdicts = self.noting(task=task).held_out().verdicts()
        return self.noting(task=task, summary=self.manifest.summary.model_copy(update=verdicts))

    def noting(self, **fields: Any) -> "Predictor":
        """The same models, with other fields of the manifest."""
        return replace(self, manifest=self.manifest.model_copy(update=fields))

    def encode(self, x: Any) -> Tensor:
        """From measurements as users give them."""
        return shared_tensor(self.manifest.inputs.encode(x))

    def made_up(self, count: int, spread: float = 1.0) -> Tensor:
        """Encoded rows of noise, at the training data's level and with this share of its spread."""
        schema, (mean, inverse_spread) = self.manifest.inputs, self.weights.moments
        shape = schema.given_shape if schema.modality == "image" else (len(mean), *schema.given_shape[1:])
        noise = torch.randn(count, *shape, generator=torch.Generator().manual_seed(0))
        noise = channels_first(noise) if schema.modality == "image" else noise
        return torch.addcmul(mean, noise, torch.where(inverse_spread > 0, spread / inverse_spread, 0)).contiguous()

    def predict(self, x: Any) -> NDArray[np.float32]:
        """(rows, columns) as the task has them, for measurements as users give them."""
        p, recording = self.by_piece(self.of_encoded, x, "Predicting"), self.group.recording
        return recording.recalled(self.by_piece(digests_of, x, "Reading rows"), p) if recording else p

    def ood_scores(self, x: Any, detector: FittedDetector | None = None) -> NDArray[np.float32]:
        return self.by_piece(lambda rows: self.ood.scores(rows, detector), x, "Scoring unusual rows")

    def by_piece(self, function: Callable[[Tensor], NDArray[Any]], x: Any, what: str) -> NDArray[Any]:
        """Of the encoded rows. Those that are read lazily, or are slow to answer, go a piece at a time."""
        if not isinstance(x, LazyArray) and not self.weights.backbones:
            return function(self.encode(x))
        cells = _PICTURES_A_PIECE * (x.size // len(x)) if self.weights.backbones else _CELLS_A_PIECE
        return np.concatenate([function(self.encode(piece)) for piece in counting(pieces_of(x, cells), len(x), what)])

    def of_encoded(self, rows: Tensor, fold: int | None = None) -> NDArray[np.float32]:
        """The same for encoded rows, or else one fold's row-wise answers."""
        one = None if fold is None else self.ensembles["rowwise"].fold(fold)

        @torch.no_grad()
        def answer(stretch: Tensor) -> Tensor:
            return self.forward(stretch) if one is None else one.predict(FeatureCache(stretch), {})[0]

        if len(stretches := self.stretches(rows)) == 1:
            return answer(rows).numpy()
        with thread_pool(min(len(stretches), cpu_workers())) as pool:
            return torch.cat(list(pool.map(answer, stretches))).numpy()

    def forward(self, rows: Tensor) -> Tensor:
        """It is all tensor arithmetic, so it can be exported."""
        if self.group.is_rowwise:
            return self.ensembles["rowwise"].predict(FeatureCache(rows), {}).mean(0)
        return self.group_model.predict(self.seen(rows), self.group)

    def seen(self, x: Tensor) -> GroupRows:
        """Encoded rows of one group, with all that the graphs over groups read of them."""
        rows, trial = FeatureCache(x), self.manifest.groups.trial
        features = None if trial is None else self.members[trial].features(rows)
        z = self.weights.group_prior.projected(features, x.shape[0])
        return GroupRows(rows, self.ensembles["rowwise"].predict(rows, {}), z)

    def for_group(self, state: GroupState) -> "Predictor":
        adapted = replace(self, weights=self.weights.model_copy(update={"group": state}))
        vars(adapted).update(members=self.members, stacks=self.stacks, group_model=self.group_model)
        return adapted

    def stretches(self, rows: Tensor) -> tuple[Tensor, ...]:
        manifest = self.manifest
        slots = max(len(lineup.slots) for lineup in manifest.ensembles.values())
        cells = max(math.prod(rows.shape[1:]), manifest.n_folds * slots * manifest.task.head.width)
        return torch.split(rows, max(1, _CELLS_AT_ONCE // cells))

    def __getstate__(self) -> dict[str, Any]:
        return {"manifest": self.manifest, "weights": self.weights, "sample": self.sample}
