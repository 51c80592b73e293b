"""A plain torch module, trained as the whole model or as the encoder of a graph."""

import functools
import inspect
import itertools
import json
import math
import re
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from autobayes.data.rows import Batch, Rows
from autobayes.errors import InputError
from autobayes.features.scalers import Scaler
from autobayes.graphs.blueprint import Design
from autobayes.learners.choices import Choices, Chosen
from autobayes.learners.fitting import Fitting
from autobayes.learners.learner import Learner
from autobayes.learners.models import Member, ParametricMember
from autobayes.learners.own.given import find, path_of
from autobayes.nets.encoders import Encoder
from autobayes.plugin import Choice, Component, Hyperparameters, Range, Text, Value
from autobayes.settings import Settings, searched
from autobayes.tasks.head import Head
from autobayes.tensors.noise import initialising
from autobayes.tensors.state import State
from autobayes.training.batches import Feed
from autobayes.training.trainer import Training, fitted_to, train

_FEWEST_STEPS = 300
_FEATURES = 32
"""What a module gives a graph, unless the label's node is wider."""
_RATE = "sfreq"
_ARGUMENTS = {
    "outputs": "n_outputs n_classes num_classes out_features outputs n_out out_dim output_dim output_size",
    "inputs": "n_inputs n_features in_features inputs n_in in_dim input_dim input_size num_features",
    "channels": "n_chans n_channels in_channels in_chans channels num_channels",
    "times": "n_times n_samples length",
    "shape": "shape input_shape",
}
"""The names by which a constructor may ask for each fact."""


def key_of(module: Any, rate: float | None) -> str:
    """Of a class, or of a `functools.partial` of one with keyword arguments that JSON can hold."""
    module = functools.partial(module)
    arguments = ({_RATE: rate} if rate and _RATE in inspect.signature(module.func).parameters else {}) | module.keywords
    try:
        if module.args:
            raise TypeError("give them by keyword")
        return path_of(module.func) + f" {json.dumps(arguments, sort_keys=True)}" * bool(arguments)
    except TypeError as error:
        raise InputError(f"The arguments of {module.func.__name__} cannot be saved: {error}.") from None


def title_of(key: str) -> str:
    path, _, given = key.partition(" ")
    arguments = ", ".join(f"{name}={value!r}" for name, value in json.loads(given or "{}").items() if name != _RATE)
    return re.split("[:.]", path)[-1] + f"({arguments})" * bool(arguments)


class _Plain(nn.Module):
    """The user's module, which may draw from torch's global generator, as `nn.Dropout` does."""

    def __init__(self, key: str, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        path, _, given = key.partition(" ")
        if not (isinstance(kind := find(path), type) and issubclass(kind, nn.Module)):
            raise InputError(f"{path} is not a subclass of torch.nn.Module.")
        facts = {
            "outputs": outputs,
            "inputs": math.prod(shape),
            "channels": shape[0],
            "times": shape[-1],
            "shape": shape,
        }
        self.module = kind(**_arguments(kind, facts, json.loads(given or "{}")))
        self.seeds = itertools.count(int(torch.randint(2**31, ())))
        with torch.no_grad():  # This also sizes any lazy layers.
            self.width: int = self.eval()(torch.zeros(2, *shape)).shape[1]
        self.train()

    def forward(self, x: Tensor) -> Tensor:
        with initialising(next(self.seeds)) if self.training else nullcontext():
            output = self.module(x)
        return torch.flatten(output[..., None], 1)


def _arguments(kind: type, facts: Mapping[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A size that has a default is a choice of the module's own, unless its name can only mean the data's."""
    meanings = {name: fact for fact, names in _ARGUMENTS.items() for name in names.split()}
    found = {}
    for name, parameter in inspect.signature(kind).parameters.items():
        is_needed = parameter.default is parameter.empty and parameter.kind in _NAMED
        if name in meanings and (is_needed or name not in ("channels", "length")):
            found[name] = facts[meanings[name]]
        elif is_needed and name not in given:
            raise InputError(
                f"{kind.__name__} needs the argument {name!r}. Give it a default, or a value by functools.partial. "
                "These are filled in: n_outputs, n_inputs, n_chans, n_times, input_shape and, with a rate, sfreq."
            )
    return found | given


_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class ModuleEncoder(Encoder):
    """The module's outputs are the features that the graph's blocks read."""

    on_request = True
    vectorises = False
    modalities = ("table", "signal", "image")
    keeps_rows_first = False
    takes_front_ends = False
    hyperparameters: ClassVar[Hyperparameters] = {"source": Text("")}
    prefers: ClassVar[Mapping[str, Value]] = {"depth": 0, "optimizer.adamw.learning_rate": 0.003}

    def __init__(self, shape: tuple[int, ...], outputs: int = _FEATURES, **options: Any) -> None:
        super().__init__(shape, **options)
        self.plain = _Plain(self.options["source"], shape, outputs)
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


class ModuleSettings(Settings, frozen=True):
    source: str = searched(Text(""))
    """MODULE:NAME, and any keyword arguments as JSON."""
    learning_rate: float = searched(Range(1e-4, 3e-2, 3e-3, log=True))
    weight_decay: float = searched(Range(1e-3, 1.0, 0.01, log=True))
    epochs: int = searched(Choice(40))
    batch_size: int = searched(Choice(64))


class _Whole(nn.Module):
    """The module gives the logits, or the mean. Any further parameter of the label's node is one learned number."""

    def __init__(self, settings: ModuleSettings, shape: tuple[int, ...], head: Head) -> None:
        super().__init__()
        self.scaler, self.label_scaler = Scaler(shape), head.scaler()
        self.plain = _Plain(settings.source, shape, head.node.width)
        if self.plain.width != head.node.width:
            raise InputError(f"It gives {self.plain.width} numbers a row, where the label needs {head.node.width}.")
        self.rest = nn.Parameter(torch.zeros(1, head.node.n_parameters - head.node.width))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.plain(self.scaler(x)), self.rest.expand(x.shape[0], -1)], 1)


class _Supervised(nn.Module):
    def __init__(self, inference: _Whole, head: Head) -> None:
        super().__init__()
        self.inference, self.head = inference, head

    def forward(self, batch: Batch, **_: Any) -> Tensor:
        return self.head.loss(self.inference(batch.x), self.inference.label_scaler(batch.label)).mean()


class _ModuleMember(ParametricMember):
    def __init__(self, whole: _Whole, head: Head) -> None:
        super().__init__(whole.state_dict(), head)
        self.whole = whole.eval().requires_grad_(False)

    def parameters(self, x: Tensor) -> Tensor:
        parameters: Tensor = self.whole(x)
        return parameters

    def predict(self, x: Tensor) -> Tensor:
        return self.whole.label_scaler.inverse(super().predict(x))


class OwnModule(Learner):
    """The module alone, on standardised channels, by AdamW."""

    on_request = True
    scaled = False
    modalities = ("table", "signal", "image")
    settings_type = ModuleSettings
    settings: ModuleSettings

    @classmethod
    def choose(cls, choices: Choices, design: Design) -> Chosen:
        options = choices.component("learner").options
        return Chosen(ModuleSettings.model_validate(options), choices.preprocessing(choices.profile.modality), design)

    @property
    def title(self) -> str:
        return title_of(self.settings.source)

    @property
    def learns_features(self) -> bool:
        return True

    @property
    def width(self) -> int:
        return 4 * super().width

    @property
    def most_rows(self) -> int:
        return sys.maxsize

    def _whole(self, seed: int) -> _Whole:
        with initialising(seed):
            return _Whole(self.settings, self.shapes.row, self.task.head)

    def fit(self, rows: Batch, fitting: Fitting) -> Member:
        settings, whole, own = self.settings, self._whole(fitting.seed), Rows.holding(self.task, rows)
        whole.scaler.fit(rows.x[: own.sample_size], rows.stratum[: own.sample_size])
        whole.label_scaler.fit(rows.label)
        feeds = [Feed(np.arange(len(rows.x)), np.arange(0), fitting.seed)]
        training = Training(
            optimizer=Component("adamw", settings.model_dump(include={"learning_rate", "weight_decay"})),
            steps=max(_FEWEST_STEPS, settings.epochs * len(rows.x) // settings.batch_size),
            batch_size=settings.batch_size,
            averaging=0.1,
        )
        with fitting.schedule(training := fitted_to(training, feeds)) as schedule, torch.enable_grad():
            loss = _Supervised(whole, self.task.head)
            state = train([loss], feeds, own.to(fitting.device), training, schedule, fitting.seed)
        return self.load({name: tensor[0].cpu() for name, tensor in state.items()})

    def load(self, state: State) -> Member:
        (whole := self._whole(0)).load_state_dict(state)
        return _ModuleMember(whole, self.task.head)
