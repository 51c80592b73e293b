"""Teach one small network to answer as the ensemble does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from autobayes.data.rows import Batch, InMemory, Rows, Shapes
from autobayes.data.splits import UNKNOWN_GROUP, Indices
from autobayes.ensemble.predictor import Predictor
from autobayes.graphs.algorithm import Factor
from autobayes.graphs.bayesian import LABEL, Variables
from autobayes.graphs.blueprint import Blueprint
from autobayes.learners.networks.models import network_of
from autobayes.named_scores import NamedScores
from autobayes.nets.encoders import ENCODERS
from autobayes.nets.inference import Inference
from autobayes.nets.spec import Architecture, NetworkSpec
from autobayes.plugin import Component
from autobayes.tasks.metric import Labels
from autobayes.tasks.objective import Objective
from autobayes.tensors.noise import initialising, sample_of
from autobayes.training.batches import Feed
from autobayes.training.schedule import Schedule
from autobayes.training.trainer import Training, train

_MOST_WEIGHTS, _WIDEST, _NARROWEST = 40_000, 96, 16
_LESSON_ROWS, _LESSON_CELLS = 60_000, 2**25
_STEPS, _CONVOLUTION_STEPS, _BATCH = 2500, 1200, 128
_OPTIMIZER = Component("adamw", {"learning_rate": 0.01, "weight_decay": 0.01})
_STRAY = 0.5
"""A made-up row is a real one plus up to this share of the difference between two others."""


class DistillationCost(NamedScores, frozen=True):
    """On rows that a student was not taught, by the task's headline metric. The stack was fitted on every fold."""

    rows: int
    metric: str
    agreement: float
    """The student's score with the ensemble's answers for labels."""
    ensemble_score: float | None
    score: float | None

    def by_name(self) -> Mapping[str, float | None]:
        return {self.metric: self.score, f"ensemble_{self.metric}": self.ensemble_score}


class _Student(nn.Module):
    """Its batches hold scaled rows, and the teacher's predictions for labels."""

    def __init__(self, inference: Inference) -> None:
        super().__init__()
        self.inference = inference

    def forward(self, batch: Batch, **_: Any) -> Tensor:
        return self.inference.head.imitation_loss(self.inference.infer(batch.x)[0][LABEL], batch.label).mean()


@dataclass(frozen=True)
class Lessons:
    x: Tensor
    y: Labels
    labelled: NDArray[np.bool_]
    fold: Indices
    """A fold that never saw each row's group, which for a new group is the first; or else negative."""


def distil(predictor: Predictor, rows: Lessons) -> tuple[Inference, DistillationCost]:
    """The student that ships learns from all the rows. Its cost is measured on siblings that each miss a fold."""
    spec = _student_spec(predictor, tuple(rows.x.shape[1:]))
    by_fold = (
        predictor.weights.group is None
        and rows.fold.max() >= 0
        and len(np.unique(rows.fold[rows.fold != UNKNOWN_GROUP])) > 1
    )
    fold = rows.fold if by_fold else np.random.default_rng(0).permutation(len(rows.y)) % 5
    folds = np.unique(fold[fold >= 0])[: None if by_fold and rows.x.ndim == 2 else 1]
    answers = []
    for f in folds.tolist():
        teacher, held = f if by_fold else None, sample_of(np.flatnonzero(fold == f), _most_rows(rows.x), 0)
        student = _taught(spec, predictor, teacher, rows.x, np.flatnonzero((fold != f) & (fold != UNKNOWN_GROUP)))
        imitated = torch.cat([student(x) for x in rows.x[held].split(256)]).numpy()
        answers.append((held, predictor.of_encoded(rows.x[held], teacher), imitated))
    held, theirs, ours = map(np.concatenate, zip(*answers, strict=True))
    # Teachers that trained on rows of unknown group may know any group, so their score would mean nothing.
    known, headline = rows.labelled[held] & (by_fold and not predictor.manifest.has_refits), Objective.of(spec.task)
    ensemble, own = (headline.score(rows.y[held][known], p[known]) if known.any() else None for p in (theirs, ours))
    agreement = headline.score(spec.task.point(theirs), ours)
    cost = DistillationCost(
        rows=len(held), metric=headline.metric.name, agreement=agreement, ensemble_score=ensemble, score=own
    )
    return _taught(spec, predictor, None, rows.x, np.arange(len(fold))), cost


def _student_spec(predictor: Predictor, row: tuple[int, ...]) -> NetworkSpec:
    """Model A on the raw measurements: two dense layers for a table, and else the usual convolutional encoder."""
    modality, task = predictor.manifest.inputs.modality, predictor.manifest.task
    if modality == "table":
        width = max(_NARROWEST, min(_WIDEST, _MOST_WEIGHTS // (row[0] + task.size + _WIDEST)))
        heaviest = max(predictor.manifest.summary.members, key=lambda member: member.weight)
        scaling = predictor.manifest.members[heaviest.trial].build(task).scaling
        architecture = Architecture(depth=2, width=width, scaling=scaling)
    else:
        name = next(n for n, e in ENCODERS.available().items() if e.convolutional and modality in e.modalities)
        architecture = Architecture(encoder=Component(name), depth=0)
    blueprint = Blueprint(Variables(0, 0), (Factor((LABEL,), ("X",)),))
    return NetworkSpec(task, Shapes(row=row, strata=task.size), blueprint, architecture)


def _most_rows(x: Tensor) -> int:
    return max(_BATCH, min(_LESSON_ROWS, _LESSON_CELLS // math.prod(x.shape[1:])))


def _taught(spec: NetworkSpec, predictor: Predictor, fold: int | None, x: Tensor, pool: Indices) -> Inference:
    """Made-up rows around the real ones show the student what the ensemble would say of a new group."""
    generator, most = torch.Generator().manual_seed(0), _most_rows(x)
    real = x[sample_of(pool, most * 2 // 3, 0)].float()
    a, b, c = torch.randint(len(real), (3, min(most - len(real), 20 * len(real))), generator=generator)
    shares = _STRAY * torch.rand(len(a), *[1] * (x.ndim - 1), generator=generator)
    lesson = torch.cat([real, real[a] + shares * (real[b] - real[c])])
    targets = predictor.of_encoded(lesson, fold)
    strata = torch.from_numpy(spec.task.strata(spec.task.point(targets)))

    with initialising(0):
        student = Inference(spec)
    student.scaler.fit(real, strata[: len(real)])
    convolutional, no_nuisances = spec.encoder.convolutional, torch.empty(len(lesson), 0)
    rows = Rows(
        spec.task, InMemory(student.scaler(lesson)), torch.from_numpy(targets), strata, no_nuisances, no_nuisances
    )
    steps = min(_CONVOLUTION_STEPS if convolutional else _STEPS, 100 + len(lesson) // 4)
    training = Training(optimizer=_OPTIMIZER, steps=steps, batch_size=_BATCH, averaging=0)
    feed = Feed(np.arange(len(lesson)), np.arange(0), 0)
    return network_of(
        spec, train([_Student(student)], [feed], rows, training, Schedule(steps), 0, convolutional=convolutional), 0
    )
