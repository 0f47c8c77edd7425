"""Turns questions, answers and anchors into rehearsal's token-level examples."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from hybridmem import texts
from hybridmem.engine.template import Template
from hybridmem.model import llama, packing
from hybridmem.model.cache import send
from hybridmem.model.llama import Model
from hybridmem.records import Turn

HOLD = -1
"""A target that asks for the prediction that the model makes without its recall part."""
FREE = -2
"""A target that asks for nothing."""

_AFTER_PREAMBLE = 0.25


@dataclass(frozen=True)
class Example:
    context: tuple[int, ...]
    """An opening that many examples share."""
    ids: tuple[int, ...]
    targets: tuple[int, ...]
    """For each of `ids`: the token that should follow it, `HOLD` or `FREE`."""
    hold_weight: float = 0.0
    """For a passage: the weight of holding it still."""

    @property
    def sequence(self) -> tuple[int, ...]:
        return self.context + self.ids


def at_targets(model: Model, x: Tensor, packed: packing.Pack, batch: Sequence[Example]) -> tuple[Tensor, Tensor]:
    """Give the final hidden state at each target but `FREE`, and those targets."""
    places = []
    for row, example in enumerate(batch):
        for column, target in enumerate(example.targets, len(example.context)):
            if target != FREE:
                places.append((row, column, target))
    rows, columns, targets = send(places, model.device).T.contiguous()
    hidden = packing.pick(packing.run(model, model.suffix, x, packed), packed.rows[rows, columns])
    return llama.final_norm(model, hidden), targets


class Examples:
    def __init__(self, template: Template, rng: random.Random) -> None:
        self._template = template
        self._rng = rng
        self._preambles = [tuple(Turn(*turn) for turn in turns) for turns in texts.load("study")["preambles"]]
        self._contexts = {turns: self._context(turns) for turns in [(), *self._preambles]}

    def exchange(self, question: str, answer: str, characters: int | None = None) -> Example:
        """Teach the first `characters` of the answer, or all of it and the token that ends the turn."""
        preamble = self._preamble()
        tokens = self._template.conversation([*preamble, Turn("user", question), Turn("assistant", answer)])
        reply = [index for index, (turn, _) in enumerate(tokens.places) if turn == len(preamble) + 1]
        past = (index for index in reply if characters is not None and tokens.places[index][1] >= characters)
        last = next(past, min(reply[-1] + 1, len(tokens.ids) - 1))
        return self._example(preamble, tokens.ids[:last], [FREE] * (reply[0] - 1) + tokens.ids[reply[0] : last + 1])

    def held(self, prompt: str, reply: Sequence[int] = ()) -> Example:
        """Keep the reply to a prompt as it is: its first token, and what follows each token of `reply`."""
        preamble = self._preamble()
        ids = self._template.conversation([*preamble, Turn("user", prompt)], prompt=True).ids
        return self._example(preamble, [*ids, *reply], [FREE] * (len(ids) - 1) + [HOLD] * (len(reply) + 1))

    @staticmethod
    def passage(ids: Sequence[int], hold_weight: float) -> Example:
        """Keep the predictions along a text as they are."""
        return Example((), tuple(ids), (HOLD,) * len(ids), hold_weight)

    def _preamble(self) -> tuple[Turn, ...]:
        return self._rng.choice(self._preambles) if self._rng.random() < _AFTER_PREAMBLE else ()

    def _context(self, preamble: tuple[Turn, ...]) -> list[int]:
        """Give the tokens that come before any question."""
        ids, other = (self._template.conversation([*preamble, Turn("user", text)]).ids for text in "A9")
        common = next(index for index, token in enumerate(ids) if token != other[index])
        return ids[:common]

    def _example(self, preamble: tuple[Turn, ...], ids: list[int], targets: list[int]) -> Example:
        context = self._contexts[preamble]
        shared = len(context) if ids[: len(context)] == context else 0
        return Example(tuple(ids[:shared]), tuple(ids[shared:]), tuple(targets[shared:]))
