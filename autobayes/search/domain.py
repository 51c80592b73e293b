"""A search space applied to one data set: which settings are open, and the recipe at each point."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from autobayes.data.dataset import Dataset
from autobayes.data.schema import Modality
from autobayes.data.targets import UNKNOWN
from autobayes.errors import InputError
from autobayes.graphs.bayesian import Variables
from autobayes.graphs.blueprint import Blueprint, Design
from autobayes.graphs.genome import Genome
from autobayes.graphs.named import name_of, parse_design
from autobayes.nets.augmentations import AUGMENTATIONS
from autobayes.nets.encoders import ENCODERS
from autobayes.nets.nodes import NODES
from autobayes.nets.spec import Architecture, LossWeights, NetworkSpec, Shapes
from autobayes.plugin import Choice, Component, Hyperparameter, Value
from autobayes.search.hyperparameters import Point, checked, declared, flattened, matching, restricted
from autobayes.search.points import POINTS
from autobayes.search.space import Space
from autobayes.training.trainer import Training
from autobayes.training.trial import Recipe

Suggest = Callable[[str, Hyperparameter], Value]

_CONVOLUTION_EPOCHS = 40
_WIDE_ROW = 1000
MOST_NODES = 128


@dataclass(frozen=True)
class Traits:
    """All that defaults may know of the data."""

    modality: Modality
    shapes: Shapes
    labelled_rows: int
    has_unlabelled_rows: bool

    @classmethod
    def of(cls, data: Dataset, shapes: Shapes) -> "Traits":
        labelled = int((data.y != UNKNOWN).sum())
        return cls(data.schema.modality, shapes, labelled, labelled < len(data.y))


@dataclass(frozen=True)
class Candidate:
    graph: str
    point: Point
    recipe: Recipe

    @property
    def is_baseline(self) -> bool:
        network = self.recipe.network
        uses_groups = any(AUGMENTATIONS.get(c.name).needs_groups for c in network.architecture.augmentations)
        return network.blueprint.is_plain and not uses_groups


class Domain:
    def __init__(self, space: Space, traits: Traits) -> None:
        self.space, self.traits = space, traits
        self.variables = Variables(len(traits.shapes.nuisances), space.latents, len(traits.shapes.parts) or 1)
        if len(self.variables.nodes) > MOST_NODES:
            raise InputError(f"The graphs would have {len(self.variables.nodes)} nodes; the limit is {MOST_NODES}.")
        self.genome = Genome(self.variables, space.orders)
        known = declared()
        self.open = known | {
            name: restricted(known, name, given)
            for pattern, given in flattened(space.settings)
            for name in matching(known, pattern)
        }
        self.portfolio: list[Point] = [
            {name: str(value) if name == "graph" else checked(known, name, value) for name, value in flattened(entry)}
            for entry in space.portfolio
        ]
        self._suit_to_data()
        if space.graphs == "all":
            self.open |= self.genome.genes
        else:
            self.open["graph"] = Choice(*space.graphs)
            self.portfolio = [entry for entry in self.portfolio if entry.get("graph", "A") in ("A", *space.graphs)]
            self.portfolio += [{"graph": name} for name in space.graphs]
        for entry in self.portfolio:
            self.design(str(entry.setdefault("graph", "A")))

    def _suit_to_data(self) -> None:
        modality, encoders = self.traits.modality, self.open["encoder"]
        assert isinstance(encoders, Choice)
        suited = [name for name in encoders.values if modality in ENCODERS.get(str(name)).modalities]
        if not suited:
            raise InputError(f"None of the encoders {encoders} reads a {modality}.")
        self.open["encoder"] = Choice(*suited)
        self.augmentations = [
            name
            for name, plugin in AUGMENTATIONS.available().items()
            if modality in plugin.modalities and (self.traits.shapes.nuisances or not plugin.needs_groups)
        ]

    def design(self, name: str) -> Design:
        return parse_design(POINTS[name][0] if name in POINTS else name, self.variables)

    def candidate(self, fixed: Mapping[str, Value], suggest: Suggest | None = None) -> Candidate:
        """Each setting that matters comes from `fixed` if the space allows, else `suggest`, else its default."""
        return _Draw(self, fixed, suggest).candidate()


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
            elif name in self.fixed and self.fixed[name] in hyperparameter:
                value = self.fixed[name]
            elif self.suggest:
                value = self.suggest(name, hyperparameter)
            elif name in self.preferred and self.preferred[name] in hyperparameter:
                value = self.preferred[name]
            else:
                value = hyperparameter.default
            self.point[name] = value
        return self.point[name]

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

    def candidate(self) -> Candidate:
        traits = self.domain.traits
        design, published = self.design()
        encoder = ENCODERS.get(self.pick("encoder"))
        self.preferred = encoder.prefers
        variational = bool(design.blueprint.latents) and NODES.get(self.pick("latent")).stochastic
        if variational and not design.learned_priors and self.pick("prior") == "learned":
            learned = replace(design, learned_priors=True)
            design = learned if learned.blueprint.priors else design
        blueprint = design.blueprint
        architecture = self.architecture(blueprint)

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
        is_cheap = not encoder.convolutional and math.prod(traits.shapes.row) <= _WIDE_ROW
        training = Training(
            optimizer=self.component("optimizer"),
            steps=max(1, round(self.pick("length") * max(300, steps))),
            batch_size=batch_size,
            unlabelled=self.pick("unlabelled") if traits.has_unlabelled_rows and any(used.values()) else 0,
            averaging=self.pick("averaging"),
            replicas=self.pick("replicas") if is_cheap else 1,
        )
        network = NetworkSpec(blueprint=blueprint, shapes=traits.shapes, architecture=architecture)
        recipe = Recipe(network=network, weights=LossWeights(**weights), training=training)
        return Candidate(published or name_of(design), self.point, recipe)

    def architecture(self, blueprint: Blueprint) -> Architecture:
        chosen: dict[str, Any] = {
            "encoder": self.component("encoder"),
            "depth": self.pick("depth"),
            "censor": None,
        }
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
            for name in self.domain.augmentations
            if self.pick(f"augmentation.{name}")
        )
        return Architecture(**chosen)
