"""From a point of the search space to the recipe of a trial."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from autobayes.data.measurements import Modality
from autobayes.data.rows import Shapes
from autobayes.errors import Fault
from autobayes.features.front_ends import ADAPTERS
from autobayes.features.preprocessing import Preprocessing
from autobayes.graphs.blueprint import Design
from autobayes.graphs.named import name_of
from autobayes.learners.choices import named
from autobayes.learners.learner import LEARNERS, Recipe
from autobayes.plugin import Choice, Component, Hyperparameter, Value
from autobayes.search.hyperparameters import Point, with_learners_named
from autobayes.search.points import POINTS
from autobayes.search.resolved import ResolvedSpace

Suggest = Callable[[str, Hyperparameter], Value]


@dataclass(frozen=True)
class Candidate:
    graph: str
    point: Point
    recipe: Recipe
    model: str = ""
    """What sets its learner apart."""
    is_baseline: bool = False
    """Whether it is model A with no use of the nuisance."""
    is_slow: bool = False
    fault: Fault | None = None
    """Why it cannot be fitted, if that showed while it was drawn."""


def draw(resolved: ResolvedSpace, fixed: Mapping[str, Value], suggest: Suggest | None = None) -> Candidate:
    """Each setting that matters comes from `fixed` if the space allows, else `suggest`, else its default."""
    return _Draw(resolved, with_learners_named(fixed), suggest).candidate()


class _Draw:
    """The `Choices` of one trial, which it records as a point."""

    def __init__(self, resolved: ResolvedSpace, fixed: Mapping[str, Value], suggest: Suggest | None) -> None:
        self.resolved, self.fixed, self.suggest = resolved, fixed, suggest
        self.profile, self.adaptive = resolved.profile, resolved.adaptive
        self.values, self.read_as = resolved.values, resolved.read_as
        self.preferred: Mapping[str, Value] = {}
        self.pinned: Mapping[str, Value] = {}
        self.point: Point = {}

    def candidate(self) -> Candidate:
        design, published = self._design()
        name = self._learner(design)
        if not LEARNERS.get(name).compiles_graphs:
            design, published, self.pinned, self.point = self.resolved.design("A"), None, {}, {"graph": "A"}
        self.point["learner"] = name
        design = replace(design, shared_label=True) if self.profile.shared_label else design
        settings, preprocessing, design = LEARNERS.get(name).choose(self, design)
        shapes, fault = self.resolved.shapes_of(preprocessing)
        recipe = Recipe(
            learner=name,
            settings=settings.model_dump(mode="json"),
            blueprint=design.blueprint,
            shapes=shapes,
            preprocessing=preprocessing,
        )
        learner, graph = recipe.build(self.profile.task), published or name_of(design)
        is_baseline = not (learner.uses_nuisances or preprocessing.is_adaptive)
        return Candidate(graph, self.point, recipe, learner.title, is_baseline, learner.learns_features, fault)

    def _design(self) -> tuple[Design, str | None]:
        """The design, and the name of the published model that it stands for, if any."""
        resolved = self.resolved
        if "graph" not in self.fixed and "graph" not in resolved.open:
            return resolved.genome.express({gene: self.pick(gene) for gene in resolved.genome.genes}), None
        name = self.point["graph"] = str(self.fixed.get("graph") or self.pick("graph"))
        design = resolved.design(name)
        if "graph" not in resolved.open:
            self.point |= resolved.genome.encode(design)
        if name in POINTS:
            self.pinned = POINTS[name][1]
        return design, name if name in POINTS else None

    def _learner(self, design: Design) -> str:
        """The one that the point names or calls for, or is suggested. Otherwise the first that fits the graph."""
        allowed = {name: LEARNERS.get(name) for name in self.values("learner")}
        asked = {name: Choice(value) for name, value in self.fixed.items() if self._allows(name, value)}
        if called := named(asked, "learner") or [name for name, cls in allowed.items() if cls.is_called_for(asked)]:
            return called[0]
        if self.suggest:
            return str(self.pick("learner"))
        able = (name for name, cls in allowed.items() if cls.compiles_graphs or design.blueprint.is_plain)
        return next(able, next(iter(allowed)))

    def pick(self, name: str, among: Sequence[Value] = ()) -> Any:
        if name not in self.point:
            hyperparameter = self.resolved.open[name]
            if name in self.pinned:
                value = self.pinned[name]
            elif name in self.fixed and self._allows(name, self.fixed[name]):
                value = self.fixed[name]
            elif self.suggest:
                value = self.suggest(name, hyperparameter)
            elif name in self.preferred and self.preferred[name] in hyperparameter:
                value = self.preferred[name]
            else:
                value = hyperparameter.default
            self.point[name] = value if not among or value in among else among[0]
        return self.point[name]

    def _allows(self, name: str, value: Value) -> bool:
        """A number may lie outside the range that is searched by default, but not outside a user's limit."""
        allowed = self.resolved.allowed.get(name) or self.resolved.open.get(name)
        return allowed is not None and (value in allowed or not (isinstance(value, str) or self.is_limited(name)))

    def is_limited(self, name: str) -> bool:
        return name in self.resolved.limits

    def prefer(self, defaults: Mapping[str, Value]) -> None:
        self.preferred = defaults

    def options(self, kind: str, name: str) -> dict[str, Value]:
        prefix = f"{kind}.{name}."
        return {o.removeprefix(prefix): self.pick(o) for o in self.resolved.open if o.startswith(prefix)}

    def component(self, kind: str, among: Sequence[Value] = ()) -> Component:
        return Component(name := self.pick(kind, among), self.options(kind, name))

    def _optional(self, kind: str, choice: str | None = None, among: Sequence[Value] = ()) -> Component | None:
        name = self.pick(choice or kind, among)
        return None if name == "none" else Component(name, self.options(kind, name))

    def preprocessing(self, modality: Modality) -> Preprocessing:
        """`modality` is what the model reads."""
        profile, steps = self.profile, dict[str, Any]()
        if modality != profile.modality and profile.backbone:
            steps["front_ends"] = [profile.backbone.front_end]
        elif modality != profile.modality:
            chosen = (self._optional("front_end", choice) for choice in ("front_end", "second_front_end"))
            steps["front_ends"] = sorted({c.name: c for c in chosen if c}.values(), key=lambda c: c.name)
        if profile.gaps and self.pick("missingness"):
            steps["gaps"] = profile.gaps
        if self.adaptive:
            suited = [
                name
                for name, plugin in ADAPTERS.serving(type(profile.task)).items()
                if plugin.stage == "adapter" and modality in plugin.modalities
            ]
            steps["alignment"] = self._optional("alignment")
            steps["adapter"] = self._optional("adapter", among=suited + ["none"] * bool(steps["alignment"]))
        return Preprocessing(rate=profile.rate, parts=profile.shapes.parts, **steps)

    def shapes(self, preprocessing: Preprocessing) -> Shapes:
        return self.resolved.shapes_of(preprocessing)[0]
