"""The saved ensembles."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.data.measurements import channels_first
from autobayes.ensemble.manifest import Manifest, Use
from autobayes.ensemble.stack import Stack
from autobayes.ensemble.weights import EnsembleWeights, RunSample
from autobayes.errors import InputError
from autobayes.features.cache import FeatureCache
from autobayes.features.preprocessing import NO_GROUP, GroupSummary
from autobayes.groups.model import Answers, GroupModel, GroupState
from autobayes.learners.learner import FittedTrial
from autobayes.ood.scorer import OODScorer
from autobayes.tensors.hardware import cpu_workers, thread_pool
from autobayes.tensors.noise import initialising
from autobayes.tensors.state import shared_tensor

_CELLS_AT_ONCE = 2**21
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

    @property
    def group_model(self) -> GroupModel:
        return GroupModel(self.manifest.task, self.manifest.refiner, self.weights.group_prior)

    @property
    def group(self) -> GroupState:
        return self.weights.group or _NO_GROUP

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
        return self.of_encoded(self.encode(x))

    def of_encoded(self, rows: Tensor, fold: int | None = None) -> NDArray[np.float32]:
        """The same for encoded rows, or else one fold's row-wise answers."""

        @torch.no_grad()
        def answer(stretch: Tensor) -> Tensor:
            return self.forward(stretch) if fold is None else self._answers(stretch, {}).rowwise()[fold]

        if len(stretches := self._stretches(rows)) == 1:
            return answer(rows).numpy()
        with thread_pool(min(len(stretches), cpu_workers())) as pool:
            return torch.cat(list(pool.map(answer, stretches))).numpy()

    def forward(self, rows: Tensor) -> Tensor:
        """It is all tensor arithmetic, so it can be exported."""
        return self.group_model.predict(self._answers(rows, self.group.summaries), self.group)

    @torch.no_grad()
    def adapt(self, x: Any) -> "Predictor":
        """A predictor for the one group that the unlabelled rows `x` come from."""
        if self.manifest.summary.adapted is None:
            raise InputError("This model was searched without adaptation. Search again with --adapt (adapt=True).")
        rows, state = self.encode(x), _NO_GROUP
        if "adapted" in self.manifest.ensembles:
            support = FeatureCache(rows)
            summaries = {trial: member.condition(support) for trial, member in self.members.items()}
            state = self.group_model.condition(
                Answers.in_stretches(lambda: (self._answers(s, summaries) for s in self._stretches(rows)))
            )
        adapted = replace(self, weights=self.weights.model_copy(update={"group": state}))
        vars(adapted).update(members=self.members, stacks=self.stacks)
        return adapted

    def _answers(self, x: Tensor, summaries: dict[int, GroupSummary]) -> Answers:
        rows, known = FeatureCache(x), dict[int, Tensor]()

        def stacked(use: Use) -> Tensor:
            slots = self.manifest.ensembles[use].slots
            for trial in (trial for trial in slots if trial is not None and trial not in known):
                known[trial] = self.members[trial].predict(rows, summaries.get(trial, NO_GROUP))
            like = next(iter(known.values()))
            unread = torch.full_like(like, 1 / like.shape[-1])
            inputs = torch.stack([unread if trial is None else known[trial] for trial in slots], 2)
            return torch.unflatten(self.stacks[use](inputs.flatten(0, 1)), 0, (self.manifest.n_folds, -1))

        def features() -> Tensor:
            assert self.manifest.refiner
            return self.members[self.manifest.refiner.trial].features(rows)

        return Answers(partial(stacked, "rowwise"), partial(stacked, "adapted"), features, summaries)

    def _stretches(self, rows: Tensor) -> tuple[Tensor, ...]:
        manifest = self.manifest
        slots = max(len(lineup.slots) for lineup in manifest.ensembles.values())
        cells = max(math.prod(rows.shape[1:]), manifest.n_folds * slots * manifest.task.head.width)
        return torch.split(rows, max(1, _CELLS_AT_ONCE // cells))

    def __getstate__(self) -> dict[str, Any]:
        return {"manifest": self.manifest, "weights": self.weights, "sample": self.sample}
