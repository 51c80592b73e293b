"""The contract for a way of fitting members."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from autobayes.data.measurements import Modality
from autobayes.data.rows import Batch, Rows, Shapes
from autobayes.data.splits import Indices
from autobayes.features.cache import FeatureCache
from autobayes.features.preprocessing import NO_GROUP, GroupSummary, Preprocessing
from autobayes.features.scalers import SCALERS, Scaling
from autobayes.graphs.blueprint import Blueprint, Design
from autobayes.learners.choices import Choices, Chosen, DataProfile, asks_for_training
from autobayes.learners.fitting import Fitting
from autobayes.learners.models import FoldModels, Member, MemberFolds
from autobayes.plugin import Hyperparameters, Plugin
from autobayes.registry import Registry
from autobayes.settings import Settings, searched_fields
from autobayes.tasks.task import Task
from autobayes.tensors.noise import sample_of
from autobayes.tensors.state import State, part, prefixed

_MOST_ROWS, _FITTED_CELLS, _MOST_CELLS = 30_000, 2**22, 2**25


class BaseLearner(Plugin, ABC):
    """Fits the models of all the folds. Only one that trains them together needs more than `Learner` offers."""

    settings_type: ClassVar[type[Settings]] = Settings
    """Its fields that are `searched` become hyperparameters."""
    modalities: ClassVar[tuple[Modality, ...]] = ("table",)
    """One that reads tables gets a signal's front-end features."""
    compiles_graphs: ClassVar[bool] = False
    """Any other learner fits model A."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "hyperparameters" in vars(cls):
            raise TypeError("A learner declares its hyperparameters as `searched` fields of its `settings_type`.")
        cls.hyperparameters = searched_fields(cls.settings_type)

    def __init__(self, task: Task, recipe: "Recipe") -> None:
        super().__init__()
        self.task, self.blueprint, self.shapes = task, recipe.blueprint, recipe.shapes
        self.preprocessing = recipe.preprocessing
        self.settings: Any = self.settings_type.model_validate(recipe.settings)

    # Its place in a search space.

    @classmethod
    def reads(cls, modality: Modality, *, has_front_ends: bool) -> bool:
        return modality in cls.modalities or (has_front_ends and "table" in cls.modalities)

    @classmethod
    def suits(cls, profile: DataProfile) -> bool:
        """Whether it can be fitted to this data, beyond its modality."""
        return True

    @classmethod
    def honours(cls, limits: Hyperparameters) -> bool:
        """Whether it can keep to the limits of a space that does not name its learners."""
        return "encoder" not in limits and not asks_for_training(limits)

    @classmethod
    def is_called_for(cls, asked: Hyperparameters) -> bool:
        """Whether these settings of a space or of its portfolio mean this learner, though they do not name it."""
        return False

    @classmethod
    def choose(cls, choices: Choices, design: Design) -> Chosen:
        options = choices.component("learner").options
        return Chosen(cls.settings_type(**options), choices.preprocessing(choices.read_as(cls.modalities)), design)

    # What the search must know of one with these settings.

    @property
    def title(self) -> str:
        """What sets it apart, for the leaderboard."""
        return LEARNERS.name_of(type(self))

    @property
    def scaling(self) -> Scaling:
        return "standard"

    @property
    def uses_nuisances(self) -> bool:
        """Otherwise its trials belong to the plain baseline."""
        return False

    @property
    def learns_features(self) -> bool:
        """Whether it trains an encoder of raw signals or images, which is slow."""
        return False

    @property
    def offers_features(self) -> bool:
        """Whether a group's clusters can be sought in its models' `features`."""
        return False

    @property
    def runs_users_code(self) -> bool:
        """Whether its answers rest on code that is no installed plugin, and may be edited."""
        return False

    @property
    def why_unexportable(self) -> str | None:
        return None

    # Fitting.

    @abstractmethod
    def fit_folds(self, rows: Rows, pools: Sequence[Indices], fitting: Fitting) -> State:
        """A model for each pool of rows, which must read no other row."""

    @abstractmethod
    def load_folds(self, state: State, n_folds: int) -> FoldModels: ...


class MemberLearner(BaseLearner):
    """Its state has a scaler and a member for each fold. What is scored is the member that `load` makes of that."""

    scaled: ClassVar[bool] = True
    """Whether it gets standardised measurements with no gaps, in `fit` and in `predict`, or else raw ones."""

    @abstractmethod
    def load(self, state: State) -> Member: ...

    @property
    def width(self) -> int:
        """The numbers that it holds for one row at once."""
        return math.prod(self.shapes.row)

    def load_folds(self, state: State, n_folds: int) -> MemberFolds:
        scalers = [SCALERS[self.scaling](self.shapes.row) for _ in range(n_folds)]
        for i, scaler in enumerate(scalers):
            scaler.load_state_dict(part(state, f"{i}.scaler"))
        members = [self.load(part(state, f"{i}.member")) for i in range(n_folds)]
        return MemberFolds(members, scalers, self.width, scaled=self.scaled)


class Learner(MemberLearner):
    """Fits one fold's member at a time."""

    @abstractmethod
    def fit(self, rows: Batch, fitting: Fitting) -> Member:
        """From labelled rows in random order, on the CPU. All noise must follow from `fitting.seed`."""

    @property
    def most_rows(self) -> int:
        """Of a fold, which is sampled beyond that."""
        return min(_MOST_ROWS, max(_FITTED_CELLS // self.width, min(_MOST_ROWS // 10, _MOST_CELLS // self.width)))

    @torch.no_grad()
    def fit_folds(self, rows: Rows, pools: Sequence[Indices], fitting: Fitting) -> State:
        state, pace = State(), fitting.pace()
        for i, pool in enumerate(pools):
            pace(i / len(pools))
            places = sample_of(pool[rows.labelled[pool]], self.most_rows, fitting.seed + i)
            sample, labels = rows.take(places).cpu(), None if rows.given is None else rows.given[places]
            own = replace(fitting.share(1 / (len(pools) - i)), seed=fitting.seed + i, labels=labels)
            scaler = SCALERS[self.scaling](self.shapes.row)
            scaler.fit(sample.x[: rows.sample_size], sample.stratum[: rows.sample_size])
            member = self.fit(sample._replace(x=scaler(sample.x)) if self.scaled else sample, own)
            state |= prefixed(f"{i}.scaler", scaler.state_dict()) | prefixed(f"{i}.member", member.state)
        return {name: tensor.detach().cpu().clone() for name, tensor in state.items()}


LEARNERS: Registry[BaseLearner] = Registry("learner", BaseLearner)
register_learner = LEARNERS.register


@dataclass(frozen=True)
class FittedTrial:
    """A member of an ensemble, from the measurements to each fold's predictions."""

    preprocessing: Preprocessing
    models: FoldModels

    def fold(self, number: int) -> "FittedTrial":
        return FittedTrial(self.preprocessing, self.models.fold(number))

    def condition(self, support: FeatureCache) -> GroupSummary:
        return self.preprocessing.condition(support)

    def predict(self, rows: FeatureCache, summary: GroupSummary = NO_GROUP) -> Tensor:
        """(folds, rows, columns)."""
        return self.models.predict(self.preprocessing.apply(rows, summary))

    def features(self, rows: FeatureCache) -> Tensor:
        return self.models.features(self.preprocessing.apply(rows))


class Recipe(Settings, frozen=True):
    """What to fit, as plain data."""

    learner: str
    settings: dict[str, Any]
    """The fields of that learner's `settings_type`."""
    blueprint: Blueprint
    shapes: Shapes
    """Of the rows after their preprocessing."""
    preprocessing: Preprocessing = Preprocessing()

    def build(self, task: Task) -> BaseLearner:
        return LEARNERS.get(self.learner)(task, self)

    def load(self, task: Task, state: State, n_folds: int) -> FittedTrial:
        self.preprocessing.require_plugins()
        return FittedTrial(self.preprocessing, self.build(task).load_folds(state, n_folds))
