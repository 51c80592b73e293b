"""Permutation importance (Breiman 2001), of each held-out row under the models that never saw its group."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from autobayes.data.lazy import LazyArray
from autobayes.data.samples import Samples
from autobayes.ensemble.predictor import Predictor
from autobayes.ensemble.record import Probed
from autobayes.errors import InputError
from autobayes.evaluation.estimate import gain
from autobayes.evaluation.inputs import Input, Telling, inputs_of, telling
from autobayes.evaluation.results import Importance, InputFinding, InputImportance
from autobayes.features.cache import FeatureCache
from autobayes.groups.recording import digests_of
from autobayes.parsing.labels import Codes, places_by
from autobayes.tasks.metric import Predictions
from autobayes.tensors.hardware import cpu_workers, thread_pool

SECONDS = 20.0
_MOST_ANSWERS, _MOST_SHUFFLES = 4000, 10
_FEWEST_ROWS, _ENOUGH_ANSWERS = 64, 1000
_CELLS_AT_ONCE = 2**21
_TELLS_GROUP, _TELLS_LABEL = 0.5, 0.02
_SECONDS_AN_INPUT = 0.004
"""For its interval and its share of variance."""


def _finding(tells: Telling | None, *, matters: bool) -> InputFinding:
    if not tells or tells.group < _TELLS_GROUP:
        return "matters" if matters else ""
    if matters:
        return "matters, and tells the group"
    return "tells the group" if tells.label > _TELLS_LABEL else "only tells the group"


class _Shuffler:
    def __init__(self, predictor: Predictor, x: Tensor, places: Codes) -> None:
        """`x` are the encoded rows at these places among the probed ones."""
        held_out, ensemble = predictor.held_out(), predictor.ensembles["rowwise"]
        probed, sample = held_out.record.probed, held_out.sample
        self.objective, self.inputs, self.x = held_out.objective, inputs_of(predictor.manifest.inputs), x
        self.y, self.unit = (values[probed.rows[places]].numpy() for values in (sample.labels, sample.units))
        self.strata = self.objective.task.strata(self.y) if predictor.manifest.nuisances else None
        self.fold = probed.folds[places].numpy()
        self.folds = {fold: ensemble.fold(fold) for fold in set(self.fold.tolist())}

    def affordable(self, seconds: float) -> int:
        """How many answers each input can get, by the speed on a few rows."""
        own = np.flatnonzero(self.fold == self.fold[0])
        rows = np.resize(own, np.clip(_CELLS_AT_ONCE // 16 // self.x[0].numel(), 8, 2000))
        start = time.monotonic()
        self._answers(rows, rows, [None])
        speed = len(rows) / (time.monotonic() - start)
        return int((seconds / (len(self.inputs) + 1) - _SECONDS_AN_INPUT) * speed)

    @torch.no_grad()
    def _answers(self, rows: Codes, donors: Codes, inputs: list[Input | None]) -> Predictions:
        """(inputs, rows, columns), for rows of one fold. None stands for the rows as they are."""
        x, theirs = self.x[rows], self.x[donors]
        mixed = torch.cat([each.swapped(x, theirs) if each else x for each in inputs])
        p = self.folds[self.fold[rows[0]]].predict(FeatureCache(mixed), {})
        return p.reshape(len(inputs), len(rows), -1).numpy()

    def measure(self, answers: int) -> Importance:
        count = min(len(self.x), answers)
        shuffles, rng = min(_MOST_SHUFFLES, answers // count), np.random.default_rng(0)
        rows = np.tile(np.arange(count), shuffles)
        donors = np.concatenate([rng.permutation(len(self.x))[:count] for _ in range(shuffles)])
        inputs, at_once = [None, *self.inputs], max(1, _CELLS_AT_ONCE // self.x[0].numel())
        p = np.empty((len(inputs), len(rows), self.objective.task.head.width), np.float32)
        pieces = [own[i : i + at_once] for own in places_by(self.fold[rows]) for i in range(0, len(own), at_once)]

        def answer(piece: Codes, first: int) -> None:
            some = slice(first, first + at_once // len(piece))
            p[some, piece] = self._answers(rows[piece], donors[piece], inputs[some])

        jobs = [(piece, first) for piece in pieces for first in range(0, len(inputs), at_once // len(piece))]
        with thread_pool(cpu_workers()) as threads:
            list(threads.map(answer, *zip(*jobs, strict=True)))
        found = [self._judged(each, rows, p[0], shuffled) for each, shuffled in zip(self.inputs, p[1:], strict=True)]
        found.sort(key=lambda each: (each.kind == "band", -each.importance))
        return Importance(metric=self.objective.metric.name, rows=count, shuffles=shuffles, inputs=tuple(found))

    def _judged(self, each: Input, rows: Codes, intact: Predictions, shuffled: Predictions) -> InputImportance:
        loss = gain(self.objective, self.y[rows], intact, shuffled, self.unit[rows])
        tells = None if self.strata is None else telling(each.numbers(self.x), self.strata, self.unit)
        return InputImportance(
            name=each.name,
            kind=each.kind,
            importance=loss.gain,
            interval=loss.interval,
            tells_group=tells.group if tells else None,
            finding=_finding(tells, matters=loss.verdict == "helped"),
        )


def quick_importance(predictor: Predictor, x: Tensor, seconds: float) -> Importance | None:
    """Of a table, from all the probed rows, if it can be measured well in so short a time."""
    if predictor.manifest.inputs.modality != "table":
        return None
    shuffler = _Shuffler(predictor, x, np.arange(len(x)))
    answers = min(max(len(x), _ENOUGH_ANSWERS), _MOST_SHUFFLES * len(x))
    return shuffler.measure(answers) if shuffler.affordable(seconds) >= answers else None


def require_measurable(predictor: Predictor) -> Probed:
    inputs_of(predictor.manifest.inputs)
    return predictor.held_out().record.probed


def importance(predictor: Predictor, samples: Samples, seconds: float = SECONDS) -> Importance:
    """From the training data, in any order. As many rows are used as `seconds` allow."""
    probed, rows = require_measurable(predictor), predictor.manifest.conformed(samples).x
    if isinstance(rows, LazyArray):  # Too many to search, so they must be in their order.
        numbers = predictor.held_out().record.origin[0].values[probed.rows].numpy()
        rows = rows.take(numbers[numbers <= len(rows)] - 1)
    digests, x = probed.digests.numpy(), predictor.encode(rows)
    own = pd.Series(np.arange(len(x)), digests_of(x))
    found = own[~own.index.duplicated()].reindex(digests).to_numpy()
    if len(places := np.flatnonzero(~np.isnan(found))) < len(digests) / 2:
        raise InputError(
            "These are not the rows that the run was trained on, which importance is measured on. "
            f"Only {len(places)} of the {len(digests)} that it looked for are among them."
        )
    shuffler = _Shuffler(predictor, x[found[places].astype(np.int64)], places)
    return shuffler.measure(int(np.clip(shuffler.affordable(seconds), _FEWEST_ROWS, _MOST_ANSWERS)))


def if_possible(predictor: Predictor, training: Callable[[], Samples | None]) -> Predictor:
    """With its importance, if that can be measured and the `training` data is at hand."""
    manifest, sample = predictor.manifest, predictor.sample
    if manifest.importance or manifest.inputs.modality == "image" or not (sample and sample.record):
        return predictor
    return predictor.noting(importance=importance(predictor, samples)) if (samples := training()) else predictor
