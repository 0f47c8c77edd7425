"""One exchange, run through one version of the suffix after another. The prefix is the same for all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hybridmem.engine.template import Template
from hybridmem.model import llama
from hybridmem.model.llama import Model
from hybridmem.records import Turn

Site = tuple[int, str]
"""A layer, and one of the names that `Model.edit` is given."""
Edit = Callable[[int, str, Tensor], Tensor]


@dataclass(frozen=True)
class Run:
    activations: dict[Site, Tensor]
    """Each [tokens, features]."""
    log_probs: Tensor
    """Of each token of the answer."""
    given: bool
    """Whether greedy decoding would give all of them."""

    @property
    def score(self) -> float:
        return float(self.log_probs.detach().sum())


class Exchange:
    """A question and its answer. `opening` begins the reply and is not scored, since it is only a form of words."""

    @torch.no_grad()
    def __init__(self, model: Model, template: Template, question: str, opening: str, answer: str) -> None:
        tokens = template.conversation([Turn("user", question), Turn("assistant", opening + answer)])
        scored = [at for at, (turn, end) in enumerate(tokens.places) if turn == 1 and end > len(opening)]
        self.ids = tokens.ids[: scored[-1] + 1]
        self.pieces = [template.decode([token]) for token in self.ids]
        self.first = scored[0] - 1
        """The position that predicts the answer's first token."""
        self.targets = torch.tensor(self.ids[scored[0] :], device=model.device)
        self._x = prefix(model, self.ids[:-1])

    def run(self, model: Model, edit: Edit | None = None) -> Run:
        hidden, activations = suffix(model, self._x, edit)
        log_probs = llama.head(model, hidden[self.first :]).log_softmax(-1)
        given = bool((log_probs.argmax(-1) == self.targets).all())
        return Run(activations, log_probs.gather(1, self.targets[:, None])[:, 0], given)


def prefix(model: Model, ids: Sequence[int]) -> Tensor:
    x = llama.embed(model, torch.tensor([ids], device=model.device))
    return llama.blocks(model, model.prefix, x, llama.locate(model, [0], [len(ids)]), [None] * len(model.prefix))[0]


def suffix(model: Model, x: Tensor, edit: Edit | None = None) -> tuple[Tensor, dict[Site, Tensor]]:
    activations = {}

    def record(layer: int, site: str, value: Tensor) -> Tensor:
        activations[layer, site] = edit(layer, site, value[0]) if edit else value[0]
        return activations[layer, site][None]

    span = llama.locate(model, [0], [x.shape[1]])
    hidden, _ = llama.blocks(replace(model, edit=record), model.suffix, x, span, [None] * len(model.suffix))
    return hidden[0], activations
