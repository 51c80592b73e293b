import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, KFold, LeavePGroupsOut, TimeSeriesSplit

import autobayes
from autobayes import AutoBayesClassifier, AutoBayesRegressor, InputError, Learner, Member
from autobayes.data import splits
from autobayes.data.splits import make_split
from autobayes.search import study
from tests.helpers import dataset, doses, people, people_table

X, Y, S = people(groups=12, rows=12)


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    path = tmp_path_factory.mktemp("space") / "quick.yaml"
    path.write_text("meta_learners: [average]\nsettings: {length: 0.05, replicas: 1, width: 8}")
    return {"trials": 3, "space": str(path)}


def assert_scored_as_scikit_learn_does(table, estimate, positive=1):
    table = table.dropna(subset="truth")
    truth, called, p = table.truth == positive, table.prediction == positive, table[f"p_{positive}"].astype(float)
    expected = {
        "accuracy": metrics.accuracy_score(truth, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
        "sensitivity": metrics.recall_score(truth, called),
        "specificity": metrics.recall_score(truth, called, pos_label=False),
        "precision": metrics.precision_score(truth, called),
        "auroc": metrics.roc_auc_score(truth, p),
        "average_precision": metrics.average_precision_score(truth, p),
    }
    assert {name: estimate[name] for name in expected} == pytest.approx(expected, abs=1e-9)


@given(st.integers(2, 25), st.sampled_from([2, 3, 7, 14, "all"]), st.integers(1, 3), st.integers(0, 99))
def test_each_repeat_holds_out_every_group_once_and_whole(groups, folds, repeats, seed):
    x, y, s = people(groups, rows=6, seed=seed)
    split = make_split(dataset(x, y, s=s), "group", seed, folds, repeats)
    assert split.n_folds <= 10 and len(split.study) == repeats * (groups if folds == "all" else min(folds, groups))
    assert (np.bincount(np.concatenate([fold.held for fold in split.study])) == repeats).all()
    for fold in split.study:
        assert set(s[split.training_rows_of(fold)]) == set(s) - set(s[fold.held])
        assert fold.searched is None or np.array_equal(split.training_rows(fold.searched), split.training_rows_of(fold))


@pytest.mark.parametrize(
    ("options", "folds", "times"),
    [
        ({"folds": 3}, 3, 1),
        ({"folds": "all"}, 12, 1),
        ({"folds": 2, "repeats": 3}, 2, 3),
        ({"folds": KFold(4, shuffle=True, random_state=0), "split": "random"}, 4, 1),
    ],
)
def test_the_held_out_table_gives_the_estimate(quick, options, folds, times):
    model = AutoBayesClassifier(**quick, **options).fit(X, Y, nuisance=S)
    table = model.held_out()
    assert table.row.tolist() == [*range(1, len(Y) + 1)] * times and table.fold.nunique() == folds
    assert (table.truth == Y[table.row - 1]).all() and (table.s == S[table.row - 1]).all()
    assert_scored_as_scikit_learn_does(table, model.estimate_.model_dump())
    assert model.estimate_.accuracy > 0.85 and model.estimate_.rows == len(Y) and model.predictor_.manifest.n_folds <= 5


@pytest.fixture
def witness(scratch_plugins, tmp_path):
    """A space whose one learner answers with the sum of the first column of its training rows."""

    class Sum(Member):
        def predict(self, x):
            return (self.state["p"]).expand(len(x), 2)

    @autobayes.register_learner("witness")
    class Witness(Learner):
        scaled = False

        def fit(self, rows, fitting):
            seen.append(frozenset(rows.x[:, 0].long().tolist()))
            return Sum({"p": rows.x.new_tensor([len(seen), 1000 - len(seen)]) / 1000})

        def load(self, state):
            return Sum(state)

    seen = []
    (path := tmp_path / "witness.yaml").write_text(
        "graphs: [A]\nmeta_learners: [average]\nsettings: {learner: witness}"
    )
    return seen, {"trials": 1, "space": path, "keep": [0]}


@pytest.mark.parametrize(
    "splitter",
    [
        GroupKFold(4),
        GroupKFold(12),
        GroupShuffleSplit(3, test_size=0.2, train_size=0.5, random_state=0),
        TimeSeriesSplit(3),
    ],
)
def test_any_splitters_own_rows_are_trained_on_and_predicted(witness, splitter):
    seen, options = witness
    numbered = np.c_[np.arange(len(Y)), X]
    table = AutoBayesClassifier(**options, folds=splitter).fit(numbered, Y, nuisance=S).held_out()
    for fold, (train, test) in enumerate(splitter.split(X, Y, S), 1):
        assert sorted(table.row[table.fold == fold] - 1) == test.tolist() and frozenset(train.tolist()) in seen


def test_leaving_one_out_finds_no_skill_in_labels_that_only_the_group_tells(quick):
    rng, s = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    x = rng.normal(size=(40, 12))[s] + rng.normal(0, 0.05, (200, 12))
    model = AutoBayesClassifier(**quick, folds="all").fit(x, s % 2, nuisance=s)
    assert model.summary_.flattery.random > model.summary_.flattery.grouped + 0.2 and model.estimate_.accuracy < 0.68
    assert_scored_as_scikit_learn_does(groups := model.held_out(per_group=True), model.estimate_.model_dump())
    assert_scored_as_scikit_learn_does(model.held_out(), model.summary_.of_rows.model_dump())
    assert groups.s.tolist() == list(range(40)) and (groups.rows == 5).all()


def test_a_column_of_folds_is_followed_is_no_measurement_and_must_keep_groups_whole(cli, quick, tmp_path):
    table = people_table(groups=6).assign(site=lambda t: np.array(["=north", "south", "007"])[t.index // 80])
    table.loc[3, "state"], table.loc[100, "subject"] = None, None
    table.to_csv(path := tmp_path / "a.csv", index=False)
    command = ["search", path, "--label", "state", "--nuisance", "subject", "--trials", 2, "--space", quick["space"]]
    summary = json.loads(cli(*command, "--folds", "Site", "--out", run := tmp_path / "run", "--json").out)
    result = cli("heldout", run, "--out", tmp_path / "h.csv")
    held = pd.read_csv(tmp_path / "h.csv", dtype={"fold": str})
    assert list(held)[:6] == ["row", "fold", "subject", "truth", "prediction", "confidence"]
    assert held.fold.tolist() == table.site.drop(100).replace("=north", "'=north").tolist() and "1 rows" in result.err
    assert held.truth.isna().tolist() == [row == 4 for row in held.row] and held.ood_score.notna().all()
    assert_scored_as_scikit_learn_does(held, summary["estimate"], "yes")
    assert "site" not in autobayes.load(run).feature_names_in_
    assert "other folds" in cli(*command, "--ignore", "site", "--out", run).err
    assert "would destroy" in cli("heldout", run, "--out", path).err

    table.loc[0, "site"] = "south"
    table.to_csv(path, index=False)
    assert "splits subject p00" in cli(*command, "--folds", "site", "--out", tmp_path / "other").err
    assert not (tmp_path / "other").exists()
    assert cli(*command, "--folds", "site", "--split", "random", "--out", tmp_path / "other").status == 0


@pytest.mark.parametrize(
    ("folds", "cause"),
    [
        (1, "at least 2"),
        (2.5, "whole number"),
        ("al", "no column 'al'"),
        (KFold(5), "splits s"),
        (GroupKFold(13), "Cannot get folds from GroupKFold"),
        ([(range(100), range(90, 144))], "trains on rows that it tests"),
        ([([], range(12))], "no labelled row to train on"),
        (object(), "a scikit-learn splitter"),
    ],
)
def test_unusable_folds_are_refused(folds, cause):
    with pytest.raises(InputError, match=cause):
        AutoBayesClassifier(folds=folds).fit(X, Y, nuisance=S)


def test_too_many_folds_are_refused_without_making_them_all():
    x, y, s = people(groups=60, rows=2)
    with pytest.raises(InputError, match="more than 2,000 folds"):
        AutoBayesClassifier(folds=LeavePGroupsOut(20)).fit(x, y, nuisance=s)


def test_rows_beyond_the_scored_sample_are_predicted_by_their_own_folds_models(quick, monkeypatch):
    monkeypatch.setattr(splits, "_MOST_SCORED_ROWS", 100)
    x, y, s = doses(groups=10, rows=30)
    model = AutoBayesRegressor(**quick).fit(np.repeat(x, 2, 0), np.repeat(y, 2), nuisance=np.repeat(s, 2))
    table, found = model.held_out(), model.estimate_
    assert (table.truth == np.repeat(y, 2)).all() and found.rows == 600
    np.testing.assert_allclose(table.prediction[::2], table.prediction[1::2], atol=1e-4)
    assert (found.rmse, found.mae, found.r2, found.coverage) == pytest.approx(
        (
            metrics.root_mean_squared_error(table.truth, table.prediction),
            metrics.mean_absolute_error(table.truth, table.prediction),
            metrics.r2_score(table.truth, table.prediction),
            table.truth.between(table.lower, table.upper).mean(),
        )
    )


def test_members_that_are_too_slow_for_the_folds_are_left_out_or_else_it_is_said(quick, monkeypatch, tmp_path):
    monkeypatch.setattr(study.Study, "_cost", lambda self, trial, folds=None: 0.01 if trial.id == 0 else 1e4)
    model = AutoBayesClassifier(**quick, folds="all").fit(X, Y, nuisance=S)
    assert [member.trial for member in model.summary_.members] == [0] and model.held_out().fold.nunique() == 12

    monkeypatch.setattr(study.Study, "_cost", lambda *_: 1e4)
    with pytest.warns(UserWarning, match="not from 12 folds"):
        short = AutoBayesClassifier(**quick, folds="all", out=tmp_path).fit(X, Y, nuisance=S)
    assert short.held_out().fold.nunique() == 5 and "5 folds" in short.summary_.validation
    monkeypatch.undo()
    finished = AutoBayesClassifier(**quick, folds="all", out=tmp_path).fit(X, Y, nuisance=S)
    assert finished.held_out().fold.nunique() == 12 and finished.trials_ == short.trials_


def test_the_labels_of_a_users_own_test_rows_have_no_say_in_their_ensemble(quick):
    (x, y, s), folds = doses(groups=12, rows=20), [(range(140), range(140, 240))]
    first, moved = (
        AutoBayesRegressor(**quick, folds=folds).fit(x[::-1], labels, nuisance=pd.Series(s)[::-1]).held_out()
        for labels in (y[::-1], y[::-1] + 5 * (np.arange(240) >= 140))
    )
    assert first.row.tolist() == list(range(141, 241)) and (moved.prediction - first.prediction).mean() < 0.5


def test_a_fold_of_a_long_table_trains_on_none_of_its_rows_and_its_windows_are_found_again(cli, tmp_path, quick):
    rng, t = np.random.default_rng(0), np.arange(1500)
    table = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["a", "b"]).assign(y=t // 250 % 2, part=t // 430)
    table.assign(y=table.y.mask(t < 100)).to_csv(tmp_path / "a.csv", index=False)
    options = ["--label", "y", "--window", 20, "--folds", "part", "--trials", 1, "--space", quick["space"]]
    cli("search", tmp_path / "a.csv", *options, "--out", tmp_path / "run")
    held = autobayes.load(tmp_path / "run").held_out()
    assert (held.fold == (held.last_row - 1) // 430).all() and held.truth.isna().sum() == 5
    assert cli("importance", tmp_path / "run").status == 0


def test_a_member_whose_weights_were_not_kept_is_fitted_again_for_the_unscored_rows(quick, monkeypatch):
    monkeypatch.setattr(splits, "_MOST_SCORED_ROWS", 60)
    usual, again = study.Study._in_searched_folds, []

    def without_weights(self, run, trial, numbers):
        with monkeypatch.context() as patch:
            patch.setattr(self.ledger, "has_weights", lambda _: False)
            again.append(usual(self, run, trial, numbers))
        return again[-1]

    monkeypatch.setattr(study.Study, "_in_searched_folds", without_weights)
    assert AutoBayesClassifier(**quick).fit(X, Y, nuisance=S).estimate_.accuracy > 0.85 and again
