"""The saved ensembles."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.ensemble.manifest import Manifest, Use
from autobayes.ensemble.refining import fit_refinement, refined
from autobayes.ensemble.stack import Stack
from autobayes.ensemble.trust import trust
from autobayes.ensemble.watch import Watch
from autobayes.errors import InputError
from autobayes.nets.front_ends import ADAPTERS, FRONT_ENDS
from autobayes.nets.inference import initialising
from autobayes.training.batches import shared_tensor
from autobayes.training.committee import Committee
from autobayes.training.hardware import cpu_workers, thread_pool
from autobayes.training.population import State, part, prefixed
from autobayes.training.views import Viewer

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Predictor:
    """Each fold's networks feed a stack, as they did when it was scored, and the folds are averaged."""

    manifest: Manifest
    tensors: State
    """Under a prefix each: a stack by its use, a member by its trial, the detector, and what adapting needs."""
    sample: State = field(default_factory=dict)
    """Activations of some training rows, for other detectors and for the report. Prediction does not need them."""

    def _part(self, prefix: object) -> State:
        return part(self.tensors, prefix)

    @cached_property
    def compiled(self) -> tuple[dict[Use, Stack], dict[int, Committee]]:
        """The stacks and members. Compiling them is what needs their plugins."""
        manifest, stacks = self.manifest, {}
        for use, lineup in manifest.ensembles.items():
            with initialising(0):
                stacks[use] = Stack(lineup.learner, len(lineup.slots), len(manifest.classes)).eval()
            stacks[use].load_state_dict(self._part(use))
        for view in (member.view for member in manifest.members.values()):
            for step in filter(None, (view.alignment, *view.front_ends, view.adapter)):
                (FRONT_ENDS if step in view.front_ends else ADAPTERS).get(step.name)
        return stacks, {trial: Committee(m.network, self._part(trial)) for trial, m in manifest.members.items()}

    def _by_fold(self, viewer: Viewer, uses: Collection[Use]) -> dict[Use, Tensor]:
        """Each ensemble's (folds, rows, classes) probabilities."""
        manifest, (stacks, members), folds = self.manifest, self.compiled, self.manifest.n_folds
        lineups = {use: manifest.ensembles[use].slots for use in uses}
        posteriors: dict[int | None, Tensor] = {}
        for trial in sorted({trial for slots in lineups.values() for trial in slots if trial is not None}):
            networks = members[trial].predict(viewer(manifest.members[trial].view))
            posteriors[trial] = networks if len(networks) == folds else networks.unflatten(0, (folds, -1)).mean(1)
        posteriors[None] = torch.full_like(posteriors[trial], 1 / len(manifest.classes))
        inputs = {use: torch.stack([posteriors[t] for t in slots], 2).flatten(0, 1) for use, slots in lineups.items()}
        return {use: stacks[use](stacked).unflatten(0, (folds, -1)) for use, stacked in inputs.items()}

    def _features(self, viewer: Viewer) -> Tensor:
        assert self.manifest.refiner
        trial = self.manifest.refiner.trial
        member = self.manifest.members[trial]
        return self.compiled[1][trial].encoded(viewer(member.view))

    def forward(self, viewer: Viewer) -> Tensor:
        """(rows, classes) for the viewer's rows. It is all tensor arithmetic, so it can be exported."""
        if not (share := self.manifest.trust):
            return self._by_fold(viewer, ["rowwise"])["rowwise"].mean(0)
        found = self._by_fold(viewer, self.manifest.ensembles)
        adapted = found["adapted"].mean(0)
        if self.manifest.refiner:
            adapted = refined(self._features(viewer), adapted, self._part("refinement"))
        return found["rowwise"].mean(0).lerp(adapted, share)

    @cached_property
    def summaries(self) -> State:
        """Of the group that it is adapted to."""
        return self._part("group")

    def _stretches(self, rows: Tensor) -> tuple[Tensor, ...]:
        manifest = self.manifest
        slots = max(len(lineup.slots) for lineup in manifest.ensembles.values())
        cells = max(math.prod(rows.shape[1:]), manifest.n_folds * slots * len(manifest.classes))
        return torch.split(rows, max(1, _CELLS_AT_ONCE // cells))

    def probabilities(self, x: Any) -> NDArray[np.float32]:
        """(rows, classes) for measurements as users give them."""
        return self.of_encoded(shared_tensor(self.manifest.inputs.encode(x)))

    def of_encoded(self, rows: Tensor, fold: int | None = None) -> NDArray[np.float32]:
        """The same for rows as the networks read them, or else one fold's row-wise answers."""

        @torch.no_grad()
        def answer(stretch: Tensor) -> Tensor:
            viewer = Viewer(stretch, summaries=self.summaries)
            return self.forward(viewer) if fold is None else self._by_fold(viewer, ["rowwise"])["rowwise"][fold]

        if len(stretches := self._stretches(rows)) == 1:
            return answer(rows).numpy()
        with thread_pool(min(len(stretches), cpu_workers())) as pool:
            return torch.cat(list(pool.map(answer, stretches))).numpy()

    @cached_property
    def watch(self) -> Watch:
        return Watch(self.manifest, self.tensors, self.compiled[1], self.sample)

    def adapt(self, x: Any) -> "Predictor":
        """A predictor for the one group that the unlabelled rows `x` come from."""
        manifest = self.manifest
        if manifest.summary.adapted is None:
            raise InputError("This model was searched without adaptation. Search again with --adapt (adapt=True).")
        rows = shared_tensor(manifest.inputs.encode(x))
        share, whole = 0.0, Viewer(rows)
        tensors = {name: t for name, t in self.tensors.items() if not name.startswith(("group.", "refinement."))}
        if "adapted" in manifest.ensembles:
            rowwise = [self._by_fold(Viewer(stretch), ["rowwise"])["rowwise"] for stretch in self._stretches(rows)]
            share = trust(self.tensors["trust"].numpy(), torch.cat(rowwise, 1).numpy())
        for member in manifest.members.values():
            if share and member.view.is_adaptive:
                whole(member.view)
        if share and manifest.refiner:
            viewers = (Viewer(stretch, summaries=whole.summaries) for stretch in self._stretches(rows))
            pieces = [(self._features(v), self._by_fold(v, ["adapted"])["adapted"].mean(0)) for v in viewers]
            features, p = (torch.cat(piece) for piece in zip(*pieces, strict=True))
            tensors |= prefixed("refinement", fit_refinement(features, p, tensors["mix"], manifest.refiner.balance))
        tensors |= prefixed("group", whole.summaries)
        adapted = Predictor(manifest.model_copy(update={"trust": share}), tensors, self.sample)
        vars(adapted)["compiled"] = self.compiled
        return adapted

    def __getstate__(self) -> dict[str, Any]:
        return {"manifest": self.manifest, "tensors": self.tensors, "sample": self.sample}
