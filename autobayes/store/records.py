"""A trial as it is stored."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any, Literal

from autobayes.named_scores import NamedScores
from autobayes.plugin import Value

Stage = Literal["full", "screen", "random"]
"""A screening trial trains only heads, on another trial's features, and never enters the ensemble.

"random" marks the one repeat of model A on a random split. It is no part of the search, and is listed nowhere.
"""


class Trial(NamedScores, frozen=True):
    id: int
    graph: str
    stage: Stage
    status: Literal["finished", "stopped", "failed"]
    """A stopped trial was ended early for being weak, or for want of time."""
    baseline: bool
    """Whether it is model A with no use of the nuisance."""
    view: str = ""
    """Its front ends and adapters."""
    model: str = ""
    """What sets its learner apart."""
    adaptive: bool = False
    settings: dict[str, Value]
    """Its point in the search space."""
    recipe: dict[str, Any]
    seed: int
    worker: str = ""
    seconds: float
    elapsed: float
    """How much of the run's budget was spent when it ended."""
    budget: float = 0
    scores: dict[str, float | None] = {}
    """By the task's headline metric, and by the search's own if that is another."""
    shown: dict[str, str] = {}
    """The same as text, under the metrics' titles."""
    score: float | None = None
    """By the search's metric."""
    block_losses: tuple[float, ...] = ()
    measurements: dict[str, Any] = {}
    error: str | None = None

    def by_name(self) -> Mapping[str, float | None]:
        return self.scores

    @property
    def headline(self) -> float | None:
        return next(iter(self.scores.values()), None)

    @property
    def outcome(self) -> str:
        return ", ".join(map(" ".join, self.shown.items())) or f"{self.status}: {self.error}"

    @property
    def title(self) -> str:
        """The graph, and what sets this trial's input apart."""
        uses_groups = self.graph == "A" and not (self.baseline or self.adaptive)
        return "  ".join(filter(None, (self.graph, self.view, self.model, "group augmentation" * uses_groups)))

    @property
    def family(self) -> tuple[object, ...]:
        return self.view, *map(self.settings.get, ("learner", "encoder", "depth", "scaling"))

    @property
    def leakage(self) -> tuple[float, float] | None:
        """A probe's accuracy at the held-out nuisance, in the latent that hides it best, and chance."""
        probes = self.measurements.get("leakage", [])
        first = [(probe["accuracy"], probe["chance"]) for probe in probes if probe["nuisance"] == probes[0]["nuisance"]]
        return min(first, default=None)

    @property
    def starved(self) -> bool:
        """Whether it had too little time to say anything of its settings."""
        return bool(self.measurements.get("starved"))

    def deserves_retry(self, budget: float) -> bool:
        return self.starved and self.budget < budget

    @property
    def loss(self) -> float:
        """What the search minimises."""
        return fmean(self.block_losses) if self.block_losses else float("inf")


def ranked(trials: list[Trial]) -> list[Trial]:
    """Best first, with screening trials after the full ones and failures last."""
    return sorted(trials, key=lambda t: (t.status != "finished", t.stage == "screen", t.loss, t.id))
