import logging
import random

import numpy as np
import pytest
import sklearn
import torch
from sklearn.model_selection import GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

from autobayes import AutoBayesClassifier, AutoBayesRegressor
from tests.helpers import people

CHECKS = [
    pair for kind in (AutoBayesClassifier, AutoBayesRegressor) for pair in estimator_checks_generator(kind(trials=1))
]


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    (path := tmp_path_factory.mktemp("space") / "s.yaml").write_text(
        "meta_learners: [greedy]\nsettings: {learner: linear}"
    )
    return AutoBayesClassifier(trials=1, space=str(path))


@pytest.mark.parametrize(
    ("model", "check"), CHECKS, ids=[f"{model.task}-{check.func.__name__}" for model, check in CHECKS]
)
def test_scikit_learns_own_checks(solved, model, check):
    check(sklearn.clone(model).set_params(space=solved.space))


def test_the_nuisance_is_routed_through_a_pipeline_in_cross_validation(solved):
    x, y, s = people()
    pipeline, options = (
        make_pipeline(StandardScaler(), solved),
        {"cv": GroupKFold(2), "params": {"nuisance": s, "groups": s}},
    )
    with sklearn.config_context(enable_metadata_routing=True):
        assert cross_val_score(pipeline, x, y, **options).mean() > 0.9
        fitted = cross_validate(pipeline, x, y, return_estimator=True, **options)["estimator"]
    assert sorted(g for p in fitted for g in p[-1].predictor_.manifest.training_groups) == list("012345")


def test_it_is_quiet_logs_and_leaves_global_state_alone(tiny_space, capfd, caplog, tmp_path):
    def state():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        return random.getstate(), numpy_state, torch.get_rng_state().tolist(), torch.get_num_threads(), 1e-310 / 2 > 0

    (x, y, s), before = people(), state()
    with caplog.at_level(logging.INFO, "autobayes"):
        model = AutoBayesClassifier(trials=8, adapt=True, space=tiny_space).fit(x, y, nuisance=s)
    model.adapt(x[:40]).predict(x), model.ood_score(x, "knn")
    assert state() == before
    assert capfd.readouterr() == ("", "")
    assert sum("trial" in message for message in caplog.messages) == 8
    board = model.leaderboard()
    assert list(board["id"]) == [trial.id for trial in model.trials_] and board["loss"].is_monotonic_increasing
    assert board["weight"].sum() == pytest.approx(1)
