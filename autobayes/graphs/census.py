"""Count and list the graphs of a space."""

import functools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import permutations
from math import comb, factorial

from autobayes.graphs.algorithm import Orders, bayesian_graphs, censoring, inference_graph, inference_orders
from autobayes.graphs.bayesian import Edge, Variables
from autobayes.graphs.blueprint import Design

MOST_LISTED_NODES = 5
"""Six nodes give 19 million triples, so larger spaces are only counted by formula and sampled."""


@dataclass(frozen=True)
class Census:
    """The size of Algorithm 1's space. The counts that take a listing are None for large spaces."""

    triples: int
    bayesian_graphs: int
    inference_graphs: int | None = None
    networks: int | None = None
    usable: int | None = None
    up_to_renaming: int | None = None


def take_census(variables: Variables) -> Census:
    n, middle = len(variables.nodes), len(variables.middle)
    triples = factorial(middle) ** 2 * 2 ** comb(n, 2)
    if n > MOST_LISTED_NODES:
        return Census(triples, _dags(middle) * 2 ** (comb(n, 2) - comb(middle, 2)))

    # A network is its inference links, its decoder's inputs and its censored pairs.
    networks: set[tuple[frozenset[Edge], ...]] = set()
    usable: set[tuple[frozenset[Edge], ...]] = set()
    graphs = 0
    for graph in bayesian_graphs(variables):
        graphs += 1
        decoder = frozenset(edge for edge in graph.edges if edge[1] in variables.measurements)
        pairs = censoring(graph)
        marginal = frozenset(pair for pair, kind in pairs.items() if kind == "marginal")
        for order in inference_orders(variables):
            links = frozenset((u, f.nodes[0]) for f in inference_graph(graph, order) for u in f.inputs)
            network = (links, decoder, frozenset(pairs), marginal)
            networks.add(network)
            if graph.usable:
                usable.add(network)
    renamings = [dict(zip(variables.latents, new, strict=True)) for new in permutations(variables.latents)]

    def renamed(network: Iterable[frozenset[Edge]], to: dict[str, str]) -> Hashable:
        return tuple(frozenset((to.get(a, a), to.get(b, b)) for a, b in part) for part in network)

    return Census(
        triples,
        graphs,
        inference_graphs=len({network[0] for network in networks}),
        networks=len(networks),
        usable=len(usable),
        up_to_renaming=len({frozenset(renamed(network, to) for to in renamings) for network in usable}),
    )


@functools.cache
def _dags(n: int) -> int:
    """Robinson's count of the acyclic graphs on n labelled nodes."""
    terms = ((-1) ** (k + 1) * comb(n, k) * 2 ** (k * (n - k)) * _dags(n - k) for k in range(1, n + 1))
    return sum(terms) if n else 1


def distinct_designs(variables: Variables, orders: Orders = "chain") -> list[Design]:
    """One design for each usable network that is left once idle blocks are dropped, sparsest first."""
    distinct: dict[Hashable, Design] = {}
    for graph in sorted(bayesian_graphs(variables), key=lambda graph: len(graph.edges)):
        if graph.usable:
            for order in inference_orders(variables, orders):
                design = Design(graph, order)
                distinct.setdefault(design.blueprint.key, design)
    return list(distinct.values())
