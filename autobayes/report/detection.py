"""Pictures of how usual and unusual rows differ inside a model."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from autobayes.ensemble.detection import Reading
from autobayes.report.figures import figure, plain


def draw_detection(usual: Reading, unusual: Mapping[str, Reading]) -> Figure:
    """For each unusual set: the ensemble's entropy, and the activations, whose outliers ReAct would clip."""
    result = figure(9, 0.4 + 2.5 * len(unusual))
    order = np.argsort(usual.unit_means)
    for (name, reading), (left, right) in zip(
        unusual.items(), result.subplots(len(unusual), 2, squeeze=False), strict=True
    ):
        bins = np.histogram_bin_edges(np.concatenate([usual.entropy, reading.entropy]), 40)
        for label, rows in (("usual", usual), (plain(name), reading)):
            left.hist(
                rows.entropy, bins, weights=np.full(len(rows.entropy), 1 / len(rows.entropy)), alpha=0.6, label=label
            )
            mean, spread = rows.unit_means[order], rows.unit_spreads[order]
            right.plot(mean, linewidth=1)
            right.fill_between(np.arange(len(mean)), mean - spread, mean + spread, alpha=0.25, linewidth=0)
        left.set(xlabel="Predictive entropy, nats", ylabel="Share of rows")
        left.legend(frameon=False)
        right.set(xlabel="Unit of the last hidden layer", ylabel="Activation, mean and spread")
    return result
