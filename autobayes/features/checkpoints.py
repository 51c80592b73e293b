"""A pretrained image model as plain data: from the hub or a folder, and as a run stores it. None of it is code."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from autobayes.errors import InputError, reading, require, silenced
from autobayes.tensors.noise import initialising
from autobayes.tensors.state import Saved, State

DEFAULT = "facebook/dinov2-small"
_CONFIG, _WEIGHTS, _PROCESSOR = "config.json", "model.safetensors", "preprocessor_config.json"
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_OF_CODE = ("auto_map", "attn_implementation", "experts_implementation", "quantization_config", "backbone")
"""Settings by which transformers would fetch something."""


class Unavailable(InputError):
    """The extra or the network is missing, which is no mistake in the name."""


class Checkpoint(Saved, frozen=True):
    description: Tensor
    """JSON of its name, its configuration and the mean and spread of its pixels."""
    weights: State
    """Under the names that its publisher gave them. Matrices are in half precision."""

    @cached_property
    def facts(self) -> dict[str, Any]:
        return dict(json.loads(self.description.numpy().tobytes()))

    @cached_property
    def key(self) -> str:
        """It stands for the model's revision."""
        digest = hashlib.sha256(json.dumps(self.facts | {"name": ""}, sort_keys=True).encode())
        for name in sorted(self.weights):
            digest.update(self.weights[name].numpy().tobytes())
        return digest.hexdigest()[:16]

    def build(self) -> torch.nn.Module:
        """From transformers' own classes."""
        transformers, config = require("transformers", "images"), self.facts["config"]
        from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES as KINDS

        if config.get("model_type") not in set(KINDS) - {"timm_wrapper"}:
            raise InputError(
                f"{self.facts['name']} is not an image model that transformers has built in, such as {DEFAULT}."
            )
        settings = transformers.AutoConfig.for_model(**_without_code(config))
        state = {name: t.float() if t.is_floating_point() else t for name, t in self.weights.items()}
        transformers.logging.disable_progress_bar()
        with silenced("transformers"), initialising(0):
            model, loading = transformers.MODEL_MAPPING[type(settings)].from_pretrained(
                None,
                config=settings,
                state_dict=state,
                dtype=torch.float32,
                use_kernels=False,
                output_loading_info=True,
            )
        if missing := [name for name in loading["missing_keys"] if "pooler" not in name]:
            raise InputError(f"The weights of {self.facts['name']} lack {len(missing)} tensors, such as {missing[0]}.")
        pictures: torch.nn.Module = getattr(model, "vision_model", model)
        return pictures.eval().requires_grad_(False)


def _without_code(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {name: _without_code(value) for name, value in config.items() if not name.startswith(("_", *_OF_CODE))}


def title_of(name: str) -> str:
    """A folder goes by its own name, so that a run holds no path."""
    return Path(name).resolve().name if Path(name).is_dir() else name


def load_checkpoint(name: str) -> Checkpoint:
    """From a folder, or else from the hub's cache, which is filled the first time."""
    try:
        require("transformers", "images")
    except InputError as error:
        raise Unavailable(str(error)) from None
    files = {file: _file(name, file) for file in (_CONFIG, _WEIGHTS, _PROCESSOR)}
    config, weights, processor = files.values()
    if not (config and weights):
        raise InputError(f"The backbone {name} needs {_CONFIG} and {_WEIGHTS}, as `save_pretrained` writes them.")
    with reading(weights.parent):
        pixels = _IMAGENET | (json.loads(processor.read_bytes()) if processor else {})
        facts = {"name": title_of(name), "config": dict(json.loads(config.read_bytes()))} | {
            key: pixels[key] for key in _IMAGENET
        }
        state = safetensors.torch.load_file(weights)
    stored = {n: (t.half() if t.ndim > 1 else t.float()) if t.is_floating_point() else t for n, t in state.items()}
    return Checkpoint(description=torch.tensor(np.frombuffer(json.dumps(facts).encode(), np.uint8)), weights=stored)


def _file(name: str, file: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None
    try:
        if cached := try_to_load_from_cache(name, file):
            return Path(cached) if isinstance(cached, str) else None  # The cache also knows what a model lacks.
        with silenced("huggingface_hub"):
            return Path(hf_hub_download(name, file, etag_timeout=5))
    except errors.RemoteEntryNotFoundError:
        return None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise InputError(
            f"The backbone {name!r} is neither a folder nor a public model on the Hugging Face hub."
        ) from None
    except Exception as error:  # Each HTTP client has its own kinds.
        raise Unavailable(
            f"{name} could not be downloaded ({type(error).__name__}). Search once with a network, or copy the "
            "model's folder here and give it as --backbone FOLDER."
        ) from None
