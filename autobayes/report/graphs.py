"""One design as data and as a picture."""

from collections.abc import Iterable
from itertools import combinations
from typing import TYPE_CHECKING, Any

from autobayes.graphs.algorithm import inference_graph
from autobayes.graphs.bayesian import LABEL, BayesianGraph, Edge, is_latent, is_measurement, is_nuisance
from autobayes.graphs.blueprint import Blueprint, Design

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = {"X": "#cfe3f7", "Y": "#cdeccb", "S": "#f9d9b8", "Z": "#ffffff"}


def describe(design: Design) -> dict[str, list[str]]:
    return {
        "edges": str(design.graph).split(),
        "independences": _independences(design.graph),
        "factors": [factor.text("q") for factor in inference_graph(design.graph, design.order)],
        "blocks": _blocks(design.blueprint),
    }


def _independences(graph: BayesianGraph) -> list[str]:
    """Each unlinked pair, with a smallest set that separates it."""
    import networkx

    dag: networkx.DiGraph[str] = networkx.DiGraph(graph.edges)
    dag.add_nodes_from(graph.variables.nodes)
    found = []
    for a, b in combinations(graph.variables.nodes, 2):
        if (given := networkx.find_minimal_d_separator(dag, a, b)) is not None:
            found.append(f"{a} \N{UP TACK} {b}" + (f" | {','.join(sorted(given))}" if given else ""))
    return found


def _blocks(blueprint: Blueprint) -> list[str]:
    def role(node: str) -> str:
        return "encoder" if is_latent(node) else "estimator" if is_nuisance(node) else "classifier"

    return [
        *(f"{' and '.join(dict.fromkeys(map(role, f.nodes)))} {f.text('q')}" for f in blueprint.inference),
        *(f"decoder {factor.text('p')}" for factor in blueprint.decoders),
        *(f"prior {factor.text('p')}" for factor in blueprint.priors),
        *(f"{c.kind} critic of {c.nuisance} in {c.latent}" for c in blueprint.critics),
        *([f"class mix p(y|{blueprint.class_mix.lower()})"] if blueprint.class_mix else []),
    ]


def draw(design: Design, name: str) -> "Figure":
    """The Bayesian graph, the inference graph and the trained network, side by side."""
    from autobayes.figures import figure

    result = figure(11, 4.2)
    result.suptitle(name, fontsize=14)
    draw_panels(design, result.subplots(1, 3))
    return result


def draw_panels(design: Design, axes: Iterable[Any]) -> None:
    blueprint, variables = design.blueprint, design.graph.variables

    def links(factors: Any) -> list[Edge]:
        return [(u, v) for factor in factors for u in factor.inputs for v in factor.nodes]

    panels = {
        "Bayesian graph": [("black", "solid", "", list(design.graph.edges))],
        "Inference graph": [("black", "solid", "", links(inference_graph(design.graph, design.order)))],
        "Network": [
            ("black", "solid", "inference", links(blueprint.inference)),
            ("#2b6cb0", "dashed", "decoder, prior", links(blueprint.decoders + blueprint.priors)),
            ("#c53030", "dotted", "critic", [(c.latent, c.nuisance) for c in blueprint.critics]),
        ],
    }
    ring = (LABEL, *variables.latents, *variables.measurements, *variables.nuisances)
    for ax, (title, layers) in zip(axes, panels.items(), strict=True):
        _panel(ax, ring, layers)
        ax.set_title(title)
    ax.legend(
        loc="lower center", ncols=3, frameon=False, fontsize=8, columnspacing=0.7, handletextpad=0.3, borderpad=0
    ).set_in_layout(False)


def _panel(ax: Any, ring: tuple[str, ...], layers: list[tuple[str, str, str, list[Edge]]]) -> None:
    import networkx

    graph: networkx.DiGraph[str] = networkx.DiGraph()
    graph.add_nodes_from(ring)
    place = {node: (y, x) for node, (x, y) in networkx.circular_layout(graph).items()}
    shown = {"ax": ax, "node_size": min(1100, 7000 // len(ring))}
    colours = [COLOURS[node[0]] for node in ring]
    widths = [2.0 if is_measurement(node) else 1.0 for node in ring]
    networkx.draw_networkx_nodes(graph, place, node_color=colours, edgecolors="black", linewidths=widths, **shown)
    networkx.draw_networkx_labels(graph, place, ax=ax)
    for bend, (colour, style, label, edges) in enumerate(layers):
        arrows: dict[str, Any] = {
            "edge_color": colour,
            "style": style,
            "connectionstyle": f"arc3,rad={0.15 * bend}",
        }
        networkx.draw_networkx_edges(graph, place, edges, arrowsize=16, width=1.4, **arrows, **shown)
        if label:
            ax.plot([], [], color=colour, linestyle=style, label=label)
    ax.set(aspect="equal", xlim=(-1.35, 1.35), ylim=(-1.6, 1.3))
    ax.set_axis_off()
