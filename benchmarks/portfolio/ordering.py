"""Order candidates by what each adds to an ensemble for its time, replaying their stored predictions."""

import numpy as np
import torch
from autobayes_plugins.meta_learners.averages import shrunk_shares

_GRAPH_SHARE, _BEFORE_GRAPHS = 0.2, 4.0
"""Graphs other than A get this share of the seconds, once so many are spent."""
_LEAST_SECONDS, _LEAST_GAIN = 0.3, 2e-4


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

    def log_loss(self, keys):
        """The log of the cross-fitted ensemble's squared error, which for classes is the Brier score."""
        places = [self.places[key] for key in keys if key in self.places]
        own = self.products[:, places][:, :, places]
        shares = [shrunk_shares(own.sum(0) - block) for block in own]
        return np.log(float(sum(w @ block @ w for w, block in zip(shares, own, strict=True))))

    def seconds(self, key, earlier):
        """The first trial of a kind pays for the front ends and the sums that later ones share."""
        if key not in self.trials:
            return 0.0
        kin = {k: t.seconds for k, t in self.trials.items() if _shared(t) == _shared(self.trials[key])}
        if self.trials[key].settings["learner"] != "least_squares":
            return self.trials[key].seconds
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
    """Greedily, after the `given` ones. Once nothing adds any more, a second ensemble is begun from the rest."""
    left = [key for key in dict.fromkeys(key for replay in replays for key in replay.places) if key not in given]
    graphs = {key for replay in replays for key, trial in replay.trials.items() if trial.graph != "A"}
    order, ensemble, spent = list(given), list(given), {False: 0.0, True: 0.0}

    def seconds(key):
        return np.mean([replay.seconds(key, order) for replay in replays])

    def log_loss(keys):
        return np.mean([replay.log_loss(keys) for replay in replays])

    while left:
        is_owed = spent[False] > _BEFORE_GRAPHS and spent[True] < _GRAPH_SHARE * sum(spent.values())
        offered, before = [key for key in left if key in graphs and is_owed] or left, log_loss(ensemble)
        gains = {key: (before - log_loss([*ensemble, key])) / (seconds(key) + _LEAST_SECONDS) for key in offered}
        best = max(gains, key=gains.get)
        if gains[best] < _LEAST_GAIN and offered is left and len(ensemble) > len(given):
            ensemble = list(given)
            continue
        spent[best in graphs] += seconds(best)
        order, ensemble, left = [*order, best], [*ensemble, best], [key for key in left if key != best]
    return order
