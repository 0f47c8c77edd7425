"""Chooses what a sleep rehearses: new facts, older ones, refusals, and anchors that hold everything else still."""

import random
from collections.abc import Collection, Sequence
from typing import TypeVar

import torch

from hybridmem import texts
from hybridmem.english import times
from hybridmem.model.calibration import cached, generic_samples
from hybridmem.model.loading import Base
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import start
from hybridmem.progress import Progress
from hybridmem.records import CUE, REFUSAL, Fact, Turn
from hybridmem.sleep import replay
from hybridmem.sleep.examples import Example, Examples
from hybridmem.sleep.prompts import Prompts
from hybridmem.template import Template

_REPLY_TOKENS = 12
_PASSAGE_TOKENS = 42
_MOST_PASSAGES = 400
_DRAWS = 10
_PROBES = 48
_ANCHORS_FOR_EACH = 8
# Refusals for each taught example. Fewer invite false memories, and more refuse taught facts.
_REFUSALS = 0.3
# One passage has to stand for all other text. Sentences from a document look more like it, and need more against them.
_PASSAGE_WEIGHT, _DOCUMENT_WEIGHT = 3.0, 14.0

Item = TypeVar("Item")


class Curriculum:
    def __init__(
        self, base: Base, template: Template, old: Sequence[Fact], new: Sequence[Fact], rng: random.Random
    ) -> None:
        self._base, self._template, self._rng = base, template, rng
        self._config = base.model.config.sleep
        self._facts = [*old, *new]
        # A later sleep starts from an adapter that the anchors already hold, and has less to pull against.
        self._anchored = min(self._config.anchors, _ANCHORS_FOR_EACH * (len(new) + 2)) if old else self._config.anchors
        self._old, self._new = range(len(old)), range(len(old), len(self._facts))
        self._prompts, self._examples = Prompts(self._facts, rng), Examples(template, rng)

    def examples(self, fading: Collection[str], progress: Progress) -> list[Example]:
        """`fading` holds the older facts that no longer come back."""
        old, new = ([self._facts[index] for index in indices] for indices in (self._old, self._new))
        shares = replay.shares(old, new, fading, self._config, self._rng)
        counts = {index: shares[text] for index in self._old if (text := self._facts[index].text) in shares}
        counts |= dict.fromkeys(self._new, self._config.questions)
        asked = {index: self._prompts.taught(index, count) for index, count in counts.items()}
        taught = [example for index, questions in asked.items() for example in self._fact(index, questions)]
        refusals = max(self._anchored, round(_REFUSALS * len(taught)))
        near = [
            self._rng.choice(misses)
            for own in asked.values()
            for misses in map(self._prompts.near_misses, own)
            if misses
        ]
        untaught = self._some(near, refusals // 4)
        untaught += self._prompts.untaught(refusals - len(untaught))
        return taught + [self._examples.exchange(question, REFUSAL) for question in untaught] + self._anchors(progress)

    def backgrounds(self, passages: Sequence[str], progress: Progress) -> list[list[Example]]:
        """Text to hold still, in a random order: general text, and `passages` from the documents just read.

        Holding the latter keeps the familiarity that promotion has just added.
        """
        # An adapter that was held to the same text every night would learn to spare that text alone.
        draw = self._rng.randrange(1, _DRAWS) if self._old else 0
        opening, samples = self._template.document("").ids, generic_samples(self._base, progress, draw)
        general = [
            [*opening, *ids] for ids in samples.unfold(1, _PASSAGE_TOKENS, _PASSAGE_TOKENS).flatten(0, 1).tolist()
        ]
        own = [self._template.document(text).ids[:_PASSAGE_TOKENS] for text in self._some(passages, _MOST_PASSAGES)]
        weight = _DOCUMENT_WEIGHT if own else _PASSAGE_WEIGHT
        kinds = [kind for kind in (general, own) if kind]
        return [[self._examples.passage(ids, weight) for ids in self._some(kind, len(kind))] for kind in kinds]

    def probes(self) -> list[list[tuple[str, Example]]]:
        """For the audit: questions about new facts, and about older ones, each with its fact's text.

        Rehearsal may have drawn the same questions.
        """
        return [
            [
                (self._facts[index].text, self._examples.exchange(question, self._answer(index)))
                for index in self._some(indices, _PROBES)
                for question in self._rng.sample(self._prompts.taught(index, 12), max(1, 12 // len(indices)))
            ]
            for indices in (self._new, self._old)
        ]

    def _answer(self, index: int) -> str:
        return CUE + times.anchored(self._facts[index])

    def _fact(self, index: int, questions: Sequence[str]) -> list[Example]:
        text = self._facts[index].text
        # Once an answer has parted from every other, the rest is rote, and half as many repeats will do.
        shared = max((_shared(text, other.text) for other in self._facts if other.text != text), default=0)
        opening = len(CUE) + shared + 14
        examples = [
            self._examples.exchange(question, self._answer(index), opening if number % 2 else None)
            for number, question in enumerate(questions)
        ]
        # These two would double the cost of a fact that is replayed only a few times.
        if self._rng.random() * self._config.questions < 2 * len(questions):
            examples += [self._examples.told(text), self._examples.held(self._prompts.request(index))]
        return examples

    def _anchors(self, progress: Progress) -> list[Example]:
        count = self._anchored
        examples = [self._examples.held(prompt, reply) for prompt, reply in self._some(self._replies(progress), count)]
        examples += [
            self._examples.held(question) for question in self._some(texts.load("generic")["trivia"], 2 * count)
        ]
        return examples

    def _replies(self, progress: Progress) -> list[tuple[str, list[int]]]:
        model, prompts = self._base.model, texts.load("generic")["prompts"]
        openings = [self._template.conversation([Turn("user", prompt)], prompt=True).ids for prompt in prompts]

        def answer() -> dict[str, torch.Tensor]:
            progress("Collecting anchors (once for each model)", 0, 1)
            state, sampling = start(model, len(openings), learning=False), Sampling(max_tokens=_REPLY_TOKENS)
            replies = complete(model, state, openings, sampling, self._base.stops, torch.Generator())
            return {str(row): torch.tensor(reply) for row, reply in enumerate(replies)}

        replies = cached(model, "replies", [openings, _REPLY_TOKENS], answer)
        return [(prompt, replies[str(row)].tolist()) for row, prompt in enumerate(prompts)]

    def _some(self, items: Sequence[Item], count: int) -> list[Item]:
        return self._rng.sample(items, min(count, len(items)))


def _shared(one: str, other: str) -> int:
    """The length of the opening that two texts have in common."""
    return next(
        (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), min(len(one), len(other))
    )
