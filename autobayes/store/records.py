"""A trial as it is stored."""

from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel

from autobayes.plugin import Value

Stage = Literal["full", "screen", "random"]
"""A screening trial trains only heads, on another trial's features, and never enters the ensemble.

"random" marks the one repeat of model A on a random split. It is no part of the search, and is listed nowhere.
"""


class Trial(BaseModel, frozen=True):
    id: int
    graph: str
    stage: Stage
    status: Literal["finished", "stopped", "failed"]
    """A stopped trial was ended early for being weak, or for want of time."""
    baseline: bool
    """Whether it is model A with no use of the nuisance."""
    view: str = ""
    """Its front ends and adapters."""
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
    accuracy: float | None = None
    score: float | None = None
    block_losses: tuple[float, ...] = ()
    measurements: dict[str, Any] = {}
    error: str | None = None

    @property
    def title(self) -> str:
        """The graph, and what sets this trial's input apart."""
        uses_groups = self.graph == "A" and not (self.baseline or self.adaptive)
        kinds = [str(self.settings.get(name, "")) for name in ("encoder", "solver", "scaling")]
        unusual = [kind for kind in kinds if kind not in ("dense", "none", "standard")]
        return "  ".join(filter(None, (self.graph, self.view, *unusual, "group augmentation" * uses_groups)))

    @property
    def family(self) -> tuple[object, ...]:
        return self.view, *map(self.settings.get, ("encoder", "depth", "scaling"))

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
