"""The commands that read a run: predict, evaluate and leaderboard."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from autobayes.cli.common import (
    AdaptBy,
    DataDir,
    Json,
    Per,
    Plugins,
    RunPath,
    Sensitivity,
    Threshold,
    about,
    open_run,
    print_json,
    print_table,
    write_or_print,
)
from autobayes.errors import InputError


def predict(
    run: RunPath,
    file: Annotated[Path, Argument(help="Rows to predict.", show_default=False)],
    out: Annotated[Path | None, Option(help="The CSV file to write.", show_default="standard output")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="A column of the file, such as an id, to copy to the output.")
    ] = None,
    adapt_by: AdaptBy = None,
    per: Per = None,
    threshold: Threshold = None,
    sensitivity: Sensitivity = None,
    plugin: Plugins = None,
) -> None:
    """Write each row's prediction, its class probabilities or its 90% interval, and how unusual it is."""
    from autobayes.data.conforming import remarks_on
    from autobayes.ensemble import applying
    from autobayes.report.predictions import groups_csv, predictions_csv
    from autobayes.report.text import threshold_text

    _, predictor, outputs = open_run(run, plugin)
    predictor = predictor.deciding(threshold, sensitivity, per_group=bool(per))
    manifest, keep = predictor.manifest, keep or []
    applying.check_adaptable(manifest, adapt_by, per)
    with about(file):
        given = applying.read_for(manifest, file, adapt_by, per, *keep)
        samples, kept = applying.conformed_keeping(manifest, given, keep, adapt_by, per)
    outputs = outputs.having_read(samples.files)
    if out:
        outputs.check(out)
    with about(file):
        p = applying.predictions(predictor, samples, adapt_by)
        flags = predictor.ood_scores(samples.x), manifest.ood.threshold
        if per:
            pooled = applying.per_group(predictor, samples, p, per)
            p, content = pooled.p, groups_csv(kept, pooled, manifest.task, *flags)
        else:
            content = predictions_csv(kept, manifest.task.columns(p) | samples.index, *flags)
    notes = [*applying.adaptation_notes(predictor, samples, adapt_by), *remarks_on(samples, manifest.inputs)]
    for note in filter(None, (*notes, threshold_text(**manifest.task.decision))):
        print(note, file=sys.stderr)
    write_or_print(outputs, out, content)
    if out:
        print(f"Wrote {len(p)} predictions to {out}")


def evaluate(
    run: RunPath,
    file: Annotated[Path | None, Argument(help="Labelled rows.", show_default="the named set's test part")] = None,
    adapt_by: AdaptBy = None,
    per: Per = None,
    threshold: Threshold = None,
    sensitivity: Sensitivity = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Score the ensemble on labelled rows."""
    from autobayes.data.named import DATASETS, dataset_folder
    from autobayes.ensemble import scoring
    from autobayes.ensemble.applying import check_adaptable, read_for
    from autobayes.report.text import evaluation_lines

    predictor = open_run(run, plugin)[1].deciding(threshold, sensitivity, per_group=bool(per))
    manifest = predictor.manifest
    check_adaptable(manifest, adapt_by, per)
    if file:
        with about(file):
            samples = read_for(manifest, file, adapt_by, per)
    elif manifest.source.dataset and (source := DATASETS.get(manifest.source.dataset)).has_test_part:
        samples = source().load(dataset_folder(manifest.source.dataset, data_dir), "test")
    else:
        raise InputError("This run's data has no test part. Give a FILE of labelled rows, or see `autobayes heldout`.")
    with about(file):
        result = scoring.evaluate(predictor, samples, adapt_by, per)
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        print_table(evaluation_lines(result, manifest.summary.nuisance))


def leaderboard(
    run: RunPath,
    top: Annotated[int | None, Option(min=1, help="Show only this many.")] = None,
    as_json: Json = False,
) -> None:
    """List the trials by their loss, best first. For classes, that is the metric's error plus half the Brier score.

    Leakage is the accuracy with which a probe reads the group from a latent.
    """
    from autobayes.store.database import TrialStore
    from autobayes.store.folder import RunFolder
    from autobayes.store.records import ranked

    folder = RunFolder(run)
    folder.identity()
    trials = ranked(TrialStore(folder.database).trials())[:top]
    if as_json:
        print_json(
            [
                t.model_dump(mode="json", exclude={"recipe"}) | {"loss": t.loss if t.block_losses else None}
                for t in trials
            ]
        )
        return
    titles = dict.fromkeys(title for t in trials for title in t.shown)
    rows = [
        {
            "id": str(t.id),
            "status": "screened" if (t.stage, t.status) == ("screen", "finished") else t.status,
            "loss": f"{t.loss:.4f}" if t.block_losses else "",
            **{title: t.shown.get(title, "") for title in titles},
            "leakage": "{:.2f} (chance {:.2f})".format(*t.leakage) if t.leakage else "",
            "seconds": f"{t.seconds:.1f}",
            "graph": "  ".join(filter(None, (t.title, t.error))),
        }
        for t in trials
    ]
    print_table(
        [list(row.values()) for row in rows] or [["No trial has finished yet."]],
        list(rows[0]) if rows else (),
    )
