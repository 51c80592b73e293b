"""The `autobayes` command."""

import atexit
import gc
import io
import sys
from importlib import metadata
from typing import Annotated

import typer

from autobayes.cli import adapt, catalogue, graphs, ood, search, ship, study, use
from autobayes.cli.common import showing_the_log
from autobayes.errors import InputError

_YOUNG_OBJECTS = 200_000
"""Imports make a million objects that all stay, and collecting among them would add a second to every command."""

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    search.search,
    adapt.adapt,
    use.predict,
    use.evaluate,
    study.heldout,
    study.importance,
    use.leaderboard,
    ood.ood,
    ship.report,
    ship.export,
    graphs.graphs,
):
    app.command()(command)
for listing in (catalogue.datasets, catalogue.plugins):
    app.command()(listing)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("autobayes"))
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """AutoML for people, sessions and devices that a model was not trained on."""


def _leave_uncollected() -> None:
    """Collecting torch's objects takes most of a second. But Triton, if it is loaded, would list its own as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(_leave_uncollected)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may be beyond the terminal's encoding.
    try:
        with showing_the_log():
            app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
