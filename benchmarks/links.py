"""Simulate each kind of link across rows in turn, and count how often the verdict names it."""

import argparse
from collections import Counter

import numpy as np

import autobayes

LINKS = ("none", "noise", "style", "class_style", "mix", "baseline", "label", "Y>Y", "style>style")


def simulated(link, seed, groups=24, rows=120):
    """Measurements, labels, groups and times. There are three classes in six features, or a number."""
    rng = np.random.default_rng(seed)
    s, t = np.repeat(np.arange(groups), rows), np.tile(np.arange(rows), groups)
    noise, y = rng.normal(size=(len(s), 6)), rng.integers(3, size=len(s))
    if link == "baseline":
        return noise, noise[:, 0] - noise[:, 1] + rng.normal(size=groups)[s] + rng.normal(0, 0.7, len(s)), s, t
    if link == "mix":
        y = np.concatenate([rng.choice(3, rows, p=rng.dirichlet([0.7] * 3)) for _ in range(groups)])
    elif link == "label":
        y = s % 3
    elif link == "Y>Y":
        y = y[np.maximum.accumulate(np.arange(len(s)) * ((rng.random(len(s)) < 0.08) | (t == 0)))]
    styles = {
        "style": lambda: rng.normal(0, 1.5, (groups, 6))[s],
        "class_style": lambda: rng.normal(0, 1.1, (groups, 3, 6))[s, y],
        "style>style": lambda: rng.normal(0, 0.2, (groups, rows, 6)).cumsum(1).reshape(-1, 6),
    }
    distance = 0 if link == "noise" else 2.8 if link in styles else 1.5
    return noise + distance * np.eye(3, 6)[y] + styles.get(link, float)(), y, s, t


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", nargs="+", choices=LINKS, default=LINKS)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--trials", type=int, default=4)
    parser.add_argument("--rows", type=int, default=300, help="of each group")
    arguments = parser.parse_args()
    for link in arguments.links:
        estimator = autobayes.AutoBayesRegressor if link == "baseline" else autobayes.AutoBayesClassifier
        draws = (simulated(link, seed, rows=arguments.rows) for seed in range(arguments.draws))
        fits = (estimator(trials=arguments.trials).fit(*draw) for draw in draws)
        found = [model.summary_.adapted for model in fits]
        verdicts = Counter(" and ".join(finding.link for finding in each.findings) or "no link" for each in found)
        scores = np.mean([[point.score for point in each.curve] for each in found], 0)
        print(f"{link}: {dict(verdicts)}; the scenarios score {scores.min():.3f} to {scores.max():.3f}", flush=True)


if __name__ == "__main__":
    main()
