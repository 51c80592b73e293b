"""The identity and the trials of a run from before runs named their task. Nothing heavy is imported here."""

import json
from pathlib import Path
from typing import Any

from autobayes.store.outputs import MANIFEST

Json = dict[str, Any]

TREES = ("forest", "boosting")


def migrated_identity(identity: Json) -> Json:
    """Its checksum of the search space covered that release's default portfolio, and so is not compared."""
    if {"task", "backbone"} <= identity.keys():
        return identity
    return {"task": "classification", "members": []} | identity | {"backbone": "none", "search space": None}


def migrated_recipe(old: Json) -> Json:
    """Trees get their own learners. A solved member was saved as a network of one layer, and still runs as one."""
    network = old["network"]
    shapes, encoder = dict(network["shapes"]), network["architecture"]["encoder"]
    shapes["strata"] = shapes.pop("n_classes")
    learner, settings = encoder["name"], encoder["options"]
    if learner not in TREES:
        training = {name: value for name, value in old.get("training", {}).items() if name != "solver"}
        learner, settings = "network", {"architecture": network["architecture"], "weights": old.get("weights", {})}
        settings["training"] = training if training.get("steps") else {}
    return {
        "learner": learner,
        "settings": settings,
        "blueprint": network["blueprint"],
        "shapes": shapes,
        "preprocessing": old["view"],
    }


def migrated_trial(row: Json, database: Path) -> Json:
    """A resumed search adds trials of today's format to the same table."""
    if row.get("scores") is not None:
        return row
    settings, recipe = row["settings"], migrated_recipe(row["recipe"])
    kinds = [settings.get(name) for name in ("encoder", "solver", "scaling")]
    learner = "linear" if recipe["learner"] == "network" and "optimizer" not in settings else recipe["learner"]
    if learner in TREES:
        settings = {name.replace("encoder", "learner"): value for name, value in settings.items()}
    metric = _metric_of(database.with_name(MANIFEST))
    scores = {"accuracy": row["accuracy"]} | ({} if metric == "accuracy" else {metric: row["score"]})
    return row | {
        "settings": settings | {"learner": learner},
        "recipe": recipe,
        "model": "  ".join(kind for kind in kinds if kind not in (None, "dense", "none", "standard")),
        "scores": scores,
        "shown": {n: f"{v:.{'3f' if n == 'log_loss' else '2%'}}" for n, v in scores.items() if v is not None},
    }


def _metric_of(manifest: Path) -> str:
    return str(json.loads(manifest.read_bytes())["identity"]["metric"])
