"""Tensors as safetensors that carry their own checksum."""

import hashlib
import json
from collections.abc import Mapping

import safetensors.torch
from torch import Tensor

_BLANK = "0" * 64


class Damaged(ValueError):
    pass


def _entry(checksum: str) -> bytes:
    return f'"sha256":"{checksum}"'.encode()


def packed(tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None) -> bytes:
    """The checksum is that of the whole file, with zeros in its own place."""
    blank = safetensors.torch.save(dict(tensors), {**(metadata or {}), "sha256": _BLANK})
    return blank.replace(_entry(_BLANK), _entry(hashlib.sha256(blank).hexdigest()), 1)


def unpacked(content: bytes) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata. A file of format 2 has no checksum."""
    try:
        tensors = safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        raise Damaged(error) from None
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get("__metadata__") or {}
    checksum = metadata.get("sha256")
    if checksum and hashlib.sha256(content.replace(_entry(checksum), _entry(_BLANK), 1)).hexdigest() != checksum:
        raise Damaged("its checksum is wrong")
    return tensors, metadata
