"""Run folders that releases wrote. They lie in a folder `released` beside the real data."""

import io
import json
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from safetensors.torch import save_file

import autobayes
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
    manifest = model.predictor_.manifest.model_dump(mode="json")
    for column in manifest["inputs"]["columns"]:
        del column["format"]
    save_file(model.predictor_.tensors, tmp_path / "run/ensemble.safetensors", {"manifest": json.dumps(manifest)})
    found = pd.read_csv(io.StringIO(cli("predict", tmp_path / "run", path).out))
    np.testing.assert_allclose(found[["p_no", "p_yes"]], expected, atol=1e-6)
