"""Fits what recall decides by, on development data: relevance, what a model may answer freely, and abstention."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import pstdev
from typing import Any, NamedTuple

import torch

from hybridmem.agent import asking
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import InputError
from hybridmem.eval.protocol import Bench, Question, Reply
from hybridmem.eval.systems.hybrid import remember
from hybridmem.eval.tasks._personal import Personal
from hybridmem.eval.tasks.changes import Changes
from hybridmem.eval.tasks.code import Code
from hybridmem.eval.tasks.life import Life
from hybridmem.recall import answering, evidence, fits
from hybridmem.recall.answering import Answerer
from hybridmem.recall.fits import Fit
from hybridmem.recall.search import search
from hybridmem.recall.sources import Archive
from hybridmem.records import Note
from hybridmem.train.notes import corpus, logistic

# Each set is a task, its options, and the most questions to take from one memory.
_Set = tuple[type[Personal], dict[str, str], int]
_LIVES: list[_Set] = [(Life, {"split": "dev"}, 100), (Life, {"split": "reasoning-dev"}, 100)]
_FOR_QUOTES: list[_Set] = [*_LIVES, (Changes, {"split": "dev"}, 100)]
# A reader reads a life whole. These show it what a search finds, and other kinds of question.
_FOR_READERS: list[_Set] = [*_LIVES, (Changes, {"split": "dev"}, 4), (Code, {"split": "dev"}, 8)]
_PENALTY = 1.0
_READ_AT_ONCE = 8
_MAX_TOKENS = 48
_UNRELATED_FOR_EACH_PERSON = 16
# The shares of unrelated messages that may get a note, and of questions about the user that a model may answer freely.
_LEAKS = 0.1
_FREE = 0.01


class Example(NamedTuple):
    signals: dict[str, float]
    holds: bool


class Asked(NamedTuple):
    person: str
    question: Question
    drafts: list[Example]


class Person(NamedTuple):
    name: str
    task: Personal
    runtime: Runtime
    questions: Sequence[Question]

    def source(self) -> Archive:
        return asking.source_for(self.runtime, self.runtime.memory.moment(), "archive")

    def answerer(self) -> Answerer:
        return asking.answerer_for(self.runtime, self.runtime.memory.moment(), "archive")

    def ask(self, text: str) -> evidence.Question:
        answerer = self.answerer()
        return evidence.choose(text, answerer.search(text, self.source()), answerer.models, answerer.reader)

    def is_right(self, question: Question, text: str) -> bool:
        return bool(self.task.score(question, Reply(text, remembered=True)).get("accuracy"))


def run(bench: Bench, out: Path, most_false: float) -> dict[str, Any]:
    """Write `fits.json`, and give the figures of the abstention on people that were left out of its fit in turn."""
    models = bench.runtime.note_models
    reader = asking.answerer_for(bench.runtime, bench.runtime.head()[0], "archive").reader
    people = list(_people(bench, _LIVES[:1] if bench.data else _FOR_READERS if reader else _FOR_QUOTES))
    fitted = fits.read(out / "fits.json") if (out / "fits.json").exists() else {}
    if not reader:
        lives = [person for person in people if isinstance(person.task, Life)]
        models.fits[fits.SEARCH] = fitted[fits.SEARCH] = _fit_search(lives)
        fitted[fits.WORLD] = _fit_world(bench)

    name = reader.name if reader else fits.QUOTE
    asked = [item for person in people for item in _ask(person, name, out / "signals.jsonl")]
    if len({draft.holds for item in asked for draft in item.drafts}) < 2:
        raise InputError("A fit needs both right and wrong drafts. Give it more questions.")
    signals = ["entailed", "judge"] if reader else ["judge", "relevance"]
    fitted[name] = fit_abstention(asked, signals, most_false)
    fits.write(out / "fits.json", fitted)
    return {name: _cross_validated(asked, signals, most_false)}


def fit_abstention(asked: Sequence[Asked], signals: Sequence[str], most_false: float) -> Fit:
    """Fit whether a draft is right. Pass as much as leaves at most this share of untaught questions answered."""
    fit = _regress([draft for item in asked for draft in item.drafts], signals)
    untaught = [item.drafts for item in asked if not item.question.answers]
    best = [max((fit.score(draft.signals) for draft in drafts), default=-math.inf) for drafts in untaught]
    # A draft that is ten times likelier wrong than right never passes.
    return replace(fit, least=max(_above(best, most_false), -math.log(10)))


def _people(bench: Bench, sets: Sequence[_Set]) -> Iterator[Person]:
    left = bench.limit or math.inf
    for kind, options, most in sets:
        task = kind(replace(bench, options={"seen": "1"} | options))
        for case in task.cases():
            if left <= 0:
                return
            name = f"{kind.__name__.lower()} {case.id}"
            agent = remember(bench.runtime, bench.scratch / name, case.nights, sleep=False)
            # The untaught questions come last, so every part of the list gives its share.
            questions = case.questions[:: math.ceil(len(case.questions) / most) or 1]
            left -= len(questions)
            yield Person(name, task, agent.runtime, questions)


def _fit_search(people: Sequence[Person]) -> Fit:
    def pool(person: Person, text: str) -> dict[Note, dict[str, float]]:
        return search(text, person.source(), person.runtime.note_models).signals

    requests = [text for intent, text in corpus.table(corpus.DATA, "intents*.tsv") if intent == "general"]
    examples = []
    unrelated = []
    for place, person in enumerate(people):
        person.runtime.progress("Fitting the search", place, len(people))
        for question in person.questions:
            if question.answers:
                for note, signals in pool(person, question.text).items():
                    examples.append(Example(signals, person.is_right(question, note.text)))
        for text in requests[place :: len(requests) // _UNRELATED_FOR_EACH_PERSON]:
            unrelated.append(pool(person, text).values())
    # Both count alike. A free fit on these reworded questions gives the reranker nothing, and it is what finds
    # names, code and exact words.
    scales = {name: 1 / (pstdev(own[name] for own, _ in examples) or 1.0) for name in ("reranker", "cosine")}
    both = Fit(scales, 0.0)
    fit = _regress([Example({"both": both.score(own)}, holds) for own, holds in examples], ["both"])
    fit = Fit({name: scale * fit.weights["both"] for name, scale in scales.items()}, fit.bias)
    best = [max((fit.score(signals) for signals in notes), default=-math.inf) for notes in unrelated]
    return replace(fit, least=_above(best, _LEAKS))


def _fit_world(bench: Bench) -> Fit:
    """Find how unlike a question about the user a message must be, for a model to answer it freely."""
    models = bench.runtime.note_models
    fit = Fit({"personal": -1.0}, 0.0)
    scores = []
    for _, options, _ in _LIVES:
        for case in Life(replace(bench, data=None, options=options)).cases():
            texts = [question.text for question in case.questions]
            for text, vector in zip(texts, models.embed(texts), strict=True):
                scores.append(fit.score(answering.world_signals(models.heads.intents(text, vector))))
    return replace(fit, least=_above(scores, _FREE))


def _ask(person: Person, reader: str, path: Path) -> Iterator[Asked]:
    """Draft an answer to each question. The drafts are kept in a file of JSON lines, so that none is read twice."""
    kept = dict(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else {}
    answerer = person.answerer()
    prefix = f"drafts {reader} {person.name}"
    missing = [question.text for question in person.questions if f"{prefix} {question.text}" not in kept]
    for first in range(0, len(missing), _READ_AT_ONCE):
        person.runtime.progress(f"Asking about {person.name}", first, len(missing))
        batch = [person.ask(text) for text in missing[first : first + _READ_AT_ONCE]]
        for asked, reading in zip(batch, answerer.read(batch, _MAX_TOKENS), strict=True):
            if reading.failure:
                raise InputError(reading.failure)
            drafts = [(draft.text, draft.signals) for draft in answerer.drafts(asked, reading)]
            kept[f"{prefix} {asked.text}"] = drafts
            with path.open("a") as file:
                file.write(json.dumps([f"{prefix} {asked.text}", drafts]) + "\n")
    for question in person.questions:
        drafts = kept[f"{prefix} {question.text}"]
        yield Asked(person.name, question, [Example(own, person.is_right(question, text)) for text, own in drafts])


def _regress(examples: Sequence[Example], names: Sequence[str]) -> Fit:
    features = torch.tensor([[example.signals[name] for name in names] for example in examples])
    mean = features.mean(0)
    spread = features.std(0).nan_to_num(1.0).clamp_min(1e-3)
    labels = torch.tensor([int(example.holds) for example in examples])
    weight, bias = logistic.fit((features - mean) / spread, labels, 2, _PENALTY)
    weights = (weight[1] - weight[0]) / spread
    return Fit(dict(zip(names, weights.tolist(), strict=True)), float(bias[1] - bias[0] - weights @ mean))


def _above(scores: Sequence[float], share: float) -> float:
    """Give a threshold that at most this share of the scores reach, halfway between the two that it parts."""
    ordered = sorted(scores, reverse=True)
    allowed = int(share * len(ordered))
    if allowed >= len(ordered):
        return -math.inf
    if not allowed:
        return ordered[0] + 1e-3
    return (ordered[allowed - 1] + ordered[allowed]) / 2


def _cross_validated(asked: Sequence[Asked], signals: Sequence[str], most_false: float) -> dict[str, int]:
    counts = dict.fromkeys(["taught", "right", "right_unchecked", "untaught", "false", "false_unchecked"], 0)
    for person in dict.fromkeys(item.person for item in asked):
        others = [item for item in asked if item.person != person]
        fit = fit_abstention(others if any(item.drafts for item in others) else asked, signals, most_false)
        for item in (item for item in asked if item.person == person):
            total, outcome = ("taught", "right") if item.question.answers else ("untaught", "false")
            counts[total] += 1
            if item.drafts:
                best = max(item.drafts, key=lambda draft, fit=fit: fit.score(draft.signals))  # type: ignore[misc]
                counted = best.holds or not item.question.answers
                counts[f"{outcome}_unchecked"] += counted
                counts[outcome] += counted and fit.passes(best.signals)
    return counts
