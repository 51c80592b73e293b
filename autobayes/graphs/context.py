"""The context node: a summary of a group's unlabelled rows, which is evidence of the nuisance alone."""

from dataclasses import replace

from autobayes.graphs.bayesian import BayesianGraph
from autobayes.graphs.blueprint import Design


def with_context(design: Design) -> Design | None:
    """`design` with a last measurement that only the held-out nuisance points to; None if no block would read it."""
    old = design.graph.variables
    new = replace(old, n_measurements=old.n_measurements + 1)
    *own, context = new.measurements
    names = dict(zip(old.measurements, own, strict=True))
    edges = [(names.get(parent, parent), names.get(child, child)) for parent, child in design.graph.edges]
    extended = replace(design, graph=BayesianGraph(new, (*edges, (new.nuisances[0], context))))
    return extended if any(context in factor.inputs for factor in extended.blueprint.inference) else None
