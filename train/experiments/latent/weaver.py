"""The weaver, after MemGen: a LoRA on the suffix that turns an episode's hidden states into a few embeddings.

Each vector starts from a real token's embedding, which the frozen base can already read. The hidden states choose the
stretch of tokens, fade out those that do not matter, and add to the rest.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem import weights
from hybridmem.engine.template import Template
from hybridmem.interp import runs
from hybridmem.model import llama
from hybridmem.model.llama import Model
from hybridmem.records import Turn

_VECTORS = 12
# In log-odds: the salience of a token before any training, and how far under the highest it is half faded.
_PRIOR = -2.5
_FADE = 4.0


@dataclass(frozen=True, eq=False)
class Weaver:
    lora: weights.Delta
    probe: Tensor
    """[features + 2]: a token's salience, from its hidden state, its distance from the end, and a constant."""
    down: Tensor
    up: Tensor
    """With `down`, what a hidden state adds to its token's embedding."""
    blank: Tensor
    """What a token fades to."""
    frame: Tensor
    """Vectors that stand before and after those of any episode, half on each side."""

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], device: torch.device) -> "Weaver":
        lora = weights.move(weights.unflatten(tensors, ""), device)
        return cls(lora, *(tensors[field.name].to(device) for field in fields(cls)[1:]))

    def beside_lora(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    def tensors(self) -> dict[str, Tensor]:
        rest = {name: tensor.detach().cpu() for name, tensor in self.beside_lora().items()}
        return weights.flatten(self.lora, "") | rest

    @cached_property
    def digest(self) -> str:
        return weights.digest(self.tensors())[:16]

    def weave(self, model: Model, ids: list[int], x: Tensor) -> tuple[Tensor, Tensor]:
        """Give a chat's vectors, and the log-odds that each token is of its next step. `x` is the prefix's output."""
        lora = weights.add([model.lora, weights.move(self.lora, model.device, model.dtype)])
        hidden = runs.suffix(replace(model, lora=lora), x)[0].float()
        hidden = F.layer_norm(hidden, hidden.shape[1:])
        age = torch.arange(len(ids), 0, -1, device=model.device).log()[:, None]
        salience = torch.cat([hidden, age, torch.ones_like(age)], 1) @ self.probe + _PRIOR

        first = int(salience.sigmoid().unfold(0, min(_VECTORS, len(ids)), 1).sum(1).argmax())
        stretch = slice(first, first + _VECTORS)
        kept = (salience[stretch] - salience[stretch].max().detach() + _FADE).sigmoid()
        embeddings = llama.embed(model, torch.tensor(ids[stretch], device=model.device)).float()
        return torch.lerp(self.blank, embeddings, kept[:, None]) + hidden[stretch] @ self.down @ self.up, salience

    def framed(self, vectors: Tensor) -> Tensor:
        before, after = self.frame.chunk(2)
        return torch.cat([before, vectors.to(before), after])


def shortened(model: Model, ids: list[int]) -> list[int]:
    """Keep the first token, which is a sink, and the latest that fit in the window. So weaving has a fixed cost."""
    return ids[:1] + ids[1:][1 - max(model.config.window, 2 * _VECTORS) :]


def prompt_around(template: Template, message: str) -> tuple[list[int], list[int]]:
    """Encode a new session's first prompt, in two parts. The latent tokens stand between them."""
    tokens = template.conversation([Turn("user", message)], prompt=True)
    first = next(index for index, (turn, _) in enumerate(tokens.places) if turn == 0)
    return tokens.ids[:first], tokens.ids[first:]
