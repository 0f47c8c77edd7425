"""The features of a sparse autoencoder that the user supplies, in SAELens' or sparsify's layout."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from hybridmem.errors import InputError
from hybridmem.host import hub
from hybridmem.model.llama import EMBEDDING, Model

_SHOWN = 8


@dataclass(frozen=True)
class Autoencoder:
    layer: int
    encoder: Tensor
    """[width, features]"""
    bias: Tensor
    centre: Tensor
    threshold: Tensor
    k: int | None

    def encode(self, residual: Tensor) -> Tensor:
        active = (residual.float().cpu() - self.centre) @ self.encoder + self.bias
        active = active.relu() * (active > self.threshold)
        return active * (active >= active.topk(min(self.k, len(self.bias))).values[..., -1:]) if self.k else active

    def most_changed(self, residuals: Mapping[str, Tensor]) -> list[dict[str, float]]:
        """List the features that differ most between the residuals "old" and "new", with their value in each."""
        active = {name: self.encode(residual) for name, residual in residuals.items()}
        rows = []
        for feature in (active["new"] - active["old"]).abs().topk(min(_SHOWN, len(self.bias))).indices.tolist():
            rows.append({"feature": feature} | {name: float(values[feature]) for name, values in active.items()})
        return rows


def load(path: Path, layer: int | None, model: Model) -> Autoencoder:
    """Read a safetensors file, or the one in a folder. A cfg.json beside it may give `k` and the layer."""
    file = min(path.glob("sae*.safetensors"), default=path)
    settings = hub.read_json(file.with_name("cfg.json")) if file.with_name("cfg.json").is_file() else {}
    try:
        tensors = {name: tensor.float() for name, tensor in safetensors.torch.load_file(file).items()}
        encoder = tensors["W_enc"] if "W_enc" in tensors else tensors["encoder.weight"].T
        bias = tensors["b_enc" if "W_enc" in tensors else "encoder.bias"]
        centre = tensors["b_dec"] * bool(settings.get("apply_b_dec_to_input", True))
        k = int(settings.get("k") or settings.get("activation_fn_kwargs", {}).get("k") or 0)
    except (OSError, SafetensorError, KeyError, ValueError, TypeError, AttributeError) as error:
        message = f"{path} is not a sparse autoencoder in SAELens' or sparsify's safetensors ({error!r})."
        raise InputError(message) from error

    named = re.search(r"(?:blocks|layers)\.(\d+)(?!\d|\.hook_resid_pre)", f"{settings} {file.parent.name}")
    if layer is None and named:
        layer = int(named[1])
    suffix = model.suffix
    if layer is None or layer not in suffix:
        raise InputError(f"Give the autoencoder's layer, from {suffix[0]} to {suffix[-1]}. Sleep changes no other.")
    width = model.weights[EMBEDDING].shape[1]
    threshold = tensors.get("threshold", torch.zeros_like(bias))
    if (encoder.shape, centre.shape, threshold.shape) != ((width, bias.numel()), (width,), bias.shape):
        raise InputError(f"{path} does not encode this model's residual stream, which has {width} features.")
    return Autoencoder(layer, encoder, bias, centre, threshold, k or None)
