"""Algorithm 1 over a group's rows: graphs with a plate and lags, and the inference that each allows.

Within a row, the graph is reduced to Y>X, since the ensemble of row graphs stands for all that lies between them.
"""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, Literal, get_args

from autobayes.errors import InputError, listing
from autobayes.graphs.bayesian import LABEL, Edge, pgmpy_dag
from autobayes.graphs.group_nodes import GROUP_NODES, ConjugateNode
from autobayes.settings import Settings

Order = Literal["jointly", "moments", "amortised"]
Ensemble = Literal["rowwise", "moments", "resampled"]
"""The row-wise one, or the one that is conditioned on the moments of the support, as given or at the usual mix."""

SHARED_LABEL = "label"
"""The plugin that infers a label on the group plate."""

_ROWS = range(3)
_OWN = 1
_ORDERS: dict[str, Order] = {order: order for order in get_args(Order)}


@dataclass(frozen=True)
class GroupGraph:
    style: str | None = None
    """The group node that points to X."""
    mix: str | None = None
    """The one that points to Y."""
    shared_label: bool = False
    """Whether Y lies on the group plate."""
    lasting: bool = False
    """Whether each row's Y points to the next."""
    drifting: bool = False
    """Whether each row has its own style, which points to the next."""

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.style, self.mix)))

    def at(self, node: str, row: int) -> str:
        """The name of a node in the unrolled graph. One on the group plate is the same in every row."""
        shared = {self.mix: True, self.style: not self.drifting, LABEL: self.shared_label}.get(node)
        return node if shared else f"{node}[{row}]"

    @property
    def row_edges(self) -> list[Edge]:
        links = ((LABEL, "X"), (self.style, "X"), (self.mix, LABEL))
        return [(parent, child) for parent, child in links if parent]

    @property
    def lagged(self) -> list[str]:
        return [node for node, lags in ((LABEL, self.lasting), (self.style, self.drifting)) if node and lags]

    @property
    def unrolled(self) -> list[Edge]:
        edges = [(self.at(parent, row), self.at(child, row)) for row in _ROWS for parent, child in self.row_edges]
        edges += [(self.at(node, a), self.at(node, b)) for node in self.lagged for a, b in pairwise(_ROWS)]
        return list(dict.fromkeys(edges))

    @functools.cached_property
    def _dag(self) -> Any:
        return pgmpy_dag((), self.unrolled)

    def connected(self, a: str, b: str, given: Iterable[str] = ()) -> bool:
        return a == b or bool(self._dag.is_dconnected(a, b, observed=list(given), include_latents=True))

    def informs(self, node: str) -> bool:
        """Whether a node of the unrolled graph is evidence of one row's label, given the other measurements."""
        return self.connected(node, self.at(LABEL, _OWN), {self.at("X", row) for row in _ROWS} - {node})

    @property
    def reads(self) -> list[str]:
        """Which of the other rows' nodes an answer may read."""
        return [node for node in ("X", LABEL) if self.informs(self.at(node, 0))]

    @property
    def confounders(self) -> list[str]:
        """What else, besides the style, the rows of a group share, and so moves the moments of their measurements."""
        shared = [node for node in (self.mix, LABEL) if node and self.at(node, 0) == node]
        return [node for node in shared if self.connected(node, self.at("X", 0))]

    def __str__(self) -> str:
        links = [f"{parent}>{child}" for parent, child in self.row_edges[1:]]
        return " ".join([*links, *["[Y]"] * self.shared_label, *(f"{node}>{node}" for node in self.lagged)]) or "rows"


class GroupBlueprint(Settings, frozen=True):
    """How one graph answers a row of a group."""

    name: str = "rows"
    links: tuple[str, ...] = ()
    """The hypotheses that it holds, by the names of their nodes."""
    ensemble: Ensemble = "rowwise"
    """Whose answers it starts from."""
    nodes: tuple[str, ...] = ()
    """The plugins that are then inferred, jointly with the labels."""


@dataclass(frozen=True)
class GroupDesign:
    graph: GroupGraph
    order: Order = "jointly"

    @property
    def objection(self) -> str | None:
        """Why the graph does not allow this order, if it does not."""
        graph = self.graph
        if graph.shared_label and (graph.nodes or graph.lasting):
            return "a label that all the rows share cannot be told from anything else that they share"
        if graph.drifting and not (graph.style and issubclass(GROUP_NODES.get(graph.style), ConjugateNode)):
            return "only a style that is inferred from sums can drift"
        if self.order == "jointly":
            return None
        if not graph.style or graph.drifting:
            return "that order is for a style that all the rows share"
        if self.order == "amortised":
            return None if GROUP_NODES.get(graph.style).set_encoder else f"{graph.style} has no set encoder"
        # A class mix can be inferred first, and then undone.
        stubborn = [node for node in graph.confounders if not GROUP_NODES.get(node).is_class_mix]
        return f"the moments of X also depend on {stubborn[0]}" if stubborn else None

    @property
    def without_lags(self) -> "GroupDesign":
        return replace(self, graph=replace(self.graph, lasting=False, drifting=False))

    def blueprint(self, usual_mix: str | None = None) -> GroupBlueprint:
        """`usual_mix` is the plugin that holds a group's labels to the mix that its moments were taken to have."""
        graph = self.graph
        links = [node for node in graph.nodes if graph.reads and graph.informs(graph.at(node, _OWN))]
        links += [SHARED_LABEL] * graph.shared_label
        ensemble: Ensemble = "rowwise"
        nodes = links
        if self.order == "amortised":
            nodes = [GROUP_NODES.get(node).set_encoder or node for node in links]
        elif self.order == "moments":
            # The moments give a plain style whole. What a richer one adds is left to infer.
            ensemble = "resampled" if graph.confounders else "moments"
            nodes = [node for node in links if node not in graph.confounders and GROUP_NODES.get(node).extends]
            nodes += [usual_mix] if usual_mix and nodes and not graph.confounders else []
        return GroupBlueprint(name=str(self), links=tuple(links), ensemble=ensemble, nodes=tuple(nodes))

    def __str__(self) -> str:
        return f"{self.graph} ({self.order})" if self.graph.nodes else str(self.graph)


def group_designs(nodes: Iterable[str], *, shared_label: bool = False, lags: bool = False) -> Iterator[GroupDesign]:
    """Every pruning of the links of these nodes, in every order that it allows. The first has no link."""
    children = {node: GROUP_NODES.get(node).child for node in nodes}
    styles, mixes = ([None, *(node for node in children if children[node] == child)] for child in ("X", LABEL))
    switches = [(False, True)[: 1 + is_open] for is_open in (shared_label, lags, lags)]
    for style, mix, (shared, lasting, drifting), order in product(styles, mixes, product(*switches), _ORDERS.values()):
        if not (design := GroupDesign(GroupGraph(style, mix, shared, lasting, drifting), order)).objection:
            yield design


def searched_nodes() -> list[str]:
    return [name for name, node in GROUP_NODES.available().items() if not node.on_request]


def parse_group_design(text: str) -> GroupDesign | None:
    """The design that is written so, or None if the text has no link across rows."""
    written, _, order = text.partition("(")
    links, nodes = set(written.split()) - {"Y>X"}, searched_nodes()
    if not (links & {"[Y]", "Y>Y", "rows"} or {link.partition(">")[0] for link in links} & set(nodes)):
        return None
    if (order := order.strip(") ") or "jointly") not in _ORDERS:
        raise InputError(f"The graph {text!r} has no such order. Write one of {listing(_ORDERS)}.")
    for design in group_designs(nodes, shared_label=True, lags=True):
        if set(str(design.graph).split()) == links:
            wanted = GroupDesign(design.graph, _ORDERS[order])
            if wanted.objection:
                raise InputError(f"The graph {text!r} is ruled out: {wanted.objection}.")
            return wanted
    known = [f"{node}>{GROUP_NODES.get(node).child}" for node in nodes]
    raise InputError(
        f"There is no graph {text!r}. Write [Y] alone, or else at most one link to X and one to Y of "
        f"{listing(known, 16)}, with any of the lags Y>Y and a style's to itself, as in style>style."
    )
