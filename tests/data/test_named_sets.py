"""stress, ninapro and mi on their real files; the others on small files written to their documented layouts."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from autobayes.data.named import DATASETS
from autobayes.errors import InputError


def load(name, folder):
    return DATASETS.get(name)().load(folder, "train")


def test_stress_reproduces_the_suite(real_data):
    samples, suite = load("stress", real_data / "stress"), np.load(real_data / "suite/stress.npz")
    order = np.argsort(samples.columns["subject"], kind="stable")
    np.testing.assert_array_equal(samples.x[order], suite["x"])
    np.testing.assert_array_equal(pd.factorize(samples.columns["label"][order])[0], suite["y"])


def test_ninapro_has_its_documented_sum_and_says_what_it_found(real_data):
    samples = load("ninapro", real_data / "ninapro")
    assert (samples.x.shape, np.abs(samples.x).sum(dtype=float)) == ((13381, 16, 52), 87_264_948)
    assert set(samples.columns["label"]) == set(range(1, 13))
    assert "7 of the 10 subjects" in samples.notes[0]


def test_mi_reproduces_the_suite(real_data):
    samples, suite = load("mi", real_data / "mi"), np.load(real_data / "suite/mi.npz")
    one_fist = np.isin(samples.columns["label"], ["left fist", "right fist"])
    np.testing.assert_allclose(samples.x[one_fist], suite["x"][:90], atol=1e-3)
    assert [label.split()[0] for label in samples.columns["label"][one_fist]] == suite["y"][:90].tolist()
    assert (len(samples.x), samples.rate, samples.channels[0]) == (135, 160, "Fc5")


@pytest.mark.parametrize(
    ("name", "pattern", "cut"),
    [
        ("mi", "S001R04*", "S001R04.edf"),
        ("ninapro", "S1_*", "S1_E1_A1.mat"),
        ("stress", "Subject1_*", "Subject1_AccTempEDA.dat"),
    ],
)
def test_a_truncated_recording_is_named(real_data, tmp_path, name, pattern, cut):
    for path in (real_data / name).rglob(pattern):
        shutil.copyfile(path, tmp_path / path.name)
    (tmp_path / cut).write_bytes((tmp_path / cut).read_bytes()[:100_000])
    with pytest.raises(InputError, match=rf"{cut[:-4]}.*cut short"):
        load(name, tmp_path)


def ramp(length, channels):
    """Each value gives its own time and channel."""
    return np.arange(length)[:, None] + np.arange(channels) / 128


def test_errp(tmp_path):
    table = pd.DataFrame(ramp(900, 56), columns=[*(f"E{i}" for i in range(55)), "P08"])
    table = table.assign(Time=0, EOG=-1, FeedBackEvent=np.isin(np.arange(900), [10, 400]).astype(int))
    (tmp_path / "train").mkdir()
    table.to_csv(tmp_path / "train/Data_S02_Sess03.csv", index=False)
    (tmp_path / "TrainLabels.csv").write_text(
        "IdFeedBack,Prediction\nS02_Sess03_FB002,0\nS02_Sess03_FB001,1\nS06_Sess01_FB001,1"
    )
    samples = load("errp", tmp_path)
    np.testing.assert_array_equal(samples.x, [ramp(900, 56)[start : start + 250].T for start in (10, 400)])
    assert {k: list(v) for k, v in samples.columns.items()} == {
        "label": [1, 0],
        "subject": ["S02"] * 2,
        "session": ["Sess03"] * 2,
    }
    table[:300].to_csv(tmp_path / "train/Data_S02_Sess03.csv", index=False)
    with pytest.raises(InputError, match=r"Sess03\.csv is cut short"):
        load("errp", tmp_path)


def test_faces_basic_drops_blips_and_keeps_the_common_channels(tmp_path):
    stimulus = np.repeat([0, 50, 101, 7, 101, 51, 0], [100, 400, 400, 3, 397, 400, 100])
    with zipfile.ZipFile(tmp_path / "faces_basic.zip", "w") as archive:
        for patient, channels in (("aa", 46), ("bb", 31)):
            savemat(tmp_path / "scratch.mat", {"data": ramp(1800, channels), "stim": stimulus[:, None]})
            archive.write(tmp_path / "scratch.mat", f"faces_basic/data/{patient}/{patient}_faceshouses.mat")
    samples = load("faces-basic", tmp_path)
    assert (samples.x.shape, samples.x[:, 0, 0].tolist()) == ((4, 31, 400), [100, 1300] * 2)
    assert samples.columns["label"].tolist() == ["house", "face"] * 2
    assert samples.columns["subject"].tolist() == ["aa", "aa", "bb", "bb"]


def test_faces_noisy_looks_each_trial_up(tmp_path):
    stimulus = np.repeat([0, 1, 2, 3], [50, 500, 500, 500])
    savemat(tmp_path / "ca_fhnoisy.mat", {"data": ramp(1550, 60), "stim": stimulus[:, None], "tr_fh": [[2], [2], [1]]})
    samples = load("faces-noisy", tmp_path)
    assert (samples.x.shape, samples.x[:, 0, 0].tolist()) == ((3, 39, 400), [50, 550, 1050])
    assert samples.columns["label"].tolist() == ["face", "face", "house"]


def test_rsvp_is_read_from_arrays(tmp_path):
    x = np.random.default_rng(0).random((4, 16, 128), np.float32)
    np.savez(tmp_path / "rsvp.npz", x=x, y=[0, 1, 2, 3], s=[1, 1, 2, 2])
    np.testing.assert_array_equal(load("rsvp", tmp_path).x, x)
    np.savez(tmp_path / "rsvp.npz", x=x.mT, y=[0, 1, 2, 3], s=[1, 1, 2, 2])
    with pytest.raises(InputError, match=r"rsvp\.npz has shape \(4, 128, 16\)"):
        load("rsvp", tmp_path)


@pytest.mark.parametrize(("name", "source"), [("errp", "kaggle.com"), ("rsvp", "hdl.handle.net")])
def test_a_set_with_no_open_download_says_where_to_get_it(tmp_path, name, source):
    with pytest.raises(InputError, match=source):
        load(name, tmp_path)
