"""From a point of the search space to the recipe of a trial."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from autobayes.data.measurements import Modality
from autobayes.errors import Fault
from autobayes.graphs.blueprint import Blueprint, Design
from autobayes.graphs.context import with_context
from autobayes.graphs.named import name_of
from autobayes.nets.augmentations import AUGMENTATIONS
from autobayes.nets.encoders import ENCODERS, Encoder, FixedEncoder
from autobayes.nets.front_ends import ADAPTERS
from autobayes.nets.nodes import NODES
from autobayes.nets.spec import Architecture, LossWeights, NetworkSpec, Shapes
from autobayes.plugin import Component, Hyperparameter, Value
from autobayes.search.domain import Domain
from autobayes.search.hyperparameters import Point
from autobayes.search.points import POINTS
from autobayes.training.solvers import SOLVERS
from autobayes.training.trainer import Training
from autobayes.training.trial import Recipe
from autobayes.training.views import View

Suggest = Callable[[str, Hyperparameter], Value]

_CONVOLUTION_EPOCHS = 40
_NARROW_ROW, _SMALL_LAYER = 64, 2048
"""Up to these, a step is mostly overhead, and replicas come cheap."""
_MOST_GPU_REPLICAS = 16
"""Every replica also runs at prediction, on the CPU, so their number is capped."""
_GPU_BYTES_PER_INPUT = 2**16
"""A generous cost of one input value in one replica of every fold, with activations and optimiser state."""


@dataclass(frozen=True)
class Candidate:
    graph: str
    point: Point
    recipe: Recipe
    fault: Fault | None = None
    """Why it cannot be trained, if that showed while it was drawn."""

    @property
    def is_baseline(self) -> bool:
        network = self.recipe.network
        readers = (AUGMENTATIONS.get(c.name).uses_groups() for c in network.architecture.augmentations)
        uses_groups = network.shapes.nuisances and any(readers)
        return network.blueprint.is_plain and not uses_groups and not self.recipe.view.is_adaptive


def draw(domain: Domain, fixed: Mapping[str, Value], suggest: Suggest | None = None) -> Candidate:
    """Each setting that matters comes from `fixed` if the space allows, else `suggest`, else its default."""
    return _Draw(domain, fixed, suggest).candidate()


class _Draw:
    """One walk through the settings, which asks only for those that the graph and plugins make use of."""

    def __init__(self, domain: Domain, fixed: Mapping[str, Value], suggest: Suggest | None) -> None:
        self.domain, self.fixed, self.suggest = domain, fixed, suggest
        self.preferred: Mapping[str, Value] = {}
        self.pinned: Mapping[str, Value] = {}
        self.point: Point = {}

    def pick(self, name: str) -> Any:
        if name not in self.point:
            hyperparameter = self.domain.open[name]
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
            self.point[name] = value
        return self.point[name]

    def _allows(self, name: str, value: Value) -> bool:
        """A number may lie outside the range that is searched by default, but not outside a user's limit."""
        allowed = self.domain.allowed.get(name) or self.domain.open[name]
        return value in allowed or not (isinstance(value, str) or name in self.domain.limits)

    def component(self, kind: str, name: str | None = None) -> Component:
        name = name or self.pick(kind)
        prefix = f"{kind}.{name}."
        return Component(name, {o.removeprefix(prefix): self.pick(o) for o in self.domain.open if o.startswith(prefix)})

    def design(self) -> tuple[Design, str | None]:
        """The design, and the name of the published model that it stands for, if any."""
        domain = self.domain
        if "graph" not in self.fixed and "graph" not in domain.open:
            return domain.genome.express({gene: self.pick(gene) for gene in domain.genome.genes}), None
        name = self.point["graph"] = str(self.fixed.get("graph") or self.pick("graph"))
        design = domain.design(name)
        if "graph" not in domain.open:
            self.point |= domain.genome.encode(design)
        if name in POINTS:
            self.pinned = POINTS[name][1]
        return design, name if name in POINTS else None

    def optional(self, kind: str, choice: str | None = None) -> Component | None:
        name = self.pick(choice or kind)
        return None if name == "none" else self.component(kind, name)

    def view(self, modality: Modality, *, may_add_context: bool) -> View:
        """`modality` is what the encoder reads."""
        traits, steps = self.domain.traits, dict[str, Any]()
        if modality != traits.modality:
            chosen = (self.optional("front_end", choice) for choice in ("front_end", "second_front_end"))
            steps["front_ends"] = sorted({c.name: c for c in chosen if c}.values(), key=lambda c: c.name)
        if self.domain.adaptive:
            suited = [
                name
                for name, plugin in ADAPTERS.available().items()
                if plugin.stage == "adapter" and modality in plugin.modalities
                if may_add_context or not plugin.adds_context
            ]
            steps["alignment"] = self.optional("alignment")
            if self.pick("adapter") not in suited and not (steps["alignment"] and self.pick("adapter") == "none"):
                self.point["adapter"] = suited[0]
            steps["adapter"] = self.optional("adapter")
        return View(rate=traits.rate, parts=traits.shapes.parts, **steps)

    def replicas(self, shapes: Shapes, *, convolutional: bool) -> int:
        inputs, gpu_bytes = math.prod(shapes.row), self.domain.traits.gpu_bytes
        if "replicas" in self.domain.limits:
            return int(self.pick("replicas"))
        if convolutional:
            return 1
        if gpu_bytes:
            return max(1, min(_MOST_GPU_REPLICAS, gpu_bytes // (_GPU_BYTES_PER_INPUT * inputs)))
        is_small = self.pick("depth") <= 1 and inputs * int(self.point.get("width", 0)) <= _SMALL_LAYER
        return int(self.pick("replicas")) if is_small and inputs <= _NARROW_ROW else 1

    def candidate(self) -> Candidate:
        traits = self.domain.traits
        design, published = self.design()
        encoder, modality = ENCODERS.get(self.pick("encoder")), self.domain.read_as(self.pick("encoder"))
        self.preferred = encoder.preferences(traits.shapes.row)
        may_be_solved = design.blueprint.is_plain and modality == "table" and not encoder.convolutional
        if issubclass(encoder, FixedEncoder) or (may_be_solved and self.pick("solver") != "none"):
            return self.solved(encoder, modality)
        variational = bool(design.blueprint.latents) and NODES.get(self.pick("latent")).stochastic
        if variational and not design.learned_priors and self.pick("prior") == "learned":
            learned = replace(design, learned_priors=True)
            design = learned if learned.blueprint.priors else design
        contextual = with_context(design) if self.domain.adaptive else None
        view = self.view(modality, may_add_context=contextual is not None)
        has_context = view.adapter and ADAPTERS.get(view.adapter.name).adds_context
        blueprint = (contextual if contextual and has_context else design).blueprint
        (shapes, fault), architecture = self.domain.shapes_of(view), self.architecture(blueprint, modality)

        critics = {critic.kind for critic in blueprint.critics if architecture.censor}
        estimates = "complementary" in critics or set(blueprint.inferred) & set(blueprint.variables.nuisances)
        used = {
            "estimator": estimates,
            "reconstruction": blueprint.decoders,
            "divergence": variational,
            "censor": critics,
        }
        weights = {name: self.pick(f"weight.{name}") if is_used else 0.0 for name, is_used in used.items()}

        batch_size = self.pick("batch_size")
        if encoder.convolutional:
            steps = _CONVOLUTION_EPOCHS * traits.labelled_rows / batch_size
        else:
            steps = 4 * math.sqrt(traits.labelled_rows)
        training = Training(
            optimizer=self.component("optimizer"),
            steps=max(1, round(self.pick("length") * max(300, steps))),
            batch_size=batch_size,
            unlabelled=self.pick("unlabelled") if traits.has_unlabelled_rows and any(used.values()) else 0,
            averaging=self.pick("averaging"),
            replicas=self.replicas(shapes, convolutional=encoder.convolutional),
        )
        network = NetworkSpec(blueprint=blueprint, shapes=shapes, architecture=architecture)
        recipe = Recipe(network=network, view=view, weights=LossWeights(**weights), training=training)
        return Candidate(published or name_of(design), self.point, recipe, fault)

    def solved(self, encoder: type[Encoder], modality: Modality) -> Candidate:
        """Model A with no hidden layer, which takes no steps."""
        design, solver = self.domain.design("A"), None
        self.point = {"graph": "A", "encoder": self.point["encoder"]}
        if not getattr(encoder, "gives_logits", False):
            if self.pick("solver") == "none":
                self.point["solver"] = next(iter(SOLVERS.available()))
            solver = self.component("solver")
        view = self.view(modality, may_add_context=False)
        scaling: Any = self.pick("scaling") if encoder.continuous else "standard"
        architecture = Architecture(encoder=self.component("encoder"), scaling=scaling, depth=0, censor=None)
        shapes, fault = self.domain.shapes_of(view)
        network = NetworkSpec(blueprint=design.blueprint, shapes=shapes, architecture=architecture)
        recipe = Recipe(network=network, view=view, training=Training(solver=solver, steps=0))
        return Candidate("A", self.point, recipe, fault)

    def architecture(self, blueprint: Blueprint, modality: Modality) -> Architecture:
        chosen: dict[str, Any] = {
            "encoder": self.component("encoder"),
            "depth": self.pick("depth"),
            "smoothing": self.pick("smoothing"),
            "censor": None,
        }
        if modality == "table":
            chosen["scaling"] = self.pick("scaling")
        if len(blueprint.inference) > 1:
            chosen["head_depth"] = self.pick("head_depth")
        if chosen["depth"] or chosen.get("head_depth"):
            chosen["dropout"] = self.pick("dropout")
        if chosen["depth"] or chosen.get("head_depth") or blueprint.latents:
            chosen["width"] = self.pick("width")
        if blueprint.latents:
            chosen |= {"latent": self.component("latent"), "latent_size": self.pick("latent_size")}
        if blueprint.critics and self.pick("censor") != "none":
            chosen["censor"] = self.component("censor")
            if any(critic.kind == "complementary" for critic in blueprint.critics):
                chosen["soft_split"] = self.pick("soft_split")
        chosen["augmentations"] = tuple(
            self.component("augmentation", name)
            for name, plugin in AUGMENTATIONS.available().items()
            if modality in plugin.modalities and (blueprint.variables.nuisances or not plugin.needs_groups)
            if self.pick(f"augmentation.{name}")
        )
        return Architecture(**chosen)
