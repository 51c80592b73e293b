"""Kill a search at random moments. Every time, the folder must open, and resuming must keep every finished trial."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import autobayes
from autobayes.store.database import TrialStore
from autobayes.store.folder import RunFolder
from benchmarks.simulated import simulate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    kills, rng = parser.parse_args().kills, random.Random(0)
    with tempfile.TemporaryDirectory() as home:
        x, y, s = simulate(np.random.default_rng(0), 6, 0.5, 1)
        np.savez(Path(home, "a.npz"), x=x, y=y, s=s)
        # Trials this short keep the driver writing for much of the time.
        Path(home, "s.yaml").write_text("{settings: {length: 0.01}, meta_learners: [average]}")
        folder, before, journals = RunFolder(Path(home, "run")), [], 0
        command = [
            sys.executable,
            "-m",
            "autobayes",
            "search",
            "a.npz",
            "--nuisance",
            "s",
            "--space",
            "s.yaml",
            "--out",
            "run",
        ]
        for kill in range(kills):
            words = [*command, "--trials", str(len(before) + 12)]
            with subprocess.Popen(words, cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as search:
                search.stderr.readline()  # The folder has been claimed. Before that, there are only imports.
                time.sleep(rng.uniform(0, 2.5))
                search.kill()
                announced = search.stderr.read().count(b"] trial")
            journals += folder.database.with_name("trials.sqlite-journal").exists()
            folder.identity()
            trials = TrialStore(folder.database).trials()
            assert all(trial in trials for trial in before) and len(trials) >= len(before) + announced, kill
            if folder.ensemble.exists():
                folder.load_predictor().predict(x[:3])
            before = trials
        subprocess.run([*command, "--trials", str(len(before) + 1)], cwd=home, capture_output=True, check=True)
        final = autobayes.load(folder.path).trials_
        assert all(trial in final for trial in before) and len({str(t.recipe) for t in final}) == len(final)
        print(
            f"{kills} kills, {journals} of them inside a write: all {len(before)} finished trials kept, none repeated"
        )


if __name__ == "__main__":
    main()
