"""A search space applied to one data set: which settings are open to the search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from autobayes.data.dataset import Dataset
from autobayes.data.measurements import Modality
from autobayes.data.targets import UNKNOWN
from autobayes.errors import Fault, InputError, listing
from autobayes.graphs.bayesian import Variables
from autobayes.graphs.blueprint import Design
from autobayes.graphs.genome import Genome
from autobayes.graphs.named import parse_design
from autobayes.nets.encoders import ENCODERS, FixedEncoder
from autobayes.nets.front_ends import ADAPTERS, FRONT_ENDS
from autobayes.nets.spec import Shapes
from autobayes.plugin import Choice
from autobayes.search.hyperparameters import Point, checked, declared, flattened, matching, plugin_kinds, restricted
from autobayes.search.points import POINTS
from autobayes.search.space import Space
from autobayes.training.views import View

MOST_NODES = 128
_CONDITIONS = {"table", "signal", "image", "adapt", "unlabelled"}


@dataclass(frozen=True)
class Traits:
    """All that defaults may know of the data and the hardware."""

    modality: Modality
    shapes: Shapes
    labelled_rows: int
    has_unlabelled_rows: bool
    rate: float | None = None
    gpu_bytes: int = 0
    """The memory that one trial has on its GPU, if it has one."""

    @classmethod
    def of(cls, data: Dataset, shapes: Shapes, gpu_bytes: int = 0) -> "Traits":
        labelled = int((data.y != UNKNOWN).sum())
        return cls(data.schema.modality, shapes, labelled, labelled < len(data.y), data.schema.rate, gpu_bytes)


class Domain:
    def __init__(self, space: Space, traits: Traits, *, adaptive: bool = False) -> None:
        """In an `adaptive` domain every candidate adapts to its group, and in any other none does."""
        self.space, self.traits, self.adaptive = space, traits, adaptive
        self.variables = Variables(len(traits.shapes.nuisances), space.latents, len(traits.shapes.parts) or 1)
        if len(self.variables.nodes) > MOST_NODES:
            raise InputError(f"The graphs would have {len(self.variables.nodes)} nodes; the limit is {MOST_NODES}.")
        self.genome = Genome(self.variables, space.orders)
        self._shapes: dict[str, tuple[Shapes, Fault | None]] = {}
        self._declared = declared()
        self.limits = {
            name: restricted(self._declared, name, given)
            for pattern, given in flattened(space.settings)
            for name in matching(self._declared, pattern)
        }
        if tuned := dict.fromkeys(name.split(".")[1] for name in self.limits if name.startswith("optimizer.")):
            self.limits.setdefault("optimizer", Choice(*tuned))  # Or another optimiser would slip past those limits.
        self.open = self._declared | self.limits
        self._suit_to_data()
        self._drop_solved(self._limits_rule_out_solving())
        self.allowed = dict(self.open)
        """What a portfolio may name, which is more than the sampler draws from."""
        self._keep_back()
        self._drop_solved(space.graphs != "all" and "A" not in space.graphs)
        self.portfolio = [point for point in map(self._opening, space.portfolio) if point]
        self.promised = 1
        """The trials that a list of graphs is owed. None of them may use up the others' time."""
        if space.graphs == "all":
            self.open |= self.genome.genes
        else:
            self._check_trainable(space.graphs)
            self.open["graph"] = Choice(*space.graphs)
            self.portfolio = [point for point in self.portfolio if point["graph"] in ("A", *space.graphs)]
            latents = self.limits.get("latent")
            forms = [{"latent": kind} for kind in latents.values] if isinstance(latents, Choice) else [{}]
            self.portfolio += filter(None, (self._opening({"graph": g} | form) for form in forms for g in space.graphs))
            self.promised = len(forms) * len(space.graphs)

    def design(self, name: str) -> Design:
        return parse_design(POINTS[name][0] if name in POINTS else name, self.variables)

    def shapes_of(self, view: View) -> tuple[Shapes, Fault | None]:
        """With what went wrong, if a plugin raised. The trials of that view then fail, and no others."""
        key, raw = view.model_dump_json(), self.traits.shapes
        if key not in self._shapes:
            try:
                self._shapes[key] = view.shapes(raw) if str(view) else raw, None
            except Exception as error:
                self._shapes[key] = raw, Fault.of(error)
        return self._shapes[key]

    def _opening(self, entry: Mapping[str, Any]) -> Point | None:
        """A portfolio entry, checked; or None if its `when` does not hold here."""
        values = dict(flattened(entry))
        graph, when = str(values.pop("graph", "A")), values.pop("when", [])
        conditions = set(map(str, when if isinstance(when, list) else [when]))
        if conditions - _CONDITIONS:
            raise InputError(f"`when` cannot be {when!r}. Use any of: {', '.join(sorted(_CONDITIONS))}.")
        self.design(graph)
        point: Point = {"graph": graph} | {name: checked(self._declared, name, value) for name, value in values.items()}
        holds = {self.traits.modality: True, "adapt": self.adaptive, "unlabelled": self.traits.has_unlabelled_rows}
        return point if all(map(holds.get, conditions)) else None

    def _suit_to_data(self) -> None:
        modality, row = self.traits.modality, self.traits.shapes.row

        def keep(name: str, suits: Callable[[str], bool]) -> None:
            choice = self.open[name]
            assert isinstance(choice, Choice)
            kept = [value for value in choice.values if value == "none" or suits(str(value))]
            self.open[name] = Choice(*(kept or ["none"]))

        for name in ("front_end", "second_front_end"):
            keep(name, lambda value: modality in FRONT_ENDS.get(value).modalities and FRONT_ENDS.get(value).suits(row))
        keep("alignment", lambda value: modality in ADAPTERS.get(value).modalities)
        keep("encoder", lambda value: bool({modality, self.read_as(value)} & set(ENCODERS.get(value).modalities)))
        keep("encoder", lambda value: modality == "table" or ENCODERS.get(value).continuous)
        if "none" in self.open["encoder"]:
            raise InputError(f"None of the space's encoders reads a {modality}.")

    def _check_trainable(self, graphs: list[str]) -> None:
        encoders = self.open["encoder"]
        assert isinstance(encoders, Choice)
        others = [graph for graph in graphs if not self.design(graph).blueprint.is_plain]
        if others and all(issubclass(ENCODERS.get(str(name)), FixedEncoder) for name in encoders.values):
            raise InputError(f"Only model A can use {encoders}. Add an encoder such as dense for {listing(others)}.")

    def _limits_rule_out_solving(self) -> bool:
        """A solved model has no hidden layer, optimiser or augmentation."""
        forced = (False not in h for name, h in self.limits.items() if name.rpartition(".")[0] == "augmentation")
        return "optimizer" in self.limits or 0 not in self.open["depth"] or any(forced)

    def _drop_solved(self, drop: bool) -> None:
        if drop and "solver" not in self.limits:
            self.open["solver"] = Choice("none")
        if drop and "encoder" not in self.limits and isinstance(encoders := self.open["encoder"], Choice):
            trained = (name for name in encoders.values if not issubclass(ENCODERS.get(str(name)), FixedEncoder))
            self.open["encoder"] = Choice(*trained)

    def _keep_back(self) -> None:
        for kind, plugins in plugin_kinds().items():
            for name in (name for name, plugin in plugins.items() if plugin.on_request):
                setting, value = (f"{kind}.{name}", True) if kind == "augmentation" else (kind, name)
                if setting not in self.limits and isinstance(choice := self.open[setting], Choice):
                    self.open[setting] = Choice(*(other for other in choice.values if other != value))

    def read_as(self, encoder: str) -> Modality:
        """What an encoder is given: the front ends' features, if there are any and it can read a table."""
        has_front_end = self.open["front_end"].default != "none"
        return "table" if has_front_end and "table" in ENCODERS.get(encoder).modalities else self.traits.modality
