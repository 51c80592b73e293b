import numpy as np
import pytest

import autobayes
from autobayes.evaluation.estimate import group_range
from autobayes.tasks.metric import find_metric


def clustered(groups, seed):
    """Classes are tight within a group, but each group puts each class somewhere a little different."""
    rng, s, y = np.random.default_rng(seed), np.repeat(np.arange(groups), 90), np.arange(90 * groups) % 3
    return 1.3 * np.eye(3, 6)[y] + rng.normal(0, 0.35, (groups, 3, 6))[s, y] + rng.normal(0, 0.35, (len(s), 6)), y, s


def test_adapting_finds_a_groups_clusters_and_its_estimate_comes_true(tiny_space, tmp_path):
    (x, y, s), (new_x, new_y, new_s) = clustered(20, 0), clustered(30, 1)
    model = autobayes.AutoBayesClassifier(trials=6, adapt=True, space=tiny_space).fit(x, y, nuisance=s)
    adapted = np.mean([model.adapt(new_x[new_s == g]).score(new_x[new_s == g], new_y[new_s == g]) for g in range(30)])
    assert adapted > model.score(new_x, new_y) + 0.03
    assert adapted == pytest.approx(model.summary_.adapted.estimate.accuracy, abs=0.04)
    (hers := model.adapt(new_x[:90])).save(tmp_path / "hers")
    np.testing.assert_allclose(
        autobayes.load(tmp_path / "hers").predict_proba(new_x[5:6]), hers.predict_proba(new_x)[5:6], atol=1e-5
    )


@pytest.mark.parametrize("groups", [5, 15, 100])
def test_the_range_holds_nine_new_groups_in_ten(groups):
    accuracies = np.random.default_rng(0).beta(8, 2, (1500, groups + 1))
    ranges = np.array([group_range(find_metric("accuracy"), row[:-1]) for row in accuracies])
    assert ((ranges[:, 0] <= accuracies[:, -1]) & (accuracies[:, -1] <= ranges[:, 1])).mean() == pytest.approx(
        0.9, abs=0.03
    )


def test_a_random_split_flatters_where_the_group_gives_the_label_away():
    rng, s = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    x = rng.normal(size=(40, 12))[s] + rng.normal(0, 0.05, (400, 12))
    model = autobayes.AutoBayesClassifier(trials=1).fit(x, s % 2, nuisance=s)
    assert model.summary_.flattery.random > 0.97 and model.summary_.flattery.grouped < 0.7
    assert (model.summary_.trials, len(model.leaderboard())) == (1, 1)
