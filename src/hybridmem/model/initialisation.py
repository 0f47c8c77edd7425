"""What meta-training learns: where the suffix starts, and how each fast matrix learns. See `docs/training.md`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from hybridmem import weights
from hybridmem.errors import InputError
from hybridmem.host.init_files import FORMAT, read_header
from hybridmem.kernels.reference import widen
from hybridmem.model.llama import Model
from hybridmem.model.rule import CUES, Emphasis, Rule
from hybridmem.model.whitening import KeyStatistics
from hybridmem.weights import Delta, LowRank

DENSE = ".delta"


@dataclass(frozen=True, eq=False)
class Init:
    tensors: Mapping[str, Tensor]
    metadata: Mapping[str, str]

    @cached_property
    def digest(self) -> str:
        return weights.digest(self.tensors)

    def to_bytes(self) -> bytes:
        return safetensors.torch.save(dict(self.tensors), dict(self.metadata))

    def delta(self) -> Delta:
        """Give its change to the base's weights, for an export."""
        found = dict(weights.unflatten(self.tensors, ""))
        for name, matrix in self.tensors.items():
            if name.endswith(DENSE):
                term = weights.factor(matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T)
                found[name.removesuffix(DENSE)] = term if term.a is matrix else LowRank(term.b, matrix)
        return weights.move(found, "cpu")


def create(model: Model, tensors: Mapping[str, Tensor]) -> Init:
    """Record trained tensors, in half precision, which is finer than the noise of training."""
    config = model.config
    settings = {"window": config.window, "chunk": config.chunk, "sinks": config.sinks, "fast": asdict(config.fast)}
    metadata = {
        "format": str(FORMAT),
        "base": model.fingerprint,
        "model": config.model,
        "settings": json.dumps(settings),
    }
    return Init(
        {name: tensor.detach().to("cpu", torch.float16).contiguous() for name, tensor in tensors.items()}, metadata
    )


def read(path: Path) -> Init:
    metadata = read_header(path)
    try:
        return Init(safetensors.torch.load(path.read_bytes()), metadata)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is damaged ({error}).") from error


def load_into(model: Model, init: Init) -> Model:
    if init.metadata["base"] != model.fingerprint:
        raise InputError(
            f"The initialisation was made for another base: {init.metadata['model']} ({init.metadata['base'][:12]}), "
            f"not {model.config.model} ({model.fingerprint[:12]}). Use that model, or --init none."
        )
    if not all(bool(tensor.isfinite().all()) for tensor in init.tensors.values()):
        raise InputError("This initialisation holds values that are not finite. Train it again, or use --init none.")
    return apply(model, {name: widen(tensor.to(model.device)) for name, tensor in init.tensors.items()})


def neutral_rules(model: Model) -> dict[str, Tensor]:
    """Make the tensors with which `apply` leaves a calibrated model's rules as they are."""
    rarity = (model.rarity / model.rarity.quantile(0.75).clamp_min(1e-30)).clamp_max(1.5).to(model.device)
    tensors = {"rarity": rarity}
    for name in model.fast_names:
        statistics = model.statistics[name]
        parts = {part: rarity.new_zeros(()) for part in ("rate", "momentum", "decay")}
        parts |= {"deviation": statistics.deviation.log(), "spread": statistics.spread.log()}
        parts |= {"directions": statistics.directions, "cues": rarity.new_zeros(CUES)}
        parts["probe"] = torch.zeros_like(statistics.deviation)
        tensors |= {f"{name}.{part}": tensor for part, tensor in parts.items()}
    return tensors


def apply(model: Model, tensors: Mapping[str, Tensor]) -> Model:
    """Give the model these starting weights and rules, differentiably, since training comes through here too."""
    dense = {}
    for name, delta in tensors.items():
        if name.endswith(DENSE):
            key = f"{name.removesuffix(DENSE)}.weight"
            dense[key] = model.ops.merge(model.weights[key].to(model.dtype), widen(delta)[None])[0]
    rules = {name: _rule(model, name, tensors) for name in model.fast_names if f"{name}.rate" in tensors}
    lora = weights.add([model.lora, weights.move(weights.unflatten(tensors, ""), model.device, model.dtype)])
    return replace(model, weights={**model.weights, **dense}, rules={**model.rules, **rules}, lora=lora)


def _rule(model: Model, name: str, tensors: Mapping[str, Tensor]) -> Rule:
    """Build one matrix's rule. Its rate, momentum and decay are relative to the config's, which so still count."""
    config = model.config.fast

    def part(key: str) -> Tensor:
        return tensors[f"{name}.{key}"]

    def shifted(share: float, key: str) -> Tensor:
        odds = share * part(key).exp()
        return odds / (odds + 1 - share)

    directions = part("directions")
    whitening = KeyStatistics(part("deviation").exp(), directions, part("spread").exp(), directions[:, :0])
    return Rule(
        config.rate * part("rate").exp(),
        shifted(config.momentum, "momentum"),
        shifted(config.decay, "decay"),
        whitening if config.whiten else None,
        Emphasis(part("cues"), part("probe"), tensors["rarity"]),
    )
