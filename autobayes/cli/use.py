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
    about,
    open_run,
    print_json,
    print_table,
)
from autobayes.errors import InputError


def predict(
    run: RunPath,
    file: Annotated[Path, Argument(help="Rows to predict.", show_default=False)],
    out: Annotated[Path | None, Option(help="The CSV file to write.", show_default="standard output")] = None,
    adapt_by: AdaptBy = None,
    per: Per = None,
    plugin: Plugins = None,
) -> None:
    """Write each row's prediction, its class probabilities or its 90% interval, and how unusual it is."""
    from autobayes.data.conforming import remarks_on
    from autobayes.ensemble.applying import adaptation_notes, check_adaptable, per_group, predictions, read_for
    from autobayes.report.predictions import groups_csv, predictions_csv

    _, predictor, outputs = open_run(run, plugin)
    manifest = predictor.manifest
    check_adaptable(manifest, adapt_by, per)
    with about(file):
        samples = manifest.conformed(read_for(manifest, file, adapt_by, per), adapt_by, per)
    outputs = outputs.having_read(samples.files)
    if out:
        outputs.check(out)
    with about(file):
        p, scores = predictions(predictor, samples, adapt_by), predictor.ood.scores(predictor.encode(samples.x))
        pooled = per_group(predictor, samples, p, per) if per else None
    for note in (*adaptation_notes(predictor, samples, adapt_by), *remarks_on(samples, manifest.inputs)):
        print(note, file=sys.stderr)
    if pooled:
        p, content = pooled.p, groups_csv(pooled, manifest.task, scores, manifest.ood.threshold)
    else:
        content = predictions_csv(manifest.task.columns(p), scores, manifest.ood.threshold, samples.index)
    if out is None:
        print(content.decode(), end="")
        return
    outputs.write(out, content)
    print(f"Wrote {len(p)} predictions to {out}")


def evaluate(
    run: RunPath,
    file: Annotated[Path | None, Argument(help="Labelled rows.", show_default="the named set's test part")] = None,
    adapt_by: AdaptBy = None,
    per: Per = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Score the ensemble on labelled rows."""
    from autobayes.data.named import DATASETS, dataset_folder
    from autobayes.ensemble import scoring
    from autobayes.ensemble.applying import check_adaptable, read_for
    from autobayes.report.text import evaluation_lines

    _, predictor, _ = open_run(run, plugin)
    manifest = predictor.manifest
    check_adaptable(manifest, adapt_by, per)
    if file:
        with about(file):
            samples = read_for(manifest, file, adapt_by, per)
    elif manifest.source.dataset and (source := DATASETS.get(manifest.source.dataset)).has_test_part:
        samples = source().load(dataset_folder(manifest.source.dataset, data_dir), "test")
    else:
        raise InputError("This run's data has no test part. Give a FILE of labelled rows.")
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
