"""The one training loop."""

from collections.abc import Callable, Sequence

import torch
from pydantic import Field

from autobayes.nets.network import Batch, Network
from autobayes.nets.spec import Settings
from autobayes.plugin import Component
from autobayes.training.batches import Feed, batches
from autobayes.training.committee import SPREAD
from autobayes.training.hardware import fast_precision
from autobayes.training.optimizers import OPTIMIZERS, Session
from autobayes.training.population import Population, State
from autobayes.training.schedule import Schedule, censor_ramp, learning_rate_factor

CHECKPOINTS = (0.2, 0.4, 0.6, 0.8)
_AVERAGE_EVERY = 4


class Training(Settings, frozen=True):
    optimizer: Component = Component("adamw")
    solver: Component | None = None
    steps: int = Field(default=500, ge=0)
    """With none, the network is solved, and the settings below play no part."""
    batch_size: int = Field(default=128, ge=2, le=2**16)
    """Labelled rows in a batch."""
    unlabelled: float = Field(default=0.0, ge=0, le=64)
    """Unlabelled rows in a batch, for each labelled one."""
    averaging: float = Field(default=0.3, ge=0, le=1)
    """The final share of training over which weights are averaged."""
    replicas: int = Field(default=1, ge=1, le=256)
    """Networks for each fold. They differ in their seed and the scale of their loss weights."""


def train(
    networks: Sequence[Network],
    feeds: Sequence[Feed],
    rows: Batch,
    settings: Training,
    schedule: Schedule,
    noise_seed: int,
    watch: Callable[[State], None] | None = None,
) -> State:
    """Train each network on its feed, all in one pass, and return their averaged inference weights and any posterior.

    Members share nothing but noise, so each ends as it would alone, and one that diverges harms no other.
    """
    device = rows.x.device
    convolutional = any(encoder.convolutional for encoder in networks[0].inference.all_encoders.values())
    for network in networks:
        network.to(device)
        if convolutional:
            network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    population = Population(networks)
    generator = torch.Generator(device).manual_seed(noise_seed)
    plugin = OPTIMIZERS.create(settings.optimizer)
    plugin.session = Session(population, torch.tensor([len(feed.labelled) for feed in feeds], device=device), generator)
    optimizer = plugin.build(population.parameters)
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    incomplete = bool((rows.codes < 0).any())
    stream = batches(rows, feeds, settings.batch_size, round(settings.unlabelled * settings.batch_size))

    def closure() -> float:
        for parameter in population.parameters:
            parameter.grad = None
        with fast_precision(device, enabled=convolutional):
            losses = population(batch, ramp=censor_ramp(progress), incomplete=incomplete, generator=generator)
        losses.sum().backward()
        return 0.0  # Reading the loss would make a GPU wait at every step.

    live = population.state("inference.")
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
            watch(live)
    average.add()
    spreads = population.state("inference.", dict(zip(population.names, plugin.posterior() or (), strict=False)))
    return average.state | {SPREAD + name: spread for name, spread in spreads.items()}


class _Average:
    """The running mean of a state that is being trained in place."""

    def __init__(self, live: State) -> None:
        self.state = {name: tensor.clone() for name, tensor in live.items()}
        self.pairs = [(self.state[name], tensor) for name, tensor in live.items() if tensor.is_floating_point()]
        self.count = 0

    def add(self) -> None:
        self.count += 1
        for mean, tensor in self.pairs:
            mean.lerp_(tensor, 1 / self.count)
