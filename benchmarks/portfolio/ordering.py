"""Order candidates by what each adds to an ensemble for its time, replaying their stored predictions."""

import functools

import numpy as np
import torch
from autobayes_plugins.meta_learners.averages import shrunk_shares

from benchmarks.portfolio.collecting import ENTRIES

_GRAPH_SHARE, _BEFORE_GRAPHS = 0.2, 2
"""Graphs other than A get this share of the seconds, after so many candidates."""
_LEAST_SECONDS, _LEAST_GAIN = 0.3, 1e-4
_PARTS, _KEPT = 3, 0.4


class Replay:
    """One set's candidates, of which any subset can be stacked and scored in a moment."""

    def __init__(self, results):
        task, split = results.objective.task, results.split
        rows, self.trials, self.places = (
            split.counted,
            results.trials,
            {k: i for i, k in enumerate(results.predictions)},
        )
        y, block = results.y[rows], split.block[rows]
        p = torch.tensor(np.stack([task.mended(y, each[rows]) for each in results.predictions.values()], 1))
        errors = task.head.expected(p) - task.head.embed(torch.from_numpy(y))[:, None]
        self.products = torch.stack([torch.einsum("nac,nbc->ab", *[errors[block == b]] * 2) for b in set(block)])
        self._log_loss = functools.cache(self._of_places)

    def log_loss(self, keys):
        """The log of the cross-fitted ensemble's squared error, which for classes is the Brier score."""
        return self._log_loss(*sorted(self.places[key] for key in keys if key in self.places))

    def _of_places(self, *places):
        own = self.products[:, list(places)][:, :, list(places)]
        shares = [shrunk_shares(own.sum(0) - block) for block in own]
        return np.log(float(sum(w @ block @ w for w, block in zip(shares, own, strict=True))))

    def seconds(self, key, earlier):
        """The first trial of a kind pays for the front ends and the sums that later ones share."""
        if key not in self.trials:
            return 0.0
        if self.trials[key].settings["learner"] != "least_squares":
            return self.trials[key].seconds
        kin = {k: t.seconds for k, t in self.trials.items() if _shared(t) == _shared(self.trials[key])}
        return min(kin.values()) if kin.keys() & set(earlier) else max(kin.values())

    def within(self, order, seconds):
        """The candidates that a search of so many seconds of one core gets through."""
        done = order[:1]
        for key in order[1:]:
            if self.seconds(key, done) <= seconds:
                seconds, done = seconds - self.seconds(key, done), [*done, key]
        return done


def _shared(trial):
    return trial.recipe["preprocessing"], trial.settings["learner"]


def ordered(replays, given):
    """Greedily, after the `given` ones.

    A candidate's gain is over random parts of the order so far, and a set that it harms counts as no gain. With so few
    sets, the plain gain would fit their accidents.
    """
    left = [key for key in dict.fromkeys(key for replay in replays for key in replay.places) if key not in given]
    order, spent, rng = list(given), {False: 0.0, True: 0.0}, np.random.default_rng(0)

    def seconds(key):
        return np.mean([replay.seconds(key, order) for replay in replays])

    for key in given[1:]:
        spent[_is_graph(key)] += seconds(key)

    def worth(key):
        gains = [np.mean([r.log_loss(part) - r.log_loss([*part, key]) for part in parts]) for r in replays]
        return (np.clip(gains, 0, None).mean() + _LEAST_GAIN) / (seconds(key) + _LEAST_SECONDS)

    while left:
        is_owed = len(order) - len(given) >= _BEFORE_GRAPHS and spent[True] < _GRAPH_SHARE * sum(spent.values())
        parts = [given + [key for key in order[len(given) :] if rng.random() < _KEPT] for _ in range(_PARTS)]
        best = max([key for key in left if _is_graph(key) and is_owed] or left, key=worth)
        spent[_is_graph(best)] += seconds(best)
        order.append(best)
        left.remove(best)
    return order


def _is_graph(key):
    return "graph" in ENTRIES[key]
