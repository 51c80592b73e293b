"""A scikit-learn estimator or pipeline, fitted to each fold as it is."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from autobayes.data.rows import Batch, Rows
from autobayes.data.splits import Indices
from autobayes.errors import InputError, listing
from autobayes.graphs.blueprint import Design
from autobayes.learners.choices import Choices, Chosen
from autobayes.learners.fitting import Fitting
from autobayes.learners.models import Member
from autobayes.learners.own.archives import from_tensor, to_tensor
from autobayes.learners.own.given import find
from autobayes.learners.own.learner import OwnLearner
from autobayes.plugin import Text
from autobayes.settings import Settings, searched
from autobayes.tensors.moments import channel_moments
from autobayes.tensors.state import State
from autobayes.training.schedule import Cancelled, Starved

_MOST_OF_THE_TIME = 0.75


class EstimatorSettings(Settings, frozen=True):
    model: str = searched(Text(""))
    """Its key among the given models, or MODULE:NAME."""
    columns: tuple[str, ...] = ()
    flat: bool = False
    """Whether it reads each row as one vector."""
    fills_gaps: bool = False


class _EstimatorMember(Member):
    def __init__(self, state: State, learner: "OwnEstimator", estimator: Any) -> None:
        super().__init__(state)
        self.learner, self.estimator = learner, estimator

    def predict(self, x: Tensor) -> Tensor:
        try:
            p = self.learner.task.from_estimator(self.estimator, self.learner.as_input(x, self.state["fill"]))
        except ValueError as error:
            raise InputError(f"The member {self.learner.title} refuses some of these rows: {error}") from error
        if not np.isfinite(p).all():
            raise InputError(f"The member {self.learner.title} answers some of these rows with NaN or infinity.")
        return torch.from_numpy(np.array(p, np.float32))

    @property
    def size(self) -> int:
        return 0


class OwnEstimator(OwnLearner):
    """It is fitted in the user's own units and labels."""

    settings_type = EstimatorSettings
    settings: EstimatorSettings

    @classmethod
    def choose(cls, choices: Choices, design: Design) -> Chosen:
        from sklearn.utils import get_tags

        model = str(choices.component("learner").options["model"])
        first = _first_step(_unfitted(model))
        tags = get_tags(first) if hasattr(first, "__sklearn_tags__") else None
        takes_any_shape = tags is None or tags.no_validation or tags.input_tags.three_d_array
        flat = type(first).__module__.startswith("sklearn.") and not takes_any_shape
        preprocessing = choices.preprocessing(choices.read_as(["table"]) if flat else choices.profile.modality)
        columns = choices.profile.columns
        settings = EstimatorSettings(
            model=model,
            columns=columns and (*columns, *(f"{columns[i]} is missing" for i in preprocessing.gaps)),
            flat=flat,
            fills_gaps=tags is not None and tags.input_tags.allow_nan,
        )
        return Chosen(settings, preprocessing, design)

    @property
    def title(self) -> str:
        return self.settings.model.rpartition("#")[0] or self.settings.model

    @property
    def why_unexportable(self) -> str:
        return "it is a scikit-learn estimator"

    def fit_folds(self, rows: Rows, pools: Sequence[Indices], fitting: Fitting) -> State:
        """One that never ends must leave some time to the trials after it."""
        now = time.monotonic()
        return super().fit_folds(rows, pools, replace(fitting, limit=now + _MOST_OF_THE_TIME * (fitting.limit - now)))

    def as_input(self, x: Tensor, fill: Tensor) -> Any:
        x = x.double()
        x = x.where(x.isfinite(), torch.nan if self.settings.fills_gaps else fill)
        array = (x.flatten(1) if self.settings.flat else x).numpy()
        return pd.DataFrame(array, columns=list(self.settings.columns)) if self.settings.columns else array

    def fit(self, rows: Batch, fitting: Fitting) -> Member:
        estimator, fill = _unfitted(self.settings.model), channel_moments(rows.x)[0]
        unseeded = [
            name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, fitting.seed % 2**32))
        x, y = self.as_input(rows.x, fill), fitting.labels
        try:
            with _split_by_group(estimator, x, y, rows.group.numpy()):
                _in_time(lambda: estimator.fit(x, y), fitting)
        except (KeyError, ValueError) as error:
            if self.settings.columns and "column" in str(error):
                raise InputError(
                    f"{error}. It is given these columns: {listing(self.settings.columns, 30)}."
                ) from error
            raise
        return _EstimatorMember({"skops": to_tensor(estimator), "fill": fill}, self, estimator)

    def load(self, state: State) -> Member:
        return _EstimatorMember(state, self, from_tensor(state["skops"]))


def _unfitted(key: str) -> Any:
    from sklearn.base import clone

    return model() if isinstance(model := find(key), type) else clone(model)


def _first_step(estimator: Any) -> Any:
    """What reads the rows, inside any pipelines and parameter searches."""
    inner = estimator.steps[0][1] if hasattr(estimator, "steps") else getattr(estimator, "estimator", None)
    return _first_step(inner) if hasattr(inner, "fit") else estimator


@contextmanager
def _split_by_group(estimator: Any, x: Any, y: Any, groups: Any) -> Iterator[None]:
    """Inside, a `cv` that asks for groups, in the estimator or in a step of it, has the nuisance's."""
    owners = (step for _, step in getattr(estimator, "steps", [("", estimator)]))
    splitters = [(owner, owner.cv) for owner in owners if _asks_for_groups(getattr(owner, "cv", None))]
    for owner, splitter in splitters:
        owner.cv = list(splitter.split(x, y, groups))
    yield
    for owner, splitter in splitters:
        owner.cv = splitter


def _asks_for_groups(cv: Any) -> bool:
    return hasattr(cv, "get_metadata_routing") and bool(cv.get_metadata_routing().consumes("split", ["groups"]))


def _in_time(work: Callable[[], object], fitting: Fitting) -> None:
    """Nothing can interrupt an estimator, so it runs in a thread that is left behind when time is up."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as error:  # Such as sys.exit, which must not end the search.
            outcome.set_exception(RuntimeError(repr(error)))

    (thread := threading.Thread(target=run, daemon=True)).start()
    while thread.is_alive():
        if fitting.stop.is_set():
            raise Cancelled
        if time.monotonic() > fitting.limit and not fitting.must_finish:
            raise Starved("it was still fitting when its time was up")
        thread.join(0.05)
    outcome.result()
