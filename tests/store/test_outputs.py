import os
import shutil
import sqlite3

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import autobayes
from tests.helpers import people_table

SEARCH = "search train.csv --label state --nuisance subject --trials 1 --space space.yaml --out run"


@pytest.fixture
def home(tmp_path, monkeypatch, cli, tiny_space):
    monkeypatch.chdir(tmp_path)
    people_table().to_csv("train.csv", index=False)
    people_table(seed=1).to_csv("new.csv", index=False)
    shutil.copy(tiny_space, "space.yaml")
    cli(*SEARCH.split())
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_no_command_writes_over_what_it_or_the_run_has_read(home, cli):
    for suffix in (".html", ".onnx", ".svg"):
        (home / f"link{suffix}").symlink_to("train.csv")
    os.link("train.csv", "hard.csv")
    (home / "figures").mkdir()
    (home / "figures/confusion.svg").symlink_to("../train.csv")
    (home / "overwritten_plugin.py").write_text("x = 1\n")
    before = contents(home)
    for words in (
        *(f"predict run new.csv --out {out}" for out in ("train.csv", "run/../new.csv", "hard.csv", "space.yaml")),
        "predict run new.csv --out run/trials.sqlite",
        "predict run new.csv --plugin overwritten_plugin.py --out overwritten_plugin.py",
        "report run --out link.html",
        "report run --figures figures",
        "export run --out link.onnx",
        "ood run --out-of new.csv --plot link.svg",
    ):
        result = cli(*words.split())
        assert result.status == 2 and "would destroy" in result.err, words
    for write in (autobayes.load("run").report, autobayes.load("run").export):
        with pytest.raises(autobayes.InputError, match="trained on"):
            write("train.csv")
    assert {path: content for path, content in contents(home).items() if path.suffix != ".pyc"} == before


def test_the_training_file_is_known_after_a_move_or_an_edit_and_old_outputs_can_be_replaced(home, cli):
    shutil.copytree("run", "far/away/run")
    with (home / "train.csv").open("a") as file:
        file.write("1,2,3,4,p9,yes\n")
    assert "would destroy" in cli("predict", "far/away/run", "new.csv", "--out", "train.csv").err
    people_table(seed=5).to_csv("train.csv", index=False)
    assert "would destroy" in cli("predict", "run", "new.csv", "--out", "train.csv").err
    assert [cli("predict", "run", "new.csv", "--out", "p.csv").status for _ in range(2)] == [0, 0]


def test_the_table_and_pictures_of_a_folder_are_spared(home, cli):
    for folder in ("old", "fresh"):
        (home / folder).mkdir()
        for i in range(8):
            Image.fromarray(np.random.default_rng(i + len(folder)).integers(9, size=(6, 6), dtype=np.uint8)).save(
                f"{folder}/{i}.png"
            )
        columns = {"file": [f"{i}.png" for i in range(8)], "y": list("ab") * 4, "who": [folder] * 4 + ["x"] * 4}
        pd.DataFrame(columns).to_csv(f"{folder}/labels.csv", index=False)
    options = "--label y --nuisance who --trials 1 --space space.yaml --out images"
    assert cli("search", "old", *options.split()).status == 0
    for out in ("old/labels.csv", "fresh/labels.csv", "old/3.png", "fresh/3.png"):
        assert "would destroy" in cli("predict", "images", "fresh", "--out", out).err


@pytest.mark.parametrize("damage", ["zeroed tail", "one bit", "a label", "cut short"])
def test_damaged_weights_are_named_and_the_search_rebuilds_them(home, cli, damage):
    sound, path = cli("predict", "run", "new.csv").out, home / "run/ensemble.safetensors"
    content = path.read_bytes()
    path.write_bytes(
        {
            "zeroed tail": content[:-2000] + bytes(2000),
            "one bit": content[:-999] + bytes([content[-999] ^ 1]) + content[-998:],
            "a label": content.replace(b"yes", b"yet"),
            "cut short": content[:-8],
        }[damage]
    )
    result = cli("predict", "run", "new.csv")
    assert (result.status, result.out) == (2, "") and "damaged" in result.err
    cli(*SEARCH.split())
    assert cli("predict", "run", "new.csv").out == sound


def test_a_damaged_trial_is_never_stacked(home, cli):
    (home / "run/ensemble.safetensors").unlink()
    with sqlite3.connect(home / "run/trials.sqlite") as database:
        ((blob,),) = database.execute("select safetensors from tensors where kind = 'weights'")
        database.execute("update tensors set safetensors = ? where kind = 'weights'", [blob[:-99] + bytes(99)])
    assert "Trial 0 in run/trials.sqlite is damaged" in cli(*SEARCH.split()).err
