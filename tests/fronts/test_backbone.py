import json
import os
import socket
import sys

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
import torch
from PIL import Image

import autobayes
from autobayes import AutoBayesClassifier, InputError
from autobayes.features import backbone, checkpoints, disk
from autobayes.search import embedding
from autobayes.tensors.noise import initialising
from tests.helpers import dataset

transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A tiny vision transformer with random weights."""
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=3, num_attention_heads=2, image_size=56, patch_size=28, initializer_range=0.1
    )
    with initialising(0):
        transformers.Dinov2Model(config).save_pretrained(path := tmp_path_factory.mktemp("hub") / "tiny")
    return path


def photographs(count=60, side=64, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    x = rng.integers(120, size=(count, side, side, 3)) + 120 * np.eye(3, dtype=int)[2 * y, None, None]
    return x.astype(np.uint8), y, np.arange(count) * 3 // count


@pytest.fixture
def embedded(monkeypatch, tmp_path):
    """The sizes of the batches that the backbone computes, with a cache that starts empty."""
    monkeypatch.setenv("AUTOBAYES_CACHE", str(tmp_path / "cache"))
    sizes, usual = [], disk.remembered
    monkeypatch.setattr(
        backbone, "remembered", lambda model, f, x: usual(model, lambda rows: sizes.append(len(rows)) or f(rows), x)
    )
    return sizes


def test_a_run_holds_its_backbone_once_opens_offline_and_exports(folder, tmp_path, tiny_space, embedded, monkeypatch):
    x, y, s = photographs()
    options = {"backbone": folder, "space": tiny_space, "adapt": True, "out": tmp_path / "run"}
    AutoBayesClassifier(trials=2, **options).fit(x, y, s)
    once = sum(embedded)
    model = AutoBayesClassifier(trials=4, **options).fit(x, y, s)
    assert 60 <= once <= 62 and sum(embedded) == once and model.estimate_.accuracy > 0.9
    assert {trial.view.split()[0] for trial in model.trials_} == {"backbone"} and str(folder) not in (
        tmp_path / "run/run.json"
    ).read_text()
    stored = safetensors.numpy.load_file(tmp_path / "run/ensemble.safetensors")
    assert sum(name.endswith("cls_token") for name in stored) == 1

    new, labels, _ = photographs(9, seed=1)
    expected = model.predict_proba(new)
    monkeypatch.setenv("AUTOBAYES_CACHE_GB", "0")
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went to the network"))
    backbone.CHECKPOINTS.clear()
    backbone._built.cache_clear()
    np.testing.assert_allclose((loaded := autobayes.load(tmp_path / "run")).predict_proba(new), expected, atol=1e-4)
    assert (
        loaded.adapt(new, labels).score(new, labels) == 1
        and np.median(loaded.ood_score(new // 8)) > loaded.ood_score(new).max()
    )
    monkeypatch.delenv("AUTOBAYES_CACHE_GB")
    backbone._built.cache_clear()
    backbone._resizer.cache_clear()
    loaded.export(tmp_path / "model.onnx", x)
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": new.astype(np.float32)})
    np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(InputError, match="other backbone"):
        AutoBayesClassifier(trials=4, **options | {"backbone": "none"}).fit(x, y, s)


def test_with_time_to_spare_the_last_blocks_are_tuned(folder, tmp_path):
    (space := tmp_path / "s.yaml").write_text("settings: {learner: fine_tuning, learner.fine_tuning.epochs: 2}")
    (x, y, s), new = photographs(), photographs(8, seed=1)
    model = AutoBayesClassifier(trials=1, backbone=folder, space=space).fit(x, y, s)
    assert model.trials_[0].model == "fine_tuning" and model.score(*new[:2]) == 1
    tuned, (published,) = model.predictor_.weights.members[0], model.predictor_.weights.backbones.values()
    change = tuned["0.member.blocks.1.mlp.fc1.bias"] - published.weights["encoder.layer.2.mlp.fc1.bias"]
    assert 0 < change.abs().max() < 1e-3


def test_a_convolutional_backbone_gives_the_mean_of_its_last_map(tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], layer_type="basic")
    (model := transformers.ResNetForImageClassification(config).eval()).save_pretrained(tmp_path)
    checkpoint = checkpoints.load_checkpoint(str(tmp_path))
    backbone.CHECKPOINTS[checkpoint.key] = checkpoint
    x, (mean, spread) = (
        torch.rand(2, 1, 32, 32),
        torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None],
    )
    found = backbone.Backbone(None, model=checkpoint.key, height=32, width=32, black=0, white=255)(255 * x)
    torch.testing.assert_close(found, model.resnet((x - mean) / spread).pooler_output.flatten(1), atol=5e-3, rtol=0)


@pytest.mark.parametrize(
    ("seconds_a_row", "side", "rows"), [(0.01, 224, 900), (0.15, 224, 750), (0.3, 168, 667), (9, 112, 60)]
)
def test_the_speed_decides_the_resolution_and_then_the_rows(folder, monkeypatch, seconds_a_row, side, rows):
    monkeypatch.setattr(embedding._Embedder, "seconds_a_row", lambda *_: seconds_a_row)
    monkeypatch.setattr(embedding.time, "monotonic", lambda: 0)
    checkpoint = checkpoints.load_checkpoint(str(folder))
    backbone.CHECKPOINTS[checkpoint.key] = checkpoint
    x, y, s = photographs(900)
    offer = embedding._Embedder(dataset(x, y, s=s), checkpoint.key, "tiny", "cpu").offer(160, adapting=False)
    assert offer.embedding.front_end.options["height"] == side and min(offer.rows, 900) == pytest.approx(rows, abs=2)


def test_a_quick_trial_turns_down_a_backbone_that_the_pixels_beat(folder, monkeypatch, tiny_space):
    monkeypatch.setenv("AUTOBAYES_BACKBONE", str(folder))
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    x = rng.normal(100, 30, (300, 20, 20)) + 3 * y[:, None, None] * rng.choice([-1, 1], (20, 20))
    model = AutoBayesClassifier(trials=1, space=tiny_space).fit(
        x.clip(0, 255).astype(np.uint8), y, np.arange(300) // 100
    )
    assert "not worth its time" in model.summary_.notes[0] and not model.predictor_.weights.backbones


@pytest.mark.parametrize("lacking", ["extra", "network"])
def test_without_the_extra_or_the_network_it_says_so_and_goes_on(lacking, monkeypatch, tiny_space):
    import huggingface_hub

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.delenv("AUTOBAYES_BACKBONE")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    if lacking == "extra":
        monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.warns(UserWarning, match="pip install .*transformers" if lacking == "extra" else "--backbone FOLDER"):
        model = AutoBayesClassifier(trials=1, budget=4, space=tiny_space).fit(*photographs(18))
    assert model.trials_[0].status == "finished" and not model.predictor_.weights.backbones


def test_no_code_of_a_backbones_own_is_run(folder, tmp_path):
    (tmp_path / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes())
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text()) | {
        "auto_map": {"AutoModel": "own.Model", "AutoConfig": "own.Config"}
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert type(checkpoints.load_checkpoint(str(tmp_path)).build()) is transformers.Dinov2Model
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": "own"}))
    with pytest.raises(InputError, match="built in"):
        checkpoints.load_checkpoint(str(tmp_path)).build()
    assert not (tmp_path / "ran").exists()


def test_the_cache_is_by_content_and_model_and_keeps_the_latest_within_its_limit(monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOBAYES_CACHE", str(tmp_path))
    monkeypatch.setenv("AUTOBAYES_CACHE_GB", str(2**-12))
    x, computed = torch.arange(200.0)[:, None], []

    def ask(rows, model="a"):
        computed.clear()
        found = disk.remembered(model, lambda own: computed.extend(own[:, 0].tolist()) or own.repeat(1, 1000), x[rows])
        assert found.equal(x[rows].repeat(1, 1000))
        return list(computed)

    assert (ask([0, 1]), ask([2, 1, 0]), ask([0], "b")) == ([0, 1], [2], [0])
    for start in range(3, 200, 10):
        assert 0 not in ask([0, *range(start, min(start + 10, 200))])
    assert (tmp_path / "features.sqlite").stat().st_size <= 2**18 and ask([0, 1, 199]) == [1]
    (tmp_path / "features.sqlite").write_bytes(b"damaged" * 1000)
    assert ask([0]) == [0]


def test_the_default_backbone_gives_its_publishers_features_and_tells_real_pictures_apart():
    """It uses scikit-learn's two sample photographs. Without a network it is skipped, except in CI."""
    from sklearn.datasets import load_sample_images

    try:
        checkpoint = checkpoints.load_checkpoint(checkpoints.DEFAULT)
    except checkpoints.Unavailable:
        if os.environ.get("AUTOBAYES_NEEDS_HUB"):
            raise
        pytest.skip("needs the network, once")
    crops = [
        Image.fromarray(image).crop((left, 50, left + 330, 380)).resize((224, 224))
        for image in load_sample_images().images
        for left in (100, 200)
    ]
    x = torch.tensor(np.stack(crops)).permute(0, 3, 1, 2).float()
    backbone.CHECKPOINTS[checkpoint.key] = checkpoint
    found = backbone.Backbone(None, model=checkpoint.key, height=224, width=224, black=0, white=255)(x)
    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    theirs = transformers.AutoModel.from_pretrained(checkpoints.DEFAULT, use_kernels=False, local_files_only=True)
    torch.testing.assert_close(found, theirs((x / 255 - mean) / spread).pooler_output, atol=0.05, rtol=0)
    assert torch.cdist(found, found).argsort(1)[:, 1].tolist() == [1, 0, 3, 2]
