"""Measures what a LoRA does to the loss, and refuses one that does harm."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from hybridmem import weights
from hybridmem.config import SleepConfig
from hybridmem.errors import AuditError
from hybridmem.model import llama, packing
from hybridmem.model.cache import send
from hybridmem.model.llama import Model
from hybridmem.weights import Delta

_ROWS = 16


class Probe:
    """Some passages of token ids, scored under one LoRA after another. The frozen prefix runs only once."""

    @torch.no_grad()
    def __init__(self, model: Model, passages: Sequence[Sequence[int]]) -> None:
        self._model = model
        self._measured: dict[str, float] = {}
        self._batches = []
        for first in range(0, len(passages), _ROWS):
            batch = passages[first : first + _ROWS]
            packed = packing.pack([ids[:-1] for ids in batch], model.device)
            places = torch.cat([row[: len(ids) - 1] for row, ids in zip(packed.rows, batch, strict=True)])
            targets = send([token for ids in batch for token in ids[1:]], model.device)
            self._batches.append((packed, packing.run_prefix(model, packed), places, targets))

    @torch.no_grad()
    def loss(self, lora: Delta) -> float:
        """Give the mean loss of a token, in nats."""
        digest = weights.digest(weights.flatten(lora, ""))
        if digest not in self._measured:
            model = self._model.with_lora(lora)
            losses = []
            for packed, x, places, targets in self._batches:
                hidden = packing.pick(packing.run(model, model.suffix, x, packed), places)
                losses.append(F.cross_entropy(llama.head(model, hidden), targets, reduction="none"))
            self._measured[digest] = float(torch.cat(losses).mean())
        return self._measured[digest]


def enforce(general: Probe, lora: Delta, config: SleepConfig, remedy: str) -> None:
    """Raise `AuditError` if the LoRA raises the loss on general text by more than `sleep.max_harm`."""
    rise = general.loss(lora) - general.loss({})
    # Written so that NaN fails too.
    if not rise <= config.max_harm:
        raise AuditError(
            f"The audit refused this: loss on general text is {rise:.3f} nats above the base's (sleep.max_harm is "
            f"{config.max_harm}). {remedy}"
        )
