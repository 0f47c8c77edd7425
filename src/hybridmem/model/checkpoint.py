"""Reads a Hugging Face checkpoint's tensors from safetensors files."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from hybridmem.errors import InputError
from hybridmem.host import hub
from hybridmem.model.llama import EMBEDDING, HEAD
from hybridmem.weights import digest

_FINGERPRINT_SAMPLES = 4096


def shapes(config: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    """Every tensor that a model with this config needs."""
    hidden = config["hidden_size"]
    inner = config["intermediate_size"]
    vocabulary = config["vocab_size"]
    wide, narrow = (config[f"num_{kind}_heads"] * config["head_dim"] for kind in ("attention", "key_value"))
    matrices = {
        "self_attn.q_proj": (wide, hidden),
        "self_attn.k_proj": (narrow, hidden),
        "self_attn.v_proj": (narrow, hidden),
        "self_attn.o_proj": (hidden, wide),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    found: dict[str, tuple[int, ...]] = {EMBEDDING: (vocabulary, hidden), "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        found[HEAD] = (vocabulary, hidden)
    for layer in range(config["num_hidden_layers"]):
        block = f"model.layers.{layer}"
        found |= {f"{block}.{norm}_layernorm.weight": (hidden,) for norm in ("input", "post_attention")}
        for name, shape in matrices.items():
            found[f"{block}.{name}.weight"] = shape
            if _has_bias(config, name):
                found[f"{block}.{name}.bias"] = shape[:1]
        if config["model_type"] == "qwen3":
            found |= {f"{block}.self_attn.{part}_norm.weight": (config["head_dim"],) for part in "qk"}
    return found


def _has_bias(config: Mapping[str, Any], matrix: str) -> bool:
    family = config["model_type"]
    attends = matrix.startswith("self_attn")
    if family == "qwen2":
        return attends and not matrix.endswith("o_proj")
    return bool(
        config.get("attention_bias") and family != "mistral"
        if attends
        else config.get("mlp_bias") and family == "llama"
    )


class Tensors(Mapping[str, Tensor]):
    """A checkpoint's tensors. Each look-up maps its file anew, so what was read leaves memory with the tensor."""

    def __init__(self, folder: Path, config: Mapping[str, Any]) -> None:
        stored: dict[str, tuple[Path, tuple[int, ...]]] = {}
        for path in hub.weight_files(folder):
            if not path.is_file():
                raise InputError(
                    f"{folder} has no {path.name}. Only safetensors are loaded, since pickles can run code."
                )
            try:
                with safe_open(path, "pt") as file:
                    for name in file.offset_keys():
                        stored[name] = path, tuple(file.get_slice(name).get_shape())
            except (SafetensorError, OSError) as error:
                raise InputError(f"{path} is damaged ({error}). Download it again.") from error
        self.tied = bool(config["tie_word_embeddings"])
        self._paths = {}
        for name, shape in shapes(config).items():
            if name not in stored or stored[name][1] != shape:
                raise InputError(f"{folder} does not match its config.json: it has no {name} of shape {list(shape)}.")
            self._paths[name] = stored[name][0]
        self._paths.setdefault(HEAD, self._paths[EMBEDDING])

    def __getitem__(self, name: str) -> Tensor:
        with safe_open(self._paths[name], "pt") as file:
            return file.get_tensor(EMBEDDING if name == HEAD and self.tied else name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def load(self, device: torch.device, dtype: torch.dtype, quantised: bool) -> dict[str, Tensor]:
        """Return every tensor on the device. With `quantised`, the matrices stay as they are, mapped and unread."""
        weights: dict[str, Tensor] = {}
        with ExitStack() as stack:
            files = {path: stack.enter_context(safe_open(path, "pt")) for path in set(self._paths.values())}
            for name, path in self._paths.items():
                if name == HEAD and self.tied:
                    weights[name] = weights[EMBEDDING]
                    continue
                tensor = files[path].get_tensor(name)
                weights[name] = tensor if quantised and tensor.dim() == 2 else tensor.to(device, dtype)
        return weights


def fingerprint(weights: Mapping[str, Tensor]) -> str:
    """Identifies a base wherever it is kept, and in whichever type it is loaded.

    It samples every tensor, because hashing all of an 8B model would add many seconds to each command.
    """
    samples = {}
    for name, tensor in weights.items():
        # An odd stride does not stay in one column of a matrix.
        stride = tensor.numel() // _FINGERPRINT_SAMPLES | 1
        samples[f"{name}{list(tensor.shape)}"] = tensor.flatten()[::stride].to(torch.bfloat16, copy=True)
    return digest(samples)
