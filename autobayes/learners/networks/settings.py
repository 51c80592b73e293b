"""A network's settings, and how a search chooses them."""

import math
from dataclasses import replace
from typing import Any

from autobayes.data.measurements import Modality
from autobayes.graphs.blueprint import Blueprint, Design
from autobayes.graphs.nodes import NODES
from autobayes.learners.choices import Choices, Chosen
from autobayes.nets.augmentations import AUGMENTATIONS
from autobayes.nets.encoders import ENCODERS, is_fixed
from autobayes.nets.spec import Architecture, LossWeights
from autobayes.plugin import Choice, Component, Hyperparameters, Range
from autobayes.settings import Settings
from autobayes.training.trainer import Training

HYPERPARAMETERS: Hyperparameters = {
    "width": Choice(64, 32, 128),
    "depth": Choice(1, 0, 2),
    "head_depth": Choice(0, 1),
    "latent_size": Choice(16, 8, 32),
    "dropout": Range(0.0, 0.5, 0.1),
    "smoothing": Choice(0.0, 0.1),
    "soft_split": Choice(False, True),
    "prior": Choice("standard", "learned"),
    "weight.estimator": Range(1e-3, 1.0, 0.01, log=True),
    "weight.reconstruction": Range(1e-3, 3.0, 0.1, log=True),
    "weight.divergence": Range(1e-3, 1.0, 0.03, log=True),
    "weight.censor": Range(1e-2, 2.0, 0.1, log=True),
    "length": Range(0.3, 4.0, 1.0, log=True),
    "batch_size": Choice(128),
    "unlabelled": Choice(0.0, 1.0),
    "averaging": Choice(0.3, 0.1, 0.6),
    "replicas": Choice(3),
}
"""They are so central that a search space knows them by these short names."""

_CONVOLUTION_EPOCHS = 40
_NARROW_ROW, _SMALL_LAYER = 64, 2048
"""Up to these, a step is mostly overhead, and replicas come cheap."""
_MOST_GPU_REPLICAS = 16
"""Every replica also runs at prediction, on the CPU, so their number is capped."""
_GPU_BYTES_PER_INPUT = 2**16
"""A generous cost of one input value in one replica of every fold, with activations and optimiser state."""


class NetworkSettings(Settings, frozen=True):
    architecture: Architecture = Architecture()
    weights: LossWeights = LossWeights()
    training: Training = Training()


def choose_network(choices: Choices, design: Design) -> Chosen:
    """It asks only for the settings that the graph and the plugins make use of."""
    profile = choices.profile
    trained = [name for name in choices.values("encoder") if not is_fixed(str(name))]
    encoder = ENCODERS.get(choices.pick("encoder", trained))
    modality = profile.modality if encoder.is_users_code else choices.read_as(encoder.modalities)
    choices.prefer(encoder.preferences(profile.shapes.row))
    variational = bool(design.blueprint.latents) and NODES.get(choices.pick("latent")).stochastic
    if variational and not design.learned_priors and choices.pick("prior") == "learned":
        learned = replace(design, learned_priors=True)
        design = learned if learned.blueprint.priors else design
    preprocessing, blueprint = choices.preprocessing(modality), design.blueprint
    architecture = _architecture(choices, blueprint, modality)

    critics = {critic.kind for critic in blueprint.critics if architecture.censor}
    estimates = "complementary" in critics or set(blueprint.inferred) & set(blueprint.variables.nuisances)
    used = {"estimator": estimates, "reconstruction": blueprint.decoders, "divergence": variational, "censor": critics}
    weights = {name: choices.pick(f"weight.{name}") if is_used else 0.0 for name, is_used in used.items()}

    batch_size = choices.pick("batch_size")
    if encoder.trains_alone():
        steps = _CONVOLUTION_EPOCHS * profile.labelled_rows / batch_size
    else:
        steps = 4 * math.sqrt(profile.labelled_rows)
    training = Training(
        optimizer=choices.component("optimizer"),
        steps=max(1, round(choices.pick("length") * max(300, steps))),
        batch_size=batch_size,
        unlabelled=choices.pick("unlabelled") if profile.has_unlabelled_rows and any(used.values()) else 0,
        averaging=choices.pick("averaging"),
        replicas=_replicas(choices, architecture, blueprint, math.prod(choices.shapes(preprocessing).row)),
    )
    settings = NetworkSettings(architecture=architecture, weights=LossWeights(**weights), training=training)
    return Chosen(settings, preprocessing, design)


def _architecture(choices: Choices, blueprint: Blueprint, modality: Modality) -> Architecture:
    pick, task = choices.pick, choices.profile.task
    chosen: dict[str, Any] = {"encoder": choices.component("encoder"), "depth": pick("depth"), "censor": None}
    if task.head_type.smooths:
        chosen["smoothing"] = pick("smoothing")
    if modality == "table":
        chosen["scaling"] = pick("scaling")
    if len(blueprint.inference) > 1:
        chosen["head_depth"] = pick("head_depth")
    if chosen["depth"] or chosen.get("head_depth"):
        chosen["dropout"] = pick("dropout")
    if chosen["depth"] or chosen.get("head_depth") or blueprint.latents:
        chosen["width"] = pick("width")
    if blueprint.latents:
        chosen |= {"latent": choices.component("latent"), "latent_size": pick("latent_size")}
    if blueprint.critics and pick("censor") != "none":
        chosen["censor"] = choices.component("censor")
        if any(critic.kind == "complementary" for critic in blueprint.critics):
            chosen["soft_split"] = pick("soft_split")
    chosen["augmentations"] = tuple(
        Component(name, choices.options("augmentation", name))
        for name, plugin in AUGMENTATIONS.serving(type(task)).items()
        if modality in plugin.modalities and (blueprint.variables.nuisances or not plugin.needs_groups)
        if pick(f"augmentation.{name}")
    )
    return Architecture(**chosen)


def _replicas(choices: Choices, architecture: Architecture, blueprint: Blueprint, inputs: int) -> int:
    if choices.is_limited("replicas"):
        return int(choices.pick("replicas"))
    if ENCODERS.get(architecture.encoder.name).trains_alone():
        return 1
    if gpu_bytes := choices.profile.gpu_bytes:
        return max(1, min(_MOST_GPU_REPLICAS, gpu_bytes // (_GPU_BYTES_PER_INPUT * inputs)))
    has_layer = architecture.depth or architecture.head_depth or blueprint.latents
    is_small = architecture.depth <= 1 and (not has_layer or inputs * architecture.width <= _SMALL_LAYER)
    return int(choices.pick("replicas")) if is_small and inputs <= _NARROW_ROW else 1
