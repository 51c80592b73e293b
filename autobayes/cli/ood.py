"""`autobayes ood`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from autobayes.cli.common import (
    DataDir,
    Json,
    Plugins,
    RunPath,
    about,
    open_run,
    print_json,
    print_table,
)
from autobayes.errors import InputError, listing

_COLUMNS = {
    "auroc": "AUROC",
    "fpr95": "FPR95",
    "auin": "AUIN",
    "flagged": "flagged",
    "fnr": "FNR",
    "accuracy": "accuracy",
    "end_to_end_accuracy": "end to end",
}


def ood(
    run: RunPath,
    out_of: Annotated[list[str], Option(metavar="FILE|NAME", help="Rows that are known to be unusual.")],
    usual: Annotated[
        Path | None, Option("--in", help="Usual rows of new groups.", show_default="the test part, or held-out rows")
    ] = None,
    detector: Annotated[
        list[str] | None, Option(metavar="NAME", help="Such as knn, knn:k=10 or react+energy.", show_default="all")
    ] = None,
    plot: Annotated[Path | None, Option(help="The figure: .svg, .png or .pdf.", show_default="RUN/ood.svg")] = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Measure how well each detector tells unusual rows from usual ones. The run's own detector comes first."""
    from autobayes.data.named import DATASETS, dataset_folder
    from autobayes.data.samples import Samples
    from autobayes.ensemble.applying import read_for
    from autobayes.figures import PICTURE_SUFFIXES, encoded
    from autobayes.ood.comparison import Reading, compare, detectors_for, held_out_reading, read
    from autobayes.ood.figure import draw_detection

    folder, predictor, outputs = open_run(run, plugin)
    manifest, named = predictor.manifest, DATASETS.available()
    if plot:
        outputs.check(plot, PICTURE_SUFFIXES)
    if absent := [name for name in out_of if name not in named and not Path(name).exists()]:
        raise InputError(f"{absent[0]!r} is neither a file nor one of the named sets: {listing(named, 20)}.")
    detectors = detectors_for(predictor.ood, detector or ())

    def of_named_set(name: str) -> Samples:
        return named[name]().load(dataset_folder(name, data_dir), "test" if named[name].has_test_part else "train")

    def reading(name: str, *, is_named: bool, is_usual: bool = False) -> Reading:
        nonlocal outputs
        with about(Path(name)):
            samples = of_named_set(name) if is_named else read_for(manifest, Path(name))
            outputs = outputs.having_read(dataset_folder(name, data_dir).rglob("*.png") if is_named else samples.files)
            return read(predictor, samples, detectors, usual=is_usual)

    if usual:
        ours = reading(str(usual), is_named=False, is_usual=True)
    elif manifest.source.dataset in named and named[manifest.source.dataset].has_test_part:
        ours = reading(manifest.source.dataset, is_named=True, is_usual=True)
    else:
        ours = held_out_reading(predictor.ood, detectors)
        print(
            "The usual rows are the search's held-out ones, which set the threshold. --in gives others.",
            file=sys.stderr,
        )
    stems = [Path(name).stem for name in out_of]
    theirs = {
        stem if stem and stems.count(stem) == 1 else name: reading(
            name, is_named=name in named and not Path(name).is_file()
        )
        for name, stem in zip(out_of, stems, strict=True)
    }
    results = [result.model_dump() for result in compare(ours, theirs, detectors)]
    if as_json:
        print_json(results)
    else:
        shown = {c: title for c, title in _COLUMNS.items() if any(r[c] is not None for r in results)}
        rows = [[r["set"], r["detector"], *("" if r[c] is None else f"{r[c]:.2%}" for c in shown)] for r in results]
        print_table(rows, ["set", "detector", *shown.values()])
    if plot or os.access(folder.path, os.W_OK):
        plot = plot or folder.path / "ood.svg"
        outputs.write(plot, encoded(draw_detection(ours, theirs), plot.suffix))
        print(f"Drew the answers and activations in {plot}", file=sys.stderr)
