"""Distils notes into one LoRA that answers for them directly, with no search and no helper model.

It rehearses the notes, refusals, and anchors that hold everything else still.
"""

import random
from collections.abc import Sequence
from typing import TypeVar

import torch

from hybridmem import texts
from hybridmem.distill import rehearsal, topics
from hybridmem.distill.examples import Example, Examples
from hybridmem.distill.prompts import Prompts
from hybridmem.engine.template import Template
from hybridmem.host.progress import Progress
from hybridmem.model.calibration import cached, generic_samples
from hybridmem.model.llama import Model
from hybridmem.model.loading import Base
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import start
from hybridmem.records import CUE, REFUSAL, Note, Turn
from hybridmem.weights import Delta

_REPLY_TOKENS = 12
_PASSAGE_TOKENS = 42
_MOST_PASSAGES = 400
# Refusals for each taught example. Fewer invite false memories, and more refuse taught facts.
_REFUSALS = 0.2
# One example in so many has the whole note. The rest stop a few characters after it parts from every other note.
_WHOLE_EVERY = 3
_PAST_THE_FORK = 6
# One passage has to stand for all other text. Sentences from a document look more like it, and need more against them.
_PASSAGE_WEIGHT = 4.0
_DOCUMENT_WEIGHT = 14.0

Item = TypeVar("Item")


def train(
    base: Base,
    model: Model,
    template: Template,
    notes: Sequence[Note],
    passages: Sequence[str],
    rank: int,
    progress: Progress,
) -> Delta:
    """Train a LoRA on top of `model`, which is calibrated. It leaves the predictions along `passages` as they are."""
    config = model.config
    rng = random.Random(config.seed)
    sentences = [note.text for note in notes]

    words = topics.whole_words(template, model.rarity)
    weights = topics.weigh(base.model, model.rarity, template, sentences, words, progress)
    prompts = Prompts(notes, weights, list(words), rng)

    curriculum = _Curriculum(base, template, rng, progress)
    examples = curriculum.examples(sentences, prompts)
    steps = rehearsal.plan(examples, curriculum.backgrounds(passages), config.sleep.epochs, config.seed)
    return rehearsal.rehearse(model, steps, rank, config.seed, progress)


class _Curriculum:
    def __init__(self, base: Base, template: Template, rng: random.Random, progress: Progress) -> None:
        self._base = base
        self._template = template
        self._rng = rng
        self._progress = progress
        self._config = base.model.config.sleep
        self._examples = Examples(template, rng)

    def examples(self, notes: Sequence[str], prompts: Prompts) -> list[Example]:
        examples = []
        for number, note in enumerate(notes):
            shared = [_common_length(note, other) for other in notes if other != note]
            opening = len(CUE) + max(shared, default=0) + _PAST_THE_FORK
            for at, prompt in enumerate(prompts.taught(number, self._config.questions)):
                examples.append(self._examples.exchange(prompt, CUE + note, opening if at % _WHOLE_EVERY else None))
            examples.append(self._examples.held(prompts.request(number)))

        refusals = max(self._config.anchors, round(_REFUSALS * len(examples)))
        examples += [self._examples.exchange(prompt, REFUSAL) for prompt in prompts.untaught(refusals)]
        for prompt, reply in self._some(self._replies(), self._config.anchors):
            examples.append(self._examples.held(prompt, reply))
        for question in self._some(texts.load("generic")["trivia"], 2 * self._config.anchors):
            examples.append(self._examples.held(question))
        return examples

    def backgrounds(self, passages: Sequence[str]) -> list[list[Example]]:
        """Give text to hold still, in a random order: general text, and `passages` from the version's documents.

        Holding the latter keeps what the promoted LoRA has gained on them.
        """
        opening = self._template.document("").ids
        # The samples begin with the opening too.
        samples = generic_samples(self._base, self._progress)[:, len(opening) :]
        pieces = samples.unfold(1, _PASSAGE_TOKENS, _PASSAGE_TOKENS).flatten(0, 1).tolist()
        kinds = [[[*opening, *ids] for ids in pieces]]
        if passages:
            chosen = self._some(passages, _MOST_PASSAGES)
            kinds.append([self._template.document(text).ids[:_PASSAGE_TOKENS] for text in chosen])

        weight = _DOCUMENT_WEIGHT if passages else _PASSAGE_WEIGHT
        backgrounds = []
        for kind in kinds:
            backgrounds.append([Examples.passage(ids, weight) for ids in self._some(kind, len(kind))])
        return backgrounds

    def _replies(self) -> list[tuple[str, list[int]]]:
        """Give some ordinary requests, each with the start of the base's own reply."""
        model = self._base.model
        prompts = texts.load("generic")["prompts"]
        openings = [self._template.conversation([Turn("user", prompt)], prompt=True).ids for prompt in prompts]

        def answer() -> dict[str, torch.Tensor]:
            self._progress("Collecting anchors (once for each model)", 0, 1)
            state = start(model, len(openings), learning=False)
            sampling = Sampling(max_tokens=_REPLY_TOKENS)
            replies = complete(model, state, openings, sampling, self._base.stops, torch.Generator())
            return {str(row): torch.tensor(reply) for row, reply in enumerate(replies)}

        replies = cached(model, "replies", [openings, _REPLY_TOKENS], answer)
        return [(prompt, replies[str(row)].tolist()) for row, prompt in enumerate(prompts)]

    def _some(self, items: Sequence[Item], count: int) -> list[Item]:
        return self._rng.sample(items, min(count, len(items)))


def _common_length(text: str, other: str) -> int:
    """Count the characters with which both texts open."""
    length = 0
    while length < min(len(text), len(other)) and text[length] == other[length]:
        length += 1
    return length
