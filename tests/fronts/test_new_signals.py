"""The same for recordings and pictures."""

import io

import mne
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

import autobayes
from autobayes import AutoBayesClassifier, InputError
from autobayes.data.building import Roles, build_dataset
from autobayes.data.files import read_file
from autobayes.data.pixels import PixelScale
from tests.helpers import recordings

X, Y, S = recordings()


def epochs(x=X, tmin=0.0, bads=()):
    info = mne.create_info([f"c{i}" for i in range(x.shape[1])], 64.0, "eeg")
    info["bads"], events = list(bads), np.c_[1000 * np.arange(len(x)), 0 * Y[: len(x)], Y[: len(x)] + 1]
    return mne.EpochsArray(x, info, events, tmin, {"left": 1, "right": 2}, verbose="error")


@pytest.fixture(scope="module")
def model(tiny_space):
    return AutoBayesClassifier(trials=1, space=tiny_space).fit(epochs(), "event", S)


def test_epochs_are_aligned_by_their_time_or_refused(model):
    longer = epochs(np.pad(X, ((0, 0), (0, 0), (16, 5)), constant_values=9), tmin=-0.25)
    np.testing.assert_array_equal(model.predict_proba(longer), model.predict_proba(X))
    for use in (model.predict, model.ood_score):
        with pytest.raises(InputError, match=r"from tmin=-0\.25 .* needs tmin=0 "):
            use(epochs(tmin=-0.25))


def test_training_files_with_other_starts_are_refused(tmp_path):
    epochs().save(tmp_path / "a-epo.fif")
    epochs(tmin=-0.25).save(tmp_path / "b-epo.fif")
    with pytest.raises(InputError, match=r"b-epo\.fif start at -0\.25 s"):
        read_file(tmp_path)


def test_a_bad_channel_is_missing_in_training_and_in_use(model, tmp_path):
    loud, blank = X * [[1], [1], [100]], X * [[1], [1], [np.nan]]
    np.testing.assert_array_equal(model.predict_proba(epochs(loud, bads=["c2"])), model.predict_proba(blank))
    epochs(loud, bads=["c2"]).save(tmp_path / "a-epo.fif")
    np.testing.assert_array_equal(read_file(tmp_path).x, blank)


@pytest.mark.parametrize("naming", ["neuromag", "bids"])
def test_epochs_in_several_parts_are_one_recording(tmp_path, naming):
    both = np.random.default_rng(0).normal(size=(2, 70, 16, 500)).astype(np.float32)
    for i, x in enumerate(both):
        epochs(x).save(tmp_path / f"sub-{i}_epo.fif", split_size="2MB", split_naming=naming, verbose="error")
    samples = read_file(tmp_path)
    assert len(samples.files) > 3 and len(set(samples.columns["file"])) == 2
    np.testing.assert_array_equal(samples.x, np.concatenate(both))


def test_one_window_is_answered(model):
    np.testing.assert_allclose(model.predict_proba(X[3]), model.predict_proba(X)[3:4], atol=1e-6)


def test_a_continuous_recording_and_a_folder_with_no_table_are_named_as_such(model, cli, tmp_path):
    (raw := mne.io.RawArray(X[0], mne.create_info(3, 64.0, "eeg"), verbose="error")).save(tmp_path / "a_raw.fif")
    with pytest.raises(InputError, match="continuous recording"):
        model.predict(raw)
    assert "continuous recording (Raw) must be cut" in cli("search", tmp_path / "a_raw.fif", "--label", "event").err
    (pictures := tmp_path / "pictures").mkdir()
    assert "no images, recordings or x.npy" in cli("search", pictures, "--label", "kind").err
    Image.new("L", (4, 4)).save(pictures / "a.png")
    assert "images but no table of their labels" in cli("search", pictures, "--label", "kind").err


TIMES = {
    "time": lambda t: t,
    "foo": lambda t: 1.7e12 + 1000 * t,
    "timestamp": lambda t: np.floor(t),
    "logged": lambda t: (pd.Timestamp("2024-01-01") + pd.to_timedelta(t, "s")).astype(str),
}


def long_table(rate, clock="time"):
    rng, t = np.random.default_rng(rate), np.tile(np.arange(20 * rate) / rate, 4)
    ax = np.sin(2 * np.pi * np.where(t < 10, 2, 4) * t) + rng.normal(0, 0.1, len(t))
    columns = {"ax": ax, "ay": rng.normal(size=len(t)), "y": t >= 10, "s": np.arange(len(t)) // (20 * rate)}
    return pd.DataFrame({clock: TIMES[clock](t)} | columns)


@pytest.mark.parametrize("clock", TIMES)
def test_a_long_table_at_another_rate_is_refused(cli, tmp_path, tiny_space, clock):
    for rate in (50, 100, 10):
        long_table(rate, clock).to_csv(tmp_path / f"{rate}.csv", index=False)
    options = ["--label", "y", "--nuisance", "s", "--window", 50, "--trials", 1, "--space", tiny_space]
    cli("search", tmp_path / "50.csv", *options, "--out", run := tmp_path / "run")
    answers = pd.read_csv(io.StringIO(cli("predict", run, tmp_path / "50.csv").out))
    assert (answers["prediction"] == np.tile(np.arange(20) >= 10, 4)).mean() > 0.95
    for rate in (100, 10):
        for words in (["predict", run], ["evaluate", run], ["ood", run, "--out-of"], ["export", run, "--data"]):
            assert "sampling rate is not the model's" in cli(*words, tmp_path / f"{rate}.csv").err


def test_windows_cut_in_python_take_the_models_channels_and_rate(tiny_space):
    def cut(table):
        return autobayes.windows(table, 50, by=["y", "s"])

    model, flat = AutoBayesClassifier(trials=1, space=tiny_space).fit(cut(long_table(50)), "y", "s"), long_table(50)
    flat["ay"] = 0.0
    x = flat[["ax", "ay"]].to_numpy().reshape(-1, 50, 2).swapaxes(1, 2)
    np.testing.assert_array_equal(model.predict_proba(cut(flat)), model.predict_proba(x))
    with pytest.raises(InputError, match="sampling rate"):
        model.predict(cut(long_table(100)))


def test_an_export_takes_the_channel_that_the_audit_left_out(tmp_path, tiny_space):
    x = np.concatenate([(np.arange(len(X))[:, None] + np.arange(64) / 64)[:, None], X], 1, dtype=np.float32)
    with pytest.warns(UserWarning, match="clock"):
        model = AutoBayesClassifier(trials=1, space=tiny_space).fit(x, Y, S)
    model.export(tmp_path / "m.onnx")
    (p,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x})
    np.testing.assert_allclose(p, model.predict_proba(x), atol=1e-4)


PICTURES = np.random.default_rng(0).integers(256, size=(24, 8, 8), dtype=np.uint8)
FILES = {
    "black ink": lambda a: np.dstack([0 * a, 0 * a, 0 * a, 255 - a]),
    "grey ink": lambda a: np.dstack([0 * a, 255 - a]),
    "white ink": lambda a: np.dstack([0 * a + 255] * 3 + [a]),
    "opaque": lambda a: np.dstack([a, a, a, 0 * a + 255]),
    "16 bits": lambda a: a.astype(np.uint16) * 257,
    "either depth": lambda a: a.astype(np.uint16) * 257 if a[0, 0] % 2 else a,
}


@pytest.fixture(scope="module")
def of_bytes(tmp_path_factory, tiny_space):
    model = AutoBayesClassifier(trials=1, space=tiny_space, out=tmp_path_factory.mktemp("bytes") / "run")
    return model.fit(PICTURES, np.arange(24) % 2, np.arange(24) // 12)


@pytest.mark.parametrize("kind", FILES)
def test_a_picture_gives_the_plain_pictures_answer_however_it_is_saved(of_bytes, cli, tmp_path, kind):
    for i, picture in enumerate(PICTURES):
        Image.fromarray(FILES[kind](picture)).save(tmp_path / f"{i:02}.png")
    answers = pd.read_csv(io.StringIO(cli("predict", of_bytes.out, tmp_path).out))
    np.testing.assert_allclose(answers[["p_0", "p_1"]], of_bytes.predict_proba(PICTURES), atol=1e-5)


FORMS = [PICTURES, PICTURES / 255, PICTURES.astype(np.float32), PICTURES.astype(int), PICTURES.astype(np.uint16) * 257]


@pytest.mark.parametrize("trained", range(len(FORMS)))
def test_pixels_on_any_usual_scale_are_brought_to_the_models(trained):
    scale = PixelScale.of(FORMS[trained])
    for form in FORMS:
        np.testing.assert_allclose(scale.applied_to(form), FORMS[trained], rtol=1e-5)


def test_a_dark_picture_stays_dark_and_a_scale_of_the_models_own_is_not_guessed(of_bytes):
    np.testing.assert_allclose(of_bytes.predict_proba(PICTURES[0] / 255), of_bytes.predict_proba(PICTURES[:1]), 1e-5)
    for dark in (PICTURES // 200, (PICTURES // 200).astype(int), np.float32(PICTURES // 20)):
        np.testing.assert_array_equal(PixelScale.of(PICTURES).applied_to(dark), dark)
    with pytest.raises(InputError, match="trained on pixels from -1 to 1"):
        PixelScale.of(PICTURES / 127.5 - 1).applied_to(PICTURES)


def test_overshoot_and_a_hot_pixel_do_not_change_a_pictures_scale_and_12_bits_are_refused():
    hot = PICTURES / 255
    hot[:, 0, 0] = 9
    np.testing.assert_array_equal(PixelScale.of(PICTURES / 255).applied_to(hot), hot)
    np.testing.assert_allclose(PixelScale.of(PICTURES).applied_to(PICTURES / 250), PICTURES * 1.02, rtol=1e-5)
    with pytest.raises(InputError, match="uint16 and reach 4080"):
        PixelScale.of(PICTURES).applied_to(PICTURES.astype(np.uint16) * 16)


def test_a_channel_that_only_rises_in_a_new_recording_stays_a_channel_and_cuts_no_window(tiny_space):
    model = AutoBayesClassifier(trials=1, space=tiny_space)
    model.fit(autobayes.windows(long_table(50).drop(columns="time"), 50, by=["y", "s"]), "y", "s")
    new = pd.DataFrame({"ax": long_table(50)["ax"][:500], "ay": np.where(np.arange(500) % 12, 0.01, 0.04).cumsum()})
    expected = model.predict_proba(new.to_numpy().reshape(10, 50, 2).swapaxes(1, 2))
    np.testing.assert_array_equal(model.predict_proba(autobayes.windows(new, 50)), expected)


def test_a_counter_whose_pace_differs_by_class_is_not_taken_for_mixed_rates():
    table = long_table(50)
    assert autobayes.windows(table.assign(steps=(1 + table["y"]).cumsum()), 50, by=["y", "s"]).channels == ("ax", "ay")


def test_epochs_are_scored_by_the_name_of_their_label(model):
    assert model.score(epochs(), "event") == (model.predict(X) == np.array(["left", "right"])[Y]).mean()


def test_a_channel_of_a_long_table_keeps_what_varies_beside_a_large_offset():
    table = long_table(50)
    plain, shifted = (
        build_dataset(autobayes.Samples(rows), Roles("y", ["s"], window=50)).x
        for rows in (table, table.assign(ax=table["ax"] + 1e9))
    )
    np.testing.assert_allclose(np.diff(shifted), np.diff(plain), atol=1e-5)
