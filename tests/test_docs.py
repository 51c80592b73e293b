import re
import shlex
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest

import autobayes
from autobayes.search import driver, plan
from autobayes.search.kinds import REGISTRIES
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.space import load_space
from autobayes.testing import check_plugin
from tests.helpers import doses, people, people_table, recordings
from tests.search.test_space import profile

DOCS = Path(__file__).parents[1] / "docs"
PAGES = ["../README.md", *sorted(path.name for path in DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """The files and variables that the examples speak of. Their searches are cut to two short trials."""
    train, short = driver._train, {"length": 0.05, "width": 16}
    monkeypatch.setattr(
        plan,
        "load_space",
        lambda name: load_space(name).model_copy(update={"settings": short, "meta_learners": ["greedy"]}),
    )
    monkeypatch.setattr(
        driver,
        "_train",
        lambda run, *rest: train(replace(run, settings=run.settings.model_copy(update={"trials": 2})), *rest),
    )
    monkeypatch.chdir(tmp_path)
    people_table(groups=4).to_csv("people.csv", index=False)
    people_table(groups=4).assign(dose=doses(groups=4)[1]).to_csv("doses.csv", index=False)
    Path("my_models.py").write_text("from sklearn.svm import SVC\n\nsvc = SVC()\n")
    people_table(seed=1).to_csv("new.csv", index=False)
    people_table(groups=1, seed=3).to_csv("hers.csv", index=False)
    people_table(seed=2).assign(skin=40.0).to_csv("faulty.csv", index=False)
    x, y, s = recordings(groups=2, rows=20)
    np.savez("windows.npz", x=x, y=y, s=s)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2400, 2)), columns=["ax", "ay"])
    (
        table := table.assign(activity=np.arange(2400) // 600 % 2, subject=np.arange(2400) // 1200, t=np.arange(2400))
    ).to_csv("long.csv", index=False)
    events, info = np.c_[np.arange(40) * 100, 0 * y, y + 1], mne.create_info(3, 100.0, "eeg")
    epochs = mne.EpochsArray(x, info, events, metadata=pd.DataFrame({"subject": s}), verbose="error")
    Path("epochs").mkdir()
    for subject in (0, 1):
        epochs[s == subject].save(f"epochs/s{subject}-epo.fif", verbose="error")
    (x, y, s), new = people(groups=4), people(seed=1)[0]
    rows = {
        "X_new": new,
        "her_unlabelled_rows": new[:20],
        "her_rows": new[:20],
        "her_labels": people(seed=1)[1][:20],
        "her_times": np.arange(20),
        "t": np.arange(len(y)),
        "her_later_rows": new[20:40],
        "images": np.random.default_rng(0).random((8, 3, 8, 8)),
    }
    model = autobayes.AutoBayesClassifier().fit(x, y, nuisance=s)
    return {
        "autobayes": autobayes,
        "model": model,
        "X": x,
        "y": y,
        "subject": s,
        "dose": doses(groups=4)[1],
        "epochs": epochs,
        "table": table,
        **rows,
    }


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p not in ("plugins.md", "clusters.md") and blocks(p, "(?:sh|python)")]
)
def test_the_examples_run(page, reader, cli):
    """The plugin page has its own test below. The cluster page needs Ray, whose tests are elsewhere."""
    commands = [line for line in "".join(blocks(page, "sh")).splitlines() if line.startswith("autobayes")]
    if any("runs/people" in line for line in commands) and not any("search people.csv" in line for line in commands):
        commands.insert(0, "autobayes search people.csv --label state --nuisance subject")
    for line in commands:
        result = cli(*shlex.split(line, comments=True)[1:])
        assert result.status == 0, f"{line}: {result.err}"
    exec("\n".join(blocks(page, "python")), reader | {"__name__": __name__})


def test_every_link_leads_somewhere_and_every_plugin_is_named():
    texts = {page: (DOCS / page).read_text() for page in PAGES}
    for page, text in texts.items():
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
            assert (DOCS / page).parent.joinpath(target).exists(), (page, target)
    manual = "".join(texts.values())
    assert [name for registry in REGISTRIES for name in registry.available() if f"`{name}`" not in manual] == []


def test_the_plugin_example_registers_and_conforms(scratch_plugins):
    namespace = {"__name__": __name__}
    exec("\n".join(blocks("plugins.md", "python")), namespace)
    assert namespace["Jitter"]((3,)).options == {"spread": 0.1}
    for kind, name in (
        ("learner", "centroid"),
        ("task", "level"),
        ("metric", "median_error"),
        ("group_node", "clarity"),
    ):
        check_plugin(kind, name)


def test_the_example_space_loads(tmp_path):
    (path := tmp_path / "space.yaml").write_text(blocks("spaces.md", "yaml")[0])
    domain = ResolvedSpace(load_space(str(path)), profile())
    assert (domain.open["width"].values, len(domain.portfolio)) == ((128,), 2)


def test_the_shown_graph_is_what_the_command_prints(cli):
    assert blocks("method.md", "console") == ["$ autobayes graphs --show Ez\n" + cli("graphs", "--show", "Ez").out]
