"""Time and peak memory of the command line on large simulated inputs."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def eeg(rng):
    """The size of the whole motor-imagery set: 9,540 x 64 x 480, from 106 subjects."""
    x, y = rng.standard_normal((9540, 64, 480), np.float32), rng.integers(4, size=9540)
    x[np.arange(len(y)), y] *= 1.1
    return {"x": x, "y": y, "s": np.arange(len(y)) // 90}


def table(rng):
    x = rng.standard_normal((1_000_000, 50), np.float32)
    return {"x": x, "y": (x[:, 0] * x[:, 1] > 0) + 2 * (x[:, 2] > 0), "s": np.arange(len(x)) // 5000}


def nuisances(rng):
    x, (s, t, u) = rng.standard_normal((5000, 20), np.float32), rng.integers(10, size=(3, 5000))
    return {"x": x, "y": x[:, 0] > 0, "s": s, "t": t, "u": u}


CASES = {
    "eeg": (eeg, "--budget 60s --rate 160 --adapt"),
    "table": (table, "--budget 30s"),
    "nuisances": (nuisances, "--budget 30s --nuisance t --nuisance u --latents 4"),
}


def write(path, make):
    np.savez(path, **make(np.random.default_rng(0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    print(
        "| Case | Options | Data, GB | First trial ends, s | Trials | Whole command, s | Peak, GB |\n"
        + "|---" * 7
        + "|"
    )
    for name in parser.parse_args().cases:
        make, options = CASES[name]
        with tempfile.TemporaryDirectory() as home:
            # In a process of its own, since a child's peak memory starts from its parent's.
            with multiprocessing.Pool(1) as pool:
                pool.apply(write, (path := Path(home, "a.npz"), make))
            command = [sys.executable, "-m", "autobayes", "search", "a.npz", "--nuisance", "s", *options.split()]
            start = time.monotonic()
            with subprocess.Popen(command, cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as search:
                ends = [time.monotonic() - start for line in search.stderr if b"accuracy" in line]
                _, status, usage = os.wait4(search.pid, 0)
            assert status == 0
            cells = f"{path.stat().st_size / 1e9:.2f} | {ends[0]:.0f} | {len(ends)} | {time.monotonic() - start:.1f}"
            print(f"| {name} | `{options}` | {cells} | {usage.ru_maxrss * 1024 / 1e9:.2f} |", flush=True)


if __name__ == "__main__":
    main()
