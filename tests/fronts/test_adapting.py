import json

import numpy as np
import pytest
from sklearn.base import clone

import autobayes
from autobayes import AutoBayesClassifier, InputError
from autobayes.features.cache import FeatureCache
from autobayes.store.database import TrialStore
from autobayes.store.tensors import unpacked


def offset_groups(seed, groups=15, mixes=None, spread=2.0):
    """Three classes 3 apart along a line, which each group shifts as a whole."""
    rng = np.random.default_rng(seed)
    s = np.repeat(np.arange(groups), 90)
    y = np.concatenate([rng.choice(3, 90, p=mixes and rng.dirichlet([mixes] * 3)) for _ in range(groups)])
    return rng.normal(np.c_[3 * y, 0 * y] + rng.normal(0, spread, (groups, 2))[s], 0.5), y, s


X, Y, S = offset_groups(seed=1)


def fitted(data, tmp_path):
    (space := tmp_path / "space.yaml").write_text("{settings: {replicas: 1}, meta_learners: [average, greedy]}")
    return AutoBayesClassifier(trials=8, space=space, adapt=True).fit(*data)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fitted(offset_groups(seed=0), tmp_path_factory.mktemp("adapt"))


def after_adapting(model, chosen):
    return np.mean([model.adapt(X[g == S][chosen(Y[g == S])]).score(X[g == S], Y[g == S]) for g in range(15)])


def test_adapting_removes_a_new_groups_offset_and_both_estimates_come_true(model):
    rowwise, adapted = model.score(X, Y), after_adapting(model, lambda y: y >= 0)
    assert rowwise < 0.8 and adapted > 0.95
    assert model.estimate_.accuracy == pytest.approx(rowwise, abs=0.15)
    assert model.summary_.adapted.estimate.accuracy == pytest.approx(adapted, abs=0.03)
    assert model.summary_.adapted.over_rowwise.verdict == "helped"


@pytest.mark.parametrize(
    "chosen", [lambda y: y == 0, lambda y: y == 2, lambda y: slice(1), lambda y: slice(8), lambda y: slice(20)]
)
def test_few_rows_or_one_class_do_no_harm(model, chosen):
    assert after_adapting(model, chosen) > model.score(X, Y) - 0.02


def test_it_is_not_chosen_where_groups_differ_in_their_class_mix(tmp_path):
    model = fitted(offset_groups(seed=0, mixes=0.3, spread=0), tmp_path)
    assert not model.summary_.adapted.is_used
    np.testing.assert_array_equal(model.adapt(X[:90]).predict_proba(X), model.predict_proba(X))


def test_an_adapted_model_is_new_row_wise_and_can_be_saved(model, tmp_path):
    before = model.predict_proba(X)
    adapted = model.adapt(X[S == 3])
    np.testing.assert_array_equal(model.predict_proba(X), before)
    np.testing.assert_allclose(adapted.predict_proba(X[7:8]), adapted.predict_proba(X)[7:8], atol=1e-5)
    adapted.save(tmp_path / "adapted")
    np.testing.assert_array_equal(autobayes.load(tmp_path / "adapted").predict_proba(X), adapted.predict_proba(X))
    model.save(tmp_path / "general")
    with pytest.raises(InputError, match="its own folder"):
        adapted.save(tmp_path / "general")


def test_adapt_by_matches_the_api(model, cli, tmp_path):
    model.save(tmp_path / "run")
    np.savez(tmp_path / "new.npz", x=X, y=Y, person=S)
    result = json.loads(cli("evaluate", tmp_path / "run", tmp_path / "new.npz", "--adapt-by", "person", "--json").out)
    assert result["accuracy"] == pytest.approx(after_adapting(model, lambda y: y >= 0))


def test_the_option_and_the_method_share_a_name(model, tiny_space):
    assert clone(model).get_params()["adapt"] is True
    plain = clone(model).set_params(adapt=False, trials=1, space=tiny_space).fit(X, Y, S)
    with pytest.raises(InputError, match="without adaptation"):
        plain.adapt(X)
    with pytest.raises(InputError, match="needs groups"):
        clone(model).fit(X, Y)


def test_serving_one_folds_models_gives_the_predictions_that_validation_stored(tmp_path):
    (x, y, s), space = offset_groups(seed=0), tmp_path / "s.yaml"
    space.write_text("{settings: {length: 0.2}, meta_learners: [logistic]}")
    predictor = AutoBayesClassifier(trials=8, space=space, adapt=True, out=tmp_path / "run").fit(x, y, s).predictor_
    store, adaptive = TrialStore(tmp_path / "run/trials.sqlite"), 0
    for trial, member in predictor.members.items():
        stored, adaptive = (
            unpacked(store.tensors(trial, "predictions"))[0]["predictions"],
            adaptive + member.preprocessing.is_adaptive,
        )
        for group, fold in enumerate(predictor.manifest.group_folds):
            rows = FeatureCache(predictor.encode(x[s == group]))
            np.testing.assert_allclose(
                member.predict(rows, member.condition(rows))[fold], stored[s == group], atol=1e-3
            )
    assert adaptive >= 3
