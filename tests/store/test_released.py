"""Run folders that releases wrote. They lie in a folder `released` beside the real data."""

import io
import json
import shutil
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import autobayes
from autobayes.data.schema import Schema
from autobayes.features.cache import FeatureCache
from autobayes.graphs.bayesian import Variables
from autobayes.graphs.named import named_design
from autobayes.learners.learner import Recipe
from autobayes.learners.trial import TrialWeights
from autobayes.store.database import TrialStore
from autobayes.store.folder import RunFolder
from autobayes.store.migrations.tensors import migrated_weights, settle_input
from autobayes.store.migrations.trials import migrated_recipe
from autobayes.store.tensors import unpacked
from autobayes.tasks.classification.task import Classification
from tests.helpers import people_table

KINDS = ["table", "adapted", "signal", "image"]


@pytest.fixture
def released(real_data, tmp_path):
    if not (home := real_data.resolve().parent / "released/0.3.0").is_dir():
        pytest.skip("needs the released run folders")

    def copied(kind):
        run = shutil.copytree(home / kind / "run", tmp_path / kind, copy_function=shutil.copyfile)
        run.chmod(0o755)
        return run, dict(np.load(home / kind / "answers.npz"))

    return copied


@pytest.mark.parametrize("kind", KINDS)
def test_a_released_run_gives_its_answers_and_is_left_unchanged(released, cli, tmp_path, kind):
    run, answers = released(kind)
    before, model = {path: path.read_bytes() for path in run.iterdir()}, autobayes.load(run)
    model.save(tmp_path / "again")
    for opened in (model, autobayes.load(tmp_path / "again")):
        np.testing.assert_allclose(opened.predict_proba(answers["x"]), answers["p"], atol=1e-5)
        np.testing.assert_allclose(opened.predict_proba(answers["x"][:1]), answers["p"][:1], atol=1e-5)
        np.testing.assert_allclose(opened.ood_score(answers["x"]), answers["ood_score"], atol=1e-3)
    assert len(json.loads(cli("leaderboard", run, "--json").out)) == len(model.leaderboard()) >= model.summary_.trials
    assert 1 / len(model.classes_) <= model.summary_.guessing < model.estimate_.accuracy
    assert before == {path: path.read_bytes() for path in run.iterdir()}


@pytest.mark.parametrize("kind", KINDS)
def test_a_released_run_reports_detects_and_exports(released, cli, tmp_path, kind):
    run, answers = released(kind)
    np.savez(tmp_path / "x.npz", x=answers["x"])
    assert cli("report", run).status == cli("export", run).status == 0
    assert "guessing gets" in (run / "report.html").read_text()
    assert len(json.loads(cli("ood", run, "--out-of", tmp_path / "x.npz", "--json").out)) == 13
    (p,) = onnxruntime.InferenceSession(run / "model.onnx").run(None, {"x": np.float32(answers["x"])})
    np.testing.assert_allclose(p, answers["p"], atol=1e-4)


def test_a_released_run_adapts_as_it_did(released):
    (run, _), (_, answers) = released("table"), released("adapted")
    np.testing.assert_allclose(
        autobayes.load(run).adapt(answers["x"]).predict_proba(answers["x"]), answers["p"], atol=1e-4
    )


def test_a_released_run_with_a_blank_tail_is_damaged(released):
    path = released("table")[0] / "ensemble.safetensors"
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2] + bytes(len(content) - len(content) // 2))
    with pytest.raises(autobayes.InputError, match="damaged"):
        autobayes.load(path.parent)


@pytest.mark.parametrize("marks", [",,.", ";.,", "\t.,"])
def test_a_run_of_format_2_still_reads_the_thousands_marks_of_its_training_file(cli, tmp_path, tiny_space, marks):
    table, (separator, thousands, decimal) = people_table(), marks
    steps = (5000 + 900 * table["skin"]).astype(int)
    written = table.assign(skin=[f"{count:,}".replace(",", thousands) for count in steps])
    written.to_csv(path := tmp_path / "a.csv", sep=separator, decimal=decimal, index=False)
    model = autobayes.AutoBayesClassifier(trials=1, space=tiny_space, out=tmp_path / "run")
    expected = model.fit(table.assign(skin=steps), "state", "subject").predict_proba(table.assign(skin=steps))
    predictor = model.predictor_
    schema = predictor.manifest.inputs.model_dump(mode="json")
    for column in schema["columns"]:
        del column["format"]
    settle_input(schema, predictor.weights.moments)
    manifest = predictor.manifest.model_copy(update={"inputs": Schema.model_validate(schema)})
    RunFolder(tmp_path / "run").save_predictor(replace(predictor, manifest=manifest))
    found = pd.read_csv(io.StringIO(cli("predict", tmp_path / "run", path).out))
    np.testing.assert_allclose(found[["p_no", "p_yes"]], expected, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_every_trial_of_a_released_run_is_rebuilt_from_its_database(released, kind):
    run, answers = released(kind)
    model, store = autobayes.load(run), TrialStore(run / "trials.sqlite")
    predictor, compared = model.predictor_, 0
    for trial in (trial for trial in model.trials_ if trial.id in predictor.members and not trial.adaptive):
        recipe = Recipe.model_validate(trial.recipe)
        weights = TrialWeights.from_flat(
            migrated_weights(unpacked(store.tensors(trial.id, "weights"))[0], recipe.learner)
        )
        rebuilt = recipe.load(predictor.manifest.task, weights.shipped, predictor.manifest.n_folds)
        rows, compared = FeatureCache(predictor.encode(answers["x"])), compared + 1
        torch.testing.assert_close(rebuilt.predict(rows), predictor.members[trial.id].predict(rows))
    assert compared and all(t.accuracy == t.score and t.outcome.startswith("accuracy") for t in model.trials_)


def test_a_released_database_takes_new_trials_and_keeps_its_own(released):
    store = TrialStore(released("table")[0] / "trials.sqlite")
    before = store.trials()
    store.create()
    store.add(new := before[0].model_copy(update={"id": len(before), "scores": {"accuracy": 0.5}}), {})
    assert store.trials() == [*before, new]


@pytest.mark.parametrize("learner", ["forest", "boosting"])
def test_trees_of_format_2_become_members_that_answer_as_their_encoders_did(learner):
    """Two folds of one stump for each of two measurements, which votes for the second class above its threshold."""
    votes = torch.tensor([[0, 0], [204, 51], [0, 255], [0, 0]], dtype=torch.uint8)
    votes = votes if learner == "forest" else votes / 100
    stump = {
        "columns": torch.zeros(4).int(),
        "branches": torch.tensor([[1, 2], [1, 1], [2, 2], [0, 0]]).int(),
        "votes": votes,
    }
    old = {f"encoders.{x}.{name}": t.expand(2, 1, *t.shape) for x in ("X1", "X2") for name, t in stump.items()}
    old |= {f"encoders.{x}.thresholds": torch.tensor([0.0, 2.0]).view(2, 1, 1).expand(2, 1, 4) for x in ("X1", "X2")}
    old |= {"scaler.mean": torch.zeros(2, 2), "scaler.scale": torch.ones(2, 2)}
    network = {
        "blueprint": named_design("A", Variables(n_measurements=2)).blueprint,
        "shapes": {"row": [2], "n_classes": 2, "parts": [[0], [1]]},
        "architecture": {"encoder": {"name": learner, "options": {"trees": 1, "depth": 1}}},
    }
    recipe = Recipe.model_validate(migrated_recipe({"network": network, "view": {}}))
    fitted = recipe.load(
        Classification(classes=(0, 1)), TrialWeights.from_flat(migrated_weights(old, learner)).shipped, 2
    )
    low, high = (votes[1:3] / 255 + 0.5 / 3).log() if learner == "forest" else votes[1:3]
    expected = torch.stack([high, (low + high) / 2]).softmax(1)
    torch.testing.assert_close(fitted.predict(FeatureCache(torch.tensor([[1.0, 3.0]])))[:, 0], expected)
