"""`autobayes search`."""

import shlex
from pathlib import Path
from time import monotonic
from typing import Annotated, Any, cast

from typer import Argument, Option

from autobayes.cli.common import DataDir, Json, Plugins, about, print_json, print_table
from autobayes.errors import InputError
from autobayes.importing import import_member, import_plugins


def search(
    file: Annotated[
        Path | None,
        Argument(help="A table, an array, a recording, or a folder of images or of recordings.", show_default=False),
    ] = None,
    dataset: Annotated[str | None, Option(metavar="NAME", help="A named data set, in place of a file.")] = None,
    label: Annotated[str | None, Option(metavar="COL", help="The column to predict.")] = None,
    task: Annotated[
        str | None,
        Option(help="classification or regression.", show_default="regression if the label has fractions"),
    ] = None,
    nuisance: Annotated[
        list[str] | None,
        Option(metavar="COL[:TYPE]", help="A column such as subject or site. The first one is held out."),
    ] = None,
    time: Annotated[
        str | None,
        Option(
            metavar="COL", help="The column that orders each group's rows, for smoothing and streams. Implies --adapt."
        ),
    ] = None,
    ignore: Annotated[list[str] | None, Option(metavar="COL", help="A column to leave out.")] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COL|copies", help="Overrule the audit: use a clock, take ids as written, or keep copied rows."),
    ] = None,
    measurement: Annotated[
        list[str] | None, Option(metavar="NAME=COL,COL", help="Columns or channels that form their own node.")
    ] = None,
    window: Annotated[
        int | None, Option(help="Cut a long table or a recording into windows of this many samples.")
    ] = None,
    stride: Annotated[int | None, Option(help="Samples between windows.", show_default="the window")] = None,
    epoch: Annotated[
        tuple[float, float] | None, Option(metavar="TMIN TMAX", help="Cut recordings at their events, in seconds.")
    ] = None,
    event: Annotated[
        list[str] | None, Option(metavar="NAME", help="An annotation to cut at.", show_default="all")
    ] = None,
    band: Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", help="Filter recordings, in hertz.")] = None,
    backbone: Annotated[
        str | None,
        Option(
            metavar="NAME|FOLDER|none", help="A pretrained model for images.", show_default="DINOv2, if it is worth it"
        ),
    ] = None,
    rate: Annotated[float | None, Option(help="A signal's sampling rate in hertz, if the file lacks it.")] = None,
    modality: Annotated[str | None, Option(help="signal or image, where the shape leaves doubt.")] = None,
    adapt: Annotated[
        bool, Option("--adapt", help="Also search graphs over a group's rows, to adapt to a new one.")
    ] = False,
    budget: Annotated[str, Option(help="Wall-clock time for the whole command: 90s, 10m, 2h.")] = "10m",
    trials: Annotated[int | None, Option(help="Stop after this many trials.")] = None,
    out: Annotated[Path | None, Option(metavar="RUN", help="The run folder.", show_default="runs/NAME")] = None,
    seed: Annotated[int, Option(help="Seeds the folds, the sampler and the networks.")] = 0,
    space: Annotated[str, Option(help="quick, default, paper, exhaustive, or a YAML file.")] = "default",
    latents: Annotated[int | None, Option(help="Latent nodes, in place of the space's number.")] = None,
    member: Annotated[
        list[str] | None,
        Option(
            metavar="MODULE:NAME", help="Your own scikit-learn estimator or torch module, to run on the same folds."
        ),
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            help=(
                "accuracy, balanced_accuracy, macro_f1, auroc, average_precision or log_loss; for a number, rmse, "
                "mae or r2."
            ),
            show_default="accuracy, or rmse",
        ),
    ] = None,
    split: Annotated[str, Option(help="Hold out whole groups (group) or rows (random).")] = "group",
    folds: Annotated[
        str | None,
        Option(
            metavar="N|all|COL",
            help="So many folds, one for each group, or those of your own column.",
            show_default="5, or all if groups are fewer than 10",
        ),
    ] = None,
    repeats: Annotated[int, Option(help="Make the estimate from so many different deals of the folds.")] = 1,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="Of two classes, the one that sensitivity and thresholds are for.")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    gpus_per_trial: Annotated[float, Option(help="1, or a fraction to share each GPU among trials.")] = 1.0,
    ray: Annotated[str | None, Option(metavar="local|ADDRESS", help="Run the trials on Ray Tune.")] = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Search graphs, stack the best, and estimate the score on new groups. The same command resumes."""
    started = monotonic()
    if (file is None) == (dataset is None):
        raise InputError("Give either a FILE with --label, or --dataset NAME. `autobayes datasets` lists the names.")
    if file and not label and file.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise InputError("Say which column to predict, with --label COL.")

    from autobayes.cli.progress import show_progress
    from autobayes.data.building import Roles, build_dataset
    from autobayes.data.files import read_file
    from autobayes.data.named import DATASETS, dataset_folder
    from autobayes.data.source import Source
    from autobayes.report.text import summary_lines
    from autobayes.search import driver
    from autobayes.search.intake import Intake
    from autobayes.search.settings import SearchSettings, count_or_own
    from autobayes.settings import validated
    from autobayes.store.folder import RunFolder

    modules = import_plugins(plugin)
    members = [import_member(text) for text in member or ()]
    homes = [text.rpartition(":")[0] for text in member or ()]
    modules += import_plugins(homes)
    options = {
        "budget": budget,
        "trials": trials,
        "seed": seed,
        "space": space,
        "latents": latents,
        "backbone": backbone,
    }
    hardware = {"device": device, "gpus_per_trial": gpus_per_trial, "ray": ray}
    count, own_folds = count_or_own(folds)
    validation = {"metric": metric, "split": split, "folds": count, "repeats": repeats, "adapt": adapt}
    settings = validated(SearchSettings, options | hardware | validation)
    source = DATASETS.get(dataset)() if dataset else None
    roles = Roles(
        label or (source.label if source else None),
        nuisance or (source.nuisances[:1] if source else ()),
        ignore or (),
        _measurements(measurement or []),
        cast(Any, modality),
        rate,
        window,
        stride,
        keep or (),
        task,
        settings.metric,
        time,
        own_folds,
        positive,
        epoch,
        band,
        event or (),
    )
    home = file or dataset_folder(str(dataset), data_dir)
    folder = RunFolder(out or Path("runs", file.resolve().stem if file else str(dataset)))
    intake = Intake.of(settings, folder, started)
    with about(file):
        samples = source.load(home, "train") if source else read_file(home, roles.text_columns)
        data = build_dataset(samples, roles, intake)
    origin = Source.of(home, folder.path, [*modules, *filter(Path.is_file, [Path(space)]), *samples.files], dataset)
    del samples  # They may be as large as the data.
    with show_progress(settings.budget, settings.trials, started) as on_trial:
        predictor = driver.search(
            data, settings, folder, members=members, started=started, source=origin, on_trial=on_trial
        )
    summary = predictor.manifest.summary
    if as_json:
        print_json(summary.model_dump(mode="json") | {"run": str(folder.path)})
        return
    if source and source.has_test_part:
        following = ["evaluate", str(folder.path), *(["--data-dir", str(data_dir)] if data_dir else [])]
    else:
        following = [
            "predict",
            str(folder.path),
            f"NEW_ROWS{file.suffix if file else '.npz'}",
            "--out",
            "predictions.csv",
        ]
    if summary.of_rows:
        following += ["--per", str(summary.nuisance)]
    elif (adapted := summary.adapted) and (adapted.over_rowwise.verdict.endswith("helped") or adapted.has_lags):
        following += ["--adapt-by", str(summary.nuisance)]
    naming = [word for module in dict.fromkeys([*(plugin or ()), *homes]) for word in ("--plugin", module)]
    print()
    print_table(summary_lines(summary))
    print(f"\nNext: {shlex.join(['autobayes', *following, *naming])}")
    print(f"  or: {shlex.join(['autobayes', 'report', str(folder.path), *naming])}")


def _measurements(options: list[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for option in options:
        name, equals, members = option.partition("=")
        if not equals:
            raise InputError(f"Write --measurement as NAME=COL,COL, not {option!r}.")
        groups.setdefault(name, []).extend(member.strip() for member in members.split(",") if member.strip())
    return groups
