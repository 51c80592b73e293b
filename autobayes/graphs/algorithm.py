"""Algorithm 1 of AutoBayes: explore Bayesian graphs, and derive the inference graphs that each allows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, compress, permutations, product
from typing import Literal

from autobayes.graphs.bayesian import LABEL, BayesianGraph, Variables

Order = tuple[tuple[str, ...], ...]
"""The stages in which the unobserved nodes are inferred. The nodes of one stage are inferred jointly."""

Orders = Literal["chain", "all"]


@dataclass(frozen=True)
class Factor:
    """One conditional distribution: of `nodes`, given `inputs`."""

    nodes: tuple[str, ...]
    inputs: tuple[str, ...]

    def text(self, letter: str) -> str:
        given = "|" + ",".join(self.inputs) if self.inputs else ""
        return f"{letter}({','.join(self.nodes)}{given})".lower()


def bayesian_graphs(variables: Variables) -> Iterator[BayesianGraph]:
    """Every pruning of every full chain from Y to X, each once."""
    seen = set()
    for middle in permutations(variables.middle):
        chain = list(combinations((LABEL, *middle, *variables.measurements), 2))
        for kept in product((False, True), repeat=len(chain)):
            graph = BayesianGraph(variables, tuple(compress(chain, kept)))
            if graph.edges not in seen:
                seen.add(graph.edges)
                yield graph


def inference_orders(variables: Variables, orders: Orders = "chain") -> Iterator[Order]:
    """Algorithm 1's chains, which end at Y; or all orders, with joint stages and Y anywhere."""
    if orders == "all":
        yield from _stagings((*variables.middle, LABEL))
    else:
        for middle in permutations(variables.middle):
            yield tuple((node,) for node in (*middle, LABEL))


def _stagings(nodes: Sequence[str]) -> Iterator[Order]:
    if not nodes:
        yield ()
    for size in range(1, len(nodes) + 1):
        for first in combinations(nodes, size):
            for rest in _stagings([node for node in nodes if node not in first]):
                yield (first, *rest)


def inference_graph(graph: BayesianGraph, order: Order) -> tuple[Factor, ...]:
    """The full chain from X along `order`, less the links that d-separation shows to be redundant."""
    factors = []
    earlier = set(graph.variables.measurements)
    for stage in order:
        inputs = tuple(
            u
            for u in graph.variables.nodes
            if u in earlier and not all(graph.independent(v, u, earlier - {u}) for v in stage)
        )
        factors.append(Factor(stage, inputs))
        earlier.update(stage)
    return tuple(factors)


def censoring(graph: BayesianGraph) -> dict[tuple[str, str], Literal["marginal", "conditional"]]:
    """The (latent, nuisance) pairs that are independent, outright or only given the label."""
    return {
        (z, s): "marginal" if graph.independent(z, s) else "conditional"
        for z, s in product(graph.variables.latents, graph.variables.nuisances)
        if graph.independent(z, s, [LABEL])
    }
