"""`autobayes graphs`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from autobayes.cli.common import Json, print_json, print_table
from autobayes.errors import InputError
from autobayes.graphs.bayesian import Variables
from autobayes.graphs.census import MOST_LISTED_NODES, distinct_designs, take_census
from autobayes.graphs.named import NAMES, name_of, parse_design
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
    show: Annotated[str | None, Option(metavar="NAME", help="A name, or edges such as 'Y>Z Z>X S>X'.")] = None,
    out: Annotated[Path | None, Option(help="Draw the shown graph to this .svg, .png or .pdf file.")] = None,
    as_json: Json = False,
) -> None:
    """Count, list or show the graphs that a search explores."""
    variables = Variables(nuisances, latents)
    if out and (not show or out.suffix.lower() not in (".svg", ".png", ".pdf")):
        raise InputError("--out needs --show NAME, and a file name that ends in .svg, .png or .pdf.")
    if show:
        _show(show, variables, out, as_json)
    elif list_all:
        _list(variables, as_json)
    elif as_json:
        print_json(asdict(take_census(variables)) | {"named": [*NAMES, *POINTS]})
    else:
        counts = asdict(take_census(variables))
        rows = [(_COUNTS[name], "too many to list" if n is None else f"{n:,}") for name, n in counts.items()]
        print_table([*rows, ("Named, for --show", " ".join([*NAMES, *POINTS]))])


def _show(name: str, variables: Variables, out: Path | None, as_json: bool) -> None:
    graph, settings = POINTS.get(name, (name, {}))
    design = parse_design(graph, variables)
    name = name if name in POINTS else name_of(design)
    if out:
        from autobayes.figures import encoded
        from autobayes.store.outputs import Outputs

        Outputs().write(out, encoded(draw(design, name), out.suffix))
    if as_json:
        print_json({"name": name, **describe(design), "settings": settings})
        return
    parts = describe(design) | {"settings": [f"{key}: {value}" for key, value in settings.items()]}
    rows = [
        ("Name", name),
        ("Edges", " ".join(parts.pop("edges"))),
        ("Factors", " ".join(parts.pop("factors"))),
    ]
    print_table(rows + [("" if i else part.title(), line) for part in parts for i, line in enumerate(parts[part])])


def _list(variables: Variables, as_json: bool) -> None:
    if len(variables.nodes) > MOST_LISTED_NODES:
        raise InputError(
            f"Spaces of over {MOST_LISTED_NODES} nodes are sampled, not listed. Leave out --list to count."
        )
    entries = [(name_of(design), describe(design)) for design in distinct_designs(variables)]
    if as_json:
        print_json([{"name": name, **parts} for name, parts in entries])
    else:
        print_table([(name, "; ".join(parts["blocks"])) for name, parts in entries], ["name", "blocks"])
