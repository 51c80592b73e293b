"""Variables, Bayesian graphs over them, and d-separation."""

import functools
import graphlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

Edge = tuple[str, str]

LABEL = "Y"


def is_measurement(node: str) -> bool:
    return node[0] == "X"


def is_nuisance(node: str) -> bool:
    return node[0] == "S"


def is_latent(node: str) -> bool:
    return node[0] == "Z"


def pgmpy_dag(nodes: Iterable[str], edges: Iterable[Edge]) -> Any:
    from pgmpy.base import DAG  # Takes seconds, and prediction never needs it.

    dag = DAG()
    dag.add_nodes_from(nodes)
    dag.add_edges_from(edges)
    return dag


def _names(letter: str, count: int) -> tuple[str, ...]:
    return (letter,) if count == 1 else tuple(f"{letter}{i + 1}" for i in range(count))


@dataclass(frozen=True)
class Variables:
    """The nodes of a graph. Each is named by its role's letter, numbered when the role has several."""

    n_nuisances: int = 1
    n_latents: int = 1
    n_measurements: int = 1

    @functools.cached_property
    def nuisances(self) -> tuple[str, ...]:
        return _names("S", self.n_nuisances)

    @functools.cached_property
    def latents(self) -> tuple[str, ...]:
        return _names("Z", self.n_latents)

    @functools.cached_property
    def measurements(self) -> tuple[str, ...]:
        return _names("X", self.n_measurements)

    @property
    def middle(self) -> tuple[str, ...]:
        """The nodes that stand between Y and X, in either direction, in any order."""
        return (*self.nuisances, *self.latents)

    @property
    def nodes(self) -> tuple[str, ...]:
        return (LABEL, *self.middle, *self.measurements)


@dataclass(frozen=True)
class BayesianGraph:
    """A hypothesis of how the data arose. Edges are sorted, so graphs compare by value."""

    variables: Variables
    edges: tuple[Edge, ...]

    def __post_init__(self) -> None:
        place = self.variables.nodes.index
        edges = sorted(set(self.edges), key=lambda edge: (place(edge[0]), place(edge[1])))
        object.__setattr__(self, "edges", tuple(edges))

    def parents(self, node: str) -> tuple[str, ...]:
        return tuple(parent for parent, child in self.edges if child == node)

    def generative_order(self) -> tuple[str, ...] | None:
        """The middle nodes of a full chain from Y to X that holds every edge, if there is one."""
        sorter = graphlib.TopologicalSorter({node: self.parents(node) for node in self.variables.middle})
        try:
            middle = tuple(node for node in sorter.static_order() if node in self.variables.middle)
        except graphlib.CycleError:
            return None
        place = (LABEL, *middle, *self.variables.measurements).index
        return middle if all(place(parent) < place(child) for parent, child in self.edges) else None

    def independent(self, a: str, b: str, given: Iterable[str] = ()) -> bool:
        """Whether `given` d-separates `a` from `b`."""
        query = (min(a, b), max(a, b), frozenset(given))
        if query not in self._answers:
            adjacent = (a, b) in self.edges or (b, a) in self.edges
            linked = {a, b} <= {node for edge in self.edges for node in edge}  # So model A needs no pgmpy.
            self._answers[query] = not (
                adjacent or (linked and self._dag.is_dconnected(a, b, observed=list(query[2]), include_latents=True))
            )
        return self._answers[query]

    @property
    def usable(self) -> bool:
        """Whether the measurements say anything about the label."""
        return not all(self.independent(LABEL, x) for x in self.variables.measurements)

    @functools.cached_property
    def _answers(self) -> dict[tuple[str, str, frozenset[str]], bool]:
        return {}

    @functools.cached_property
    def _dag(self) -> Any:
        return pgmpy_dag(self.variables.nodes, self.edges)

    def __str__(self) -> str:
        return " ".join(f"{parent}>{child}" for parent, child in self.edges)
