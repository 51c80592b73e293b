"""What a learner is told of its trial: the seed, the time, and whether to go on."""

import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray
from torch import Tensor

from autobayes.features.cache import Pace
from autobayes.training.schedule import Cancelled, Schedule, Starved
from autobayes.training.trainer import Training

if TYPE_CHECKING:
    from autobayes.learners.models import FoldModels

_FEWEST_STEPS = 20
_STARVED_SHARE, _ENOUGH_STEPS = 0.05, 50
_SHARE_OF_A_PIECE = 0.7


@dataclass
class FitLog:
    """What happened while a trial was fitted."""

    steps: list[int] = field(default_factory=list)
    """Taken by each run of the trainer."""
    starved: bool = False
    diverged: int = 0
    curve: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Fitting:
    """Times are on the clock of `time.monotonic`."""

    seed: int
    deadline: float = math.inf
    """For training by steps, which can be cut short."""
    limit: float = math.inf
    """For work that is of no use unless it is finished."""
    must_finish: bool = False
    most_steps: int | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    device: str = "cpu"
    labels: NDArray[Any] | None = None
    """Of the rows that `Learner.fit` is given, exactly as the user has them."""
    predicted_rows: float = 0
    """For each fold, once it is fitted. Time must be left for them."""
    watch: Callable[["FoldModels"], None] | None = None
    """Takes a point of the learning curve from the first fold's model. It raises to give up."""
    record: FitLog = field(default_factory=FitLog)
    once: Callable[[Hashable, Callable[[], Tensor]], Tensor] = lambda key, compute: compute()
    """Keeps a costly tensor under a key, for the other trials that read these rows through the same front ends."""

    def share(self, of_time_left: float) -> "Fitting":
        now = time.monotonic()
        return replace(self, deadline=now + (self.deadline - now) * of_time_left)

    def pace(self) -> Pace:
        """For a piece of work that begins now. It is given up once its speed shows that time will run out."""
        start = time.monotonic()
        seconds = _SHARE_OF_A_PIECE * (self.limit - start)

        def pace(done: float) -> None:
            if self.stop.is_set():
                raise Cancelled
            if not self.must_finish and time.monotonic() - start > seconds * min(1, done + 0.1):
                raise Starved("it would not be ready in time")

        return pace

    @contextmanager
    def schedule(self, training: Training) -> Iterator[Schedule]:
        """For one run of the trainer, which is given up if it has time for too few of its steps."""
        planned = min(training.steps, self.most_steps or training.steps)
        spare = self.predicted_rows / training.batch_size / 2  # Predicting a row costs about half as much.
        yield (schedule := Schedule(planned, self.deadline, spare, _FEWEST_STEPS * self.must_finish, self.stop))
        self.record.steps.append(schedule.taken)
        if schedule.taken < min(planned, max(_FEWEST_STEPS + 1, min(_ENOUGH_STEPS, round(_STARVED_SHARE * planned)))):
            self.record.starved = True
            if not self.must_finish:
                raise Starved(f"it had time for only {schedule.taken} of its {planned} steps")


class Diverged(ArithmeticError):
    pass
