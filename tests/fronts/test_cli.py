import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import autobayes
from tests.helpers import people, people_table

LABELS = ("=1+1", "[red]<script>")


@pytest.fixture(scope="module")
def home(tmp_path_factory, tiny_space):
    """A folder with two tables, and the run and output of a search in its own process."""
    home = tmp_path_factory.mktemp("cli")
    people_table(labels=LABELS).to_csv(home / "old.csv", index=False)
    people_table(labels=LABELS, seed=1).to_csv(home / "new.csv", index=False)
    words = f"search old.csv --label State --nuisance subject --trials 3 --space {tiny_space}".split()
    done = subprocess.run([sys.executable, "-m", "autobayes", *words], cwd=home, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (home / "out.txt").write_text(done.stdout)
    (home / "err.txt").write_text(done.stderr)
    return home


def test_the_summary_says_what_to_expect_and_what_to_do_next(home):
    estimate = autobayes.load(home / "runs/old").estimate_
    summary = (home / "out.txt").read_text()
    for part in (f"{100 * estimate.accuracy:.1f}"[:-2], "95% interval", estimate.worst_group.group, "over model A"):
        assert part in summary
    assert "autobayes predict runs/old" in summary
    assert (home / "err.txt").read_text() == (home / "runs/old/search.log").read_text()


def test_predictions_match_the_api_and_formulas_stay_text(home, cli, tmp_path):
    assert cli("predict", home / "runs/old", home / "new.csv", "--out", tmp_path / "p.csv").status == 0
    written, new = pd.read_csv(tmp_path / "p.csv"), pd.read_csv(home / "new.csv")
    p = autobayes.load(home / "runs/old").predict_proba(new)
    assert written.columns.tolist()[:4] == ["prediction", "confidence", "p_=1+1", "p_[red]<script>"]
    np.testing.assert_allclose(written.iloc[:, 1:4], np.c_[p.max(1), p], atol=1e-6)
    assert written["prediction"].tolist() == [("'=1+1", LABELS[1])[i] for i in p.argmax(1)]


def test_evaluate_counts_rows_and_warns_of_seen_groups(home, cli):
    new = pd.read_csv(home / "new.csv")
    result = json.loads(cli("evaluate", home / "runs/old", home / "new.csv", "--json").out)
    assert result["accuracy"] == autobayes.load(home / "runs/old").score(new, new["state"])
    assert (result["groups"], result["notes"]) == (6, [])
    assert "not new groups" in cli("evaluate", home / "runs/old", home / "old.csv").out


def test_the_leaderboard_is_best_first(home, cli):
    trials = json.loads(cli("leaderboard", home / "runs/old", "--json").out)
    assert {(t["id"], t["graph"], t["status"]) for t in trials} == {(i, g, "finished") for i, g in enumerate("AAB")}
    assert [t["loss"] for t in trials] == sorted(t["loss"] for t in trials)
    assert "(chance 0." in cli("leaderboard", home / "runs/old").out


def test_an_npz_with_json_output(cli, tmp_path, tiny_space):
    x, y, s = people()
    np.savez(tmp_path / "a.npz", x=x, y=y, s=s)
    options = ["--trials", 2, "--space", tiny_space, "--out", tmp_path / "run", "--metric", "balanced-accuracy"]
    result = json.loads(cli("search", tmp_path / "a.npz", "--nuisance", "s", *options, "--json").out)
    assert (result["trials"], result["estimate"]["metric"]) == (2, "balanced_accuracy")
    assert result["estimate"]["accuracy"] > 0.9


def test_a_named_set_is_evaluated_on_its_test_part(cli, tmp_path, tiny_space):
    cli("search", "--dataset", "digits", "--trials", 1, "--space", tiny_space, "--out", tmp_path)
    result = json.loads(cli("evaluate", tmp_path, "--json").out)
    assert result["groups"] == 5 and result["accuracy"] > 0.8
    listed = {
        entry["name"]: entry["present"] for entry in json.loads(cli("datasets", "--data-dir", tmp_path, "--json").out)
    }
    assert listed["digits"] and not listed["qmnist"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("search", "either a FILE"),
        ("search old.csv", "--label"),
        ("search absent.csv --label y", "no file absent.csv"),
        ("search old.csv --label stat", "Did you mean 'state'"),
        ("search old.csv --label skin --task classification", "not classification"),
        ("search old.csv --label state --nuisance subject:gaussian", "needs numbers"),
        ("search old.csv --label state --split rows", "'group' or 'random'"),
        ("search old.csv --label state --plugin nowhere", "plugin module 'nowhere'"),
        ("search --dataset qmnsit", "qmnist"),
        ("predict . new.csv", "not a run folder"),
        ("predict runs/old new.csv --out new.csv", "would destroy"),
        ("evaluate runs/old", "no test part"),
        ("graphs --latents 5 --list", "sampled, not listed"),
    ],
)
def test_a_mistake_exits_with_2_and_one_line(home, cli, monkeypatch, words, cause):
    monkeypatch.chdir(home)
    before = set(home.rglob("*"))
    result = cli(*words.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
    assert set(home.rglob("*")) == before


def test_graphs_are_counted_listed_shown_and_drawn(cli, tmp_path):
    assert json.loads(cli("graphs", "--json").out)["bayesian_graphs"] == 96
    assert "Ez" in [entry["name"] for entry in json.loads(cli("graphs", "--list", "--json").out)]
    shown = json.loads(cli("graphs", "--show", "Y>Z Z>X S>X", "--json", "--out", tmp_path / "e.svg").out)
    assert (shown["name"], shown["factors"]) == ("Ez", ["q(z|x)", "q(s|z,x)", "q(y|z)"])
    assert shown["independences"] == ["Y \N{UP TACK} S", "Y \N{UP TACK} X | Z", "S \N{UP TACK} Z"]
    assert shown["blocks"][-2:] == ["decoder p(x|s,z)", "marginal critic of S in Z"]
    assert "Inference graph" in (tmp_path / "e.svg").read_text()


@pytest.mark.parametrize(
    ("words", "heavy"),
    [("--help", "torch pgmpy pandas"), ("predict runs/old new.csv", "pgmpy optuna sqlalchemy sklearn")],
)
def test_commands_import_only_what_they_need(home, words, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "autobayes", *words.split()]
    imports = subprocess.run(command, cwd=home, capture_output=True, text=True, check=True).stderr
    assert not {line.rpartition("|")[2].strip() for line in imports.splitlines()} & set(heavy.split())
