"""Progress on standard error: a live bar in a terminal, and plain lines anywhere else."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from autobayes.cli.common import STANDARD_ERROR
from autobayes.store.records import Trial, ranked


@contextmanager
def show_progress(budget: float, trials: int | None, started: float) -> Iterator[Callable[[Trial], None]]:
    """Yields the function to call with each trial that ends."""
    console = STANDARD_ERROR
    best: list[Trial] = []
    origin, done = started, 0

    def on_trial(trial: Trial) -> None:
        nonlocal origin, done
        origin, done = time.monotonic() - trial.elapsed, max(done, trial.id + 1)
        best[:] = ranked([*best, trial])[:1]

    def status() -> Table:
        elapsed = time.monotonic() - origin
        leader = "training model A"
        if best and best[0].shown:
            leader = f"best {best[0].outcome}: {best[0].title}"
        line = Table.grid(padding=(0, 2))
        line.add_row(
            ProgressBar(1, max(elapsed / budget, done / (trials or math.inf)), width=24),
            f"{elapsed:.0f} of {budget:.0f} s",
            Text(leader),
        )
        return line

    live = Live(console=console, get_renderable=status, refresh_per_second=2, transient=True, redirect_stdout=False)
    try:
        if console.is_terminal:
            live.start()
        yield on_trial
    finally:
        live.stop()
