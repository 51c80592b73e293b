"""Time and peak memory of every command and API call, on small and large simulated inputs."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np


def table(rows, features, groups):
    rng = np.random.default_rng(0)
    x, s = rng.standard_normal((rows, features), np.float32), rng.integers(groups, size=rows)
    y = (x[:, 0] * x[:, 1] > 0) + 2 * (x[:, 2] > 0)
    x[:, 3:8] += rng.standard_normal((groups, 5))[s]
    return {"x": x, "y": y, "s": s}


def eeg(rows, channels, groups):
    """The size of the whole motor-imagery set."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((rows, channels, 480), np.float32), rng.integers(4, size=rows)
    x[np.arange(rows), y] *= 1.1
    return {"x": x, "y": y, "s": np.arange(rows) % groups}


CASES = {
    "small": (table, (1000, 10, 3), "--budget 10s"),
    "long": (table, (1_000_000, 50, 200), "--budget 30s"),
    "wide": (table, (2000, 5000, 20), "--budget 20s"),
    "groups": (table, (100_000, 20, 5000), "--budget 20s --adapt"),
    "eeg": (eeg, (9540, 64, 106), "--budget 60s --rate 160 --adapt"),
}
COMMANDS = [
    "predict run a.npz --out p.csv",
    "evaluate run a.npz",
    "leaderboard run",
    "ood run --out-of b.npz",
    "report run",
    "export run",
]


def write(home, name):
    make, sizes, _ = CASES[name]
    arrays = make(*sizes)
    np.savez(home / "a.npz", **arrays)
    np.savez(home / "b.npz", x=3 * arrays["x"][:200])


def apart(function, *arguments):
    """Arrays live in processes of their own, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def timed(home, words):
    """Seconds, and gigabytes at the peak."""
    start, command = time.monotonic(), [sys.executable, "-m", "autobayes", *words.split()]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, cwd=home, stdout=log, stderr=log) as process:
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        assert status == 0, log.read().decode()[-2000:]
    return f"{time.monotonic() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def api(home):
    import autobayes

    load, x = autobayes.load, np.load(home / "a.npz")["x"]
    x = np.resize(x, (min(100_000, 2**24 // x[0].size), *x.shape[1:]))
    start = time.monotonic()
    model = load(home / "run")
    found = {"`load`": f"{time.monotonic() - start:.2f} s"}
    for call in (model.predict_proba, model.ood_score):
        one = np.median(timeit.repeat(lambda call=call: call(x[:1]), number=1, repeat=50))
        many = min(timeit.repeat(lambda call=call: call(x), number=1, repeat=2))
        found[f"`{call.__name__}`"] = f"{len(x) / many:,.0f} rows/s; one in {1000 * one:.1f} ms"
    if model.summary_.adapted:
        found["`adapt`, to 200 rows"] = f"{timeit.timeit(lambda: model.adapt(x[:200]), number=1):.2f} s"
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--search-only", action="store_true")
    arguments, columns = parser.parse_args(), {}
    for name in arguments.cases:
        _, (rows, features, groups), options = CASES[name]
        with tempfile.TemporaryDirectory() as home:
            apart(write, Path(home), name)
            found = {"Options": f"`{options}`"}
            for words in (f"search a.npz --nuisance s --out run {options}", *COMMANDS * (not arguments.search_only)):
                found[f"`{words.split()[0]}`"] = timed(home, words)
            found |= {} if arguments.search_only else apart(api, Path(home))
        columns[f"{rows:,} x {features:,}{' x 480' * (name == 'eeg')}; {groups:,} groups"] = found
    print("| | " + " | ".join(columns) + " |\n" + "|---" * (1 + len(columns)) + "|")
    for row in dict.fromkeys(row for found in columns.values() for row in found):
        print(f"| {row} | " + " | ".join(found.get(row, "") for found in columns.values()) + " |")


if __name__ == "__main__":
    main()
