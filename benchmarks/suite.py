"""Accuracy on unseen groups, beside the peers on the same folds. Each result is kept, so the command resumes.

After a change to autobayes, delete its lines from HOME/results.jsonl.
"""

import argparse
import itertools
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.ours import SPACES, run_ours
from benchmarks.peers.harness import PLAIN, reads, run_peer
from benchmarks.protocol import FOLDS, SETS, load
from benchmarks.tables import publish

SYSTEMS = (*SPACES, "autogluon", "flaml", *PLAIN)


class Cell(NamedTuple):
    system: str
    adapted: bool
    budget: int
    set: str
    fold: int
    seed: int


def cells(arguments):
    modes = [mode == "adapted" for mode in arguments.modes]
    grid = (arguments.systems, modes, arguments.budgets, arguments.sets, arguments.folds, arguments.seeds)
    groups = {name: len(set(load(name)[2])) for name in arguments.sets}
    for cell in itertools.starmap(Cell, itertools.product(*grid)):
        if (
            cell.fold < groups[cell.set]
            and reads(cell.system, cell.set)
            and not (cell.system == "only_a" and cell.adapted)
        ):
            yield cell._replace(budget=0) if cell.system in PLAIN else cell


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--modes", nargs="+", choices=["rowwise", "adapted"], default=["rowwise", "adapted"])
    parser.add_argument("--budgets", type=int, nargs="+", default=[6, 20])
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--folds", type=int, nargs="+", default=FOLDS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--quick", action="store_true", help="one fold of two sets at 6 s, with results of its own")
    parser.add_argument("--home", type=Path, default=Path("runs/benchmarks"), help="for environments and results")
    parser.add_argument("--out", type=Path, help="for the tables and the plot; by default docs/, or HOME if quick")
    arguments = parser.parse_args()
    if arguments.quick:
        arguments.sets, arguments.folds, arguments.budgets = ["vowel", "watch"], [0], [6]
    home = arguments.home.resolve()
    home.mkdir(parents=True, exist_ok=True)
    log = home / ("quick.jsonl" if arguments.quick else "results.jsonl")
    results = list(map(json.loads, log.read_text().splitlines())) if log.exists() else []
    done = {Cell(*(result[name] for name in Cell._fields)) for result in results}
    for cell in dict.fromkeys(cells(arguments)):
        if cell not in done:
            with tempfile.TemporaryDirectory() as scratch:
                found = run_ours(cell, Path(scratch)) if cell.system in SPACES else run_peer(cell, home, Path(scratch))
            results.append(cell._asdict() | found)
            with log.open("a") as file:
                print(json.dumps(results[-1]), file=file)
            print(*cell, f"{found['accuracy']:.1%} in {found['seconds']:.1f} s", flush=True)
    publish(results, arguments.out or (home if arguments.quick else Path("docs")))


if __name__ == "__main__":
    main()
