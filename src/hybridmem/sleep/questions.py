"""The frozen base writes study material for each statement.

A small model's questions wander, but its next-token distribution holds good words for what a statement is about:
"bird" and "pet" for a parrot. Those topics, put in frames, let a fact be asked for in other words.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from itertools import chain, cycle, islice

import torch
from torch import Tensor

from hybridmem import texts
from hybridmem.config import Config, SleepConfig
from hybridmem.english import words
from hybridmem.model.llama import Model
from hybridmem.model.read import pad, read
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import State, select, start
from hybridmem.progress import Progress
from hybridmem.records import Fact
from hybridmem.template import Template

NAMING = ("subjects", "attributes")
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


def recipe(config: Config) -> str:
    """Stands for all that study material depends on, besides the base and the statement."""
    study = texts.load("study")
    parts = [study[key] for key in ("lessons", "contrasts", "untaught", "function_words")]
    parts += [starts(config.sleep), config.seed, config.window, config.sinks]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def write(model: Model, template: Template, statements: Sequence[str], progress: Progress) -> dict[str, Fact]:
    """Each statement has its own batch and seed, so what is written for it can be reused beside any others."""
    if not statements:
        return {}
    progress("Writing questions", 0, len(statements))
    asking, namer, facts = _Lesson(model, template, "questions"), Namer(model, template), dict[str, Fact]()
    for text in statements:
        progress("Writing questions", len(facts), len(statements))
        seed = int.from_bytes(hashlib.sha256(f"{model.config.seed} {text}".encode()).digest()[:7])
        asked = _questions(model, template, asking.pose([text]), torch.Generator().manual_seed(seed))
        facts[text] = Fact(text, "", asked, namer.topics(text))
    return facts


class Namer:
    """Names what a statement is about."""

    def __init__(self, model: Model, template: Template) -> None:
        self._template, self._lessons = template, [_Lesson(model, template, name) for name in NAMING]
        contrasts = texts.load("study")["contrasts"]
        self._usual = [lesson.pose(contrasts).logits.log_softmax(-1).mean(0) for lesson in self._lessons]

    def topics(self, statement: str) -> tuple[str, ...]:
        scores = [lesson.pose([statement]).logits[0] for lesson in self._lessons]
        return tuple(chain(*(topics(self._template, *pair) for pair in zip(scores, self._usual, strict=True))))


def _questions(model: Model, template: Template, asked: State, generator: torch.Generator) -> tuple[str, ...]:
    openings = [template.fragment(word) for word in starts(model.config.sleep)]
    endings = complete(model, select(asked, [0] * len(openings)), openings, SAMPLING, template.line_ends, generator)
    lines = [template.decode(one + other).split("\n")[0].strip() for one, other in zip(openings, endings, strict=True)]
    return tuple(line for line in lines if line.endswith("?"))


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
