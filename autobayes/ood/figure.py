"""Pictures of how usual and unusual rows differ inside a model."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from autobayes.figures import figure, plain
from autobayes.ood.comparison import Reading


def draw_detection(usual: Reading, unusual: Mapping[str, Reading]) -> Figure:
    """For each unusual set: the ensemble's answers, and the activations, whose outliers ReAct would clip."""
    result = figure(9, 0.4 + 2.5 * len(unusual))
    order = np.argsort(usual.unit_means)
    for (name, reading), (left, right) in zip(
        unusual.items(), result.subplots(len(unusual), 2, squeeze=False), strict=True
    ):
        bins = np.histogram_bin_edges(np.concatenate([usual.telltale[1], reading.telltale[1]]), 40)
        for label, rows in (("usual", usual), (plain(name), reading)):
            values = rows.telltale[1]
            left.hist(values, bins, weights=np.full(len(values), 1 / len(values)), alpha=0.6, label=label)
            mean, spread = rows.unit_means[order], rows.unit_spreads[order]
            right.plot(mean, linewidth=1)
            right.fill_between(np.arange(len(mean)), mean - spread, mean + spread, alpha=0.25, linewidth=0)
        left.set(xlabel=usual.telltale[0], ylabel="Share of rows")
        left.legend(frameon=False)
        right.set(xlabel="Unit of the last hidden layer", ylabel="Activation, mean and spread")
    return result
