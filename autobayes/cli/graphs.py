"""`autobayes graphs`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from autobayes.cli.common import Json, Plugins, print_json, print_table
from autobayes.errors import InputError
from autobayes.graphs.bayesian import Variables
from autobayes.graphs.census import MOST_LISTED_NODES, distinct_designs, take_census
from autobayes.graphs.named import NAMES, name_of, parse_design
from autobayes.importing import import_plugins
from autobayes.report.graphs import describe, draw
from autobayes.search.points import POINTS

_COUNTS = {
    "triples": "Triples in Algorithm 1",
    "bayesian_graphs": "Bayesian graphs",
    "inference_graphs": "Inference graphs",
    "networks": "Networks",
    "usable": "Usable networks",
    "up_to_renaming": "Up to renaming latents",
}


def graphs(
    nuisances: Annotated[int, Option(min=0, max=32, help="Nuisance nodes.")] = 1,
    latents: Annotated[int, Option(min=0, max=32, help="Latent nodes.")] = 1,
    list_all: Annotated[bool, Option("--list", help="List every distinct network.")] = False,
    plates: Annotated[bool, Option("--plates", help="List the graphs over a group's rows and over time.")] = False,
    show: Annotated[
        str | None, Option(metavar="NAME", help="A name, or edges such as 'Y>Z Z>X S>X' or 'style>X mix>Y Y>Y'.")
    ] = None,
    out: Annotated[Path | None, Option(help="Draw the shown graph to this .svg, .png or .pdf file.")] = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Count, list or show the graphs that a search explores."""
    variables = Variables(nuisances, latents)
    if out and (not show or out.suffix.lower() not in (".svg", ".png", ".pdf")):
        raise InputError("--out needs --show NAME, and a file name that ends in .svg, .png or .pdf.")
    import_plugins(plugin)
    if show:
        _show(show, variables, out, as_json)
    elif plates:
        _list_plates(as_json)
    elif list_all:
        _list(variables, as_json)
    elif as_json:
        print_json(asdict(take_census(variables)) | {"named": [*NAMES, *POINTS]})
    else:
        counts = asdict(take_census(variables))
        rows = [(_COUNTS[name], "too many to list" if n is None else f"{n:,}") for name, n in counts.items()]
        print_table(
            [*rows, ("Named, for --show", " ".join([*NAMES, *POINTS])), ("Over a group's rows", "--plates lists them")]
        )


def _show(name: str, variables: Variables, out: Path | None, as_json: bool) -> None:
    from autobayes.graphs.plates import parse_group_design
    from autobayes.report.plates import describe_plates, draw_plates

    graph, settings = POINTS.get(name, (name, {}))
    if plated := parse_group_design(graph):
        name, parts, drawing = str(plated), describe_plates(plated), partial(draw_plates, plated)
    else:
        design = parse_design(graph, variables)
        name = name if name in POINTS else name_of(design)
        parts, drawing = describe(design), partial(draw, design, name)
    if out:
        from autobayes.figures import encoded
        from autobayes.store.outputs import Outputs

        Outputs().write(out, encoded(drawing(), out.suffix))
    if as_json:
        print_json({"name": name, **parts, "settings": settings})
        return
    parts |= {"settings": [f"{key}: {value}" for key, value in settings.items()]}
    rows = [
        ("Name", name),
        *((part.title(), " ".join(parts.pop(part))) for part in ("edges", "factors") if part in parts),
    ]
    print_table(rows + [("" if i else part.capitalize(), line) for part in parts for i, line in enumerate(parts[part])])


def _list_plates(as_json: bool) -> None:
    from autobayes.graphs.plates import group_designs, searched_nodes
    from autobayes.report.plates import describe_plates

    entries = [(str(d), describe_plates(d)) for d in group_designs(searched_nodes(), shared_label=True, lags=True)]
    _print_entries(entries, as_json)


def _list(variables: Variables, as_json: bool) -> None:
    if len(variables.nodes) > MOST_LISTED_NODES:
        raise InputError(
            f"Spaces of over {MOST_LISTED_NODES} nodes are sampled, not listed. Leave out --list to count."
        )
    _print_entries([(name_of(design), describe(design)) for design in distinct_designs(variables)], as_json)


def _print_entries(entries: list[tuple[str, dict[str, list[str]]]], as_json: bool) -> None:
    if as_json:
        print_json([{"name": name, **parts} for name, parts in entries])
    else:
        print_table([(name, "; ".join(parts["blocks"])) for name, parts in entries], ["name", "blocks"])
