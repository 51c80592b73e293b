"""The commands that look into a search's held-out rows: heldout and importance."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from autobayes.cli.common import (
    DataDir,
    Json,
    Plugins,
    RunPath,
    Sensitivity,
    Threshold,
    TrainingData,
    about,
    given_or_training,
    open_run,
    print_json,
    print_table,
    write_or_print,
)
from autobayes.errors import InputError


def heldout(
    run: RunPath,
    out: Annotated[Path | None, Option(help="The CSV file to write.", show_default="standard output")] = None,
    per: Annotated[
        str | None, Option(metavar="COL", help="Where each group has one label, a row for each group's decision.")
    ] = None,
    threshold: Threshold = None,
    sensitivity: Sensitivity = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Write each training row's prediction by models that never saw it. With --out or --json, show their scores."""
    from autobayes.parsing.cells import find_column
    from autobayes.report.predictions import csv_of
    from autobayes.report.text import held_out_lines

    _, predictor, outputs = open_run(run, plugin)
    if per and not find_column(per, predictor.manifest.nuisances[:1]):
        raise InputError(f"{per!r} is not the column whose groups the search held out.")
    if out:
        outputs.check(out)
    held_out = predictor.deciding(threshold, sensitivity, per_group=bool(per)).held_out(per_group=bool(per))
    table = held_out.table(predictor.manifest.ood.threshold)
    for note in held_out.notes():
        print(note, file=sys.stderr)
    if out or not as_json:
        write_or_print(outputs, out, csv_of(table))
    if not (out or as_json):
        return
    summary = predictor.manifest.summary
    stored = summary.estimate if per else summary.of_rows or summary.estimate
    estimate = stored if threshold is None and sensitivity is None else held_out.estimate()
    if as_json:
        print_json(estimate.model_dump(mode="json"))
    else:
        print_table(
            [("Wrote", f"{len(table)} predictions to {out}"), *held_out_lines(estimate, summary, per_group=bool(per))]
        )


def importance(
    run: RunPath,
    data: TrainingData = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Show how much each column, channel or band matters on held-out groups, and how much it tells of the group."""
    from autobayes.ensemble import importance as measuring
    from autobayes.report.importance import importance_table

    folder, predictor, _ = open_run(run, plugin)
    if not (found := predictor.manifest.importance):
        measuring.require_measurable(predictor)
        if (samples := given_or_training(predictor, folder.path, data, data_dir)) is None:
            raise InputError(
                "This needs the training data, which has moved or changed, or was given in memory. Name it with "
                "--data FILE."
            )
        with about(data):
            found = measuring.importance(predictor, samples)
    if as_json:
        print_json(found.model_dump(mode="json"))
        return
    table = importance_table(found, predictor.manifest.summary)
    print_table(table.shown, table.headings)
    print(f"\n{table.caption}")
