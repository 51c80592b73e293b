"""Train a backbone's last blocks, under a linear layer that is first fitted to them frozen (Kumar et al. 2022)."""

from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor, nn

from autobayes.data.rows import Batch
from autobayes.features.backbone import last_blocks
from autobayes.graphs.blueprint import Design
from autobayes.learners.choices import Choices, Chosen, DataProfile
from autobayes.learners.fitting import Fitting
from autobayes.learners.learner import Learner
from autobayes.learners.models import Member, ParametricMember
from autobayes.plugin import Range
from autobayes.settings import Settings, searched
from autobayes.tasks.head import Head
from autobayes.tensors.noise import initialising
from autobayes.tensors.state import State
from autobayes.training.schedule import learning_rate_factor
from autobayes.training.trainer import Training

_BLOCKS, _BATCH, _MOST_CELLS = 2, 32, 2**27
_PROBING_STEPS, _PROBING_RATE, _PROBING_DECAY, _SMOOTHING = 200, 0.003, 0.5, 0.1


class FineTuningSettings(Settings, frozen=True):
    model: str = ""
    """The backbone's key."""
    learning_rate: float = searched(Range(2e-6, 1e-4, 1e-5, log=True))
    epochs: int = searched(Range(1, 10, 3))


class _Tail(nn.Module):
    def __init__(self, model: str, width: int, parameters: int) -> None:
        super().__init__()
        self.blocks = last_blocks(model, _BLOCKS)
        with initialising(0):
            self.last = nn.Linear(width, parameters)

    def features(self, x: Tensor) -> Tensor:
        tokens: Tensor = self.blocks(x.mT)
        return tokens[:, 0]

    def forward(self, x: Tensor) -> Tensor:
        parameters: Tensor = self.last(self.features(x))
        return parameters


class _Tuned(ParametricMember):
    def __init__(self, state: State, head: Head, tail: _Tail) -> None:
        super().__init__(state, head)
        tail.load_state_dict(state)
        self.tail = tail.eval().requires_grad_(False)

    def parameters(self, x: Tensor) -> Tensor:
        parameters: Tensor = self.tail(x)
        return parameters


class FineTuning(Learner):
    settings_type = FineTuningSettings
    modalities = ("image",)
    scaled = False
    on_request = True
    settings: FineTuningSettings

    @classmethod
    def suits(cls, profile: DataProfile) -> bool:
        return profile.backbone is not None and profile.backbone.can_tune

    @classmethod
    def choose(cls, choices: Choices, design: Design) -> Chosen:
        plain = choices.preprocessing("table")
        (frozen,) = plain.front_ends
        tokens = replace(frozen, options=frozen.options | {"blocks": _BLOCKS})
        settings = FineTuningSettings.model_validate(
            choices.component("learner").options | {"model": frozen.options["model"]}
        )
        return Chosen(settings, plain.model_copy(update={"front_ends": (tokens,)}), design)

    @property
    def learns_features(self) -> bool:
        return True

    @property
    def most_rows(self) -> int:
        return _MOST_CELLS // self.width

    def _tail(self) -> _Tail:
        return _Tail(self.settings.model, self.shapes.row[0], self.task.head.node.n_parameters)

    @torch.enable_grad()
    def fit(self, rows: Batch, fitting: Fitting) -> Member:
        tail, head, labels = self._tail().to(fitting.device), self.task.head, rows.label.to(fitting.device)
        with torch.no_grad():
            frozen = torch.cat([tail.features(x.to(fitting.device)) for x in rows.x.split(_BATCH)])
        optimizer = torch.optim.AdamW(tail.last.parameters(), _PROBING_RATE, weight_decay=_PROBING_DECAY)
        for _ in range(_PROBING_STEPS):
            optimizer.zero_grad()
            head.loss(tail.last(frozen), labels, _SMOOTHING).mean().backward()
            optimizer.step()

        generator = torch.Generator().manual_seed(fitting.seed)
        epochs = (torch.randperm(len(labels), generator=generator).split(_BATCH) for _ in range(self.settings.epochs))
        batches, optimizer = list(chain(*epochs)), torch.optim.AdamW(tail.requires_grad_().parameters(), 0.0)
        with fitting.schedule(Training(steps=len(batches), batch_size=_BATCH)) as schedule:
            for progress, batch in zip(schedule, batches * 2, strict=False):
                optimizer.param_groups[0]["lr"] = self.settings.learning_rate * learning_rate_factor(progress)
                optimizer.zero_grad()
                head.loss(tail(rows.x[batch].to(fitting.device)), labels[batch], _SMOOTHING).mean().backward()
                optimizer.step()
        return self.load({name: (t.half() if t.ndim > 1 else t).cpu() for name, t in tail.state_dict().items()})

    def load(self, state: State) -> Member:
        return _Tuned(state, self.task.head, self._tail())
