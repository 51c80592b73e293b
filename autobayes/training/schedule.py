"""How far through training a step is, and the learning rate and censor weight that go with it."""

import math
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

_WARM_UP = 0.1
_CENSOR_RAMP = 0.3


class Cancelled(Exception):
    """The search was told to stop."""


class GivenUp(Exception):
    """The trial was not worth finishing."""


class Starved(GivenUp):
    """The trial had too little time to show what it can do, and may do better under a larger budget."""


@dataclass(frozen=True)
class TimeBudget:
    """The time that a trial may take, and what it must show to keep it."""

    training: float = math.inf
    """Seconds for training."""
    total: float = math.inf
    """Seconds for training and for any front ends that are not cached yet."""
    must_finish: bool = False
    """Whether it is the search's only hope of a result, and so may overrun."""
    floors: tuple[float, ...] = ()
    """The skill that it needs at each point of its learning curve."""


@dataclass
class Schedule:
    """Progress from 0 to 1 in `steps` steps, or in fewer if they would not end by the deadline.

    A run that is cut short still anneals its learning rate, so it ends with a usable model.
    """

    steps: int
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    spare_steps: float = 0
    """Time to leave for the work after training, counted in steps."""
    fewest_steps: int = 0
    stop: threading.Event = field(default_factory=threading.Event)
    taken: int = 0

    def __iter__(self) -> Iterator[float]:
        progress, start = 0.0, time.monotonic()
        left = float(self.steps)
        while left >= 1:
            if self.stop.is_set():
                raise Cancelled
            progress += (1 - progress) / left
            yield progress
            self.taken += 1
            now = time.monotonic()
            left = self.steps - self.taken
            if self.taken <= 2:  # The first steps set up kernels and optimiser state, and say little of speed.
                start = now
            elif now > start:
                affordable = (self.deadline - now) / (now - start) * (self.taken - 2) - self.spare_steps
                left = min(left, max(affordable, self.fewest_steps - self.taken))


def learning_rate_factor(progress: float) -> float:
    """A linear warm-up, then a cosine down to almost zero."""
    if progress < _WARM_UP:
        return progress / _WARM_UP
    return 0.505 + 0.495 * math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))


def censor_ramp(progress: float) -> float:
    """A censor at full weight from the start can diverge."""
    return min(1.0, progress / _CENSOR_RAMP)
