"""PACS with each domain left out in turn, from a cold feature cache: `python -m benchmarks.photographs`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def autobayes(*words):
    return json.loads(subprocess.check_output([sys.executable, "-m", "autobayes", *map(str, words), "--json"]))


def one_domain(pacs, left_out, work, options):
    (training := work / "training").mkdir(parents=True)
    for domain in (path for path in pacs.iterdir() if path.name != left_out):
        (training / domain.name).symlink_to(domain)
    os.environ["AUTOBAYES_CACHE"], run, start = str(work / "cache"), work / "run", time.monotonic()
    summary = autobayes("search", training, "--adapt", "--out", run, *options)
    seconds, size = time.monotonic() - start, sum(path.stat().st_size for path in run.iterdir()) / 1e6
    scores = (autobayes("evaluate", run, pacs / left_out, *how)["accuracy"] for how in ([], ["--adapt-by", "domain"]))
    return *(100 * score for score in (*scores, summary["estimate"]["accuracy"])), seconds, size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--domains", nargs="+", default=["art_painting", "cartoon", "photo", "sketch"])
    parser.add_argument("--budget", default="3m")
    parser.add_argument("--work", type=Path, help="Where to keep the runs.")
    arguments, pacs = parser.parse_args(), Path(os.environ["AUTOBAYES_DATA"], "pacs").resolve()
    print("| Left out | Row-wise | All rows, unlabelled | Estimate | Seconds | Run folder, MB |")
    with tempfile.TemporaryDirectory() as scratch:
        for domain in arguments.domains:
            found = one_domain(pacs, domain, Path(arguments.work or scratch, domain), ["--budget", arguments.budget])
            print(f"| {domain} |", " | ".join(f"{value:.1f}" for value in found), "|", flush=True)


if __name__ == "__main__":
    main()
