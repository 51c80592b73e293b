import gzip
import io
import json
import os
import pickle
import tarfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat
from sklearn.metrics import roc_auc_score

import autobayes
from autobayes.data.named import DATASETS
from tests.helpers import people, recordings


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_space):
    x, y, s = people(groups=80, rows=10)
    folder = tmp_path_factory.mktemp("ood") / "run"
    autobayes.AutoBayesClassifier(trials=5, space=tiny_space, out=folder).fit(x, y, nuisance=s)
    return folder


def test_the_threshold_accepts_new_groups_and_rejects_strange_rows(run):
    model, (x, _, _) = autobayes.load(run), people(groups=400, rows=4, seed=1)
    assert 0.015 < model.is_ood(x).mean() < 0.09
    assert 0.015 < model.is_ood(x, "knn").mean() < 0.09
    assert model.is_ood(x + np.array([0, 0, 15, 0])).mean() > 0.95
    assert model.is_ood(np.full((1, 4), np.nan)).all()
    for detector in (None, "react+knn", "disagreement"):
        np.testing.assert_allclose(model.ood_score(x[7:8], detector), model.ood_score(x, detector)[7:8], atol=1e-4)


def test_signals_have_a_detector_too(tiny_space):
    (x, y, s), (new, _, _) = recordings(), recordings(seed=1)
    model = autobayes.AutoBayesClassifier(trials=1, space=tiny_space).fit(x, y, nuisance=s)
    assert model.is_ood(new).mean() < 0.2
    assert model.is_ood(new.cumsum(-1)).mean() > 0.95
    assert model.is_ood(0 * new[:1]).all()


def test_the_commands_agree_with_the_api_and_scikit_learn(run, tmp_path, cli):
    model, (x, y, _) = autobayes.load(run), people(seed=2)
    np.savez(tmp_path / "in.npz", x=x, y=y)
    np.savez(tmp_path / "far.npz", x=(far := 2.5 * x[:100]))
    written = pd.read_csv(io.StringIO(cli("predict", run, tmp_path / "in.npz").out))
    np.testing.assert_allclose(written["ood_score"], model.ood_score(x), atol=1e-5)
    assert (written["is_ood"] == model.is_ood(x)).all()

    results = json.loads(cli("ood", run, "--out-of", tmp_path / "far.npz", "--in", tmp_path / "in.npz", "--json").out)
    assert [(r["set"], r["detector"]) for r in results[:2]] == [("far", "layerwise"), ("far", "disagreement")]
    assert len(results) == 13
    is_right = model.predict(x) == y
    for result in results:
        scores, flags = model.ood_score(np.r_[x, far], result["detector"]), model.is_ood(x, result["detector"])
        assert result["auroc"] == pytest.approx(roc_auc_score(np.arange(len(scores)) >= len(x), scores), abs=2e-3)
        assert (result["fnr"], result["end_to_end_accuracy"]) == pytest.approx(
            (flags.mean(), (is_right & ~flags).mean())
        )
    assert "Predictive entropy" in (run / "ood.svg").read_text()

    held_out = json.loads(cli("ood", run, "--out-of", tmp_path / "far.npz", "--detector", "msp", "--json").out)
    assert (held_out[0]["fnr"], held_out[0]["accuracy"]) == pytest.approx((0.05, model.estimate_.accuracy), abs=0.002)
    assert "neither a file nor" in cli("ood", run, "--out-of", "svnh").err


def test_without_its_sample_a_run_keeps_its_own_detector(run, tmp_path):
    model, (x, _, _) = autobayes.load(run), people(seed=2)
    model.save(tmp_path / "copy")
    (tmp_path / "copy/sample.safetensors").unlink()
    lean = autobayes.load(tmp_path / "copy")
    np.testing.assert_array_equal(lean.ood_score(x), model.ood_score(x))
    with pytest.raises(autobayes.InputError, match="only detector is layerwise"):
        lean.ood_score(x, "knn")


def write_tar(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            (info := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(info, io.BytesIO(content))


def test_native_image_files_are_read(tmp_path):
    x = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)

    def batch(rows):
        return pickle.dumps(
            {"data": x[rows].transpose(0, 3, 1, 2).reshape(len(rows), -1), "labels": [i % 2 for i in rows]}, 4
        )

    files = {"data_batch_2": batch([2]), "data_batch_1": batch([0, 1]), "test_batch": batch([3])}
    files["batches.meta"] = pickle.dumps({"label_names": ["cat", "dog"]})
    write_tar(tmp_path / "cifar-10-python.tar.gz", {f"cifar-10-batches-py/{name}": c for name, c in files.items()})
    cifar = DATASETS.get("cifar10")().load(tmp_path, "train")
    assert (cifar.x == x[:3]).all() and list(cifar.columns["label"]) == ["cat", "dog", "cat"]

    savemat(tmp_path / "test_32x32.mat", {"X": x.transpose(1, 2, 3, 0), "y": [[1], [10], [3], [9]]})
    svhn = DATASETS.get("svhn")().load(tmp_path, "test")
    assert (svhn.x == x).all() and list(svhn.columns["digit"]) == [1, 0, 3, 9]

    Image.new("RGB", (90, 70), (200, 10, 90)).save(picture := io.BytesIO(), "jpeg")
    write_tar(
        tmp_path / "dtd-r1.0.1.tar.gz", {"dtd/images/woven/woven_1.jpg": picture.getvalue(), "dtd/labels/a.txt": b""}
    )
    textures = DATASETS.get("textures")().load(tmp_path, "train")
    assert textures.columns["label"] == ["woven"]
    np.testing.assert_allclose(textures.x, np.broadcast_to([200, 10, 90], (1, 64, 64, 3)), atol=3)

    header = b"\0\0\x08\x03" + np.array([4, 32, 32], ">u4").tobytes()
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + x[..., 0].tobytes()))
    assert (DATASETS.get("mnist")().load(tmp_path, "test").x == x[..., 0]).all()


def test_a_cifar_archive_cannot_run_code(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write_tar(tmp_path / "cifar-10-python.tar.gz", {"test_batch": pickle.dumps(Maker())})
    with pytest.raises(autobayes.InputError, match="not just arrays"):
        DATASETS.get("cifar10")().load(tmp_path, "test")
    assert not (tmp_path / "made").exists()
