"""One graph over a group's rows, as data and as a picture."""

from typing import TYPE_CHECKING, Any

from autobayes.graphs.bayesian import LABEL
from autobayes.graphs.plates import GroupDesign, GroupGraph
from autobayes.report.graphs import COLOURS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_READS = {"X": "the other rows' measurements", LABEL: "the other rows' labels, where they are given"}
_ENSEMBLES = {
    "rowwise": "the row-wise ensemble",
    "moments": "the ensemble that reads the group's moments",
    "resampled": "the ensemble that reads the group's moments, once its rows are resampled to the usual mix",
}


def describe_plates(design: GroupDesign) -> dict[str, list[str]]:
    graph, blueprint = design.graph, design.blueprint()
    return {
        "edges": [f"{parent}>{child}" for parent, child in graph.unrolled],
        "group plate": [node for node in (*graph.nodes, LABEL) if graph.at(node, 0) == node] or ["nothing"],
        "reads": [_READS[node] for node in graph.reads] or ["its own row only"],
        "blocks": [
            _ENSEMBLES[blueprint.ensemble],
            *(f"posterior of {node}" for node in blueprint.nodes),
            *(f"chain of {node}" for node in graph.lagged),
        ],
    }


def draw_plates(design: GroupDesign) -> "Figure":
    """In plate notation, and unrolled over three rows."""
    from matplotlib.patches import Rectangle

    from autobayes.figures import figure

    graph, result = design.graph, figure(10, 4.4)
    result.suptitle(str(design), fontsize=14)
    plated, unrolled = result.subplots(1, 2, width_ratios=(1, 1.5))
    _nodes(plated, graph, [1], [(graph.at(a, 1), graph.at(b, 1)) for a, b in graph.row_edges])
    top = 1.5 if graph.shared_label else 2.5
    bottom = -0.6 if graph.drifting else 0.5
    for corner, width, height, name in (((-0.3, -0.8), 2.6, 4.4, "groups"), ((0, bottom), 2, top - bottom, "rows")):
        plated.add_patch(Rectangle(corner, width, height, fill=False, edgecolor="grey"))
        plated.text(corner[0] + width - 0.05, corner[1] + 0.05, name, ha="right", va="bottom", color="grey")
    for node in graph.lagged:
        height, loop = _heights(graph)[node], {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=1.6", "color": "black"}
        plated.annotate("", (1.17, height + 0.17), (1.17, height - 0.17), arrowprops=loop)
        plated.text(1.48, height, "to the\nnext row", va="center", fontsize=8)
    _nodes(unrolled, graph, [0, 1, 2], graph.unrolled)
    for ax, title in ((plated, "With plates"), (unrolled, "Unrolled over three rows")):
        ax.set(title=title, xlim=(-0.6, 2.6), ylim=(-0.9, 3.7))
        ax.set_axis_off()
    return result


def _heights(graph: GroupGraph) -> dict[str, int]:
    return {node: height for height, node in enumerate((graph.style, "X", LABEL, graph.mix)) if node}


def _nodes(ax: Any, graph: GroupGraph, rows: list[int], edges: list[tuple[str, str]]) -> None:
    import networkx

    names = {graph.at(node, row): (node, row) for node in _heights(graph) for row in rows}
    place = {name: (1 if name == node else row, _heights(graph)[node]) for name, (node, row) in names.items()}
    network: networkx.DiGraph[str] = networkx.DiGraph(edges)
    colours = [COLOURS.get(names[name][0], COLOURS["S"]) for name in network]
    labels = {name: node.replace("_", "\n") for name, (node, _) in names.items()}
    options: dict[str, Any] = {"node_color": colours, "edgecolors": "black", "node_size": 1500, "font_size": 9}
    networkx.draw_networkx(network, place, ax=ax, labels=labels, arrowsize=16, **options)
