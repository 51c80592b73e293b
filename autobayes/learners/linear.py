"""Linear and kernel models: a fixed feature map, and one layer that a solver finds at once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from autobayes.data.rows import Batch, Shapes
from autobayes.features.scalers import Scaling
from autobayes.graphs.blueprint import Design
from autobayes.learners.choices import Choices, Chosen, asks_for_training, named
from autobayes.learners.fitting import Fitting
from autobayes.learners.learner import Learner
from autobayes.learners.models import Member, ParametricMember
from autobayes.nets.encoders import ENCODERS, Encoder, FixedEncoder, is_fixed
from autobayes.nets.layers import side_by_side
from autobayes.plugin import Component, Hyperparameters, Plugin
from autobayes.registry import Registry
from autobayes.settings import Settings
from autobayes.tasks.head import Head
from autobayes.tasks.task import Task
from autobayes.tensors.noise import initialising
from autobayes.tensors.state import State, part, prefixed


class Solver(Plugin, ABC):
    tasks: ClassVar[tuple[str, ...] | None] = ("classification",)

    @abstractmethod
    def solve(self, features: Tensor, labels: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
        """The (classes, features) weights and the biases of the logits.

        For another task, those of the `n_classes` parameters of the label's node.
        """


SOLVERS: Registry[Solver] = Registry("solver", Solver)
register_solver = SOLVERS.register


class LinearSettings(Settings, frozen=True):
    solver: Component
    feature_map: Component = Component("dense")
    scaling: Scaling = "standard"


class _FeatureMap(nn.Module):
    """An encoder for each measurement node, side by side."""

    def __init__(self, component: Component, shapes: Shapes) -> None:
        super().__init__()
        self.parts = [list(places) for places in shapes.parts]
        rows: list[tuple[int, ...]] = [(len(places),) for places in self.parts] or [shapes.row]
        self.each = [ENCODERS.get(component.name).for_rows(row, shapes.strata, **component.options) for row in rows]
        self.encoders = nn.ModuleList(self.each)

    def inputs(self, x: Tensor) -> Iterator[tuple[Encoder, Tensor]]:
        return zip(self.each, [x[:, places] for places in self.parts] or [x], strict=True)

    def forward(self, x: Tensor) -> Tensor:
        return side_by_side([encoder(own) for encoder, own in self.inputs(x)])


class _LinearMember(ParametricMember):
    def __init__(self, state: State, head: Head, feature_map: _FeatureMap) -> None:
        super().__init__(state, head)
        self.feature_map = feature_map.eval().requires_grad_(False)

    def parameters(self, x: Tensor) -> Tensor:
        return functional.linear(self.feature_map(x), self.state["weight"], self.state["bias"])


def _maps_tables(name: str) -> bool:
    return "table" in (encoder := ENCODERS.get(name)).modalities and not encoder.trains_alone()


class Linear(Learner):
    priority = 1
    settings_type = LinearSettings
    settings: LinearSettings

    @classmethod
    def serves(cls, task: type[Task]) -> bool:
        return bool(SOLVERS.serving(task))

    @classmethod
    def honours(cls, limits: Hyperparameters) -> bool:
        encoders = named(limits, "encoder")
        can_map = not encoders or any(map(_maps_tables, encoders))
        is_asked_for = any(map(is_fixed, encoders)) or bool(set(named(limits, "solver")) - {"none"})
        return can_map and (is_asked_for or not ("solver" in limits or asks_for_training(limits)))

    @classmethod
    def is_called_for(cls, asked: Hyperparameters) -> bool:
        encoders = named(asked, "encoder")[:1]
        wants_solver = named(asked, "solver")[:1] not in ([], ["none"])
        return any(map(is_fixed, encoders)) or (wants_solver and all(map(_maps_tables, encoders)))

    @classmethod
    def choose(cls, choices: Choices, design: Design) -> Chosen:
        solvers = [name for name in choices.values("solver") if name != "none"]
        maps = [name for name in map(str, choices.values("encoder")) if _maps_tables(name)]
        fixed = [name for name in maps if is_fixed(name)]
        settings = LinearSettings(
            solver=choices.component("solver", solvers or list(SOLVERS.serving(type(choices.profile.task)))),
            feature_map=choices.component("encoder", maps if solvers else fixed or maps),
            scaling=choices.pick("scaling"),
        )
        return Chosen(settings, choices.preprocessing("table"), design)

    @property
    def title(self) -> str:
        names = (self.settings.feature_map.name, self.settings.solver.name, self.scaling)
        return "  ".join(name for name in names if name not in ("dense", "standard"))

    @property
    def offers_features(self) -> bool:
        return not is_fixed(self.settings.feature_map.name)

    @property
    def scaling(self) -> Scaling:
        return self.settings.scaling

    @cached_property
    def width(self) -> int:
        return max(super().width, sum(encoder.width for encoder in self._feature_map(0).each))

    def _feature_map(self, seed: int) -> _FeatureMap:
        with initialising(seed):
            return _FeatureMap(self.settings.feature_map, self.shapes)

    def fit(self, rows: Batch, fitting: Fitting) -> Member:
        feature_map, head = self._feature_map(fitting.seed).eval(), self.task.head
        for encoder, x in feature_map.inputs(rows.x):
            if isinstance(encoder, FixedEncoder):
                encoder.fit(x, rows.stratum, fitting.seed)
        weight, bias = SOLVERS.create(self.settings.solver).solve(
            feature_map(rows.x), rows.label, head.node.n_parameters
        )
        state = {"weight": weight.float(), "bias": bias.float()} | prefixed("map", feature_map.state_dict())
        return _LinearMember(state, head, feature_map)

    def load(self, state: State) -> Member:
        (feature_map := self._feature_map(0)).load_state_dict(part(state, "map"), assign=True)
        return _LinearMember(state, self.task.head, feature_map)
