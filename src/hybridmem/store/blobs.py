"""Tensor files, each with the digest of what it holds."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from hybridmem.errors import DamageError
from hybridmem.host.files import write_atomically
from hybridmem.weights import digest

# The layout of a tensor file has not changed with the database's.
_FORMAT = 1


def pack(tensors: Mapping[str, Tensor], about: object = None) -> bytes:
    metadata = {"format": str(_FORMAT), "digest": digest(tensors)}
    if about is not None:
        metadata["about"] = json.dumps(about)
    return safetensors.torch.save(dict(tensors), metadata)


def write(path: Path, tensors: Mapping[str, Tensor], about: object = None) -> None:
    write_atomically(path, pack(tensors, about))


def header(path: Path) -> Any:
    """Read what `write` was told about a file, and none of its tensors."""
    try:
        with safe_open(path, "pt") as file:
            return json.loads((file.metadata() or {})["about"])
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise DamageError(f"{path} is missing or damaged ({error}).") from error


def read(path: Path, wanted: str | None = None) -> dict[str, Tensor]:
    """Read a file's tensors, and check them against the digest `wanted`, or else against the file's own."""
    try:
        with safe_open(path, "pt") as file:
            wanted = wanted or (file.metadata() or {}).get("digest")
        tensors = safetensors.torch.load(path.read_bytes())
    except (OSError, SafetensorError) as error:
        raise DamageError(f"{path} is missing or damaged ({error}).") from error
    if digest(tensors) != wanted:
        raise DamageError(f"{path} is damaged: it does not match its digest.")
    return tensors
