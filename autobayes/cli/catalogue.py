"""The commands that list what is installed: datasets and plugins."""

from typing import Any

from autobayes.cli.common import DataDir, Json, Plugins, print_json, print_table
from autobayes.importing import import_plugins


def datasets(data_dir: DataDir = None, plugin: Plugins = None, as_json: Json = False) -> None:
    """List the named data sets, and whether their files are here."""
    from autobayes.data.named import DATASETS, dataset_folder

    import_plugins(plugin)
    entries: list[dict[str, Any]] = [
        {
            "name": name,
            "present": source().is_present(dataset_folder(name, data_dir)),
            "label": source.label,
            "nuisances": source.nuisances,
            "description": source.description,
            "credit": source.credit,
            "folder": str(dataset_folder(name, data_dir)),
        }
        for name, source in DATASETS.available().items()
    ]
    if as_json:
        print_json(entries)
        return
    rows = [
        (
            e["name"],
            "here" if e["present"] else "absent",
            ", ".join(e["nuisances"]),
            f"{e['description']} ({e['credit']})",
        )
        for e in entries
    ]
    print_table(rows, ["name", "files", "nuisances", "description"])
    print(f"\nFiles live in {dataset_folder('NAME', data_dir)}. Set AUTOBAYES_DATA or --data-dir to change that.")


def plugins(plugin: Plugins = None, as_json: Json = False) -> None:
    """List the plugins of every kind, with their hyperparameters."""
    from autobayes.search.kinds import REGISTRIES

    import_plugins(plugin)
    entries: list[dict[str, Any]] = [
        {
            "kind": registry.kind,
            "name": name,
            "module": cls.__module__,
            "hyperparameters": {option: str(h) for option, h in cls.hyperparameters.items()},
        }
        for registry in REGISTRIES
        for name, cls in registry.available().items()
    ]
    if as_json:
        print_json(entries)
        return
    rows = [
        (e["kind"], e["name"], e["module"], "; ".join(f"{k} = {h}" for k, h in e["hyperparameters"].items()))
        for e in entries
    ]
    print_table(rows, ["kind", "name", "module", "hyperparameters"])
