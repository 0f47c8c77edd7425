"""Plain gradient steps on a LoRA of the suffix, for the baselines that need them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem.distill import rehearsal
from hybridmem.distill.examples import Example, at_targets
from hybridmem.model import llama, packing
from hybridmem.model.llama import Model

# Ascent on a token stops at this loss. With no limit, it soon leaves a model that repeats one token.
_ENOUGH = 5.0

Batch = tuple[Example, ...]


class Losses:
    """Scores batches under any LoRA. The frozen prefix reads each batch only once."""

    def __init__(self, model: Model) -> None:
        @cache
        @torch.no_grad()
        def opened(batch: Batch) -> tuple[Tensor, packing.Pack]:
            packed = packing.pack([example.sequence for example in batch], model.device)
            return packing.run_prefix(model, packed), packed

        self._opened = opened

    def __call__(self, model: Model, batch: Batch) -> Tensor:
        """Give the loss at each of the batch's targets."""
        hidden, targets = at_targets(model, *self._opened(batch), batch)
        logits = model.ops.linear(hidden, model.weights[llama.HEAD])
        return F.cross_entropy(logits.float(), targets, reduction="none")


def next_tokens(ids: Sequence[int]) -> Batch:
    return (Example((), tuple(ids[:-1]), tuple(ids[1:])),)


def descend(model: Model, batches: Iterable[Batch], rate: float, against: Batch = ()) -> Iterator[Model]:
    """Yield the model after each step of AdamW on a batch's mean loss, less that of `against`."""
    lora = rehearsal.trainable(model, model.config.sleep.rank, torch.Generator().manual_seed(model.config.seed))
    parameters = [factor for term in lora.values() for factor in term]
    optimiser = torch.optim.AdamW(parameters, rate, weight_decay=0.0)
    losses = Losses(model)
    for batch in batches:
        with torch.enable_grad():
            loss = losses(model.with_lora(lora), batch).mean()
            if against:
                loss = loss - losses(model.with_lora(lora), against).clamp_max(_ENOUGH).mean()
            loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        with torch.no_grad():
            stepped = model.with_lora(lora)
        yield stepped
