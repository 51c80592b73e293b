import io
import json

import numpy as np
import pandas as pd
import pytest

from autobayes import AutoBayesClassifier, AutoBayesRegressor
from autobayes.data.splits import make_split
from benchmarks.links import simulated
from tests.helpers import dataset, people


def patients(seed):
    x, y, s, _ = simulated("label", seed, groups=45, rows=12)
    return pd.DataFrame(x, columns=list("abcdef")).assign(
        diagnosis=np.array(["a", "b", "c"])[y], patient=[f"={i}" for i in s]
    )


@pytest.fixture(scope="module")
def model(tiny_space):
    return AutoBayesClassifier(trials=4, adapt=True, space=tiny_space).fit(patients(0), "diagnosis", "patient")


def test_the_estimate_counts_groups_and_comes_true(model):
    new = patients(1)
    decided, truth = model.predict_groups(new, "patient"), new.groupby("patient", sort=False)["diagnosis"].first()
    assert decided["patient"].tolist() == truth.index.tolist() and set(decided["rows"]) == {12}
    assert model.estimate_.rows == 45 and model.summary_.of_rows.rows == 540
    assert (decided["prediction"] == truth.to_numpy()).mean() == pytest.approx(model.estimate_.accuracy, abs=0.05)
    assert model.estimate_.accuracy > 0.95 > 0.85 > model.summary_.of_rows.accuracy
    assert [finding.link for finding in model.summary_.adapted.findings] == ["label"]
    assert not any(trial.adaptive for trial in model.trials_)


def test_the_commands_give_one_decision_for_each_group(model, cli, tmp_path):
    model.save(run := tmp_path / "run")
    (new := patients(1).assign(site=np.arange(540) % 2)).to_csv(path := tmp_path / "new.csv", index=False)
    written, decided = (
        pd.read_csv(io.StringIO(cli("predict", run, path, "--per", "Patient").out)),
        model.predict_groups(new, new["patient"]),
    )
    assert written.columns[0] == "patient" and written["patient"].tolist() == [
        f"'{name}" for name in decided["patient"]
    ]
    np.testing.assert_allclose(written.filter(like="p_"), decided.filter(like="p_"), atol=1e-5)
    scores = json.loads(cli("evaluate", run, path, "--per", "patient", "--json").out)
    assert (
        scores["rows"] == 45
        and scores["accuracy"] == (decided["prediction"] == new["diagnosis"][::12].to_numpy()).mean()
    )
    path.write_text(path.read_text() + ",,,,,,,,\n")
    assert len(pd.read_csv(io.StringIO(cli("predict", run, path, "--per", "patient").out))) == 45
    assert "differ in their 'diagnosis'" in cli("evaluate", run, path, "--per", "site").err
    assert "over new groups" in (cli("report", run) and (run / "report.html").read_text())


def test_groups_count_alike_in_training_whatever_their_size():
    s = np.repeat(np.arange(10), [1, 3, 300, 20, 7, 9, 50, 2, 100, 8])
    split = make_split(dataset(np.random.default_rng(0).normal(size=(500, 2)), s % 2, s=s), "group", 0)
    assert set(np.bincount(s[split.training_rows(0)])) == {0, 50} and set(np.bincount(split.unit[split.counted])) == {
        50
    }


def test_a_label_that_varies_is_pooled_by_the_mean():
    x, y, s = people()
    model = AutoBayesClassifier(trials=1).fit(x, y, s)
    means = pd.DataFrame(model.predict_proba(x)).groupby(s).mean()
    assert model.summary_.of_rows is None
    np.testing.assert_allclose(model.predict_groups(x, s)[["p_0", "p_1"]], means, atol=1e-6)


def test_a_number_can_belong_to_the_group_too():
    rng, s = np.random.default_rng(0), np.repeat(np.arange(60), 16)
    age = rng.normal(50, 10, 60)
    model = AutoBayesRegressor(trials=2).fit(x := rng.normal(age[s, None], 8, (960, 2)), age[s], s)
    error = np.sqrt(np.mean((model.predict_groups(x, s)["prediction"] - age) ** 2))
    assert error == pytest.approx(model.estimate_.rmse, rel=0.2) and error < 0.8 * model.summary_.of_rows.rmse
