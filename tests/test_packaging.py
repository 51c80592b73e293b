import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np

from tests.helpers import people

ROOT = Path(__file__).parents[1]


def test_the_wheel_carries_everything_and_runs_outside_the_checkout(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    site = tmp_path / "site"

    def python(*words):
        done = subprocess.run(
            [sys.executable, *words],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(site)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python("-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site, source)
    for folder, package in (
        ("autobayes",) * 2,
        ("plugins", "autobayes_plugins"),
        ("search_spaces", "autobayes_search_spaces"),
    ):
        ours, theirs = (
            {p.relative_to(top) for p in top.rglob("*.*") if p.suffix != ".pyc"}
            for top in (source / folder, site / package)
        )
        assert ours == theirs
    assert (site / "autobayes/py.typed").exists()
    assert all(path.name.startswith(("autobayes", "bin")) for path in site.iterdir())
    assert python("-c", "import autobayes_plugins as p; print(p.__file__)").startswith(str(site))
    np.savez(tmp_path / "a.npz", **dict(zip("xys", people(), strict=True)))
    words = "search a.npz --nuisance s --space quick --trials 2 --json"
    assert json.loads(python("-m", "autobayes", *words.split()))["estimate"]["accuracy"] > 0.9


def test_the_version_and_shell_completion(cli):
    assert cli("--version").out == metadata.version("autobayes") + "\n"
    typed = {"_AUTOBAYES_COMPLETE": "complete_bash", "COMP_WORDS": "autobayes ex", "COMP_CWORD": "1"}
    done = subprocess.run(
        [Path(sys.executable).with_name("autobayes")], env=os.environ | typed, capture_output=True, text=True
    )
    assert done.stdout.split() == ["export"]
