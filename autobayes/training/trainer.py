"""The one training loop."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from pydantic import Field
from torch import nn

from autobayes.data.rows import Rows
from autobayes.plugin import Component
from autobayes.settings import Settings
from autobayes.tensors.hardware import fast_precision
from autobayes.tensors.state import State
from autobayes.training.batches import Feed, batches
from autobayes.training.optimizers import OPTIMIZERS, Session
from autobayes.training.population import Population
from autobayes.training.schedule import Schedule, censor_ramp, learning_rate_factor

SPREAD = "spread."
"""Before a weight's name, it names that weight's posterior standard deviations."""
CHECKPOINTS = (0.2, 0.4, 0.6, 0.8)
_AVERAGE_EVERY = 4


class Training(Settings, frozen=True):
    optimizer: Component = Component("adamw")
    steps: int = Field(default=500, ge=1)
    batch_size: int = Field(default=128, ge=2, le=2**16)
    """Labelled rows in a batch."""
    unlabelled: float = Field(default=0.0, ge=0, le=64)
    """Unlabelled rows in a batch, for each labelled one."""
    averaging: float = Field(default=0.3, ge=0, le=1)
    """The final share of training over which weights are averaged."""
    replicas: int = Field(default=1, ge=1, le=256)
    """Networks for each fold. They differ in their seed and the scale of their loss weights."""


def train(
    networks: Sequence[nn.Module],
    feeds: Sequence[Feed],
    rows: Rows,
    settings: Training,
    schedule: Schedule,
    noise_seed: int,
    watch: Callable[[State], None] | None = None,
    *,
    convolutional: bool = False,
) -> State:
    """Train each network on its feed, all in one pass, and return their averaged inference weights and any posterior.

    A network's forward pass is its loss, as in `Network`, and its submodule `inference` is what is kept of it.
    They share nothing but noise, so each ends as it would alone, and one that diverges harms no other.
    """
    device = rows.device
    for network in networks:
        network.to(device)
        if convolutional:
            network.to(memory_format=torch.channels_last)
    population = Population(networks)
    generator = torch.Generator(device).manual_seed(noise_seed)
    plugin = OPTIMIZERS.create(settings.optimizer)
    plugin.session = Session(population, torch.tensor([len(feed.labelled) for feed in feeds], device=device), generator)
    optimizer = plugin.build(population.parameters)
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    incomplete = bool((rows.stratum < 0).any() or (rows.nuisance_strata < 0).any())
    stream = batches(rows, feeds, settings.batch_size, round(settings.unlabelled * settings.batch_size))

    def closure() -> float:
        for parameter in population.parameters:
            parameter.grad = None
        with fast_precision(device, enabled=convolutional):
            losses = population(batch, ramp=censor_ramp(progress), incomplete=incomplete, generator=generator)
        losses.sum().backward()
        return 0.0  # Reading the loss would make a GPU wait at every step.

    live = partial(population.state, "inference.")
    average = _Average(live)
    checkpoints = list(CHECKPOINTS)
    for progress in schedule:
        batch, plugin.session.progress = next(stream), progress
        for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak * learning_rate_factor(progress)
        optimizer.step(closure)
        if progress > 1 - settings.averaging and schedule.taken % _AVERAGE_EVERY == 0:
            average.add()
        if watch and checkpoints and progress >= checkpoints[0]:
            checkpoints.pop(0)
            watch(live())
    average.add()
    spreads = population.state("inference.", dict(zip(population.names, plugin.posterior() or (), strict=False)))
    return average.state | {SPREAD + name: spread for name, spread in spreads.items()}


class _Average:
    """The running mean of a state that is being trained."""

    def __init__(self, live: Callable[[], State]) -> None:
        """It is read afresh each time, since a module may put new data into a weight to constrain it."""
        self.live, self.state, self.count = live, {name: tensor.clone() for name, tensor in live().items()}, 0

    def add(self) -> None:
        self.count += 1
        for name, tensor in self.live().items():
            if tensor.is_floating_point():
                self.state[name].lerp_(tensor, 1 / self.count)


def fitted_to(training: Training, feeds: list[Feed]) -> Training:
    """No batch is larger than a fold's rows, and none asks for unlabelled rows that a fold lacks."""
    fewest = min(len(feed.labelled) for feed in feeds)
    unlabelled = training.unlabelled if all(len(feed.unlabelled) for feed in feeds) else 0
    return training.model_copy(
        update={"batch_size": max(2, min(training.batch_size, fewest)), "unlabelled": unlabelled}
    )
