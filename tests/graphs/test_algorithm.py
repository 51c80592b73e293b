import random
from dataclasses import astuple
from itertools import combinations

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autobayes.errors import InputError
from autobayes.graphs.algorithm import bayesian_graphs, inference_graph, inference_orders
from autobayes.graphs.bayesian import BayesianGraph, Variables
from autobayes.graphs.blueprint import Critic, Design
from autobayes.graphs.census import distinct_designs, take_census
from autobayes.graphs.genome import Genome
from autobayes.graphs.named import NAMES, name_of, named_design, parse_design
from tests.helpers import designs


@pytest.mark.parametrize(
    ("variables", "counts"),
    [
        (Variables(1, 1), (256, 96, 46, 94, 69, 69)),
        (Variables(1, 2), (36864, 3200, 824, 3286, 2716, 1363)),
        (Variables(2, 1), (36864, 3200, 824, 3286, 2716, 2716)),
    ],
)
def test_reference_counts(variables, counts):
    assert astuple(take_census(variables)) == counts


def test_large_spaces_are_counted_by_formula():
    # There are 543 acyclic graphs on four labelled nodes, and nine free links to Y and X.
    assert astuple(take_census(Variables(2, 2)))[:3] == (18_874_368, 543 * 2**9, None)


NAMED = {
    "A": ("q(y|x)", None),
    "B": ("q(z|x) q(y|z)", "Z"),
    "C": ("q(s|x) q(y|s,x)", None),
    "Dz": ("q(z|x) q(s|z) q(y|s,z)", None),
    "Ds": ("q(s|x) q(z|s,x) q(y|s,z)", None),
    "Ez": ("q(z|x) q(s|z,x) q(y|z)", "Z"),
    "Es": ("q(s|x) q(z|s,x) q(y|z)", "Z"),
    "Fz": ("q(z|x) q(s|z) q(y|z,x)", None),
    "Fs": ("q(s|x) q(z|s,x) q(y|z,x)", None),
    "Gz": ("q(z|x) q(s|z,x) q(y|s,z)", None),
    "Gs": ("q(s|x) q(z|s,x) q(y|s,z)", None),
    "H": ("q(z|x) q(s|z,x) q(y|s,z,x)", None),
    "I": ("q(z|x) q(s|z,x) q(y|s,z,x)", None),
    "Jz": ("q(z1|x) q(z2|z1,x) q(s|z1) q(y|z2)", "Z2"),
    "Js": ("q(s|x) q(z1|s,x) q(z2|z1,x) q(y|z2)", "Z2"),
    "Kz": ("q(z1|x) q(z2|z1,x) q(s|z1) q(y|z1,z2)", None),
    "Ks": ("q(s|x) q(z1|s,x) q(z2|z1,x) q(y|z1,z2)", None),
}


@pytest.mark.parametrize("name", NAMED)
def test_named_models_have_their_published_factors(name):
    factors, censored = NAMED[name]
    blueprint = named_design(name, Variables()).blueprint
    assert " ".join(factor.text("q") for factor in blueprint.inference) == factors
    assert [c.latent for c in blueprint.critics if c.kind == "marginal"] == ([censored] if censored else [])


def test_named_models_fall_out_of_the_enumeration():
    found = {name_of(design) for latents in (1, 2) for design in distinct_designs(Variables(1, latents))}
    assert set(NAMED) <= found


def test_listing_has_no_duplicates_and_no_unusable_graphs():
    listed = distinct_designs(Variables(), "all")
    assert len({design.blueprint.key for design in listed}) == len(listed)
    assert all(nx.has_path(as_networkx(design.graph), "Y", "X") for design in listed)


def as_networkx(graph):
    dag = nx.DiGraph(graph.edges)
    dag.add_nodes_from(graph.variables.nodes)
    return dag


@settings(max_examples=150)
@given(designs(most_nodes=8), st.randoms())
def test_d_separation_agrees_with_networkx(design, rng):
    graph = design.graph
    for a, b in combinations(graph.variables.nodes, 2):
        observed = {node for node in graph.variables.nodes if node not in (a, b) and rng.random() < 0.4}
        assert graph.independent(a, b, observed) == nx.is_d_separator(as_networkx(graph), a, b, observed)


@settings(max_examples=150)
@given(designs(most_nodes=8))
def test_a_factors_inputs_separate_it_from_the_rest_and_none_is_spare(design):
    dag, earlier = as_networkx(design.graph), set(design.graph.variables.measurements)
    for factor in inference_graph(design.graph, design.order):
        nodes, inputs = set(factor.nodes), set(factor.inputs)
        assert earlier == inputs or nx.is_d_separator(dag, nodes, earlier - inputs, inputs)
        assert not any(nx.is_d_separator(dag, nodes, u, earlier - {u}) for u in inputs)
        earlier |= nodes


def test_all_orders_include_joint_stages_and_the_label_first():
    orders = set(inference_orders(Variables(1, 2), "all"))
    assert len(orders) == 75  # The ordered partitions of four things.
    assert {(("Z1", "Z2"), ("Y",), ("S",)), (("Z1", "Z2"), ("S", "Y"))} <= orders


def test_a_label_that_points_to_the_nuisance_allows_only_conditional_censoring():
    blueprint = parse_design("Y>Z Z>X S>X Y>S", Variables()).blueprint
    assert blueprint.critics == (Critic("Z", "S", "conditional"),)
    assert blueprint.class_mix == "S"


def test_renaming_latents_gives_the_same_key():
    one = parse_design("S>Z1 Z1>X Y>Z2 Z2>X (z1,z2,s,y)", Variables(1, 2))
    other = parse_design("S>Z2 Z2>X Y>Z1 Z1>X (z2,z1,s,y)", Variables(1, 2))
    assert name_of(one) == name_of(other) == "Jz"


@given(designs())
def test_a_design_survives_its_name_and_its_genome(design):
    variables = design.graph.variables
    assert parse_design(str(design), variables).blueprint == design.blueprint
    assert Genome(variables).express(Genome(variables).encode(design)) == design


def test_mutation_reaches_every_usable_graph():
    genome, rng, genes, reached = Genome(Variables()), random.Random(0), {}, set()
    for _ in range(3000):
        genes = genome.mutate(genes, rng)
        reached.add(genome.express(genes).graph)
    assert reached == {graph for graph in bayesian_graphs(Variables()) if graph.usable}


def test_an_unlinked_measurement_is_not_read():
    graph = BayesianGraph(Variables(0, 0, 2), (("Y", "X2"),))
    assert [f.text("q") for f in Design(graph, (("Y",),)).blueprint.inference] == ["q(y|x2)"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("Q", NAMES[0]), ("Y>W", "'W'"), ("Y>Z Z>S S>Z Z>X", "cycle"), ("S>X", "nothing about Y"), ("Y>X (y)", "order")],
)
def test_a_wrong_graph_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_design(text, Variables())
