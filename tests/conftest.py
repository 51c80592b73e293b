import os
import sys
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import pytest

from autobayes.cli.app import main
from autobayes.search.kinds import REGISTRIES

os.environ["AUTOBAYES_BACKBONE"] = "none"  # Only the tests that ask for a backbone go to the hub.
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["AUTOBAYES_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if not Path(folder := os.environ.get("AUTOBAYES_DATA", "")).joinpath("suite").is_dir():
        pytest.skip("needs the real data sets: set AUTOBAYES_DATA to their folder")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_space(tmp_path_factory):
    """The default space with short, small trials."""
    path = tmp_path_factory.mktemp("space") / "tiny.yaml"
    path.write_text("meta_learners: [average, greedy]\nsettings: {length: 0.2, replicas: 1, width: 16, batch_size: 32}")
    return str(path)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["autobayes", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def scratch_plugins(monkeypatch):
    """What a test registers is forgotten afterwards."""
    for registry in REGISTRIES:
        monkeypatch.setattr(registry, "_classes", dict(registry._classes))
