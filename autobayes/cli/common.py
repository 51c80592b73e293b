"""Options and output that commands share."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from autobayes.errors import InputError, printable
from autobayes.importing import import_plugins
from autobayes.progress import logger

if TYPE_CHECKING:
    from autobayes.data.samples import Samples
    from autobayes.ensemble.predictor import Predictor
    from autobayes.store.folder import RunFolder
    from autobayes.store.outputs import Outputs

RunPath = Annotated[Path, typer.Argument(help="A run folder.", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
DataDir = Annotated[Path | None, typer.Option(help="Where named data sets live, in place of AUTOBAYES_DATA.")]
AdaptBy = Annotated[
    str | None,
    typer.Option(metavar="COL", help="Adapt to each group of this column, from its rows, before predicting."),
]
Per = Annotated[
    str | None, typer.Option(metavar="COL", help="One decision for each group of this column, from all its rows.")
]
Threshold = Annotated[
    float | None, typer.Option(metavar="P", help="Of two classes, predict the positive one from this probability on.")
]
Sensitivity = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="Use the threshold that found this share of the held-out positive rows."),
]
TrainingData = Annotated[
    Path | None, typer.Option("--data", help="The training data, if it has moved.", show_default=False)
]
Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", metavar="MODULE", help="A module to import, for its plugins or your own models."),
]


STANDARD_ERROR = Console(stderr=True)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        STANDARD_ERROR.out(record.getMessage(), highlight=False)


@contextmanager
def showing_the_log() -> Iterator[None]:
    logger.setLevel(logging.INFO)
    logger.addHandler(handler := _Lines())
    try:
        yield
    finally:
        logger.removeHandler(handler)


def open_run(run: Path, plugins: Iterable[str] | None) -> tuple["RunFolder", "Predictor", "Outputs"]:
    """The folder, its ensemble, and the way to write files that spares what it was trained on."""
    from autobayes.store.folder import RunFolder
    from autobayes.store.outputs import Outputs

    modules, folder = import_plugins(plugins), RunFolder(run)
    predictor = folder.load_predictor()
    return folder, predictor, Outputs(predictor.manifest.source, folder.path, tuple(modules))


def given_or_training(predictor: "Predictor", run: Path, data: Path | None, data_dir: Path | None) -> "Samples | None":
    from autobayes.ensemble.applying import read_for, training_samples

    with about(data):
        return read_for(predictor.manifest, data) if data else training_samples(predictor.manifest, run, data_dir)


@contextmanager
def about(path: Path | None) -> Iterator[None]:
    """Name the file in any complaint about its content."""
    try:
        yield
    except InputError as error:
        if path is None or str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from None


def write_or_print(outputs: "Outputs", out: Path | None, content: bytes) -> None:
    if out:
        outputs.write(out, content)
    else:
        print(content.decode(), end="")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(rows: Iterable[Sequence[str]], headings: Sequence[str] = ()) -> None:
    """Cells are shown as they are: no markup or control code in users' text takes effect."""
    table = Table(*headings, box=None, show_header=bool(headings), pad_edge=False)
    for first, *rest in rows:
        cells = [Text(printable(cell), overflow="fold") for cell in (first, *rest)]
        cells[0].stylize("bold")
        table.add_row(*cells)
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
