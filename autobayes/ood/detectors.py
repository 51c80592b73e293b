"""The contracts for a detector, and for a step that changes the activations which it reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from autobayes.errors import InputError, listing
from autobayes.ood.activations import Activations
from autobayes.plugin import Choice, Plugin
from autobayes.registry import Registry
from autobayes.tasks.task import Task
from autobayes.tensors.noise import initialising
from autobayes.tensors.state import State, part, prefixed


class Detector(Plugin, ABC):
    """OODScores how unusual a row is. It holds no state of its own: what `fit` returns is saved."""

    reads_earlier_layers: ClassVar[bool] = False
    """These are not kept after a search, so such a detector can only be a run's own."""

    def fit(self, activations: Activations, labels: Tensor) -> State:
        """What to remember of a sample of the model's training rows. For a number, `labels` are its quantile bins."""
        return {}

    @abstractmethod
    def score(self, activations: Activations, state: State) -> Tensor:
        """One number a row, higher for the more unusual, without regard to the other rows."""


class ActivationStep(Plugin, ABC):
    """Comes before any detector, both when that is fitted and when it scores."""

    def fit(self, activations: Activations, labels: Tensor) -> State:
        return {}

    @abstractmethod
    def apply(self, activations: Activations, state: State) -> Activations: ...


DETECTORS: Registry[Detector] = Registry("detector", Detector)
ACTIVATION_STEPS: Registry[ActivationStep] = Registry("activation_step", ActivationStep)
register_detector = DETECTORS.register
register_activation_step = ACTIVATION_STEPS.register


@dataclass(frozen=True)
class Chain:
    """A detector after any steps, as in "react+knn:k=10"."""

    name: str
    steps: tuple[ActivationStep, ...]
    detector: Detector

    @classmethod
    def parse(cls, name: str) -> "Chain":
        *steps, last = name.replace(" ", "").lower().split("+")
        if last.partition(":")[0] in ACTIVATION_STEPS.available():
            raise InputError(f"{last} is a step, which goes before a detector, as in {last}+knn.")
        return cls(name, tuple(_created(ACTIVATION_STEPS.get, step) for step in steps), _created(DETECTORS.get, last))

    @classmethod
    def for_task(cls, name: str | None, task: Task) -> "Chain":
        """By default, the detector of highest priority."""
        serving = DETECTORS.serving(type(task))
        chain = cls.parse(name or next(iter(serving)))
        if not all(plugin.serves(type(task)) for plugin in (*chain.steps, chain.detector)):
            raise InputError(f"{name} is no detector for {task.name()}. Use one of: {', '.join(serving)}.")
        return chain

    def fit(self, activations: Activations, labels: Tensor) -> State:
        states = []
        with initialising(0):
            for step in self.steps:
                states.append(step.fit(activations, labels))
                activations = step.apply(activations, states[-1])
            states.append(self.detector.fit(activations, labels))
        return {name: t.clone() for i, state in enumerate(states) for name, t in prefixed(i, state).items()}

    def score(self, activations: Activations, state: State) -> Tensor:
        for i, step in enumerate(self.steps):
            activations = step.apply(activations, part(state, i))
        return self.detector.score(activations, part(state, len(self.steps))).float()


def _created[P: Plugin](find: Callable[[str], type[P]], text: str) -> P:
    name, *settings = text.split(":")
    plugin, options = find(name), {}
    for option, _, value in (setting.partition("=") for setting in settings):
        if (declared := plugin.hyperparameters.get(option)) is None:
            raise InputError(f"{name} has no option {option!r}. It has: {listing(plugin.hyperparameters) or 'none'}.")
        kind = type(declared.default) if isinstance(declared, Choice) else int if declared.whole else float
        try:
            options[option] = TypeAdapter(kind).validate_python(value)
        except ValidationError:
            options[option] = value
        if options[option] not in declared:
            raise InputError(f"In {text!r}, {option} cannot be {value!r}. It takes: {declared}.")
    return plugin(**options)
