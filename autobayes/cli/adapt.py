"""`autobayes adapt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from autobayes.cli.common import Json, Plugins, RunPath, about, open_run, print_json, print_table
from autobayes.errors import InputError, listing


def adapt(
    run: RunPath,
    file: Annotated[
        Path, Argument(help="Rows of one group, with all, some or none of their labels.", show_default=False)
    ],
    out: Annotated[Path, Option(metavar="RUN2", help="The new run folder.", show_default=False)],
    unlabelled: Annotated[bool, Option("--unlabelled", help="Leave out any labels that the file has.")] = False,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Write a run for one new person, session or device, which predicts, reports and exports as any other."""
    import numpy as np

    from autobayes.data.conforming import remarks_on
    from autobayes.ensemble.adapting import adapted_to, require_adaptable
    from autobayes.ensemble.applying import read_for, several_groups, time_notes
    from autobayes.parsing.cells import find_column
    from autobayes.report.adapting import adapted_lines, graph_shares
    from autobayes.store.folder import RunFolder

    (folder, predictor, _), target = open_run(run, plugin), RunFolder(out)
    require_adaptable(manifest := predictor.manifest)
    if target.manifest.exists():
        raise InputError(f"{out} holds a run already. An adapted model needs its own folder.")
    with about(file):
        samples, nuisance = manifest.conformed(read_for(manifest, file)), manifest.nuisances[0]
        if groups := several_groups(samples, manifest):
            raise InputError(
                f"These rows are of {nuisance} {listing(groups)}, but a model adapts to one. Give one group's rows, "
                f"or adapt to each in turn with `autobayes predict --adapt-by {nuisance}`."
            )
        has_labels = not unlabelled and find_column(manifest.label, samples.names) is not None
        adapted = adapted_to(predictor, samples, labelled=has_labels)
    source = manifest.source.for_copy(folder.path, target.path, samples.files)
    target.save_copy(folder.identity(), folder.history(), adapted.noting(source=source))
    rows, labelled = len(samples.x), int(manifest.labels_of(samples)[1].sum()) if has_labels else 0
    notes = [*remarks_on(samples, manifest.inputs), *time_notes(samples, manifest, np.zeros(rows, np.int64))]
    if not (has_labels or unlabelled):
        notes.append(f"The file has no column {manifest.label!r}, so its rows count as unlabelled.")
    if as_json:
        print_json(
            {"run": str(out), "rows": rows, "labelled": labelled, "graphs": graph_shares(adapted), "notes": notes}
        )
        return
    lines = [
        ("Wrote", str(out)),
        ("Adapted to", f"{rows} row{'s' * (rows > 1)}, {labelled} of them labelled"),
        *adapted_lines(adapted),
    ]
    print_table([*lines, *(("Note", note) for note in notes)])
