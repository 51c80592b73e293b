"""A search space applied to one data set: which settings are open to the search."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from autobayes.data.measurements import Modality
from autobayes.data.rows import Shapes
from autobayes.errors import Fault, InputError, listing
from autobayes.features.front_ends import ADAPTERS, FRONT_ENDS
from autobayes.features.preprocessing import Preprocessing
from autobayes.graphs.bayesian import Variables
from autobayes.graphs.blueprint import Design
from autobayes.graphs.genome import Genome
from autobayes.graphs.named import parse_design
from autobayes.learners.choices import DataProfile, named
from autobayes.learners.learner import LEARNERS
from autobayes.learners.own.members import OwnModel
from autobayes.nets.encoders import ENCODERS
from autobayes.plugin import Choice, Hyperparameter, Plugin, Value
from autobayes.search.hyperparameters import (
    Point,
    checked,
    declared,
    flattened,
    matching,
    plugin_kinds,
    restricted,
    with_learners_named,
)
from autobayes.search.points import POINTS
from autobayes.search.space import Space
from autobayes.tasks.task import TASKS

MOST_NODES = 128
_CONDITIONS = {"table", "signal", "image", "adapt", "unlabelled", "backbone", "time_to_tune", "gaps", "many_channels"}
_MANY_CHANNELS = 17


class ResolvedSpace:
    def __init__(
        self, space: Space, profile: DataProfile, *, adaptive: bool = False, own: Sequence[OwnModel] = ()
    ) -> None:
        """In an `adaptive` space every candidate adapts to its group, and in any other none does."""
        self.space, self.profile, self.adaptive = space, profile, adaptive
        self.variables = Variables(len(profile.shapes.nuisances), space.latents, len(profile.shapes.parts) or 1)
        if len(self.variables.nodes) > MOST_NODES:
            raise InputError(f"The graphs would have {len(self.variables.nodes)} nodes; the limit is {MOST_NODES}.")
        self.genome = Genome(self.variables, space.orders)
        self._shapes: dict[str, tuple[Shapes, Fault | None]] = {}
        self._declared = declared()
        self.limits = {
            name: restricted(self._declared, name, given)
            for pattern, given in with_learners_named(dict(flattened(space.settings))).items()
            for name in matching(self._declared, pattern)
        }
        if tuned := dict.fromkeys(name.split(".")[1] for name in self.limits if name.startswith("optimizer.")):
            self.limits.setdefault("optimizer", Choice(*tuned))  # Or another optimiser would slip past those limits.
        self.open = self._declared | self.limits
        self._suit_to_data()
        self._choose_learners()
        self.allowed = dict(self.open)
        """What a portfolio may name, which is more than the sampler draws from."""
        self._keep_back()
        if space.graphs != "all" and "A" not in space.graphs and "learner" not in self.limits:
            self._keep("learner", lambda name: LEARNERS.get(name).compiles_graphs)
        self.own = [{"graph": "A"} | model.point for model in own if not adaptive]
        """The trials of the user's own models."""
        self.portfolio = [point for point in map(self.opening, space.portfolio) if point]
        self._admit(own)
        self.promised = 1
        """The trials that a list of graphs is owed. None of them may use up the others' time."""
        if space.graphs == "all":
            self.open |= self.genome.genes
        else:
            self._check_compilable(space.graphs)
            self.open["graph"] = Choice(*space.graphs)
            self.portfolio = [point for point in self.portfolio if point["graph"] in ("A", *space.graphs)]
            latents = self.limits.get("latent")
            forms = [{"latent": kind} for kind in latents.values] if isinstance(latents, Choice) else [{}]
            self.portfolio += filter(None, (self.opening({"graph": g} | form) for form in forms for g in space.graphs))
            self.promised = len(forms) * len(space.graphs)

    def design(self, name: str) -> Design:
        return parse_design(POINTS[name][0] if name in POINTS else name, self.variables)

    def values(self, name: str) -> tuple[str, ...]:
        """The plugins that a portfolio may name."""
        return tuple(named(self.allowed, name))

    def read_as(self, modalities: Collection[Modality]) -> Modality:
        return "table" if self._has_front_ends and "table" in modalities else self.profile.modality

    def shapes_of(self, preprocessing: Preprocessing) -> tuple[Shapes, Fault | None]:
        """With what went wrong, if a plugin raised. The trials with those steps then fail, and no others."""
        key, raw = preprocessing.model_dump_json(), self.profile.shapes
        if key not in self._shapes:
            try:
                self._shapes[key] = preprocessing.shapes(raw) if str(preprocessing) else raw, None
            except Exception as error:
                self._shapes[key] = raw, Fault.of(error)
        return self._shapes[key]

    @property
    def _has_front_ends(self) -> bool:
        return self.open["front_end"].default != "none" or self.profile.backbone is not None

    def opening(self, entry: Mapping[str, Any]) -> Point | None:
        """A portfolio entry, checked; or None if its `when` does not hold here."""
        values = with_learners_named(dict(flattened(entry)))
        graph, when = str(values.pop("graph", "A")), values.pop("when", [])
        conditions = set(map(str, when if isinstance(when, list) else [when]))
        if conditions - (known := {*_CONDITIONS, *TASKS.available()}):
            raise InputError(f"`when` cannot be {when!r}. Use any of: {', '.join(sorted(known))}.")
        self.design(graph)
        point: Point = {"graph": graph} | {name: checked(self._declared, name, value) for name, value in values.items()}
        backbone = self.profile.backbone
        holds = {"table" if backbone else self.profile.modality: True, "backbone": backbone is not None}
        holds |= {"adapt": self.adaptive, "unlabelled": self.profile.has_unlabelled_rows}
        holds["many_channels"] = self.profile.modality == "signal" and self.profile.shapes.row[0] >= _MANY_CHANNELS
        holds["gaps"] = bool(self.profile.gaps)
        holds["time_to_tune"] = backbone is not None and backbone.can_tune and not self.adaptive
        holds |= {name: self.profile.task.is_kind_of(name) for name in conditions - _CONDITIONS}
        return point if all(map(holds.get, conditions)) and not self._needs_another_learner(point) else None

    def _needs_another_learner(self, point: Point) -> bool:
        """Where its learner is ruled out, an entry goes to the default one, unless it was written for the first."""
        if (name := point.get("learner")) is None or name in self.values("learner"):
            return False
        return not LEARNERS.get(str(name)).suits(self.profile) or any(
            key.startswith(f"learner.{name}.") for key in point
        )

    def _keep(self, name: str, suits: Callable[[str], bool]) -> None:
        self.open[name] = Choice(
            *([value for value in named(self.open, name) if value == "none" or suits(value)] or ["none"])
        )

    def _suit_to_data(self) -> None:
        modality, row, task = self.profile.modality, self.profile.shapes.row, self.profile.task
        for name, plugins in _choices_of_plugins().items():
            if name in self.open:
                self._keep(name, {value for value, plugin in plugins.items() if plugin.serves(type(task))}.__contains__)
        for name in ("front_end", "second_front_end"):
            self._keep(
                name, lambda value: modality in FRONT_ENDS.get(value).modalities and FRONT_ENDS.get(value).suits(row)
            )
        self._keep("alignment", lambda value: modality in ADAPTERS.get(value).modalities)
        self._keep("encoder", lambda value: self.read_as(able := ENCODERS.get(value).modalities) in able)
        if self.profile.backbone and "encoder" not in self.limits:
            self._keep("encoder", lambda value: "table" in ENCODERS.get(value).modalities)
        if "none" in self.open["encoder"]:
            raise InputError(f"None of the space's encoders reads a {modality}.")

    def _choose_learners(self) -> None:
        """Those that suit the data and the limits. One that the limits call for becomes the default."""
        modality, limits = self.profile.modality, {name: self.open[name] for name in self.limits}
        self._keep("learner", lambda name: LEARNERS.get(name).reads(modality, has_front_ends=self._has_front_ends))
        self._keep("learner", lambda name: LEARNERS.get(name).suits(self.profile))
        if "learner" not in limits:
            self._keep("learner", lambda name: LEARNERS.get(name).honours(limits))
        if "none" in self.open["learner"]:
            raise InputError(f"None of the space's learners serves {self.profile.task.name()} on a {modality}.")
        if "learner" not in limits:
            learners = sorted(
                named(self.open, "learner"), key=lambda name: not LEARNERS.get(name).is_called_for(limits)
            )
            self.open["learner"] = Choice(*learners)

    def _admit(self, own: Sequence[OwnModel]) -> None:
        """Whatever the limits. A module also opens as an encoder, and is searched as one where encoders are free."""

        def extend(settings: dict[str, Hyperparameter], name: str, value: Value) -> None:
            settings[name] = Choice(*dict.fromkeys([*filter(None, named(settings, name)), value]))

        graphs = ["B"] if self.space.graphs == "all" else [graph for graph in self.space.graphs if graph != "A"]
        self.portfolio[:0] = [{"graph": graph} | m.as_encoder for m in own if m.as_encoder for graph in graphs[:1]]
        for name, value in (item for model in own for item in (model.point | model.as_encoder).items()):
            extend(self.allowed, name, value)
        for name, value in (item for model in own for item in model.as_encoder.items()):
            if name not in self.limits:
                extend(self.open, name, value)

    def _check_compilable(self, graphs: list[str]) -> None:
        others = [graph for graph in graphs if not self.design(graph).blueprint.is_plain]
        if others and not any(name != "none" and LEARNERS.get(name).compiles_graphs for name in self.values("learner")):
            culprit = self.limits.get("learner") or self.limits["encoder"]
            raise InputError(
                f"Only model A can use {culprit}. Add the learner network, or the encoder dense, for {listing(others)}."
            )

    def _keep_back(self) -> None:
        for kind, plugins in _choices_of_plugins().items():
            for name in (name for name, plugin in plugins.items() if plugin.on_request):
                setting, value = (f"{kind}.{name}", True) if kind == "augmentation" else (kind, name)
                if setting not in self.limits and isinstance(choice := self.open[setting], Choice):
                    self.open[setting] = Choice(*(other for other in choice.values if other != value))


def _choices_of_plugins() -> dict[str, Mapping[str, type[Plugin]]]:
    return (kinds := plugin_kinds()) | {"second_front_end": kinds["front_end"]}
