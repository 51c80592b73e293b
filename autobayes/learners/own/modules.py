"""A plain torch module, trained as the whole model."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from autobayes.data.rows import Batch, Rows
from autobayes.errors import InputError
from autobayes.features.scalers import Scaler
from autobayes.graphs.blueprint import Design
from autobayes.learners.choices import Choices, Chosen
from autobayes.learners.fitting import Fitting
from autobayes.learners.models import Member, ParametricMember
from autobayes.learners.own.learner import OwnLearner
from autobayes.learners.own.plain import PlainModule, title_of
from autobayes.plugin import Choice, Component, Range, Text
from autobayes.settings import Settings, searched
from autobayes.tasks.head import Head
from autobayes.tensors.noise import initialising
from autobayes.tensors.state import State
from autobayes.training.batches import Feed
from autobayes.training.trainer import Training, fitted_to, train

_FEWEST_STEPS = 300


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
        self.plain = PlainModule(settings.source, shape, head.node.width)
        self.is_one_logit = head.node.discrete and (self.plain.width, head.node.width) == (1, 2)
        if self.plain.width != head.node.width and not self.is_one_logit:
            raise InputError(f"It gives {self.plain.width} numbers a row, where the label needs {head.node.width}.")
        self.rest = nn.Parameter(torch.zeros(1, head.node.n_parameters - head.node.width))

    def forward(self, x: Tensor) -> Tensor:
        own = functional.pad(self.plain(self.scaler(x)), (int(self.is_one_logit), 0))
        return torch.cat([own, self.rest.expand(x.shape[0], -1)], 1)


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


class OwnModule(OwnLearner):
    """The module alone, on standardised channels, by AdamW."""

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
