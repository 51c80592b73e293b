"""From a Bayesian graph and an inference order to the blocks of one network."""

import functools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

from autobayes.graphs.algorithm import Factor, Order, censoring, inference_graph
from autobayes.graphs.bayesian import LABEL, BayesianGraph, Variables, is_latent, is_measurement, is_nuisance


@dataclass(frozen=True)
class Critic:
    """A block that pushes a latent to lose a nuisance or, when complementary, to hold it."""

    latent: str
    nuisance: str
    kind: Literal["marginal", "conditional", "complementary"]


@dataclass(frozen=True)
class Blueprint:
    """The blocks of a network and their wiring. Every block in it can affect the classifier."""

    variables: Variables
    inference: tuple[Factor, ...]
    """Encoders, nuisance estimators and the classifier, in the order they run."""
    decoders: tuple[Factor, ...] = ()
    priors: tuple[Factor, ...] = ()
    """Learned priors. A latent without one has its node type's standard prior."""
    critics: tuple[Critic, ...] = ()
    class_mix: str | None = None
    """A nuisance that the label points to: its groups differ in their share of each class."""

    @property
    def inferred(self) -> tuple[str, ...]:
        return tuple(node for factor in self.inference for node in factor.nodes)

    @property
    def latents(self) -> tuple[str, ...]:
        return tuple(filter(is_latent, self.inferred))

    @property
    def is_plain(self) -> bool:
        """Whether this is model A: a classifier of all the measurements, and nothing else."""
        return self.inference == (Factor((LABEL,), self.variables.measurements),) and self.class_mix is None

    @functools.cached_property
    def key(self) -> Hashable:
        """Equal for blueprints that differ only in the names of latents or the order of unrelated blocks."""

        def place(latent: str) -> tuple[object, ...]:
            stage = next(f for f in self.inference if latent in f.nodes)
            readers = (*self.inference, *self.decoders)
            return (
                [u for u in stage.inputs if not is_latent(u)],
                len(stage.inputs),
                sorted(sorted(v.strip("0123456789") if is_latent(v) else v for v in f.nodes)
                       for f in readers if latent in f.inputs),
                sorted((c.nuisance, c.kind) for c in self.critics if c.latent == latent),
                [[u for u in f.inputs if not is_latent(u)] for f in self.priors if latent in f.nodes],
                sum(latent in f.inputs for f in self.priors),
            )  # fmt: skip

        names = {latent: f"Z{i}" for i, latent in enumerate(sorted(self.latents, key=place))}

        def renamed(nodes: Iterable[str]) -> frozenset[str]:
            return frozenset(names.get(node, node) for node in nodes)

        blocks = (
            frozenset((renamed(f.nodes), renamed(f.inputs)) for f in factors)
            for factors in (self.inference, self.decoders, self.priors)
        )
        critics = frozenset((names[c.latent], c.nuisance, c.kind) for c in self.critics)
        return (*blocks, critics, self.class_mix)


@dataclass(frozen=True)
class Design:
    """One point of the graph space."""

    graph: BayesianGraph
    order: Order
    learned_priors: bool = False
    shared_label: bool = False
    """Whether Y lies on the plate of the first nuisance, whose value then tells it."""

    @functools.cached_property
    def blueprint(self) -> Blueprint:
        graph, variables = self.graph, self.graph.variables
        inference = _without_constants(inference_graph(graph, self.order))
        inference = _without_unread_latents(inference, graph)
        latents = [node for factor in inference for node in factor.nodes if is_latent(node)]

        def generative(node: str) -> Factor:
            return Factor((node,), tuple(u for u in graph.parents(node) if u in latents or not is_latent(u)))

        decoders = [generative(x) for x in variables.measurements]
        priors = [generative(z) for z in latents if self.learned_priors]
        live = _tied_to_label(inference, decoders + priors)
        read = {u for factor in inference if factor.nodes[0] in live for u in factor.inputs}
        # A nuisance inferred from the label alone is the class mix, which is counted rather than learned.
        live -= {s for s in variables.nuisances if s not in read and Factor((s,), (LABEL,)) in inference}
        inference = [factor for factor in inference if factor.nodes[0] in live]
        mixes = [s for s in variables.nuisances if (LABEL, s) in graph.edges]
        if self.shared_label:  # No latent can keep the label and lose the group, and a group's mix is its label.
            graph = BayesianGraph(variables, (*graph.edges, (LABEL, variables.nuisances[0])))
            mixes = [s for s in mixes if s != variables.nuisances[0]]
        return Blueprint(
            variables,
            inference=tuple(inference),
            decoders=tuple(f for f in decoders if any(is_latent(u) and u in live for u in f.inputs)),
            priors=tuple(f for f in priors if f.inputs and f.nodes[0] in live),
            critics=_critics(graph, inference, live),
            class_mix=next(iter(mixes), None),
        )

    def __str__(self) -> str:
        order = ",".join("+".join(stage) for stage in self.order).lower()
        return f"{self.graph} ({order}{'; learned priors' if self.learned_priors else ''})"


def _without_constants(factors: Iterable[Factor]) -> list[Factor]:
    """Drop the nodes that no measurement reaches: their estimate is the same for every row."""
    kept: list[Factor] = []
    for factor in factors:
        known = {node for earlier in kept for node in earlier.nodes}
        if inputs := tuple(u for u in factor.inputs if is_measurement(u) or u in known):
            kept.append(Factor(factor.nodes, inputs))
    return kept


def _without_unread_latents(factors: list[Factor], graph: BayesianGraph) -> list[Factor]:
    """Drop the latents that neither a later block nor a decoder reads."""
    read = {parent for parent, child in graph.edges if is_measurement(child)}
    kept: list[Factor] = []
    for factor in reversed(factors):
        if nodes := tuple(v for v in factor.nodes if v in read or not is_latent(v)):
            kept.insert(0, Factor(nodes, factor.inputs))
            read.update(factor.inputs)
    return kept


def _tied_to_label(inference: Iterable[Factor], generative: Iterable[Factor]) -> set[str]:
    """The nodes whose blocks exchange gradients with the classifier."""
    ties = [{v for v in (*f.nodes, *f.inputs) if not is_measurement(v)} for f in inference]
    # Generative blocks read the true label and nuisances, so only their latents tie blocks together.
    ties += [set(filter(is_latent, (*f.nodes, *f.inputs))) for f in generative]
    live = {LABEL}
    while reached := [tie for tie in ties if tie & live and tie - live]:
        live.update(*reached)
    return live


def _critics(graph: BayesianGraph, inference: list[Factor], live: set[str]) -> tuple[Critic, ...]:
    censors = [Critic(z, s, kind) for (z, s), kind in censoring(graph).items() if z in live]
    censored = {critic.nuisance for critic in censors}
    holders = [
        Critic(z, s, "complementary")
        for s, z in graph.edges
        if is_nuisance(s) and s in censored and is_latent(z) and z in live
        # An estimator that reads this latent alone already does the job.
        and Factor((s,), (z,)) not in inference
    ]  # fmt: skip
    return (*censors, *holders)
