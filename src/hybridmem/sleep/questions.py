"""The frozen base writes study material for each statement.

A small model's questions wander, but its next-token distribution holds good words for what a statement is about:
"bird" and "pet" for a parrot. Those topics, put in frames, let a fact be asked for in other words.
"""

import re
from collections.abc import Sequence
from itertools import chain, cycle, islice

import torch
from torch import Tensor

from hybridmem import texts
from hybridmem.config import SleepConfig
from hybridmem.model.llama import Model
from hybridmem.model.read import pad, read
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import State, select, start
from hybridmem.progress import Progress
from hybridmem.records import Fact
from hybridmem.sleep import words
from hybridmem.template import Template

NAMING = ("subjects", "attributes")
_STATEMENTS_AT_ONCE = 6
SAMPLING = Sampling(temperature=0.8, top_p=0.95, max_tokens=14)
# How often a lesson's best topics are listed, from the best down.
_REPEATS = (3, 3, 2, 2, 1, 1, 1, 1)
# Below this rank, a word from the untaught list is more often a look-alike (cat for dog) than a synonym.
_TRUSTED = 3


def worked_examples(name: str) -> str:
    lesson = texts.load("study")["lessons"][name]
    return "".join(
        f"Fact: {statement}\n" + "".join(f"{lesson['label']} {line}\n" for line in lines) + "\n"
        for statement, lines in lesson["examples"].items()
    )


def posed(name: str, statement: str) -> str:
    return f"Fact: {statement}\n{texts.load('study')['lessons'][name]['label']}"


def starts(config: SleepConfig) -> list[str]:
    """The first words of the questions to sample for a statement."""
    return [f" {word}" for word in islice(cycle(texts.load("study")["question_starts"]), max(1, config.questions // 4))]


class _Lesson:
    """The base, having read some worked examples."""

    def __init__(self, model: Model, template: Template, name: str) -> None:
        self._model, self._template, self._name = model, template, name
        ids = torch.tensor([template.document(worked_examples(name)).ids])
        _, self._state = read(model, start(model, learning=False), ids)

    def pose(self, statements: Sequence[str]) -> State:
        prompts = [self._template.fragment(posed(self._name, statement)) for statement in statements]
        return read(self._model, select(self._state, [0] * len(prompts)), *pad(prompts))[1]


def write(
    model: Model, template: Template, kept: Sequence[tuple[str, str]], seed: int, progress: Progress
) -> list[Fact]:
    """`kept` holds statements with their episodes."""
    if not kept:
        return []
    progress("Writing questions", 0, len(kept))
    asking, *naming = (_Lesson(model, template, name) for name in ("questions", *NAMING))
    usual = [lesson.pose(texts.load("study")["contrasts"]).logits.log_softmax(-1).mean(0) for lesson in naming]
    generator, facts = torch.Generator().manual_seed(seed), []
    for first in range(0, len(kept), _STATEMENTS_AT_ONCE):
        progress("Writing questions", first, len(kept))
        batch = kept[first : first + _STATEMENTS_AT_ONCE]
        statements = [text for text, _ in batch]
        questions = _questions(model, template, asking.pose(statements), generator)
        scores = [lesson.pose(statements).logits for lesson in naming]
        for row, (text, episode) in enumerate(batch):
            found = (topics(template, score[row], mean) for score, mean in zip(scores, usual, strict=True))
            facts.append(Fact(text, episode, questions[row], tuple(chain(*found))))
    return facts


def _questions(model: Model, template: Template, asked: State, generator: torch.Generator) -> list[tuple[str, ...]]:
    rows, openings = range(len(asked.positions)), [template.fragment(word) for word in starts(model.config.sleep)]
    count, openings = len(openings), openings * len(rows)
    state = select(asked, [row for row in rows for _ in range(count)])
    endings = complete(model, state, openings, SAMPLING, template.line_ends, generator)
    lines = [template.decode(one + other).split("\n")[0].strip() for one, other in zip(openings, endings, strict=True)]
    return [tuple(line for line in lines[row * count : (row + 1) * count] if line.endswith("?")) for row in rows]


def topics(template: Template, logits: Tensor, usual: Tensor) -> list[str]:
    """The best whole words, the better ones several times. `usual` is their log-probability after any statement."""
    # Likelihood plus half of the pointwise mutual information, up to a constant.
    scores = 1.5 * logits - 0.5 * usual
    untaught, found = set(texts.load("study")["untaught"]), dict[str, str]()
    word_start = template.decode(template.fragment("a"))
    for token in scores.topk(min(48, len(scores))).indices.tolist():
        # Some tokenisers drop the space before a first token, so each is decoded after another.
        piece = template.decode([*template.fragment("a"), token]).removeprefix(word_start)
        if re.fullmatch(r" [a-z]{3,}", piece) and (len(found) < _TRUSTED or piece[1:] not in untaught):
            for stem in words.stems(piece):
                found.setdefault(stem, piece[1:])
    return [word for word, repeats in zip(found.values(), _REPEATS, strict=False) for _ in range(repeats)]
