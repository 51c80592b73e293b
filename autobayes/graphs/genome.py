"""A design as independent parameters, so that a space of any size can be sampled, mutated and learned.

Every link is a switch. The middle nodes' ranks orient the links among them, which rules out cycles,
and the nodes' stages give the inference order.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from autobayes.graphs.algorithm import Orders
from autobayes.graphs.bayesian import LABEL, BayesianGraph, Variables
from autobayes.graphs.blueprint import Design
from autobayes.plugin import Choice, Hyperparameter, Range, Value


@dataclass(frozen=True)
class Genome:
    variables: Variables
    orders: Orders = "all"

    @cached_property
    def genes(self) -> dict[str, Hyperparameter]:
        middle = self.variables.middle
        staged = (*middle, LABEL) if self.orders == "all" else middle
        return {
            **{f"link.{a}-{b}": Choice(False, True) for a, b in combinations(self.variables.nodes, 2)},
            **{f"rank.{node}": Range(0, len(middle) - 1, 0) for node in middle},
            **{f"stage.{node}": Range(0, len(middle), 0) for node in staged},
        }

    def express(self, values: Mapping[str, Value]) -> Design:
        """The design that `values` describe. Where Y would not reach X, it gets a direct link."""
        variables = self.variables
        middle = sorted(variables.middle, key=lambda node: values[f"rank.{node}"])
        chain = combinations((LABEL, *middle, *variables.measurements), 2)
        edges = tuple((a, b) for a, b in chain if values.get(f"link.{a}-{b}", values.get(f"link.{b}-{a}")))
        graph = BayesianGraph(variables, edges)
        if not graph.usable:
            graph = BayesianGraph(variables, edges + tuple((LABEL, x) for x in variables.measurements))
        if self.orders == "chain":
            middle = sorted(variables.middle, key=lambda node: values[f"stage.{node}"])
            return Design(graph, tuple((node,) for node in (*middle, LABEL)))
        stage = {node: values[f"stage.{node}"] for node in (*variables.middle, LABEL)}
        order = (tuple(node for node in stage if stage[node] == k) for k in sorted(set(stage.values())))
        return Design(graph, tuple(order))

    def encode(self, design: Design) -> dict[str, Value]:
        """The values that describe `design`, or none if it has other variables."""
        if design.graph.variables != self.variables:
            return {}
        values: dict[str, Value] = {}
        for a, b in design.graph.edges:
            values[f"link.{a}-{b}"] = values[f"link.{b}-{a}"] = True
        values |= {f"rank.{node}": i for i, node in enumerate(design.graph.generative_order() or ())}
        values |= {f"stage.{node}": i for i, stage in enumerate(design.order) for node in stage}
        return {name: values.get(name, False) for name in self.genes}

    def mutate(self, values: Mapping[str, Value], rng: random.Random) -> dict[str, Value]:
        """A neighbour of `values`: up to three genes are drawn again, as are those that it lacks."""
        redrawn = rng.sample(list(self.genes), k=min(len(self.genes), rng.randint(1, 3)))
        return {
            name: values[name]
            if name in values and name not in redrawn
            else rng.choice(gene.values if isinstance(gene, Choice) else range(int(gene.high) + 1))
            for name, gene in self.genes.items()
        }
