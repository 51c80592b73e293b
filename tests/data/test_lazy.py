import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import autobayes
from autobayes import AutoBayesClassifier, InputError
from autobayes.data.building import Roles, build_dataset
from autobayes.data.files import read_file
from autobayes.data.lazy import FileArray, Mapped, Windows
from autobayes.ensemble import adapting, predictor
from autobayes.features import cache
from autobayes.search import intake
from autobayes.tensors import scratch
from tests.helpers import recordings


@pytest.fixture
def little_memory(monkeypatch):
    for module in (scratch, cache):
        monkeypatch.setattr(module, "MOST_IN_MEMORY", 2000)


@pytest.fixture(scope="module")
def lazy_arrays(tmp_path_factory):
    signal, starts = np.random.default_rng(0).normal(size=(50, 3)).astype(">f4"), np.arange(0, 40, 4)
    whole = np.stack([signal[start : start + 7].T for start in starts]).astype(">f4")
    (path := tmp_path_factory.mktemp("lazy") / "x").write_bytes(b"abc" + whole.tobytes())
    windows = Windows(signal, starts, 7)
    return whole, [FileArray(path, 3, (3, 7), whole.dtype, np.arange(10)), windows, Mapped.of(windows, np.copy)]


@given(st.integers(-10, 9) | st.slices(10) | st.lists(st.integers(0, 9), min_size=1), st.booleans())
def test_a_lazy_array_is_indexed_as_the_array_is(lazy_arrays, rows, further):
    whole, kinds = lazy_arrays
    key = (rows, slice(1, None), 2) if further else rows
    for x in kinds:
        np.testing.assert_array_equal(x[key], whole[rows][..., 1:, 2] if further else whole[rows])
        np.testing.assert_array_equal(x.take(np.array([7, 2, 3])).stored(), whole[[7, 2, 3]])


def test_arrays_on_disk_give_the_model_that_arrays_in_memory_give(tmp_path, cli, monkeypatch, request, tiny_space):
    x, y, s = recordings(groups=3)
    options = {"trials": 2, "space": tiny_space}
    expected = AutoBayesClassifier(**options).fit(x, y, s).predict_proba(x)
    request.getfixturevalue("little_memory")
    np.savez(tmp_path / "a.npz", y=y, x=x, s=s)
    (tmp_path / "b").mkdir()
    for name, array in {"x": np.r_[x[:5], x], "y": y, "s": s}.items():
        np.save(tmp_path / "b" / name, array)
    mapped = np.load(tmp_path / "b/x.npy", mmap_mode="r")[5:]
    assert isinstance(read_file(tmp_path / "a.npz").x, FileArray) and isinstance(read_file(tmp_path / "b").x, FileArray)
    np.testing.assert_allclose(
        AutoBayesClassifier(**options).fit(mapped, y, s).predict_proba(mapped), expected, atol=1e-4
    )
    cli(
        "search", tmp_path / "a.npz", "--nuisance", "s", "--trials", 2, "--space", tiny_space, "--out", tmp_path / "run"
    )
    found = pd.read_csv(io.StringIO(cli("predict", tmp_path / "run", tmp_path / "a.npz").out))
    np.testing.assert_allclose(found[["p_0", "p_1"]], expected, atol=1e-4)
    assert cli("importance", tmp_path / "run").status == 0
    (tmp_path / "b/x.npy").write_bytes((tmp_path / "b/x.npy").read_bytes()[:-9])
    assert "cut short" in cli("predict", tmp_path / "run", tmp_path / "b/x.npy").err


def test_adapting_to_a_group_on_disk_reads_it_in_pieces(tmp_path, monkeypatch, request, tiny_space):
    x, y, s = recordings(groups=4)
    model = AutoBayesClassifier(trials=2, space=tiny_space).fit(x, y, s, time=np.arange(len(y)))
    monkeypatch.setattr(adapting, "_MOST_ROWS", 30)
    expected = model.adapt(x, time=np.arange(len(x))).predict_proba(x)
    request.getfixturevalue("little_memory")
    np.save(tmp_path / "x.npy", x)
    mapped, sizes, read = np.load(tmp_path / "x.npy", mmap_mode="r"), [], FileArray.read
    monkeypatch.setattr(predictor, "_CELLS_A_PIECE", 20 * x[0].size)
    monkeypatch.setattr(FileArray, "read", lambda self: sizes.append(len(self)) or read(self))
    np.testing.assert_allclose(model.adapt(mapped, time=np.arange(len(x))).predict_proba(mapped), expected, atol=1e-4)
    assert max(sizes) == 30


def test_the_budget_limits_the_rows_and_a_resumed_search_keeps_to_them(
    tmp_path, monkeypatch, little_memory, tiny_space
):
    x, y, s = recordings(groups=3, rows=200)
    np.savez(path := tmp_path / "a.npz", x=x, y=np.where(np.arange(600) == 77, 2, y), s=s)
    monkeypatch.setattr(intake, "_ALWAYS_CELLS", 0)
    monkeypatch.setattr(intake, "_CELLS_A_SECOND", {"signal": 1})
    with pytest.warns(UserWarning, match="only one s has the class"):
        first = AutoBayesClassifier(trials=1, space=tiny_space, out=tmp_path / "run").fit(path, "y", "s")
        table = first.held_out()
        assert 200 <= len(table) <= 203 and 78 in table.row.tolist() and "of the 600 rows" in first.summary_.notes[0]
        assert (table.s == s[table.row - 1]).all()
        monkeypatch.setattr(intake, "_CELLS_A_SECOND", {"signal": 1e9})
        again = AutoBayesClassifier(trials=2, space=tiny_space, out=tmp_path / "run").fit(path, "y", "s")
    assert again.held_out().row.tolist() == table.row.tolist() and len(again.trials_) == 2


def test_overlapping_windows_of_a_long_table_are_not_copied():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)), columns=["a", "b"]).assign(
        y=np.arange(3000) // 500 % 2
    )
    data = build_dataset(autobayes.windows(table, 200, 1, by=["y"]), Roles("y"))
    assert data.x.shape == (6 * 301, 2, 200) and data.x.base.signal.shape == (3000, 2)
    np.testing.assert_array_equal(data.x[302], table[["a", "b"]][501:701].T.to_numpy(np.float32))


def pictures(home, domains=("indoors", "outdoors", "night"), count=8):
    """Red or blue, in mixed sizes, modes and formats."""
    rng = np.random.default_rng(len(domains))
    for domain, (name, colour), i in (
        (d, c, i) for d in domains for c in (("red", 0), ("07", 2)) for i in range(count)
    ):
        pixels = rng.integers(100, size=(16 + i % 3 * 4, 20, 3)) + 150 * np.eye(3, dtype=int)[colour]
        (folder := home / domain / name).mkdir(parents=True, exist_ok=True)
        mode, suffix = [("RGB", "JPG"), ("RGBA", "png"), ("P", "gif"), ("CMYK", "tif")][i % 4]
        Image.fromarray(pixels.astype(np.uint8)).convert(mode).save(folder / f"{i}.{suffix}")
    return home


def test_folders_name_the_classes_and_the_domains(tmp_path, cli, tiny_space):
    home = pictures(tmp_path / "photos")
    (home / "README.txt").write_text("Hello")
    (home / "sources.csv").write_text("site,licence\na,b\nc,d\n")
    (home / "night/red/Thumbs.db").write_bytes(b"x")
    (home / "night/.ipynb_checkpoints").mkdir()
    for stray in ("cover.png", "night/.ipynb_checkpoints/a.png"):
        Image.new("L", (5, 5)).save(home / stray)
    summary = json.loads(
        cli("search", home, "--trials", 2, "--space", tiny_space, "--out", run := tmp_path / "run", "--json").out
    )
    notes = " ".join(summary["notes"])
    assert (summary["nuisance"], summary["estimate"]["rows"], summary["estimate"]["groups"]) == ("domain", 48, 3)
    assert all(name in notes for name in ("README.txt", "sources.csv", "Thumbs.db", "cover.png"))

    new = pictures(tmp_path / "new", ["beach"]) / "beach"
    assert json.loads(cli("evaluate", run, new, "--json").out)["accuracy"] == 1
    assert cli("predict", run, new, "--out", new / "predictions.csv").status == 0
    for found in (pd.read_csv(new / "predictions.csv", dtype=str), autobayes.load(run).predict_frame(new)):
        assert len(found) == 16 and (found.prediction == found.file.str.split("/").str[0]).all()
    assert cli("predict", run, new / "red/0.JPG").out.splitlines()[1].startswith("red,")
    (new / "red/1.png").write_bytes((new / "red/1.png").read_bytes()[:80])
    assert "red/1.png, which may be cut short or damaged" in cli("predict", run, new).err


def test_one_level_of_folders_is_the_class(tmp_path):
    data = build_dataset(read_file(pictures(tmp_path) / "night"), Roles())
    assert (data.label, data.task.classes, data.nuisances) == ("class", ("07", "red"), ())
    with pytest.raises(InputError, match="Put each class in a folder"):
        read_file(tmp_path / "night/red", Roles().text_columns)
