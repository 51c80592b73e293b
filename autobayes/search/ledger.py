"""Score each trial as it ends, and save it."""

import time
from collections.abc import Callable

import numpy as np
import torch

from autobayes.data.dataset import Dataset
from autobayes.data.splits import Split
from autobayes.ensemble.crossfit import block_losses, shortlist
from autobayes.ensemble.metrics import ACCURACY, Labels, Probabilities, class_prior, find_metric, shifted
from autobayes.ensemble.results import Flattery
from autobayes.errors import InputError
from autobayes.search.executor import Job, Result
from autobayes.search.settings import SearchSettings
from autobayes.store.database import Kind, TrialStore
from autobayes.store.records import Stage, Trial
from autobayes.store.tensors import Damaged, packed, unpacked
from autobayes.training.population import State, part, prefixed

_SCORED = "scored"


class Ledger:
    def __init__(
        self,
        store: TrialStore,
        data: Dataset,
        split: Split,
        settings: SearchSettings,
        started: float,
        announce: Callable[[Trial, str], None],
    ) -> None:
        """`announce` is given each trial that ends, and its traceback if it raised."""
        store.create()
        self.store, self.split, self.metric, self.announce = store, split, find_metric(settings.metric), announce
        self.budget = settings.budget
        self.y = data.y[split.rows]
        self.trials = store.trials()
        self._labels, self._repeats = data.y, store.trials(on_random_split=True)
        self.wants_repeat = bool(data.nuisances) and settings.split == "group" and not self._repeats
        """Whether model A has yet to be repeated on a random split."""
        self.origin = started - max((trial.elapsed for trial in self.trials), default=0)
        """When the run would have begun, had it never been interrupted."""
        self.next_id = 1 + max((trial.id for trial in self.trials), default=-1)
        self._with_weights = _shortlisted(self.finished())

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.origin

    @property
    def counted(self) -> int:
        """Towards a limit on trials. One that a smaller budget starved is owed another go."""
        return sum(not (t.status == "stopped" and t.deserves_retry(self.budget)) for t in self.trials)

    def at(self, stage: Stage) -> list[Trial]:
        return [trial for trial in self.trials if trial.stage == stage]

    def finished(self, stage: Stage = "full") -> list[Trial]:
        return [trial for trial in self.at(stage) if trial.status == "finished"]

    def record(self, job: Job, result: Result) -> Trial:
        candidate, outcome = job.candidate, result.outcome
        trial = Trial(
            id=job.id,
            graph=candidate.graph,
            stage=job.stage,
            status="finished" if outcome else "stopped" if result.stopped else "failed",
            view=str(candidate.recipe.view),
            adaptive=candidate.recipe.view.is_adaptive,
            baseline=candidate.is_baseline,
            settings=candidate.point,
            recipe=candidate.recipe.model_dump(mode="json"),
            seed=job.seed,
            worker=result.worker,
            seconds=result.seconds,
            elapsed=self.elapsed,
            budget=self.budget,
            error=result.error,
            measurements={"starved": True} if result.starved else {},
        )
        if job.stage == "random":
            return self._record_repeat(trial, result)
        tensors: dict[Kind, bytes] = {}
        contenders = list(self._with_weights.values())
        if outcome:
            p = outcome.predictions
            score = self.metric.statistic(self.y, self._decided(self.y, p), self.split.block)(slice(None))
            scores = {
                "accuracy": self._accuracy(self.y, p),
                "score": None if np.isnan(score) else score,
                "block_losses": block_losses(self.metric, self.y, p, self.split.block),
                "measurements": outcome.measurements.model_dump(mode="json"),
            }
            trial = trial.model_copy(update=scores)
            tensors["predictions"] = packed({"probabilities": torch.from_numpy(p.astype(np.float16))})
            if job.stage == "full":
                contenders.append(trial)
        # A trial that has left the shortlist can never return to it, so its weights are of no use.
        kept = _shortlisted(contenders)
        if outcome and trial.id in kept:
            tensors["weights"] = packed(outcome.weights | prefixed(_SCORED, outcome.scored_weights or {}))
        self.store.add(trial, tensors, drop_weights=self._with_weights.keys() - kept.keys())
        self._with_weights = kept
        self.trials.append(trial)
        self.announce(trial, result.traceback)
        return trial

    def _record_repeat(self, trial: Trial, result: Result) -> Trial:
        if result.outcome:
            y = self._labels[self.split.shuffled(self._labels >= 0).rows]
            trial = trial.model_copy(update={"accuracy": self._accuracy(y, result.outcome.predictions)})
            self.store.add(trial, {})
            self._repeats.append(trial)
        return trial

    def _decided(self, y: Labels, p: Probabilities) -> Probabilities:
        return shifted(p, class_prior(y, p.shape[1]), self.metric.prior_powers[0])

    def _accuracy(self, y: Labels, p: Probabilities) -> float:
        return ACCURACY.score(y, self._decided(y, p))

    def flattery(self) -> Flattery | None:
        pairs = ((t.accuracy, r.accuracy) for r in self._repeats for t in self.finished() if t.recipe == r.recipe)
        return next(
            (
                Flattery(grouped=ours, random=theirs)
                for ours, theirs in pairs
                if ours is not None and theirs is not None
            ),
            None,
        )

    def predictions(self, trial: int) -> Probabilities:
        return self._tensors(trial, "predictions")["probabilities"].float().numpy()

    def weights(self, trial: int) -> State:
        """Of the networks that ship."""
        return {name: t for name, t in self._tensors(trial, "weights").items() if not name.startswith(f"{_SCORED}.")}

    def scored_weights(self, trial: int) -> State:
        """Of the networks that may judge held-out rows, since they never trained on a row of unknown group."""
        weights = self._tensors(trial, "weights")
        return part(weights, _SCORED) or weights

    def has_weights(self, trial: int) -> bool:
        return trial in self._with_weights

    def _tensors(self, trial: int, kind: Kind) -> State:
        try:
            return unpacked(self.store.tensors(trial, kind))[0]
        except Damaged:
            raise InputError(
                f"Trial {trial} in {self.store.path} is damaged. Search again, into a new folder."
            ) from None


def _shortlisted(trials: list[Trial]) -> dict[int, Trial]:
    """The trials that can enter the row-wise ensemble or the adapted one."""
    pools = ([trial for trial in trials if not trial.adaptive], trials)
    kept = {number for pool in pools for number in shortlist({trial.id: trial for trial in pool})}
    return {trial.id: trial for trial in trials if trial.id in kept}
