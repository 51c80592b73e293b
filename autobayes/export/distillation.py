"""Teach one small network to answer as the ensemble does."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from autobayes.data.splits import ANYONE, Indices
from autobayes.ensemble.predictor import Predictor
from autobayes.ensemble.watch import TAPPED
from autobayes.graphs.algorithm import Factor
from autobayes.graphs.bayesian import LABEL, Variables
from autobayes.graphs.blueprint import Blueprint
from autobayes.nets.encoders import ENCODERS
from autobayes.nets.inference import Inference, initialising
from autobayes.nets.spec import Architecture, NetworkSpec, Shapes
from autobayes.plugin import Component
from autobayes.training.hardware import fast_precision
from autobayes.training.population import part
from autobayes.training.schedule import learning_rate_factor
from autobayes.training.trial import sample_of

_MOST_WEIGHTS, _WIDEST, _NARROWEST = 40_000, 96, 16
_LESSON_ROWS, _LESSON_CELLS = 60_000, 2**25
_STEPS, _CONVOLUTION_STEPS, _BATCH = 2500, 1200, 128
_STRAY = 0.5
"""A made-up row is a real one plus up to this share of the difference between two others."""


class Loss(BaseModel, frozen=True):
    """What distilling costs, on rows that a student was not taught. The ensemble's stack was fitted on every fold."""

    rows: int
    agreement: float
    ensemble_accuracy: float | None
    accuracy: float | None


@dataclass(frozen=True)
class Rows:
    x: Tensor
    y: Indices
    """-1 where it is unknown."""
    fold: Indices
    """A fold that never saw each row's group, which for a new group is the first; or else negative."""


def distil(predictor: Predictor, rows: Rows) -> tuple[Inference, Loss]:
    """The student that ships learns from all the rows. Its loss is measured on siblings that each miss a fold."""
    spec = _student_spec(predictor, tuple(rows.x.shape[1:]))
    by_fold = (
        predictor.manifest.trust is None and rows.fold.max() >= 0 and len(np.unique(rows.fold[rows.fold != ANYONE])) > 1
    )
    fold = rows.fold if by_fold else np.random.default_rng(0).permutation(len(rows.y)) % 5
    folds = np.unique(fold[fold >= 0])[: None if by_fold and rows.x.ndim == 2 else 1]
    answers = []
    for f in folds.tolist():
        teacher, held = f if by_fold else None, sample_of(np.flatnonzero(fold == f), _most_rows(rows.x), 0)
        student = _taught(spec, predictor, teacher, rows.x, np.flatnonzero((fold != f) & (fold != ANYONE)))
        guesses = torch.cat([student(x) for x in rows.x[held].split(256)]).argmax(1)
        answers.append(np.stack([rows.y[held], predictor.of_encoded(rows.x[held], teacher).argmax(1), guesses]))
    y, theirs, ours = np.hstack(answers)
    # Teachers that trained on rows of unknown group may know any group, so their accuracy would mean nothing.
    known = (y >= 0) & (by_fold and not part(predictor.tensors, TAPPED))
    ensemble, own = (float((guesses == y)[known].mean()) if known.any() else None for guesses in (theirs, ours))
    loss = Loss(rows=len(y), agreement=(ours == theirs).mean(), ensemble_accuracy=ensemble, accuracy=own)
    return _taught(spec, predictor, None, rows.x, np.arange(len(fold))), loss


def _student_spec(predictor: Predictor, row: tuple[int, ...]) -> NetworkSpec:
    """Model A on the raw measurements: two dense layers for a table, and else the usual convolutional encoder."""
    modality, classes = predictor.manifest.inputs.modality, len(predictor.manifest.classes)
    if modality == "table":
        width = max(_NARROWEST, min(_WIDEST, _MOST_WEIGHTS // (row[0] + classes + _WIDEST)))
        heaviest = max(predictor.manifest.summary.members, key=lambda member: member.weight)
        scaling = predictor.manifest.members[heaviest.trial].network.architecture.scaling
        architecture = Architecture(depth=2, width=width, scaling=scaling)
    else:
        name = next(n for n, e in ENCODERS.available().items() if e.convolutional and modality in e.modalities)
        architecture = Architecture(encoder=Component(name), depth=0)
    blueprint = Blueprint(Variables(0, 0), (Factor((LABEL,), ("X",)),))
    return NetworkSpec(blueprint=blueprint, shapes=Shapes(row=row, n_classes=classes), architecture=architecture)


def _most_rows(x: Tensor) -> int:
    return max(_BATCH, min(_LESSON_ROWS, _LESSON_CELLS // math.prod(x.shape[1:])))


def _taught(spec: NetworkSpec, predictor: Predictor, fold: int | None, x: Tensor, pool: Indices) -> Inference:
    """Made-up rows around the real ones show the student what the ensemble would say of a new group."""
    generator, most = torch.Generator().manual_seed(0), _most_rows(x)
    real = x[sample_of(pool, most * 2 // 3, 0)].float()
    a, b, c = torch.randint(len(real), (3, min(most - len(real), 20 * len(real))), generator=generator)
    shares = _STRAY * torch.rand(len(a), *[1] * (x.ndim - 1), generator=generator)
    lesson = torch.cat([real, real[a] + shares * (real[b] - real[c])])
    targets = torch.from_numpy(predictor.of_encoded(lesson, fold))
    with initialising(0):
        student = Inference(spec)
    student.scaler.fit(real, targets[: len(real)].argmax(1))
    lesson, is_convolutional = student.scaler(lesson), x.ndim > 2
    student.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(student.parameters(), weight_decay=0.01, fused=True)
    steps = min(_CONVOLUTION_STEPS if is_convolutional else _STEPS, 100 + len(lesson) // 4)
    for step, batch in enumerate(torch.randint(len(lesson), (steps, _BATCH), generator=generator), 1):
        optimizer.param_groups[0]["lr"] = 0.01 * learning_rate_factor(step / steps)
        optimizer.zero_grad()
        with fast_precision(x.device, enabled=is_convolutional):
            logits = student.infer(lesson[batch])[0][LABEL]
        torch.nn.functional.cross_entropy(logits, targets[batch]).backward()
        optimizer.step()
    return student.eval().requires_grad_(False)
