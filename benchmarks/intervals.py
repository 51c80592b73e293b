"""How often the 95% intervals cover the truth, on simulated groups: `python -m benchmarks.intervals`."""

import numpy as np
from scipy.special import expit
from sklearn import metrics

from autobayes import Classification, Objective
from autobayes.evaluation.estimate import estimate

METRICS = ("accuracy", "sensitivity", "auroc")


def draw(groups, rng):
    """Groups differ in their size, their share of positives, their offset and how well their classes part."""
    unit = np.repeat(np.arange(groups), rng.integers(20, 120, groups))
    y = (rng.random(len(unit)) < rng.beta(4, 6, groups)[unit]).astype(int)
    logits = rng.normal(0, 0.6, groups)[unit] + rng.normal(1.8, 0.6, groups)[unit] * (y - 0.5) + rng.normal(size=len(y))
    return y, np.c_[expit(-logits), expit(logits)], unit


def coverage(groups, draws=200, seed=0):
    rng, objective = np.random.default_rng(seed), Objective.of(Classification(classes=(0, 1)))
    y, p, _ = draw(10_000, rng)
    truths = (p.argmax(1) == y).mean(), metrics.recall_score(y, p.argmax(1)), metrics.roc_auc_score(y, p[:, 1])
    found = (estimate(objective, *draw(groups, rng), only=METRICS).scores for _ in range(draws))
    ends = np.array([[scores[name].interval for name in METRICS] for scores in found])
    return ((ends[..., 0] <= truths) & (truths <= ends[..., 1])).mean(0)


if __name__ == "__main__":
    print("| Groups |", " | ".join(METRICS), "|")
    for count in (6, 20, 60):
        print(f"| {count} |", " | ".join(f"{share:.1%}" for share in coverage(count)), "|")
