import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import autobayes
import tests.own_models  # noqa: F401
from autobayes import registry
from autobayes.graphs.nodes import NODES
from autobayes.search.kinds import REGISTRIES
from autobayes.testing import check_plugin
from tests.helpers import people

NEED_A_BACKBONE = ("backbone", "fine_tuning")
"""They have their own tests, with one."""
BUNDLED = [(r.kind, name) for r in REGISTRIES for name in r.available() if r.kind != "dataset" or name == "digits"]
BUNDLED.remove(("adapter", "context"))  # No search can choose it. It only opens earlier runs.
Gaussian = NODES.get("gaussian")


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind, name in BUNDLED if name not in NEED_A_BACKBONE])
def test_bundled_plugins_conform(kind, name):
    options = {
        "resnet18": {"channels": 4},
        "neural_stylemix": {"steps": 10},
        "estimator": {"model": f"{LogisticRegression.__module__}:LogisticRegression"},
        "module": {"source": "tests.own_models:Small"},
    }
    check_plugin(kind, name, **options.get(name, {}))


def test_the_conformance_suite_catches_a_broken_contract(scratch_plugins):
    @autobayes.register_node("global_noise")
    class GlobalNoise(Gaussian):
        def sample(self, parameters, generator):
            return self.expect(parameters) + torch.randn(self.size)

    @autobayes.register_node("peeking")
    class Peeking(Gaussian):
        def expect(self, parameters):
            return super().expect(parameters - parameters.mean(0))

    with pytest.raises(AssertionError, match="global generator"):
        check_plugin("node", "global_noise")
    with pytest.raises(AssertionError, match="other rows"):
        check_plugin("node", "peeking")


def with_entry_points(monkeypatch, *pairs):
    points = metadata.EntryPoints(metadata.EntryPoint(name, value, "autobayes.nodes") for name, value in pairs)
    monkeypatch.setattr(registry, "_installed", lambda: points)
    return registry.Registry("node", autobayes.NodeType)


def test_a_broken_plugin_warns_and_the_rest_work(monkeypatch):
    nodes = with_entry_points(monkeypatch, ("bad", "nowhere:Node"), ("good", "autobayes_plugins.nodes:Gaussian"))
    with pytest.warns(registry.PluginWarning, match="'bad' is broken"):
        assert nodes.available() == {"good": Gaussian}


def test_a_name_clash_is_an_error(monkeypatch):
    with pytest.raises(autobayes.InputError, match="Two node plugins are named 'gaussian'"):
        autobayes.register_node("gaussian")(type("Mine", (Gaussian,), {}))
    with pytest.raises(autobayes.InputError, match="a:A and b:B"):
        with_entry_points(monkeypatch, ("same", "a:A"), ("same", "b:B")).available()


def test_the_example_package_is_installed_searched_saved_and_loaded(tmp_path, cli):
    package = shutil.copytree(Path(__file__).parents[1] / "docs/example_plugin", tmp_path / "package")

    def python(*words):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run([sys.executable, *words], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python("-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site", package)
    python("-c", "import autobayes.testing as t; t.check_plugin('node', 'laplace')")
    x, y, s = people()
    np.savez(tmp_path / "a.npz", x=x, y=y, s=s, age=20 + s)
    (tmp_path / "s.yaml").write_text("graphs: [B]\nsettings: {latent: laplace, length: 0.3}\nmeta_learners: [logistic]")
    words = "search a.npz --nuisance s --nuisance age:laplace --space s.yaml --trials 4 --out run --json"
    assert "B" in [member["graph"] for member in json.loads(python("-m", "autobayes", *words.split()))["members"]]
    assert "latent.laplace.noise" in cli("leaderboard", tmp_path / "run", "--json").out
    assert json.loads(python("-m", "autobayes", "evaluate", "run", "a.npz", "--json"))["accuracy"] > 0.9
    with pytest.raises(autobayes.InputError, match="no node plugin 'laplace'"):
        autobayes.load(tmp_path / "run")
