"""Check and time the CUDA path, in a few minutes and with no network or data. It exits with 1 if a check fails."""

import argparse
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import autobayes
from autobayes.search.hyperparameters import plugin_kinds
from autobayes.tensors.hardware import find_devices
from autobayes.testing import check_plugin
from benchmarks.protocol import markdown
from tests.helpers import people, recordings

_NOT_ALONE = ("backbone", "fine_tuning", "context", "estimator", "module")
"""Plugins that need a backbone, a user's model or an earlier run."""
_CHEAP = {"resnet18": {"channels": 4}, "neural_stylemix": {"steps": 10}}


def faults_of_plugins(device):
    for kind, plugins in plugin_kinds().items():
        for name in (name for name in plugins if name not in _NOT_ALONE and kind != "latent"):
            try:
                check_plugin("adapter" if kind == "alignment" else kind, name, device=device, **_CHEAP.get(name, {}))
            except Exception:
                yield f"{kind} {name}: {traceback.format_exc(-3)}"


def pictures(count, side):
    """Noise, with a redder or a greener cast by class, which even a backbone of random weights can see."""
    x, y = np.random.default_rng(0).integers(0, 200, (count, 3, side, side), np.uint8), np.arange(count) % 2
    x[np.arange(count), y] += 40
    return x, y, np.arange(count) // 2 % 10


def searches(scratch):
    """Each one's title, data and options. The backbone has the default's size, and random weights."""
    small = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, patch_size=14)
    transformers.Dinov2Model(small).save_pretrained(scratch / "backbone")
    yield "Table, 20,000 x 4", people(20, 1000), {}
    yield "The same, four trials to a GPU", people(20, 1000), {"gpus_per_trial": 0.25, "budget": 45}
    yield "Signals, 10,000 x 3 x 64, adapted", recordings(20, 500), {"adapt": True}
    yield "Pictures, 20,000 x 3 x 32 x 32", pictures(20_000, 32), {"backbone": "none"}
    yield "Pictures, 1,000 x 3 x 112 x 112, backbone", pictures(1000, 112), {"backbone": scratch / "backbone"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu gives the timings to compare with")
    parser.add_argument("--budget", type=int, default=30, help="seconds for each search")
    arguments, started, rows = parser.parse_args(), time.monotonic(), []
    find_devices(arguments.device)
    warnings.simplefilter("ignore")
    faults = list(faults_of_plugins(arguments.device))
    print(f"Checked the plugins in {time.monotonic() - started:.0f} s", flush=True)
    if pytest.main(["-q", "--tb=short", "--disable-warnings", "tests/training/test_devices.py"]):
        faults.append("tests/training/test_devices.py failed")
    with tempfile.TemporaryDirectory() as scratch:
        for title, (x, y, s), own in searches(Path(scratch)):
            start, options = time.monotonic(), {"budget": arguments.budget, "device": arguments.device} | own
            model = autobayes.AutoBayesClassifier(**options).fit(x, y, nuisance=s)
            seconds, trials = time.monotonic() - start, model.trials_
            faults += [f"{title}: {trial.title}: {trial.error}" for trial in trials if trial.status == "failed"]
            if (score := model.score(x[:200], y[:200])) < 0.9:
                faults.append(f"{title}: on the CPU, its model gets {score:.0%}")
            finished = sum(trial.status == "finished" for trial in trials)
            rows.append([title, f"{seconds:.1f} of {options['budget']}", str(finished), 100 * model.estimate_.accuracy])
    name = "CPU" if arguments.device == "cpu" else torch.cuda.get_device_name()
    print(f"{name}, torch {torch.__version__}, {time.monotonic() - started:.0f} s in all")
    print(markdown(["Search", "Seconds", "Finished trials", "Estimate"], rows))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
