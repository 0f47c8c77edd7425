"""Plain gradient steps on a LoRA of the suffix, for the baselines that need them."""

from collections.abc import Iterable, Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem.distill import rehearsal
from hybridmem.distill.examples import Example, at_targets
from hybridmem.model import llama, packing
from hybridmem.model.llama import Model

# Ascent on a token stops at this loss. With no limit, it soon leaves a model that repeats one token.
_ENOUGH = 5.0


def descend(
    model: Model, batches: Iterable[Sequence[Example]], rate: float, against: Sequence[Example] = ()
) -> Iterator[Model]:
    """The model after each step of AdamW on the mean loss of a batch's targets, less that of `against`."""
    terms = rehearsal.trainable(model, model.config.sleep.rank, torch.Generator().manual_seed(model.config.seed))
    parameters = [part for term in terms.values() for part in term]
    optimiser, prefixes = torch.optim.AdamW(parameters, rate, weight_decay=0.0), {}

    def losses(batch: Sequence[Example]) -> Tensor:
        if (key := tuple(batch)) not in prefixes:
            packed = packing.pack([example.sequence for example in batch], model.device)
            with torch.no_grad():
                prefixes[key] = packing.run_prefix(model, packed), packed
        hidden, targets = at_targets(model.with_lora(terms), *prefixes[key], batch)
        return F.cross_entropy(model.ops.linear(hidden, model.weights[llama.HEAD]).float(), targets, reduction="none")

    for batch in batches:
        with torch.enable_grad():
            (losses(batch).mean() - (losses(against).clamp_max(_ENOUGH).mean() if against else 0)).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        with torch.no_grad():
            stepped = model.with_lora(terms)
        yield stepped
