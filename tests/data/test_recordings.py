import io
import json

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autobayes
from autobayes import InputError
from autobayes.data import stretches
from autobayes.data.building import Roles, build_dataset
from autobayes.data.files import as_samples, read_file
from autobayes.data.lazy import Windows

mne.set_log_level("error")
CHANNELS = ["C3", "C4", "Cz"]


def recording(seed=0, rate=100.0, events=24, annotated=True, first_samp=0):
    """Every 3 s comes a 2 s rhythm, on the left or on the right."""
    rng, t = np.random.default_rng(seed), np.arange(round((3 * events + 3) * rate)) / rate
    x = sum(np.sin(2 * np.pi * f * t + rng.uniform(0, 7, (3, 1))) for f in rng.uniform(1, 30, 30)) / 4
    sides, onsets = rng.permutation(events) % 2, 2 + 3 * np.arange(events)
    for side, onset in zip(sides, onsets, strict=True):
        x[side] += 3 * np.sin(2 * np.pi * 11 * t) * ((onset <= t) & (t < onset + 2))
    raw = mne.io.RawArray(x * 1e-5, mne.create_info(CHANNELS, rate, "eeg"), first_samp=first_samp)
    return raw.set_annotations(mne.Annotations(onsets, 2, np.array(["left", "right"])[sides]) if annotated else None)


def cut(x, **how):
    return build_dataset(as_samples(x), Roles(**how))


def mnes_own(raw, tmin, tmax):
    epochs = mne.Epochs(raw, *mne.events_from_annotations(raw), tmin, tmax, baseline=None, preload=True)
    return epochs.get_data(), np.array(list(epochs.event_id))[epochs.events[:, 2] - 1]


@pytest.mark.parametrize("band", [None, (8, 30)])
def test_the_epochs_of_real_edf_files_are_mnes_own(real_data, band):
    data = cut(real_data / "mi", epoch=(-0.5, 3), band=band)
    raws = (mne.io.read_raw(path, preload=True) for path in sorted((real_data / "mi").glob("*/*.edf")))
    x, y = map(
        np.concatenate, zip(*(mnes_own(raw.filter(*band) if band else raw, -0.5, 3) for raw in raws), strict=True)
    )
    assert data.given.tolist() == y.tolist() and data.nuisances[0].levels == ("S001", "S002")
    np.testing.assert_allclose(np.asarray(data.x), x.astype(np.float32), rtol=0, atol=1e-10 if band else 0)


@given(st.floats(-3, 0.5), st.floats(0.6, 5), st.floats(0, 70), st.floats(0.01, 9), st.sampled_from([None, (2, 20)]))
def test_any_epochs_beside_a_bad_stretch_are_mnes_own_however_they_are_read(tmin, tmax, bad, lasting, band):
    raw = recording(first_samp=137)
    raw.annotations.append(round(bad, 2) + 1.373, round(lasting, 2), "BAD_blink")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stretches, "_CELLS_AT_ONCE", 300)
        data = cut(raw, epoch=(tmin, tmax), band=band)
    x, y = mnes_own(raw.filter(*band) if band else raw, tmin, tmax)
    assert data.given.tolist() == y.tolist()
    np.testing.assert_allclose(np.asarray(data.x), x, atol=2e-11)
    assert sum(int(note.split()[0]) for note in data.notes if "are left out" in note) == 24 - len(y)


@pytest.mark.parametrize("suffix", [".edf", ".bdf", ".vhdr", ".set", "_raw.fif"])
def test_each_format_gives_the_same_rows(suffix, tmp_path):
    raw, path = recording(), tmp_path / f"a{suffix}"
    raw.save(path) if suffix.endswith("fif") else raw.export(path)
    data, expected = cut(path, epoch=(0, 2)), cut(raw, epoch=(0, 2))
    assert [name.removeprefix("Comment/") for name in data.given] == expected.given.tolist()
    np.testing.assert_allclose(data.x, expected.x, atol=1e-8)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=f"Cannot read .*{path.name}"):
        cut(path, epoch=(0, 2))


def test_other_rates_are_resampled_and_channels_are_matched_by_name():
    other = (
        recording(1, rate=256.0).reorder_channels(CHANNELS[::-1]).rename_channels(lambda name: f"EEG {name.lower()}..")
    )
    other.add_channels([mne.io.RawArray(other.get_data([0]), mne.create_info(["EOG"], 256.0, "eog"))])
    data = cut({"a": recording(), "b": other, "c": recording(2)}, epoch=(0, 2))
    np.testing.assert_allclose(data.x[24:48, :, 5:-5], cut(recording(1), epoch=(0, 2)).x[:, :, 5:-5], atol=4e-7)
    assert "1 recordings are resampled to 100 Hz." in data.notes and any("lack them: EOG" in n for n in data.notes)


def test_windows_lie_within_annotations_and_share_their_samples():
    data = cut(raw := recording(), window=100, stride=25, events=["left", "right"])
    assert isinstance(data.x.base, Windows) and data.x.base.signal.size <= raw.get_data().size < data.x.size
    assert data.origin["onset"][:6].tolist() == [2, 2.25, 2.5, 2.75, 3, 5] and len(data.y) == 24 * 5
    np.testing.assert_array_equal(data.x[6], raw.get_data(start=525, stop=625).astype(np.float32))


def test_triggers_stand_in_for_annotations_and_are_no_channel():
    raw, marks = recording(annotated=False), np.zeros((1, 7500))
    marks[0, 200:7400:300] = np.arange(24) % 2 + 7
    raw.add_channels([mne.io.RawArray(marks, mne.create_info(["STI 014"], 100.0, "stim"))])
    data = cut(raw, epoch=(0, 1))
    assert data.given.tolist() == [7, 8] * 12 and data.schema.channels == tuple(CHANNELS)


def test_a_fif_file_in_several_parts_is_read_once(tmp_path):
    x = np.random.default_rng(0).normal(size=(3, 400_000))
    raw = mne.io.RawArray(x, mne.create_info(CHANNELS, 100.0, "eeg"))
    parts = raw.set_annotations(mne.Annotations(np.arange(40) * 99, 0, ["a", "b"] * 20)).save(
        tmp_path / "a_raw.fif", split_size="3MB"
    )
    assert len(parts) > 1 and len(read_file(tmp_path).recordings) == 1 and len(cut(tmp_path, epoch=(0, 1)).y) == 40


def test_an_edf_file_that_is_cut_short_is_named(tmp_path):
    recording().export(path := tmp_path / "a.edf")
    assert not any("cut short" in note for note in cut(path, epoch=(0, 1)).notes)
    path.write_bytes(path.read_bytes()[:30_000])
    assert any("cut short: a.edf" in note for note in cut(path, epoch=(0, 1)).notes)


def test_what_an_analysis_leaves_beside_its_recordings_is_skipped_with_a_note(tmp_path):
    recording().save(tmp_path / "a_raw.fif")
    mne.write_trans(tmp_path / "a-trans.fif", mne.Transform("head", "mri"))
    data = cut(tmp_path, epoch=(0, 1))
    assert len(data.y) == 24 and any("skipped" in note and "a-trans.fif" in note for note in data.notes)
    with pytest.raises(InputError, match="holds MNE's transform"):
        read_file(tmp_path / "a-trans.fif")


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({}, "--epoch TMIN TMAX.*left, right"),
        ({"epoch": (2, 0)}, "later TMAX"),
        ({"epoch": (0, 2000)}, "give no rows"),
        ({"window": 2}, "one second is --window 100"),
        ({"window": 500}, "no annotation or recording lasts"),
        ({"epoch": (0, 1), "band": (60, 70)}, "LOW under 50"),
        ({"epoch": (0, 1), "events": ["up"]}, "No recording has the event 'up'"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(how, cause):
    with pytest.raises(InputError, match=cause):
        cut(recording(), **how)


def test_a_bids_folder_becomes_a_report_and_new_recordings_become_predictions_with_onsets(cli, tmp_path, tiny_space):
    for subject in range(3):
        where = mne_bids.BIDSPath(subject=f"0{subject}", session="a", task="move", run=1, root=tmp_path / "bids")
        how = {"format": "BrainVision", "allow_preload": True, "event_id": {"left": 1, "right": 2}}
        mne_bids.write_raw_bids(recording(subject), where, **how)
    options = [
        "--epoch",
        -0.2,
        1.8,
        "--band",
        5,
        30,
        "--trials",
        2,
        "--space",
        tiny_space,
        "--out",
        run := tmp_path / "run",
    ]
    summary = json.loads(cli("search", tmp_path / "bids", *options, "--json").out)
    assert (
        summary["nuisance"] == "subject" and summary["estimate"]["rows"] == 72 and summary["estimate"]["accuracy"] > 0.9
    )
    assert cli("report", run).status == 0 and "from 5 to 30 Hz" in (run / "report.html").read_text()

    (new := recording(9, rate=250.0)).reorder_channels(CHANNELS[::-1]).export(tmp_path / "new.edf")
    found = pd.read_csv(io.StringIO(cli("predict", run, tmp_path / "new.edf", "--keep", "event").out))
    assert found.onset.tolist() == new.annotations.onset.tolist() and (found.prediction == found.event).mean() > 0.9
    assert json.loads(cli("evaluate", run, tmp_path / "new.edf", "--json").out)["accuracy"] > 0.9
    model = autobayes.load(run)
    assert model.score(new, "event") > 0.9 and model.predict_frame(new).onset.tolist() == found.onset.tolist()
    plain = model.predict_frame(recording(9, annotated=False))
    np.testing.assert_allclose(plain.onset, 0.2 + 2.01 * np.arange(37))
    with pytest.raises(InputError, match="lacks: Cz"):
        model.predict(new.drop_channels("Cz"))


def test_where_the_folder_is_the_label_each_file_is_a_group(tmp_path):
    for i, name in enumerate(["ill/day1/a", "ill/day1/b", "well/day1/c", "well/day1/d"]):
        (path := tmp_path / f"{name}_raw.fif").parent.mkdir(parents=True, exist_ok=True)
        recording(i, events=3).save(path)
    data = cut(tmp_path, label="folder", epoch=(0, 1))
    assert (data.task.classes, data.nuisances[0].name) == (("ill", "well"), "file")
