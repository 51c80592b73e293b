from types import SimpleNamespace

import numpy as np
import pytest

from autobayes.data.rows import Rows, Shapes
from autobayes.errors import InputError
from autobayes.graphs.bayesian import Variables
from autobayes.graphs.census import distinct_designs
from autobayes.learners.choices import DataProfile
from autobayes.search.candidates import draw
from autobayes.search.portfolio import Portfolio
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.sampler import Sampler
from autobayes.search.space import Space, load_space, presets
from autobayes.store.records import Trial
from autobayes.tasks.classification.task import Classification
from tests.helpers import dataset, network_settings, recordings


def profile(nuisances=1):
    return DataProfile(
        Classification(classes=(0, 1)),
        "table",
        Shapes(row=(4,), strata=2, nuisances=[("categorical", 5)] * nuisances),
        1000,
        False,
    )


def proposals(domain, count, loss=lambda candidate: 1.0):
    sampler, found = Sampler(domain, seed=0), []
    while len(found) < count and (candidate := sampler.propose()):
        rest = {"stage": "full", "status": "finished", "baseline": False, "seed": 0, "seconds": 0, "elapsed": 0}
        described = {
            "graph": candidate.graph,
            "settings": candidate.point,
            "recipe": candidate.recipe.model_dump(mode="json"),
        }
        sampler.observe(Trial(id=len(found), block_losses=[loss(candidate)], **described, **rest))
        found.append(candidate)
    return found


@pytest.mark.parametrize("name", presets())
@pytest.mark.parametrize("nuisances", [0, 2])
def test_every_preset_starts_with_plain_model_a(name, nuisances):
    first, *rest = proposals(ResolvedSpace(load_space(name), profile(nuisances)), 20)
    assert first.graph == "A" and first.is_baseline
    assert len({candidate.recipe.model_dump_json() for candidate in [first, *rest]}) == 1 + len(rest)


def test_the_paper_preset_is_models_a_to_k_in_both_forms_and_then_ends():
    found = proposals(ResolvedSpace(load_space("paper"), profile()), 100)
    assert len(found) == 2 + 15 * 2  # A and C have no latent, so they have one form.
    assert {network_settings(c.recipe).weights.censor for c in found} == {0, 0.01}
    assert {
        (s.training.batch_size, s.architecture.augmentations) for s in (network_settings(c.recipe) for c in found)
    } == {(32, ())}


def test_the_exhaustive_preset_tries_every_network():
    listed = {design.blueprint.key for design in distinct_designs(Variables(), "all")}
    domain = ResolvedSpace(load_space("exhaustive"), profile())
    found = proposals(domain, len(listed) + len(domain.portfolio))
    assert listed <= {candidate.recipe.blueprint.key for candidate in found}


def test_in_a_space_too_large_to_list_the_sampler_learns_which_links_help():
    helpful = ["link.S2-Z3", "link.Y-Z1", "link.Z4-X"]

    def loss(candidate):
        return 1 - np.mean([candidate.point.get(link, False) for link in helpful])

    found = proposals(ResolvedSpace(Space(latents=4), profile(nuisances=3)), 90, loss)
    assert np.mean([loss(candidate) for candidate in found[-40:] if "graph" not in candidate.point]) < 0.25


@pytest.mark.parametrize(
    ("name", "encoder_sees_s", "decoder_sees_s", "censored", "latent"),
    [
        ("AE", False, False, False, "deterministic"),
        ("cAE", False, True, False, "deterministic"),
        ("A-cAE", False, True, True, "deterministic"),
        ("DA-cRAE", False, True, True, "deterministic"),
        ("A-CVAE-basic", False, False, True, "gaussian"),
        ("A-CVAE-partial", False, True, True, "gaussian"),
        ("A-CVAE-full", True, True, True, "gaussian"),
    ],
)
def test_published_models_are_points_of_the_space(name, encoder_sees_s, decoder_sees_s, censored, latent):
    recipe = draw(ResolvedSpace(Space(), profile()), {"graph": name}).recipe
    network = network_settings(recipe)
    encoder = next(factor for factor in recipe.blueprint.inference if factor.nodes[0].startswith("Z"))
    assert ("S" in encoder.inputs, "S" in recipe.blueprint.decoders[0].inputs) == (encoder_sees_s, decoder_sees_s)
    assert (network.architecture.censor is not None, network.architecture.latent.name) == (censored, latent)
    assert network.architecture.soft_split == (name == "DA-cRAE")


def test_a_users_limits_bind_the_portfolio_too(tmp_path):
    (path := tmp_path / "s.yaml").write_text(
        "settings:\n  depth: 3\n  optimizer.adamw.learning_rate: {low: 1e-5, high: 1e-4}"
    )
    for candidate in proposals(ResolvedSpace(load_space(str(path)), profile()), 25):
        assert network_settings(candidate.recipe).architecture.depth == 3
        assert 1e-5 <= network_settings(candidate.recipe).training.optimizer.options["learning_rate"] <= 1e-4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("grpahs: [A]", "no key 'grpahs'. Did you mean 'graphs'"),
        ("settings: {widht: 3}", "no setting 'widht'. Did you mean 'width'"),
        ("settings: {weight: {sensor: 1}}", "Did you mean 'weight.censor'"),
        ("settings: {width: 0}", "(?i)width cannot be 0"),
        ("settings: {length: -1}", "(?i)length cannot be -1"),
        ("settings: {censor: adversery}", "Use one of: adversary"),
        ("settings: {dropout: {low: 0.5, high: 0.1}}", "low <= high"),
        ("settings: {dropout: {low: 0.1, hihg: 0.5}}", "Did you mean 'high'"),
        ("{graphs: [B], settings: {encoder: boosting}}", "Only model A can use boosting"),
        ("graphs: [Q]", "no graph named 'Q'"),
        ("graphs: [A", "not valid YAML"),
    ],
)
def test_a_wrong_space_names_its_mistake(tmp_path, content, message):
    (path := tmp_path / "s.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        ResolvedSpace(load_space(str(path)), profile())


@pytest.mark.parametrize(
    ("settings", "first", "learners"),
    [
        ({"encoder": "boosting", "encoder.boosting.trees": 7}, "boosting", {"boosting"}),
        ({"learner": ["forest", "linear"]}, "forest", {"forest", "linear"}),
        ({"encoder": ["forest", "dense"]}, "forest", {"forest", "network", "linear"}),
        ({"encoder": "kernel"}, "linear", {"linear"}),
        ({"encoder": "dense", "solver": "none"}, "network", {"network"}),
        ({"solver": "discriminant"}, "linear", {"linear", "network", "forest", "boosting", "least_squares"}),
        ({"optimizer": "vogn"}, "network", {"network"}),
    ],
)
def test_a_space_may_name_its_learners_or_imply_them(settings, first, learners):
    found = proposals(ResolvedSpace(load_space("default").model_copy(update={"settings": settings}), profile()), 40)
    assert (found[0].recipe.learner, {candidate.recipe.learner for candidate in found}) == (first, learners)
    assert "encoder.boosting.trees" not in settings or {c.recipe.settings["trees"] for c in found} == {7}


def test_entries_that_share_front_ends_do_not_run_at_once_nor_after_one_was_too_slow():
    shapes = Rows.of(data := dataset(*recordings()[:2]))[1]
    resolved = ResolvedSpace(Space(), DataProfile.of(data, shapes))
    points = [
        {"graph": "A", "learner": "least_squares", "front_end": name, "learner.least_squares.penalty": penalty}
        for name in ("rocket", "quantiles")
        for penalty in (0.1, 1.0)
    ]
    portfolio = Portfolio(points)

    def begin():
        portfolio.begun(candidate := next(portfolio.candidates(lambda point: draw(resolved, point))))
        return candidate

    first, second = begin(), begin()
    assert [each.point["front_end"] for each in (first, second)] == ["rocket", "quantiles"]
    portfolio.observe(SimpleNamespace(recipe=first.recipe.model_dump(mode="json"), model=first.model, starved=True))
    assert points[3].items() <= begin().point.items()
    assert list(portfolio.candidates(lambda point: draw(resolved, point))) == []
