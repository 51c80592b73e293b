"""A run holds the names of the user's code, and not the code. So it keeps some answers, to notice a change in it."""

from contextlib import suppress
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from autobayes.errors import InputError
from autobayes.features.cache import FeatureCache
from autobayes.learners.learner import FittedTrial
from autobayes.tensors.state import Saved

if TYPE_CHECKING:
    from autobayes.ensemble.predictor import Predictor

_ROWS, _SPREAD, _TOLERANCE = 4, 0.2, 2e-3


class ChangedCode(InputError):
    pass


class Probe(Saved, frozen=True):
    rows: Tensor
    answers: dict[int, Tensor] = {}
    """By trial."""


@torch.no_grad()
def _answer(member: FittedTrial, x: Tensor) -> Tensor:
    rows = FeatureCache(x)
    return member.predict(rows, member.condition(rows))


def take_probe(predictor: "Predictor") -> Probe:
    """Of the members that run the user's code, unless one refuses made-up rows or answers at random."""
    rows, answers = predictor.made_up(_ROWS, _SPREAD), dict[int, Tensor]()
    for trial, recipe in predictor.manifest.members.items():
        if recipe.build(predictor.manifest.task).runs_users_code:
            with suppress(InputError):
                first, second = (_answer(predictor.members[trial], rows) for _ in range(2))
                answers |= {trial: first} if torch.allclose(first, second) else {}
    return Probe(rows=rows, answers=answers)


def check_probe(predictor: "Predictor") -> None:
    if not (probe := predictor.weights.probe):
        return
    for trial, saved in probe.answers.items():
        if not torch.allclose(_answer(predictor.members[trial], probe.rows), saved, _TOLERANCE, _TOLERANCE):
            title = predictor.manifest.members[trial].build(predictor.manifest.task).title
            raise ChangedCode(
                f"The member {title} does not give the answers that it gave when the run was saved, so its code has "
                "changed. Restore that code, or search again into a new folder."
            )
