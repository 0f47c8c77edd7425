"""Choosing next tokens."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hybridmem.errors import InputError
from hybridmem.model import decode
from hybridmem.model.llama import Model
from hybridmem.model.read import pad, read
from hybridmem.model.state import State

# Sorting a whole vocabulary for each row costs more than the model does, and its tail is mostly noise.
_CANDIDATES = 256


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    top_p: float = 1.0
    max_tokens: int = 256

    def __post_init__(self) -> None:
        if not (0 <= self.temperature < math.inf and 0 < self.top_p <= 1 and self.max_tokens > 0):
            raise InputError(
                "Sampling needs a temperature of 0 or more, a top-p above 0 and up to 1, and 1 token or more."
            )


def choose(logits: Tensor, sampling: Sampling, generator: torch.Generator) -> list[int]:
    if sampling.temperature < 1e-6:
        return logits.argmax(-1).tolist()
    best, ids = (part.cpu() for part in logits.topk(min(_CANDIDATES, logits.shape[-1])))
    chances = (best / sampling.temperature).softmax(-1)
    chances = chances.masked_fill(chances.cumsum(-1) - chances >= sampling.top_p, 0.0)
    return ids.gather(1, torch.multinomial(chances, 1, generator=generator))[:, 0].tolist()


def complete(
    model: Model,
    state: State,
    prompts: Sequence[Sequence[int]],
    sampling: Sampling,
    stops: Collection[int],
    generator: torch.Generator,
    exact: bool = True,
) -> list[list[int]]:
    """Continue each row with its prompt, then up to and including a stop token.

    What is stored or recited must not depend on whether a memory was opened with int8, so it has to be `exact`.
    """
    _, state = read(model, state, *pad(prompts))
    completions: list[list[int]] = [[] for _ in prompts]
    rows = dict(enumerate(decode.split(model, state, sampling.max_tokens, exact)))
    while rows:
        tokens = choose(torch.stack([row.logits for row in rows.values()]), sampling, generator)
        for number, token in zip(list(rows), tokens, strict=True):
            completions[number].append(token)
            if token in stops or len(completions[number]) == sampling.max_tokens:
                del rows[number]
        decode.step(list(rows.values()), [completions[number][-1] for number in rows])
    return completions
