import numpy as np
import pytest
import torch
import xgboost
from autobayes_plugins.encoders.kernel import Kernel
from autobayes_plugins.solvers import Discriminant, Logistic, Ridge
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import f_oneway, rankdata
from sklearn import linear_model
from sklearn.datasets import make_friedman1
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.tree import ExtraTreeRegressor

from autobayes.data.rows import Batch, Shapes
from autobayes.features.scalers import RankScaler, RelevanceScaler
from autobayes.graphs.bayesian import Variables
from autobayes.graphs.named import named_design
from autobayes.learners.fitting import Fitting
from autobayes.learners.learner import Recipe
from autobayes.learners.trial import run_trial
from autobayes.tasks.classification.task import Classification
from autobayes.tasks.regression.task import Regression
from autobayes.tensors.moments import channel_moments
from autobayes.tensors.noise import initialising
from tests.helpers import dataset, prepare


@pytest.mark.parametrize("features", [5, 200])
def test_the_discriminant_points_where_scikit_learns_does(features):
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    x = rng.normal(size=(90, features)) * rng.uniform(0.5, 2, features) + 0.3 * rng.normal(size=(3, features))[y] + 4
    weight, bias = Discriminant(shrinkage=0.3).solve(torch.tensor(x).float(), torch.tensor(y), 4)
    reference = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3).fit(x, y)
    ours, theirs = (
        v - v.mean(1, keepdims=True)
        for v in ((x @ weight.numpy().T + bias.numpy())[:, :3], reference.decision_function(x))
    )
    np.testing.assert_allclose(ours / ours.std(), theirs / theirs.std(), atol=2e-3)
    assert bias[3] < -1000


@pytest.mark.parametrize("features", [5, 200])
def test_logistic_regression_is_scikit_learns(features):
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    x = rng.normal(size=(90, features)) * rng.uniform(0.5, 2, features) + 0.3 * rng.normal(size=(3, features))[y] + 4
    weight, bias = Logistic(penalty=0.05).solve(torch.tensor(x).float(), torch.tensor(y), 4)
    reference = linear_model.LogisticRegression(C=1 / (0.05 * 90 * x.var(0).mean()), tol=1e-8, max_iter=9000).fit(x, y)
    p = softmax(x @ weight.numpy().T + bias.numpy(), 1)
    np.testing.assert_allclose(p, np.c_[reference.predict_proba(x), np.zeros(90)], atol=5e-3)


def test_random_features_approach_the_gaussian_kernel():
    with initialising(0):
        x, kernel = torch.randn(20, 4), Kernel((4,), 2, features=20_000, frequency=1.0)
    np.testing.assert_allclose(np.corrcoef(kernel(x)), rbf_kernel(x, gamma=1 / 8), atol=0.04)


def test_linear_features_add_the_kernels_own_slope_at_zero():
    with initialising(0):
        x, kernel = torch.randn(2000, 4), Kernel((4,), 2, features=1000, frequency=0.7, linear=True)
    waves, inputs = kernel(x).split([1000, 4], 1)
    expected = 0.7**2 / 4 * (x[:9] @ x[:9].T)
    np.testing.assert_allclose(inputs[:9] @ inputs[:9].T / (1000 * waves.var()), expected, rtol=0.05, atol=1e-3)


def grown(learner, x, y, task, **settings):
    """A member that is fitted to the rows as they are."""
    shapes, plain = Shapes(row=x.shape[1:], strata=task.size), named_design("A", Variables()).blueprint
    x, y, none = torch.as_tensor(x), torch.as_tensor(y), torch.empty(len(y), 0)
    return (
        Recipe(learner=learner, settings=settings, blueprint=plain, shapes=shapes)
        .build(task)
        .fit(Batch(x, y, y, none, none), Fitting(0))
    )


def classes_up_to(count):
    return Classification(classes=range(count))


NUMBERS = Regression(centre=0, spread=1)


@pytest.fixture
def extra_trees(monkeypatch):
    trees, fit = [], ExtraTreeRegressor.fit
    monkeypatch.setattr(ExtraTreeRegressor, "fit", lambda self, *data: trees.append(fit(self, *data)) or self)
    return trees


def test_the_forest_votes_as_its_trees_do(extra_trees):
    x = torch.randn(900, 5, generator=torch.Generator().manual_seed(0))
    forest = grown("forest", x[:600], 2 * (x[:600, 0] * x[:600, 1] > 0).long(), classes_up_to(3), trees=7, depth=6)
    votes = forest.parameters(x[600:]).exp() - 0.5 / 10
    np.testing.assert_allclose(votes, np.mean([tree.predict(x[600:]) for tree in extra_trees], 0), atol=0.003)
    assert votes[:, 1].abs().max() < 1e-6


def test_a_forest_of_numbers_is_the_mean_of_its_trees(extra_trees):
    x = torch.randn(900, 5, generator=torch.Generator().manual_seed(0))
    forest = grown("forest", x[:600], x[:600, 0] * x[:600, 1], NUMBERS, trees=7, depth=6)
    expected = np.mean([tree.predict(x[600:]) for tree in extra_trees], 0)
    np.testing.assert_allclose(forest.predict(x[600:])[:, 0], expected, atol=0.002)


def test_boosting_a_number_keeps_up_with_scikit_learn():
    x, y = (np.float32(values) for values in make_friedman1(3000, noise=1, random_state=0))
    y = (y - y.mean()) / y.std()
    ours = grown("boosting", x[:2000], y[:2000], NUMBERS).predict(torch.tensor(x[2000:]))[:, 0].numpy()
    theirs = HistGradientBoostingRegressor(max_iter=40).fit(x[:2000], y[:2000]).score(x[2000:], y[2000:])
    assert 1 - np.mean((ours - y[2000:]) ** 2) / y[2000:].var() > theirs - 0.02


@pytest.mark.parametrize("features", [5, 200])
def test_ridge_is_scikit_learns(features):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, features)) * rng.uniform(0.5, 2, features) + 4
    y = x[:, 0] + rng.normal(size=90)
    weight, bias = Ridge(penalty=0.3).solve(torch.tensor(x).float(), torch.tensor(y).float(), 2)
    reference = linear_model.Ridge(alpha=0.3 * 90 * x.var(0).mean()).fit(x, y)
    mean, log_variance = (x @ weight.numpy().T + bias.numpy()).T
    np.testing.assert_allclose(mean, reference.predict(x), atol=1e-3)
    np.testing.assert_allclose(np.exp(log_variance), np.mean((reference.predict(x) - y) ** 2), rtol=1e-2)


@pytest.mark.parametrize("encoder", ["kernel", "forest", "boosting"])
def test_fixed_encoders_learn_what_no_line_can(encoder):
    x = np.random.default_rng(0).normal(size=(600, 2))
    y = x[:, 0] * x[:, 1] > 0
    rows, split, recipe = prepare(dataset(x, y, s=np.arange(600) % 5), {"graph": "Ez", "encoder": encoder})
    assert recipe.blueprint.is_plain
    assert (run_trial(rows, split, recipe, seed=0).predictions.argmax(1) == y[split.rows]).mean() > 0.9


def test_rank_scaling_follows_the_ranks_and_keeps_ties():
    rng = np.random.default_rng(0)
    x = torch.tensor(np.stack([rng.lognormal(0, 1.5, 1000), rng.random(1000) < 0.03, np.ones(1000)], 1)).float()
    (scaler := RankScaler((3,))).fit(x, torch.zeros(len(x)))
    z = scaler(x).numpy()
    assert np.corrcoef(z[:, 0], rankdata(x[:, 0]))[0, 1] > 0.99
    assert np.corrcoef(z[:, 1], x[:, 1])[0, 1] > 0.999
    assert (z[:, 2] == 0).all()


@given(st.integers(-30, 30), st.booleans())
def test_moments_hold_in_any_units(exponent, has_gaps):
    x = (np.random.default_rng(0).normal(5, 1, (50, 3, 4)) * 10.0**exponent).astype(np.float32)
    x[0, 0, 0] = np.nan if has_gaps else x[0, 0, 0]
    mean, inverse = channel_moments(torch.from_numpy(x))
    np.testing.assert_allclose(mean[:, 0], np.nanmean(x, (0, 2), float), rtol=1e-5)
    np.testing.assert_allclose(1 / inverse[:, 0], np.nanstd(x.astype(float), (0, 2)), rtol=1e-4)


def test_relevance_scaling_follows_the_analysis_of_variance():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 600, p=[0.6, 0.3, 0.1])
    x = (rng.standard_normal((600, 4)) + y[:, None] * [0, 0.3, 1, 3]) * [1e3, 1, 1e-3, 5]
    f = f_oneway(*(x[y == c] for c in range(3))).statistic
    explained = 2 * f / (2 * f + 597)
    expected = explained + 0.1 * explained.mean()
    (scaler := RelevanceScaler((4,))).fit(torch.tensor(x).float(), torch.tensor(y))
    assert scaler(torch.tensor(x).float()).var(0).numpy() == pytest.approx(expected / expected.mean(), rel=0.01)

    (scaler := RelevanceScaler((4,))).fit(torch.tensor(x).float(), torch.full((600,), -1))
    assert scaler.stretch.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("classes", [2, 12])
def test_boosted_trees_run_in_torch_as_they_do_in_xgboost(monkeypatch, classes):
    boosters, train = [], xgboost.train
    monkeypatch.setattr(xgboost, "train", lambda *data, **more: boosters.append(train(*data, **more)) or boosters[0])
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=400)
    x = (y[:, None] + rng.normal(size=(400, 3))).round(1).astype(np.float32)  # So that many rows lie on a cut.
    boosting = grown("boosting", x, y, classes_up_to(classes), trees=5, rate=0.2)
    expected = np.log(np.bincount(y) + 0.5) + boosters[0].predict(xgboost.DMatrix(x), output_margin=True)
    for rounding in (0, 1e-6, -1e-6):
        np.testing.assert_allclose(boosting.parameters(torch.tensor(x + rounding)), expected, atol=1e-4)


def test_boosting_keeps_up_with_scikit_learn_on_rules_among_many_columns():
    x = np.random.default_rng(0).normal(size=(3000, 80)).astype(np.float32)
    y = (x[:, 70] > 0.5) * (x[:, 1] < 0) + (abs(x[:, 2]) > 1).astype(int)
    ours = grown("boosting", x[:2000], y[:2000], classes_up_to(3))
    theirs = HistGradientBoostingClassifier(max_iter=10).fit(x[:2000], y[:2000]).score(x[2000:], y[2000:])
    assert (ours.predict(torch.tensor(x[2000:])).argmax(1).numpy() == y[2000:]).mean() > theirs - 0.03
