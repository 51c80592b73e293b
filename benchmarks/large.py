"""Data that does not fit in memory, under a cap on it: `python -m benchmarks.large signals|pictures FOLDER`."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

_ROW = (64, 480)


def write_signals(folder, gigabytes):
    """A rhythm in one of four channels, by class, under each of 100 groups' own gains."""
    rng, count = np.random.default_rng(0), int(gigabytes * 1e9 / 4 / np.prod(_ROW))
    y, s, gains = rng.integers(4, size=count), np.arange(count) * 100 // count, rng.uniform(0.7, 1.4, (100, _ROW[0], 1))
    noise = rng.standard_normal(2**26, np.float32)
    with (folder / "x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (count, *_ROW)})
        for label, group, start in zip(y, s, rng.integers(2**26 - np.prod(_ROW), size=count), strict=True):
            row = noise[start : start + np.prod(_ROW)].reshape(_ROW) * gains[group].astype(np.float32)
            row[label] += 0.5 * np.sin(np.arange(_ROW[1]) * 0.4 + start)
            file.write(row)
    np.save(folder / "y.npy", y)
    np.save(folder / "s.npy", s)


def write_pictures(folder, count):
    """CIFAR-10's, shifted by up to four pixels, in 20 made-up domains that share no picture."""
    with np.load(Path(os.environ["AUTOBAYES_DATA"], "cifar10/train20k.npz")) as file:
        x, y = file["x"], file["y"]
    for i in range(count):
        (home := folder / f"domain{i % 20}" / str(y[i % len(y)])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.roll(x[i % len(y)], i // len(y), 1)).save(home / f"{i}.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["signals", "pictures"])
    parser.add_argument("folder", type=Path, help="Where the data is written, unless it is there already.")
    parser.add_argument("--gigabytes", type=float, default=30)
    parser.add_argument("--cap", type=float, default=4, help="On the search's own memory, in gigabytes.")
    arguments, options = parser.parse_known_args()
    if not (data := arguments.folder / arguments.kind).exists():
        data.mkdir(parents=True)
        write_signals(data, arguments.gigabytes) if arguments.kind == "signals" else write_pictures(data, 100_000)
    options += ["--nuisance", "s"] * (arguments.kind == "signals")
    cap, start = int(arguments.cap * 1e9), time.monotonic()
    summary = subprocess.check_output(
        [sys.executable, "-m", "autobayes", "search", data, "--json", *options],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
    )
    found, peak = json.loads(summary)["estimate"], resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(
        f"{time.monotonic() - start:.1f} s, {peak:.2f} GB resident, {found['accuracy']:.1%} on {found['rows']:,} rows"
    )


if __name__ == "__main__":
    main()
