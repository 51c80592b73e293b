import json
import sys

import numpy as np
import onnxruntime
import pytest
import torch

import autobayes
from tests.helpers import people, people_table, recordings


def answers(path, x):
    session = onnxruntime.InferenceSession(path)
    facts = {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}
    return session.run(None, {"x": np.asarray(x, np.float32)})[0], facts


def fitted(tmp_path, x, y, s, portfolio, settings="", **options):
    """With a meta-learner that reads every trial, so that each kind of member is in the file."""
    space = tmp_path / "space.yaml"
    space.write_text(
        f"meta_learners: [logistic]\nsettings: {{length: 0.1, width: 16, {settings}}}\nportfolio: {portfolio}"
    )
    return autobayes.AutoBayesClassifier(space=space, trials=1 + len(portfolio), **options).fit(x, y, nuisance=s)


def test_a_table_model_with_every_kind_of_member(tmp_path):
    (x, y, s), (new, _, _) = people(groups=3), people(seed=1)
    x, new = (np.insert(a, 1, 7, axis=1) for a in (x, new))
    new[0, 0], new[1, 2] = np.nan, np.inf
    portfolio = [
        {"encoder": "forest"},
        {"encoder": "boosting"},
        {"encoder": "kernel", "scaling": "rank", "encoder.kernel.linear": True},
        {"graph": "Es", "optimizer": "vogn", "scaling": "relevance"},
    ]
    model = fitted(tmp_path, x, np.array(["no", "yes"])[y], s, portfolio)
    assert len(model.summary_.members) == 5
    assert not model.export(tmp_path / "m.onnx").checked_on_real_rows
    p, facts = answers(tmp_path / "m.onnx", new)
    np.testing.assert_allclose(p, model.predict_proba(new), atol=1e-4)
    assert facts == {"labels": ["no", "yes"]}
    assert b"autobayes/" not in (tmp_path / "m.onnx").read_bytes()


def test_a_signal_model_with_every_front_end(tmp_path):
    (x, y, s), (new, _, _) = recordings(groups=2), recordings(seed=1)
    x, new = x[..., :50], new[..., :50].copy()
    new[0, 1, 3], new[1, 2] = np.nan, 0
    portfolio = [
        {"front_end": "covariance", "second_front_end": "band_power"},
        {"front_end": "waveform", "second_front_end": "random_kernels"},
        {"encoder": "eegnet"},
        {"encoder": "conv1d"},
    ]
    model = fitted(tmp_path, x, y, s, portfolio)
    assert len(model.summary_.members) == 5
    model.export(tmp_path / "m.onnx", x)
    np.testing.assert_allclose(answers(tmp_path / "m.onnx", new)[0], model.predict_proba(new), atol=1e-4)


@pytest.mark.parametrize(
    "portfolio",
    [
        [
            {"front_end": "rocket", "front_end.rocket": {"features": 1024, "timing": True}, "learner": "least_squares"},
            {"front_end": "quantiles", "second_front_end": "spectrogram", "solver": "logistic"},
            {"encoder": "embedding"},
        ],
        [{"learner": "xdawn"}, {"encoder": "multiscale"}, {"learner": "filter_bank"}],
    ],
    ids=["features", "raw"],
)
def test_a_signal_model_with_each_fields_specialists(tmp_path, portfolio):
    (x, y, s), (new, _, _) = recordings(groups=2), recordings(seed=1)
    x, new = x[..., :32], new[..., :32].copy()
    new[0, 1, 3], new[1, 2] = np.nan, 0
    model = fitted(tmp_path, x, y, s, portfolio)
    assert len(model.summary_.members) == 4
    model.export(tmp_path / "m.onnx", x)
    np.testing.assert_allclose(answers(tmp_path / "m.onnx", new)[0], model.predict_proba(new), atol=1e-4)


def test_a_channel_that_is_flat_in_training_adds_no_rounding_to_the_features(tmp_path):
    x, y, s = recordings(groups=2)
    x = np.insert(np.c_["1", x, x[:, :2] ** 2], 2, 1.5, axis=1)
    model = fitted(tmp_path, x, y, s, [{"front_end": "covariance", "learner": "linear"}])
    assert model.export(tmp_path / "m.onnx", x).largest_difference < 1e-4


def test_an_image_model_takes_pixels_as_they_were_given(tmp_path):
    y = np.arange(80) % 2
    x = np.random.default_rng(0).integers(200, size=(80, 12, 10, 3), dtype=np.uint8)
    x[y == 1, :6, :, 0] += 50
    model = fitted(tmp_path, x, y, np.arange(80) // 40, [])
    model.export(tmp_path / "m.onnx")
    np.testing.assert_allclose(answers(tmp_path / "m.onnx", x)[0], model.predict_proba(x), atol=1e-4)


def test_an_adapted_model_is_exported_as_adapted(tmp_path):
    x, y, s = people(groups=8)
    x[:, :2] += 2 * x[:, 2:].mean(1, keepdims=True) + np.random.default_rng(0).normal(0, 3, (8, 2))[s]
    hers = fitted(tmp_path, x, y, s, [{"graph": "B"}], adapt=True).adapt(x[:40])
    assert hers.predictor_.group.weights.get(0, 0) < 0.5
    hers.export(tmp_path / "m.onnx", x[:40])
    np.testing.assert_allclose(answers(tmp_path / "m.onnx", x[:40])[0], hers.predict_proba(x[:40]), atol=1e-4)


def test_the_command_distils_from_the_file_that_was_searched(tmp_path, tiny_space, cli):
    table = people_table(groups=3).assign(hand=["left", "right", "right"] * 40)
    table.to_csv(path := tmp_path / "a.csv", index=False)
    cli(
        "search",
        path,
        "--label",
        "state",
        "--nuisance",
        "subject",
        "--trials",
        2,
        "--space",
        tiny_space,
        "--out",
        run := tmp_path / "run",
    )
    result = json.loads(cli("export", run, "--distill", "--json").out)
    assert result["columns"] == ["heart rate", "skin", "height", "pitch", "hand=right", "hand=left"]
    assert result["distillation"]["rows"] == 120 and result["distillation"]["agreement"] > 0.9
    x = np.c_[table.iloc[:, :4], table["hand"] == "right", table["hand"] == "left"]
    p, facts = answers(run / "model.onnx", x)
    assert (np.array(facts["labels"])[p.argmax(1)] == autobayes.load(run).predict(table)).mean() > 0.95
    path.unlink()
    assert "--data FILE" in cli("export", run, "--distill").err


@pytest.mark.parametrize("fault", ["cannot express", "would differ"])
def test_a_member_that_cannot_be_exported_is_named_and_nothing_is_written(tmp_path, scratch_plugins, fault):
    @autobayes.register_front_end("odd")
    class Odd(autobayes.FrontEnd):
        def __call__(self, x):
            if fault == "cannot express":
                return torch.linalg.eigvalsh(x @ x.mT)
            return x.std(-1) * (1 + torch.compiler.is_exporting())

    x, y, s = recordings(groups=2, rows=8)
    model = fitted(tmp_path, x, y, s, [], "front_end: odd")
    with pytest.raises(autobayes.InputError, match=rf"Trial 0 \(odd network\) cannot be exported.*{fault}.*--distill"):
        model.export(tmp_path / "m.onnx", x)
    assert not (tmp_path / "m.onnx").exists()
    if fault == "would differ":
        assert model.export(tmp_path / "m.onnx", x, distill=True).bytes == (tmp_path / "m.onnx").stat().st_size


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    model = fitted(tmp_path, *people(groups=2), [])
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(autobayes.InputError, match=r"pip install 'onnx>.*'onnxruntime>.*'.\[export\]'"):
        model.export(tmp_path / "m.onnx")
