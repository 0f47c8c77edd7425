"""The small models that work beside the base, each at a fixed revision, and the LoRAs that we ship for them."""

from importlib import resources
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from huggingface_hub import snapshot_download, try_to_load_from_cache
from safetensors import SafetensorError, safe_open
from torch import Tensor

from hybridmem import weights
from hybridmem.errors import InputError
from hybridmem.host.files import write_atomically
from hybridmem.host.hub import has_tokenizer
from hybridmem.host.progress import Progress
from hybridmem.kernels import cpu

_FORMAT = 1


class Pinned(NamedTuple):
    job: str
    name: str
    revision: str


JUDGE = Pinned("judge", "deepset/roberta-base-squad2", "adc3b06f79f797d1c575d5479d6f5efe54a9e3b4")
VERIFIER = Pinned(
    "verifier", "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli", "b3546ea6b0346eb6f8d5d68b13c7dc6d0376b3d7"
)
EMBEDDER = Pinned("embedder", "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
RERANKER = Pinned("reranker", "cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a")

_NEEDED = ("config.json", "model.safetensors", "tokenizer_config.json")


def fetch(model: Pinned, progress: Progress) -> Path:
    """Give its folder. Once it has been downloaded, this needs no network."""
    cached = [try_to_load_from_cache(model.name, name, revision=model.revision) for name in _NEEDED]
    folder = Path(str(cached[0])).parent
    if all(isinstance(path, str) for path in cached) and has_tokenizer(folder):
        return folder
    progress(f"Downloading the {model.job}, {model.name}", 0, 1)
    try:
        wanted = {"allow_patterns": ["*.json", "*.txt", "model.safetensors"], "ignore_patterns": ["*/*"]}
        return Path(snapshot_download(model.name, revision=model.revision, **wanted))  # type: ignore[call-overload]
    except Exception as error:  # The errors of the hub and of its HTTP client share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The {model.job}, {model.name}, is not in the local cache and could not be downloaded ({cause}). "
            f"With a network, run `hf download {model.name} --revision {model.revision}`."
        ) from error


def precision(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if device.type == "cuda" or cpu.HAS_BF16 else torch.float32


def shipped(folder: str = "notes") -> Path:
    return Path(str(resources.files("hybridmem.configs") / folder))


def write_lora(folder: Path, model: Pinned, tensors: dict[str, Tensor]) -> Path:
    path = folder / f"{model.job}.safetensors"
    narrow = {name: tensor.detach().half() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(narrow, {"format": str(_FORMAT), "base": model.name}))
    return path


def read_lora(folder: Path, model: Pinned) -> tuple[weights.Delta, dict[str, Tensor]]:
    """Read the LoRA, and all of its file's tensors."""
    path = folder / f"{model.job}.safetensors"
    base, tensors = read_any_lora(path, model.job)
    if base != model.name:
        raise InputError(f"{path} is not a LoRA of format {_FORMAT} for {model.name}.")
    return weights.unflatten(tensors, ""), tensors


def read_any_lora(path: Path, job: str) -> tuple[str, dict[str, Tensor]]:
    """Read the name of its base, and its tensors."""
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            tensors = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read the {job}'s LoRA, {path}: {error}") from error
    if header.get("format") != str(_FORMAT) or "base" not in header:
        raise InputError(f"{path} is not a LoRA of format {_FORMAT}.")
    return header["base"], tensors
