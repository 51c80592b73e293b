import json

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import autobayes
from autobayes.data.building import Roles, build_dataset
from autobayes.data.files import read_file
from autobayes.data.schema import Schema
from autobayes.data.splits import make_split
from autobayes.errors import InputError
from tests.helpers import dataset, people_table, recordings

X, Y, S = recordings()
TABLE, ROLES = people_table(), Roles("state", ["subject"])


def test_parquet_and_workbooks_give_the_tables_values(tmp_path):
    TABLE.set_index("subject").to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["a study"]}).to_excel(book, sheet_name="notes")
        TABLE.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
        book.sheets["data"]["A1"] = "A title"
    for name in ("t.parquet", "t.xlsx"):
        data = build_dataset(read_file(tmp_path / name, ROLES.text_columns), ROLES)
        np.testing.assert_allclose(data.x, TABLE.iloc[:, :4], rtol=1e-6)
        assert [data.task.classes[i] for i in data.y] == TABLE["state"].tolist()


def test_a_sheet_for_each_subject_is_not_read_in_part(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name, rows in TABLE.groupby("subject"):
            rows.to_excel(book, sheet_name=name)
    with pytest.raises(InputError, match="one sheet of data"):
        read_file(tmp_path / "t.xlsx", ROLES.text_columns)


def epochs(rows=slice(None), rate=128.0, order=(0, 1, 2)):
    info = mne.create_info([*np.array(["C3", "Cz", "C4"])[list(order)], "STI"], rate, ["eeg"] * 3 + ["stim"])
    data = np.concatenate([X[rows][:, order], np.tile(Y[rows, None, None], 64)], 1)
    events = np.c_[100 * np.arange(len(data)), 0 * Y[rows], Y[rows] + 1]
    metadata = pd.DataFrame({"subject": S[rows]})
    return mne.EpochsArray(data, info, events, event_id={"left": 1, "right": 2}, metadata=metadata, verbose="error")


@pytest.mark.parametrize("name", ["a.npz", "a.parquet", "a.xlsx", "a-epo.fif"])
def test_a_truncated_file_is_named(tmp_path, name):
    path = tmp_path / name
    writers = {".npz": lambda p: np.savez(p, x=X), ".parquet": TABLE.to_parquet, ".xlsx": TABLE.to_excel}
    writers.get(path.suffix, epochs().save)(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=rf"{name}, which may be cut short"):
        read_file(path)


def test_epochs_are_fitted_by_name_without_their_trigger_channel(tiny_space):
    model = autobayes.AutoBayesClassifier(trials=1, space=tiny_space).fit(epochs(), "event", nuisance="subject")
    assert (model.predictor_.manifest.inputs.channels, model.predictor_.manifest.inputs.rate) == (
        ("C3", "Cz", "C4"),
        128,
    )
    assert model.score(epochs(), np.array(["left", "right"])[Y]) > 0.95
    np.testing.assert_array_equal(model.predict_proba(epochs(order=(2, 0, 1))), model.predict_proba(X))
    with pytest.raises(InputError, match="sampled at 100 Hz"):
        model.predict(epochs(rate=100.0))
    with pytest.raises(InputError, match="Swap the last two axes"):
        model.predict(X.transpose(0, 2, 1))


def test_a_folder_of_fif_files_is_joined_unless_their_rates_differ(tmp_path):
    epochs(slice(100)).save(tmp_path / "a-epo.fif")
    epochs(slice(100, None), order=(1, 2, 0)).save(tmp_path / "b-epo.fif")
    samples = read_file(tmp_path)
    np.testing.assert_array_equal(samples.x, X)
    assert samples.columns["file"][[0, -1]].tolist() == ["a-epo.fif", "b-epo.fif"]
    epochs(rate=100.0).save(tmp_path / "c-epo.fif")
    with pytest.raises(InputError, match=r"c-epo\.fif is sampled at 100"):
        read_file(tmp_path)


def test_swapped_axes_are_refused_unless_confirmed():
    swapped = autobayes.Samples(X.transpose(0, 2, 1), {"y": Y})
    with pytest.raises(InputError, match=r"64 channels of 3 samples\. If the axes are swapped"):
        build_dataset(swapped, Roles("y"))
    assert build_dataset(swapped, Roles("y", modality="signal")).x.shape == (len(X), 64, 3)
    assert dataset(X, Y).schema.modality == "signal"


def test_a_folder_of_images_follows_its_table(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(8, 6, 9, 3), dtype=np.uint8)
    (tmp_path / "img").mkdir()
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"img/{i:03}.PNG")
    order = [5, 0, 3, 1, 7, 2]
    for names in ([f"img\\{i:03}.png" for i in order], [f"{i:03}" for i in order]):
        pd.DataFrame({"kind": list("ababab"), "picture": names}).to_csv(tmp_path / "labels.csv", index=False)
        np.testing.assert_array_equal(read_file(tmp_path).x, pixels[order])
    assert read_file(tmp_path, schema=Schema(modality="image", given_shape=(4, 4))).x.shape == (6, 4, 4)
    (tmp_path / "img/003.PNG").unlink()
    with pytest.raises(InputError, match=r"Row 3 .* fits 0 images"):
        read_file(tmp_path)


STRETCHES = st.lists(st.tuples(*[st.integers(0, 1)] * 4, st.integers(1, 12)), min_size=1, max_size=10)


@given(STRETCHES, st.integers(2, 5), st.integers(1, 4))
def test_windows_are_exactly_those_inside_one_group_recording_and_label(stretches, length, stride):
    rows, clock = [], 0
    for label, subject, session, gap, count in [(0, 0, 0, 0, 80), *stretches]:
        clock += 50 * gap
        rows += [(label, subject, session, clock + i) for i in range(count)]
        clock += count
    table = pd.DataFrame(rows, columns=["y", "s", "Session", "Time (s)"]).assign(a=np.arange(len(rows)) + 0.5)
    expected, start = [], 0
    for i in range(1, len(rows) + 1):
        if i == len(rows) or rows[i][:3] != rows[i - 1][:3] or rows[i][3] - rows[i - 1][3] > 1:
            expected += range(start, i - length + 1, stride)
            start = i
    cut = autobayes.windows(table, length, stride, by=["y", "s"])
    assert (np.asarray(cut.x) - 0.5).tolist() == [[list(range(first, first + length))] for first in expected]
    assert cut.columns["y"].tolist() == table["y"][expected].tolist()


def long_table():
    table = pd.DataFrame(X.transpose(0, 2, 1).reshape(-1, 3), columns=["ax", "ay", "az"])
    return table.assign(move=Y.repeat(64), who=S.repeat(64), time=np.arange(len(table)) / 50)


def test_mixed_rates_in_a_long_table_are_refused():
    table = long_table()
    table.loc[table["who"] == 5, "time"] *= 2
    with pytest.raises(InputError, match=r"advances by 0\.02 in one recording and by 0\.04"):
        autobayes.windows(table, 64, by=["who"])


def test_a_long_table_through_the_command_line(cli, tmp_path, tiny_space):
    long_table().to_csv(path := tmp_path / "long.csv", index=False)
    options = ["--window", 64, "--trials", 2, "--space", tiny_space, "--out", tmp_path / "run", "--json"]
    assert (
        json.loads(cli("search", path, "--label", "move", "--nuisance", "who", *options).out)["estimate"]["rows"] == 240
    )
    long_table()[["az", "ay", "ax"]].to_csv(tmp_path / "bare.csv", index=False)
    cli("predict", tmp_path / "run", tmp_path / "bare.csv", "--out", tmp_path / "p.csv")
    written = pd.read_csv(tmp_path / "p.csv")
    assert (written["prediction"] == Y).mean() > 0.95
    assert written["first_row"].tolist() == list(range(1, 240 * 64, 64))
    assert json.loads(cli("evaluate", tmp_path / "run", path, "--json").out)["accuracy"] > 0.95


def test_a_row_index_is_not_taken_for_file_names_and_deep_pixels_keep_their_values(tmp_path):
    for i in range(4):
        Image.fromarray(np.full((2, 3), 1000 + i, np.uint16)).save(tmp_path / f"{i}.png")
    pd.DataFrame({"file": ["2.png", "0.png", "3.png", "1.png"], "y": list("abab")}).to_csv(tmp_path / "labels.csv")
    assert read_file(tmp_path).x[:, 0, 0, 0].tolist() == [1002, 1000, 1003, 1001]


def test_windows_of_an_array_heed_its_sessions_and_stay_together_without_a_nuisance():
    x = np.random.default_rng(0).normal(size=(6000, 2))
    samples = autobayes.Samples(x, {"y": np.arange(6000) // 1500 % 2, "session": np.arange(6000) // 750})
    data = build_dataset(samples, Roles("y", window=50, stride=5))
    assert len(data.y) == 8 * 141
    assert np.count_nonzero(np.diff(make_split(data, "group", 0).fold)) < 30


def test_a_temperature_named_t_is_a_channel():
    assert autobayes.windows(long_table().rename(columns={"az": "T"}), 64, by=["move", "who"]).channels == (
        "ax",
        "ay",
        "T",
    )
