import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import autobayes
from autobayes import AutoBayesClassifier, InputError
from tests.helpers import people, people_table

TRAIN, NEW = people_table(), people_table(seed=1)


@pytest.fixture(scope="module")
def model(tiny_space):
    return AutoBayesClassifier(trials=4, space=tiny_space).fit(TRAIN, TRAIN["state"], nuisance=TRAIN["subject"])


def test_it_predicts_new_people_in_the_users_labels(model):
    assert model.classes_.tolist() == ["no", "yes"]
    assert model.score(NEW, NEW["state"]) == pytest.approx(model.estimate_.accuracy, abs=0.05)
    assert model.estimate_.accuracy > 0.9


def test_a_prediction_depends_on_its_own_measurements_only(model):
    p = model.predict_proba(NEW)
    np.testing.assert_array_equal(model.predict_proba(NEW.drop(columns=["subject", "state"])), p)
    np.testing.assert_array_equal(model.predict_proba(NEW.iloc[:, :4].to_numpy()), p)
    np.testing.assert_allclose(model.predict_proba(NEW.iloc[::-1, ::-1]), p[::-1], atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(NEW[7:8]), p[7:8], atol=1e-6)


def test_a_saved_run_can_be_moved_to_any_name(model, tmp_path):
    model.save(tmp_path / "run")
    loaded = autobayes.load(shutil.move(tmp_path / "run", tmp_path / "my run? 100%20"))
    np.testing.assert_array_equal(loaded.predict_proba(NEW), model.predict_proba(NEW))
    assert (loaded.summary_, loaded.trials_) == (model.summary_, model.trials_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(loaded)).predict(NEW), model.predict(NEW))


def test_saving_never_overwrites_something_else(model, tmp_path, tiny_space):
    shorter = AutoBayesClassifier(trials=1, space=tiny_space).fit(TRAIN, "state", nuisance="subject")
    model.save(tmp_path / "run")
    with pytest.raises(InputError, match="another search's trials"):
        shorter.save(tmp_path / "run")
    with pytest.raises(InputError, match="other than a run"):
        model.save(tmp_path)
    assert len(autobayes.load(tmp_path / "run").trials_) == 4


def test_a_damaged_or_newer_run_is_explained(model, tmp_path):
    model.save(tmp_path)
    (tmp_path / "ensemble.safetensors").write_bytes(b"nonsense")
    with pytest.raises(InputError, match="damaged"):
        autobayes.load(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"autobayes_format": 99, "identity": {}}))
    with pytest.raises(InputError, match="format 99"):
        autobayes.load(tmp_path)


def test_a_class_of_one_subject_warns_and_keeps_its_column(tiny_space):
    x, y, s = people()
    y = np.where((s == 0) & (y == 1), 9, np.array([5, 7])[y])
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with pytest.warns(UserWarning, match="only one s has the class 9"):
        model = AutoBayesClassifier(trials=2, space=tiny_space).fit(x, y, nuisance=s)
    assert model.classes_.tolist() == [5, 7, 9]
    assert model.predict_proba(x[:3]).shape == (3, 3)
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads


def test_fewer_rows_than_a_batch_and_no_nuisance(tiny_space):
    x, y, _ = people(groups=2, rows=8)
    model = AutoBayesClassifier(trials=3, space=tiny_space).fit(x.tolist(), y == 1)
    assert model.predict(x).tolist() == (y == 1).tolist()
    assert "stratified" in model.summary_.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"budget": "soon"}, "like 90s"), ({"metric": "f2"}, "no metric 'f2'"), ({"device": "cuda:99"}, "not available")],
)
def test_a_wrong_option_is_refused_before_any_folder_exists(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        AutoBayesClassifier(out=tmp_path / "run", **options).fit(TRAIN, "state", nuisance="subject")
    assert not (tmp_path / "run").exists()


def test_features_named_like_the_default_targets_are_kept(tiny_space):
    x, y, s = people()
    frame = pd.DataFrame(x, columns=["y", "s", "x", "z"])
    assert AutoBayesClassifier(trials=2, space=tiny_space).fit(frame, y, nuisance=s).score(frame, y) > 0.9


def test_many_rows_are_predicted_in_threads_as_they_are_alone(model, monkeypatch):
    x, threads = NEW, torch.get_num_threads()
    whole = model.predict_proba(x)
    monkeypatch.setattr("autobayes.ensemble.predictor._CELLS_AT_ONCE", 500)
    np.testing.assert_allclose(model.predict_proba(x), whole, atol=1e-6)
    assert torch.get_num_threads() == threads
