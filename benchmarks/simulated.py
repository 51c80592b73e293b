"""What graph search buys on data from known graphs.

24 groups of 200 rows. Four features are N(+-0.75, 1) by class, and eight are N(m, 0.3^2) around the group's mean.
Confounded: m ~ N(0, I), and training groups are 95% one class. Harmless: m = 0, and groups are balanced.
New groups are always balanced, and the Bayes error is 6.7%.
"""

import argparse

import numpy as np

from autobayes import AutoBayesClassifier


def simulate(rng, groups, majority, spread):
    s = np.repeat(np.arange(groups), 200)
    y = np.where(rng.random(len(s)) < majority, s % 2, 1 - s % 2)
    telling = rng.normal(1.5 * y[:, None] - 0.75, 1, (len(s), 4))
    return np.hstack([telling, rng.normal(rng.normal(0, spread, (groups, 8))[s], 0.3)]), y, s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="30s")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    arguments = parser.parse_args()
    print("| Data | Seed | Model A | Search | Best graph | The nuisance |\n|---|---|---|---|---|---|")
    for name, majority, spread in (("confounded", 0.95, 1), ("harmless", 0.5, 0)):
        for seed in arguments.seeds:
            rng = np.random.default_rng(seed)
            (x, y, s), (new_x, new_y, _) = simulate(rng, 24, majority, spread), simulate(rng, 1000, 0.5, spread)
            plain = AutoBayesClassifier(trials=1, random_state=seed).fit(x, y, nuisance=s)
            model = AutoBayesClassifier(budget=arguments.budget, random_state=seed).fit(x, y, nuisance=s)
            errors = " | ".join(f"{1 - m.score(new_x, new_y):.2%}" for m in (plain, model))
            summary = model.summary_
            print(f"| {name} | {seed} | {errors} | {summary.best_graph} | {summary.over_model_a.verdict} |", flush=True)


if __name__ == "__main__":
    main()
