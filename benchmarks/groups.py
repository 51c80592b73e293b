"""Adapting to a new group in every scenario, on test groups. Each result is kept, so the command resumes."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import protocol
from benchmarks.ours import searched
from benchmarks.protocol import FOLDS, OF_GROUPS, OF_NUMBERS, load, markdown, test_rows

# Given, and not measured here: 0.3.0 with all rows, and the best peer with 1 and 5 shots.
REFERENCE = pd.DataFrame(
    {
        "stress": (91.2, 82.9, 89.5),
        "vowel": (88.3, 86.1, 92.9),
        "gas_drift": (92.7, 96.7, 96.9),
        "watch": (94.7, 86.0, 86.7),
        "ninapro": (60.8, 49.5, 59.1),
        "mi": (79.7, None, None),
        "hapt": (97.4, 93.9, 94.6),
        "sleep_watch": (73.1, 70.5, 70.5),
        "mitbih_beats": (93.1, 87.8, 88.4),
        "heart_hospitals": (76.4, None, None),
        "prenatal_care": (71.6, None, None),
        "hillenbrand_vowels": (95.0, None, None),
    },
    index=["0.3.0", "1-shot", "5-shot"],
).T.assign(peer=pd.Series(protocol.REFERENCE))
ORDERED = ("stress", "ninapro", "hapt", "sleep_watch")
SPACES = {
    "graphs": "{}",
    "standardising": "{graphs: [A], group_graphs: ['style>X (moments)'], "
    "settings: {augmentation.offset: false, adapter: standardise, alignment: none}}",
}
"""The second is the ablation: model A alone, with each group's standardising as a validated choice."""


def class_scenarios(y, rng):
    """Each one's support, whether that is labelled, and the rows to score."""
    rows, classes = np.arange(len(y)), np.unique(y)
    own, one = (rows[y == rng.choice(classes)] for _ in range(2))
    skewed = np.r_[own, rng.permutation(np.setdiff1d(rows, own))[: len(own) // 4]]
    halves = [np.split(rows[y == c], [(y == c).sum() // 2]) for c in classes]
    later = np.concatenate([late for _, late in halves])
    return {
        "all": (rows, False, rows),
        "first half": (rows[: len(y) // 2], False, rows[len(y) // 2 :]),
        "skewed": (skewed, False, skewed),
        "one class": (one, False, rows),
        "20 rows": (rng.permutation(rows)[:20], False, rows),
    } | {f"{k}-shot": (np.concatenate([rng.permutation(h)[:k] for h, _ in halves]), True, later) for k in (1, 5)}


def number_scenarios(y, rng):
    rows = np.arange(len(y))
    return {
        "all": (rows, False, rows),
        "first half": (rows[: len(y) // 2], False, rows[len(y) // 2 :]),
        "20 rows": (rng.permutation(rows)[:20], False, rows),
        "5-shot": (rows[:5], True, rows[5:]),
    }


def group_results(model, name, x, y, rng):
    """Each scenario, beside the row-wise score on the same rows of this one group. A number has its squared error."""
    is_number, plain = name in OF_NUMBERS, model.predict(x)

    def result(scenario, answers, rows=slice(None), **more):
        scores = [np.mean((p - y[rows]) ** 2 if is_number else p == y[rows]) for p in (answers, plain[rows])]
        return {"scenario": scenario, "score": scores[0], "rowwise": scores[1], "rows": len(answers), **more}

    for scenario, (support, labelled, rows) in (number_scenarios if is_number else class_scenarios)(y, rng).items():
        if len(support) and len(rows):
            start, adapted = time.perf_counter(), model.adapt(x[support], y[support] if labelled else None)
            more = {"seconds": time.perf_counter() - start}
            if is_number:
                low, high = adapted.predict_interval(x[rows]).T
                more["coverage"] = np.mean((low <= y[rows]) & (y[rows] <= high))
            yield result(scenario, adapted.predict(x[rows]), rows, **more)
    if model.predictor_.manifest.inputs.time:
        start, adapted = time.perf_counter(), model.adapt(x, time=np.arange(len(x)))
        yield result("in time", adapted.predict(x), seconds=time.perf_counter() - start)
        start, stream = time.perf_counter(), model.stream()
        answers = model.classes_[[stream.update(row).argmax() for row in x]]
        yield result("stream", answers, seconds=(time.perf_counter() - start) / len(x))


def tested(model, name, x, y, s):
    if name in OF_GROUPS:
        decided = model.predict_groups(x, s)
        right = [
            y[s == group][0] == answer for group, answer in zip(decided["group"], decided["prediction"], strict=True)
        ]
        return [{"scenario": "per group", "score": float(each), "rows": 1} for each in right]
    rng = np.random.default_rng(0)
    return [result for g in np.unique(s) for result in group_results(model, name, x[s == g], y[s == g], rng)]


def run(system, name, fold, scratch):
    x, y, s = load(name)
    test, position = test_rows(s, fold), pd.Series(s).groupby(s).cumcount().to_numpy()
    np.savez(scratch / "train.npz", x=x[~test], y=y[~test], s=s[~test], t=position[~test])
    (scratch / "space.yaml").write_text(SPACES[system])
    options = ["--budget", 20] if name in OF_GROUPS else ["--budget", 30, "--adapt"]
    options += ["--time", "t"] * (name in ORDERED and system == "graphs") + ["--task", "regression"] * (
        name in OF_NUMBERS
    )
    model, seconds = searched(
        scratch / "run", scratch / "train.npz", "--nuisance", "s", "--space", scratch / "space.yaml", *options
    )
    adapted = model.summary_.adapted
    expected = {"estimate": (adapted.estimate if adapted else model.estimate_).score, "search": seconds}
    return [expected | result for result in tested(model, name, x[test], y[test], s[test])]


def ratio(scores, references):
    return np.exp(np.log((100 - scores) / (100 - references)).dropna().mean())


def publish(results):
    for system, own in results.groupby("system"):
        for names in (REFERENCE.index, OF_GROUPS, OF_NUMBERS):
            if (some := own[own["set"].isin(names)]).empty:
                continue
            by = [some["set"], some["scenario"]]
            if names is OF_NUMBERS:
                means = some[["score", "rowwise", "coverage"]].mul(some["rows"], axis=0).groupby(by).sum()
                means = means.div(some["rows"].groupby(by).sum(), axis=0)
                print(means.assign(score=means["score"] ** 0.5, rowwise=means["rowwise"] ** 0.5).round(3), end="\n\n")
                continue
            if names is OF_GROUPS:
                print((100 * some.groupby("set")[["score", "estimate"]].mean()).round(1), end="\n\n")
                continue
            score, rowwise = (100 * some[c].groupby(by, sort=False).mean().unstack() for c in ("score", "rowwise"))
            cells = score.map("{:.1f}".format, "ignore") + (score - rowwise).map(" ({:+.1f})".format, "ignore")
            print(markdown([system, *cells], cells.reset_index().to_numpy()), end="\n\n")
            if "all" in score:
                peers = {"all": REFERENCE["peer"], "1-shot": REFERENCE["1-shot"], "5-shot": REFERENCE["5-shot"]}
                peers |= {"in time": score["all"], "stream": rowwise["all"]}
                print(
                    "Error ratios:",
                    {k: round(float(ratio(score[k], v)), 3) for k, v in peers.items() if k in score},
                    "\n",
                )
    paired = (
        results[results["set"].isin(REFERENCE.index)].groupby(["scenario", "set", "fold", "system"])["score"].mean()
    )
    if len((paired := paired.unstack().dropna()).columns) == len(SPACES):
        means = 100 * paired.groupby(["scenario", "set"]).mean()
        print(
            "Against standardising:",
            means.groupby("scenario").apply(lambda m: round(ratio(*(m[s] for s in SPACES)), 2)).to_dict(),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="*", choices=SPACES, default=["graphs"])
    parser.add_argument("--sets", nargs="+", default=[*REFERENCE.index, *OF_GROUPS, *OF_NUMBERS])
    parser.add_argument("--folds", type=int, nargs="+", default=FOLDS)
    parser.add_argument("--log", type=Path, default=Path("runs/benchmarks/groups.jsonl"))
    arguments = parser.parse_args()
    arguments.log.parent.mkdir(parents=True, exist_ok=True)
    arguments.log.touch()
    results = list(map(json.loads, arguments.log.read_text().splitlines()))
    done = {(result["system"], result["set"], result["fold"]) for result in results}
    for fold in arguments.folds:
        for cell in ((system, name, fold) for system in arguments.systems for name in arguments.sets):
            if cell not in done and test_rows(load(cell[1])[2], fold).any():
                with tempfile.TemporaryDirectory() as scratch:
                    found = [
                        dict(zip(("system", "set", "fold"), cell, strict=True)) | r for r in run(*cell, Path(scratch))
                    ]
                results += found
                with arguments.log.open("a") as file:
                    file.writelines(json.dumps(result, default=float) + "\n" for result in found)
    publish(pd.DataFrame(results))


if __name__ == "__main__":
    main()
