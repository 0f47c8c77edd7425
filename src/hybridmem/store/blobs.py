"""Tensor files, each named by the digest of what it holds."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from hybridmem.errors import HybridmemError
from hybridmem.files import write_atomically
from hybridmem.store.database import FORMAT
from hybridmem.weights import digest


def write(folder: Path, tensors: Mapping[str, Tensor]) -> str:
    name = digest(tensors)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_atomically(folder / f"{name}.safetensors", safetensors.torch.save(dict(tensors), {"format": str(FORMAT)}))
    except OSError as error:
        raise HybridmemError(f"Cannot write to {folder}: {error.strerror}. Nothing was changed.") from error
    return name


def read(folder: Path, name: str) -> dict[str, Tensor]:
    path = folder / f"{name}.safetensors"
    try:
        tensors = safetensors.torch.load(path.read_bytes())
    except (OSError, SafetensorError) as error:
        raise HybridmemError(f"{path} is missing or damaged ({error}). Restore it from a backup.") from error
    if digest(tensors) != name:
        raise HybridmemError(f"{path} is damaged: it does not match its digest. Restore it from a backup.")
    return tensors
