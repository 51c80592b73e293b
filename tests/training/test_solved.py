import numpy as np
import pytest
import torch
from autobayes_plugins.encoders.fixed import Forest, Kernel
from autobayes_plugins.solvers import Discriminant
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.tree import ExtraTreeClassifier

from autobayes.nets.inference import initialising
from autobayes.nets.layers import RankScaler, channel_moments
from autobayes.training.trial import run_trial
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


def test_random_features_approach_the_gaussian_kernel():
    with initialising(0):
        x, kernel = torch.randn(20, 4), Kernel((4,), 2, features=20_000, frequency=1.0)
    np.testing.assert_allclose(np.corrcoef(kernel(x)), rbf_kernel(x, gamma=1 / 8), atol=0.04)


def test_the_forest_votes_as_its_trees_do(monkeypatch):
    trees, fit = [], ExtraTreeClassifier.fit
    monkeypatch.setattr(ExtraTreeClassifier, "fit", lambda self, *data: trees.append(fit(self, *data)) or self)
    x = torch.randn(900, 5, generator=torch.Generator().manual_seed(0))
    forest = Forest((5,), 3, trees=7, depth=6)
    forest.fit(x[:600], 2 * (x[:600, 0] * x[:600, 1] > 0).long(), 0)
    votes = forest(x[600:]).exp() - 0.5 / 10
    np.testing.assert_allclose(
        votes[:, [0, 2]], np.mean([tree.predict_proba(x[600:]) for tree in trees], 0), atol=0.003
    )


@pytest.mark.parametrize("encoder", ["kernel", "forest"])
def test_fixed_encoders_learn_what_no_line_can(encoder):
    x = np.random.default_rng(0).normal(size=(600, 2))
    y = x[:, 0] * x[:, 1] > 0
    rows, split, recipe = prepare(dataset(x, y, s=np.arange(600) % 5), {"graph": "Ez", "encoder": encoder})
    assert recipe.network.blueprint.is_plain
    assert (run_trial(rows, split, recipe, seed=0).predictions.argmax(1) == y[split.rows]).mean() > 0.9


def test_rank_scaling_follows_the_ranks_and_keeps_ties():
    rng = np.random.default_rng(0)
    x = torch.tensor(np.stack([rng.lognormal(0, 1.5, 1000), rng.random(1000) < 0.03, np.ones(1000)], 1)).float()
    (scaler := RankScaler((3,))).fit(x)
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
