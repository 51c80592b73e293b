"""The models A to K of the AutoBayes paper, and the members of the A-CVAE and DA-cAE families."""

import functools
from dataclasses import replace
from itertools import product

from autobayes.errors import InputError
from autobayes.graphs.bayesian import LABEL, BayesianGraph, Variables
from autobayes.graphs.blueprint import Design

# Each name's edges and inference order. S stands for every nuisance and X for every measurement.
_MODELS = {
    "A": ("Y>X", "Z,S,Y"),
    "B": ("Y>Z Z>X", "Z,S,Y"),
    "C": ("Y>X S>X", "Z,S,Y"),
    "Dz": ("Y>Z Z>X S>Z", "Z,S,Y"),
    "Ds": ("Y>Z Z>X S>Z", "S,Z,Y"),
    "Ez": ("Y>Z Z>X S>X", "Z,S,Y"),
    "Es": ("Y>Z Z>X S>X", "S,Z,Y"),
    "Fz": ("S>Z Z>X Y>X", "Z,S,Y"),
    "Fs": ("S>Z Z>X Y>X", "S,Z,Y"),
    "Gz": ("Y>Z Z>X S>Z S>X", "Z,S,Y"),
    "Gs": ("Y>Z Z>X S>Z S>X", "S,Z,Y"),
    "H": ("Y>Z Z>X S>Z Y>X", "Z,S,Y"),
    "I": ("Y>Z Z>X S>Z Y>X S>X", "Z,S,Y"),
    "Jz": ("S>Z1 Z1>X Y>Z2 Z2>X", "Z1,Z2,S,Y"),
    "Js": ("S>Z1 Z1>X Y>Z2 Z2>X", "S,Z1,Z2,Y"),
    "Kz": ("S>Z1 Z1>X Y>Z2 Z2>X Z1>Z2", "Z1,Z2,S,Y"),
    "Ks": ("S>Z1 Z1>X Y>Z2 Z2>X Z1>Z2", "S,Z1,Z2,Y"),
    # The graph of DA-cAE: J with a conditioned decoder and one encoder for both latents.
    "DA": ("S>Z1 Z1>X Y>Z2 Z2>X S>X", "Z1+Z2,S,Y"),
    # C with the label inferred first.
    "Cy": ("Y>X S>X", "Z,Y,S"),
    # A and B for groups that differ in their class mix.
    "A-mix": ("Y>X Y>S", "Z,Y,S"),
    "B-mix": ("Y>Z Z>X Y>S", "Z,Y,S"),
}
NAMES = tuple(_MODELS)


@functools.cache
def named_design(name: str, variables: Variables) -> Design:
    """The model `name` over the nuisances and measurements of `variables`, with the latents it needs."""
    if name not in _MODELS:
        raise InputError(f"There is no graph named {name!r}. The names are {', '.join(NAMES)}.")
    links, stages = _MODELS[name]
    variables = replace(variables, n_latents=2 if "Z2" in links else 1)
    meaning = {"S": variables.nuisances, "X": variables.measurements, "Z1+Z2": ("Z1", "Z2")}
    ends = [[meaning.get(end, (end,)) for end in link.split(">")] for link in links.split()]
    edges = [edge for parents, children in ends for edge in product(parents, children)]
    order = [meaning.get(stage, (stage,)) for stage in stages.split(",")]
    return Design(BayesianGraph(variables, tuple(edges)), tuple(filter(None, order)))


def name_of(design: Design) -> str:
    """The name of the model that compiles to the same network, or else the edges and the order."""
    same = (name for name in NAMES if named_design(name, design.graph.variables).blueprint.key == design.blueprint.key)
    return next(same, str(design))


def parse_design(text: str, variables: Variables) -> Design:
    """The design that `name_of` calls `text`. Without an order, latents come first and Y last."""
    if ">" not in text:
        return named_design(text, variables)
    links, _, brackets = text.partition("(")
    stages, _, priors = brackets.rstrip(") ").partition(";")
    edges = [(a, b) for a, _, b in (link.partition(">") for link in links.upper().split())]
    order = [tuple(stage.strip().split("+")) for stage in stages.upper().split(",") if stage.strip()]
    order = order or [(node,) for node in (*variables.latents, *variables.nuisances, LABEL)]
    named = {node for nodes in (*edges, *order) for node in nodes}
    if unknown := named - set(variables.nodes):
        raise InputError(f"The graph {text!r} has {min(unknown)!r}; the nodes are {' '.join(variables.nodes)}.")
    if sorted(node for stage in order for node in stage) != sorted((LABEL, *variables.middle)):
        raise InputError(f"The order in {text!r} must name each of Y {' '.join(variables.middle)} once.")
    graph = BayesianGraph(variables, tuple(edges))
    if graph.generative_order() is None:
        raise InputError(f"The graph {text!r} must run from Y to X, with no cycle.")
    if not graph.usable:
        raise InputError(f"In the graph {text!r}, X says nothing about Y. Add a path from Y to X.")
    return Design(graph, tuple(order), learned_priors=bool(priors.strip()))
