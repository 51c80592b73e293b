import io
import json
import socket

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import autobayes
from autobayes import AutoBayesClassifier, InputError
from autobayes.search import assemble
from tests.helpers import people_table


def noisy(seed):
    table = people_table(groups=4, seed=seed)
    return table.assign(state=table.state.mask(table.index % 5 == 0, "no"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    AutoBayesClassifier(trials=2, out=folder).fit(noisy(0), "state", nuisance="subject")
    return folder


def test_predict_keeps_ids_as_they_are_written(run, cli, tmp_path):
    table = noisy(1).head(4).assign(id=["007", "=1+1", "", "1e3"], prediction=[1, 2, 3, 4])
    table.to_csv(tmp_path / "new.csv", index=False)
    plain, kept = (
        pd.read_csv(io.StringIO(cli("predict", run, tmp_path / "new.csv", *more).out), dtype=str, keep_default_na=False)
        for more in ([], ["--keep", "ID", "--keep", "prediction", "--keep", "skin"])
    )
    assert kept.id.tolist() == ["007", "'=1+1", "", "1e3"] and kept.prediction_.tolist() == list("1234")
    assert kept.skin.astype(float).tolist() == table.skin.tolist() and kept[list(plain)].equals(plain)
    assert "no column 'name'" in cli("predict", run, tmp_path / "new.csv", "--keep", "name").err
    assert "differ in 'id'" in cli("predict", run, tmp_path / "new.csv", "--keep", "id", "--per", "subject").err


def test_a_threshold_moves_the_decisions_of_every_command(run, cli, tmp_path):
    (table := noisy(1)).to_csv(new := tmp_path / "new.csv", index=False)
    at = json.loads(cli("heldout", run, "--sensitivity", 0.975, "--json", "--out", tmp_path / "h.csv").out)
    held = pd.read_csv(tmp_path / "h.csv")
    assert ((held.p_yes >= at["threshold"]) == (held.prediction == "yes")).all() and at["threshold"] < 0.5
    assert 0.975 <= at["sensitivity"] == metrics.recall_score(held.truth, held.prediction, pos_label="yes") < 0.995
    for option in (["--threshold", at["threshold"]], ["--sensitivity", 0.975]):
        answers = pd.read_csv(io.StringIO(cli("predict", run, new, *option).out))
        assert ((answers.p_yes >= at["threshold"]) == (answers.prediction == "yes")).all()
        assert (answers.confidence == answers.p_yes.where(answers.prediction == "yes", answers.p_no)).all()
        found = json.loads(cli("evaluate", run, new, *option, "--json").out)
        assert found["specificity"] == metrics.recall_score(table.state, answers.prediction, pos_label="no")
    autobayes.load(run).with_threshold(sensitivity=0.975).save(tmp_path / "moved")
    model = autobayes.load(tmp_path / "moved")
    assert model.estimate_.sensitivity == at["sensitivity"] and (model.predict(table) == answers.prediction).all()
    assert "not both" in cli("predict", run, new, "--threshold", 0.5, "--sensitivity", 0.5).err


def test_another_positive_class_needs_no_new_trials(run, tmp_path):
    (first := autobayes.load(run)).save(tmp_path)
    other = AutoBayesClassifier(trials=2, out=tmp_path, positive="no").fit(noisy(0), "state", nuisance="subject")
    assert other.trials_ == first.trials_ and other.estimate_.sensitivity == first.estimate_.specificity


def test_importance_ranks_the_true_columns_and_marks_one_that_only_tells_the_group(cli, tmp_path, tiny_space):
    rng, s = np.random.default_rng(0), np.repeat(np.arange(15), 80)
    table = pd.DataFrame(rng.normal(size=(1200, 5)), columns=["noise", "weak", "other", "strong", "ward"])
    table["ward"] = 0.2 * table.ward + rng.normal(size=15)[s]
    y = 2 * table.strong + table.weak + rng.normal(0, 0.5, 1200) > 0
    table.assign(y=y, s=s).to_csv(tmp_path / "a.csv", index=False)
    options = ["--label", "y", "--nuisance", "s", "--trials", 3, "--space", tiny_space, "--out", tmp_path / "run"]
    cli("search", tmp_path / "a.csv", *options)
    found = {each["name"]: each for each in json.loads(cli("importance", tmp_path / "run", "--json").out)["inputs"]}
    assert list(found)[:2] == ["strong", "weak"] and found["weak"]["interval"][0] > 0.03
    findings = {name: each["finding"] for name, each in found.items() if each["finding"]}
    assert findings == {"strong": "matters", "weak": "matters", "ward": "only tells the group"}
    assert found["ward"]["tells_group"] > 0.9 and found["noise"]["tells_group"] < 0.02
    best = ((2 * table.strong + table.weak > 0) == y).mean()
    swapped = 2 * rng.normal(size=1200) + table.weak > 0
    assert found["strong"]["importance"] == pytest.approx(best - (swapped == y).mean(), abs=0.05)


def test_a_signals_importance_names_its_channel_and_band_and_needs_the_training_rows(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(assemble, "quick_importance", lambda *_: None)
    rng, s, y = np.random.default_rng(0), np.repeat(np.arange(4), 50), np.arange(200) % 2
    x = rng.normal(size=(200, 3, 100))
    x[:, 1] += y[:, None] * np.sin(2 * np.pi * 10 * np.arange(100) / 100 + rng.uniform(0, 7, (200, 1)))
    x[:, 2] *= 1 + s[:, None]
    (space := tmp_path / "s.yaml").write_text("graphs: [A]\nsettings: {learner: linear}")
    model = AutoBayesClassifier(trials=1, rate=100, space=space).fit(x, y, nuisance=s)
    model.save(tmp_path / "run")
    assert "--data FILE" in cli("importance", tmp_path / "run").err
    for rows, cause in ((None, r"importance\(X\)"), (x + 1, "not the rows")):
        with pytest.raises(InputError, match=cause):
            model.importance(rows)
    table = model.importance(x[::-1]).set_index("name")
    assert table.groupby("kind").importance.idxmax().to_dict() == {"band": "8 to 13 Hz", "channel": "1"}
    assert table.finding["2"] == "only tells the group" and table.lower["1"] > 0.1


@pytest.mark.parametrize("mode", ["train", "train_and_target_unlabeled_50p", "train_and_target_labeled_50p"])
def test_it_runs_unchanged_in_moabb(mode, tmp_path, monkeypatch, tiny_space):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went to the network"))
    for name in ("_MNE_FAKE_HOME_DIR", "MNE_DATA", "MOABB_RESULTS"):
        monkeypatch.setenv(name, str(tmp_path))
    from moabb.datasets.fake import FakeDataset
    from moabb.evaluations import CrossSubjectEvaluation
    from moabb.paradigms import LeftRightImagery
    from sklearn.pipeline import make_pipeline

    fitted, adopt = [], AutoBayesClassifier._adopt
    monkeypatch.setattr(AutoBayesClassifier, "_adopt", lambda self, *run: fitted.append(self) or adopt(self, *run))
    made_up = FakeDataset(["left_hand", "right_hand"], n_sessions=1, n_runs=1, n_subjects=3, n_events=30, seed=0)
    evaluation = CrossSubjectEvaluation(LeftRightImagery(), [made_up], cs_mode=mode, hdf5_path=str(tmp_path))
    results = evaluation.process({"ours": make_pipeline(AutoBayesClassifier(trials=1, space=tiny_space, rate=128))})
    assert len(results) == 3 and results.score.between(0, 1).all()
    assert sorted(model.predictor_.manifest.training_groups for model in fitted) == [("1", "2"), ("1", "3"), ("2", "3")]
    for group in (model.predictor_.weights.group for model in fitted):
        assert group is None if mode == "train" else len(group.labelled) == (0 if "unlabeled" in mode else 15)
