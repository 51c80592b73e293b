"""A plain torch module as the encoder of a graph."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from torch import Tensor

from autobayes.learners.own.plain import PlainModule, title_of
from autobayes.nets.encoders import Encoder
from autobayes.plugin import Component, Hyperparameters, Text, Value

_FEATURES = 32
"""What a module gives a graph, unless the label's node is wider."""


class ModuleEncoder(Encoder):
    """The module's outputs are the features that the graph's blocks read."""

    on_request = True
    vectorises = False
    modalities = ("table", "signal", "image")
    is_users_code = True
    hyperparameters: ClassVar[Hyperparameters] = {"source": Text("")}
    prefers: ClassVar[Mapping[str, Value]] = {"depth": 0, "optimizer.adamw.learning_rate": 0.003}

    def __init__(self, shape: tuple[int, ...], outputs: int = _FEATURES, **options: Any) -> None:
        super().__init__(shape, **options)
        self.plain = PlainModule(self.options["source"], shape, outputs)
        self.width = self.plain.width

    @classmethod
    def for_rows(cls, shape: tuple[int, ...], strata: int, **options: Any) -> Self:
        return cls(shape, max(_FEATURES, strata), **options)

    @classmethod
    def title(cls, component: Component) -> str:
        return f"{title_of(str(component.options['source']))} as encoder"

    def forward(self, x: Tensor) -> Tensor:
        features: Tensor = self.plain(x)
        return features
