"""Plain gradient steps on a LoRA of the suffix, for the baselines that need them."""

from collections.abc import Iterable, Iterator, Sequence

import torch
import torch.nn.functional as F

from hybridmem.model import llama
from hybridmem.model.llama import Model
from hybridmem.sleep import packing, rehearsal
from hybridmem.sleep.examples import Example


def descend(model: Model, batches: Iterable[Sequence[Example]], rate: float, sign: float = 1.0) -> Iterator[Model]:
    """The model after each step of AdamW on the mean loss of a batch's targets. A `sign` of -1 ascends."""
    terms = rehearsal.trainable(model, {}, model.config.sleep.rank, torch.Generator().manual_seed(model.config.seed))
    parameters = [part for term in terms.values() for part in term]
    optimiser, prefixes = torch.optim.AdamW(parameters, rate, weight_decay=0.0), {}
    for batch in batches:
        if (key := tuple(batch)) not in prefixes:
            packed = packing.pack([example.sequence for example in batch], model.device)
            with torch.no_grad():
                prefixes[key] = packing.run_prefix(model, packed), packed
        with torch.enable_grad():
            hidden, targets = packing.at_targets(model.with_lora(terms), *prefixes[key], batch)
            (sign * F.cross_entropy(model.ops.linear(hidden, model.weights[llama.HEAD]).float(), targets)).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        with torch.no_grad():
            stepped = model.with_lora(terms)
        yield stepped
