import json

import networkx
import pytest

from autobayes import InputError
from autobayes.graphs.bayesian import Variables
from autobayes.graphs.blueprint import Design
from autobayes.graphs.named import named_design
from autobayes.graphs.plates import GroupGraph, group_designs, parse_group_design, searched_nodes

DESIGNS = list(group_designs(searched_nodes(), shared_label=True, lags=True))


@pytest.mark.parametrize("graph", dict.fromkeys(design.graph for design in DESIGNS), ids=str)
def test_what_an_answer_may_read_agrees_with_networkx(graph):
    dag, own = networkx.DiGraph(graph.unrolled), graph.at("Y", 1)
    expected = [
        node
        for node, given in (("X", {"X[1]", "X[2]"}), ("Y", {"X[0]", "X[1]", "X[2]"}))
        if graph.at(node, 0) == own or not networkx.is_d_separator(dag, {graph.at(node, 0)}, {own}, given)
    ]
    assert graph.reads == expected == ([] if graph == GroupGraph() else ["X", "Y"])


def test_the_space_is_counted_by_hand_and_each_design_parses_back():
    """Of three styles, two can drift and one has a set encoder. Only one of the two mixes can be undone."""
    jointly, moments, amortised = (4 + 2) * 3, 3 * 2, 1 * 3
    assert len(DESIGNS) == 2 * (jointly + moments + amortised) + 1
    assert [parse_group_design(str(design)) for design in DESIGNS] == DESIGNS
    assert parse_group_design("Y>Z Z>X") is parse_group_design("Ez") is None


@pytest.mark.parametrize(
    ("text", "ensemble", "nodes"),
    [
        ("style>X (moments)", "moments", ()),
        ("style>X mix>Y (moments)", "resampled", ()),
        ("class_style>X (moments)", "moments", ("class_style", "usual_mix")),
        ("mix>Y class_style>X", "rowwise", ("class_style", "mix")),
        ("style>X (amortised)", "rowwise", ("style_encoder",)),
        ("[Y]", "rowwise", ("label",)),
    ],
)
def test_the_blocks_follow_from_the_graph(text, ensemble, nodes):
    blueprint = parse_group_design(text).blueprint("usual_mix")
    assert (blueprint.ensemble, blueprint.nodes) == (ensemble, nodes)


@pytest.mark.parametrize(
    ("text", "cause"), [("style>X baseline>Y (moments)", "depend on baseline"), ("style>X [Y]", "alone")]
)
def test_moments_are_ruled_out_where_the_rows_share_more_than_a_style(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_group_design(text)


def test_a_label_on_the_plate_rules_out_the_marginal_censor_and_the_class_mix():
    censored, mixed = (named_design(name, Variables()) for name in ("Ez", "A-mix"))
    assert [c.kind for c in censored.blueprint.critics] == ["marginal"] and mixed.blueprint.class_mix
    censored, mixed = (Design(d.graph, d.order, shared_label=True).blueprint for d in (censored, mixed))
    assert [c.kind for c in censored.critics] == ["conditional"] and mixed.class_mix is None


def test_the_command_lists_shows_and_draws_plates(cli, tmp_path):
    assert [entry["name"] for entry in json.loads(cli("graphs", "--plates", "--json").out)] == list(map(str, DESIGNS))
    shown = json.loads(cli("graphs", "--show", "style>X Y>Y", "--out", tmp_path / "g.svg", "--json").out)
    assert shown["group plate"] == ["style"] and "Y[0]>Y[1]" in shown["edges"]
    assert ">groups<" in (tmp_path / "g.svg").read_text()
