"""The suite's results as tables and a plot."""

import numpy as np
import pandas as pd

from autobayes.figures import encoded, figure
from benchmarks.peers.harness import PLAIN
from benchmarks.protocol import OUT_OF_SIGHT, REFERENCE, markdown

NAMES = {
    "only_a": "autobayes, model A only",
    "autogluon": "AutoGluon",
    "flaml": "FLAML",
    "minirocket": "MiniRocket",
    "mlp": "MLP",
    "pyriemann": "pyRiemann",
}
_HALF = "autobayes (half of an --adapt search)"
KEYS = ["adapted", "system", "budget"]


def error_ratio(accuracy, peer):
    """The geometric mean over the sets. It is NaN if a set is missing."""
    return np.exp(np.log((100 - accuracy) / (100 - peer)).mean(axis=1, skipna=False))


def _name(system, budget):
    return NAMES.get(system, system.replace("_", " ")) + f", {budget} s" * bool(budget)


def _by_set(runs, column="accuracy", keys=KEYS):
    """Only where a set has all the folds that any system has."""
    cells = runs.groupby([*keys, "set"])
    folds = cells["fold"].nunique()
    means = 100 * cells[column].mean()[folds == folds.groupby("set").transform("max")]
    return means.unstack().reindex(
        columns=list(dict.fromkeys([*(s for s in REFERENCE if s in set(runs["set"])), *runs["set"]]))
    )


def _with_rowwise_halves(runs):
    """A search with --adapt also holds a row-wise ensemble, made from half of its trials."""
    if "rowwise" not in runs:
        return runs
    halves = runs[runs["rowwise"].notna()]
    changes = {"adapted": False, "system": _HALF, "accuracy": halves["rowwise"]}
    return pd.concat([runs, halves.assign(estimate=halves["rowwise_estimate"], **changes)], ignore_index=True)


def publish(results, folder):
    runs = _with_rowwise_halves(pd.DataFrame(results))
    accuracy, by_system = _by_set(runs), runs.groupby(KEYS)
    known = [name for name in accuracy if name in REFERENCE]
    table = accuracy.assign(
        ratio=error_ratio(accuracy[known], pd.Series(REFERENCE)[known]),
        miss=(_by_set(runs, "estimate") - accuracy).abs().mean(axis=1) if "estimate" in runs else np.nan,
        seconds=by_system["seconds"].mean(),
    )
    sections = [
        "# Results on the suite",
        "`python -m benchmarks.suite` writes this page. [Benchmarks](benchmarks.md) explains it.",
    ]
    for adapted, rows in table.groupby("adapted"):
        lines = [
            [
                _name(system, budget),
                *row[accuracy.columns],
                f"{row.ratio:.2f}".replace("nan", ""),
                row.miss,
                row.seconds,
            ]
            for (_, system, budget), row in rows.sort_values("ratio").iterrows()
        ]
        reference = ["The reference (given)", *(REFERENCE.get(name, np.nan) for name in accuracy), "1.00", "", ""]
        headings = ["System", *accuracy.columns, "Error ratio", "Estimate's miss", "Seconds"]
        sections += [
            "## Adapted" if adapted else "## Row-wise",
            markdown(headings, lines + [reference] * (not adapted)),
        ]
    sections += _out_of_sight(accuracy[known]) + _against_standardised(accuracy) + _ours(runs)
    (folder / "results.md").write_text("\n\n".join(sections) + "\n")
    (folder / "accuracy_against_time.svg").write_bytes(encoded(_plot(table), "svg"))


def _out_of_sight(accuracy):
    hidden, reference = accuracy.columns.isin(OUT_OF_SIGHT), pd.Series(REFERENCE)[accuracy.columns]
    ratios = pd.concat(
        [error_ratio(accuracy.loc[:, own], reference[own]) for own in (hidden, ~hidden)], axis=1
    ).dropna()
    return [
        f"At {budget} s, the error ratio is {own:.2f} on the sets kept out of sight, and {rest:.2f} on the rest."
        for (adapted, system, budget), (own, rest) in ratios.iterrows()
        if system == "autobayes" and not adapted
    ]


def _against_standardised(accuracy):
    adapted = accuracy[accuracy.index.get_level_values("adapted")]
    is_ours = adapted.index.get_level_values("system") == "autobayes"
    ratios = error_ratio(adapted[is_ours], adapted[~is_ours].max()).dropna()
    return [
        f"At {key[2]} s, the error ratio against each set's best standardised peer is {r:.2f}."
        for key, r in ratios.items()
    ]


def _ours(runs):
    ours = runs[runs["system"].isin(["autobayes", "only_a"])]
    if ours.empty:
        return []
    sections, sets = [], list(_by_set(runs).columns)

    def section(title, rows):
        if rows := [[name, *values.reindex(sets)] for name, values in rows]:
            sections.extend([f"## {title}", markdown(["", *sets], rows)])

    rowwise = ours[~ours["adapted"]]
    arms = {
        "Model A alone": ("only_a", "best_trial"),
        "An ensemble of model A only": ("only_a", "accuracy"),
        "The best single trial, of any graph": ("autobayes", "best_trial"),
        "The full graph ensemble": ("autobayes", "accuracy"),
    }
    budgets = sorted(
        set(rowwise[rowwise["system"] == "only_a"]["budget"]) & set(rowwise[rowwise["system"] == "autobayes"]["budget"])
    )
    section(
        "Ablation at equal time",
        [
            (f"{title}, {b} s", _by_set(rowwise, column).loc[False, system, b])
            for b in budgets
            for title, (system, column) in arms.items()
        ],
    )
    promises = [
        [
            _name(system, budget) + ", --adapt" * adapted,
            f"{r['groups_in_range'].sum() / r['groups'].sum():.0%} of {r['groups'].sum():.0f}",
            f"{r['flagged'].mean():.1%}",
            r["trials"].mean(),
            r["seconds"].max(),
        ]
        for (adapted, system, budget), r in ours[ours["system"] == "autobayes"].groupby(KEYS)
    ]
    headings = [
        "Search",
        "Test groups inside the 90% range",
        "Test rows flagged as unusual",
        "Trials",
        "Longest command, s",
    ]
    return [*sections, "## Ranges, flags and budgets", markdown(headings, promises)]


def _plot(table):
    drawing = figure(8, 3.4)
    table = table.drop(_HALF, level="system", errors="ignore").dropna(subset="ratio")
    systems = sorted(set(table.index.get_level_values("system")) - set(PLAIN))
    modes = sorted({adapted for adapted, system, _ in table.index if system == "autobayes"}) or [False]
    for ax, adapted in zip(drawing.subplots(1, len(modes), sharey=True, squeeze=False)[0], modes, strict=True):
        for system, rows in table[table.index.get_level_values("adapted") == adapted].groupby("system"):
            rows, colour = rows.sort_values("seconds"), f"C{systems.index(system)}" if system in systems else "grey"
            ax.plot(rows.seconds, rows.ratio, "o-", color=colour)
            offset = (5, -3 if len(rows) == 1 else 6)
            ax.annotate(
                _name(system, 0),
                (rows.seconds.iloc[0], rows.ratio.iloc[0]),
                offset,
                textcoords="offset points",
                color=colour,
                fontsize=8,
            )
        ax.annotate("each set's best peer", (80, 1), (0, 4), textcoords="offset points", ha="center", fontsize=8)
        ax.axhline(1, color="grey", linestyle=":", linewidth=1)
        ax.set(xscale="log", xlim=(0.5, 200), xlabel="Seconds on two cores", title="Adapted" if adapted else "Row-wise")
        ax.xaxis.set_major_formatter("{x:g}")
    drawing.axes[0].set_ylabel("Error ratio (lower is better)")
    return drawing
