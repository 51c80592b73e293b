"""The commands that turn a run into something to hand on: report and export."""

from pathlib import Path
from typing import Annotated

from typer import Option

from autobayes.cli.common import (
    DataDir,
    Json,
    Plugins,
    RunPath,
    TrainingData,
    given_or_training,
    open_run,
    print_json,
    print_table,
)


def report(
    run: RunPath,
    out: Annotated[Path | None, Option(help="The HTML file to write.", show_default="RUN/report.html")] = None,
    figures: Annotated[Path | None, Option(metavar="FOLDER", help="Also save each figure here, as SVG.")] = None,
    tables: Annotated[Path | None, Option(metavar="FOLDER", help="Also save each table here, as CSV.")] = None,
    data: TrainingData = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
) -> None:
    """Write one HTML page on the search, which works offline."""
    from autobayes.ensemble.importance import if_possible
    from autobayes.report.page import build_report
    from autobayes.store.database import TrialStore

    folder, predictor, outputs = open_run(run, plugin)
    outputs.check(out := out or folder.path / "report.html", (".html", ".htm"))
    predictor = if_possible(predictor, lambda: given_or_training(predictor, folder.path, data, data_dir))
    page = build_report(predictor, TrialStore(folder.database).trials(), folder.path.resolve().name)
    page.save(outputs.having_read(filter(None, [data])), out, figures, tables)
    saved = (len(page.pictures), "figures", figures), (len(page.tables), "tables", tables)
    print(f"Wrote {out}" + "".join(f", and {count} {kind} in {home}" for count, kind, home in saved if home))


def export(
    run: RunPath,
    out: Annotated[Path | None, Option(help="The ONNX file to write.", show_default="RUN/model.onnx")] = None,
    distill: Annotated[bool, Option("--distill", help="Write one small network that imitates the ensemble.")] = False,
    data: Annotated[
        Path | None,
        Option(help="Rows to teach and check with.", show_default="the training data, if it is unchanged"),
    ] = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Write one ONNX file from raw input to predictions, once it is shown to give the same answers."""
    from autobayes.export import exporting
    from autobayes.report.text import distillation_lines

    folder, predictor, outputs = open_run(run, plugin)
    outputs.check(out := out or folder.path / "model.onnx", (".onnx",))
    samples = given_or_training(predictor, folder.path, data, data_dir)
    content, result = exporting.export(predictor, samples, distill=distill)
    outputs.having_read(samples.files if samples else ()).write(out, content)
    if as_json:
        print_json(result.model_dump(mode="json") | {"file": str(out)})
        return
    kind, shape = "real" if result.checked_on_real_rows else "made-up", ", ".join(map(str, result.input_shape))
    lines = [
        ("Wrote", f"{out}, {result.bytes / 1000:,.0f} kB"),
        ("Input", f"x: {result.input_type} of shape (rows, {shape}), in the data's own units"),
        *([("Columns", ", ".join(result.columns))] if result.columns else []),
        ("Output", f"{', '.join(result.outputs)}, which the file's metadata describes"),
        (
            "Checked",
            f"onnxruntime differs by at most {result.largest_difference:.1e} on {result.checked_rows} {kind} rows",
        ),
    ]
    print_table(lines + (distillation_lines(result.distillation) if result.distillation else []))
