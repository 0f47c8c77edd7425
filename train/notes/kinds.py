"""Fits the embedder's heads, which `recall.kinds` describes."""

import random
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from hybridmem.errors import InputError
from hybridmem.recall import downloads, kinds
from hybridmem.store import cutting, terms
from hybridmem.train.notes import corpus, jobs, logistic

_FILLINGS = 8
_REPEATS = 3
_OPENING = re.compile(r"^(wh\w+|how)(?: is|'s) ", re.IGNORECASE)
# People open any question with these, so they are no sign of going back to a job.
_LEADS = ("", "", "", "", "", "Remind me, ", "remind me ", "Kindly remind me ", "ok ", "Tell me again, ")
_PENALTY = 0.05
# A shorter sentence, such as a reply of one word, says nothing by itself.
_FEWEST_WORDS = 4


def train(embed: Callable[[Sequence[str]], np.ndarray], data: Path, out: Path) -> list[float]:
    """Write the heads, and give the loss of each."""
    heads = {
        "kinds": (kinds.KINDS, sentences(data)),
        "intents": (kinds.INTENTS, messages(data)),
        "moves": (kinds.MOVES, moves(data)),
    }
    tensors: dict[str, torch.Tensor] = {}
    losses = []
    for head, (names, examples) in heads.items():
        if not examples:
            raise InputError(f"{data} has no {head}*.tsv. Its README.md in the package gives the format.")
        texts = [text for text, _ in examples]
        features = torch.from_numpy(kinds.features(texts, embed(texts)))
        labels = torch.tensor([names.index(name) for _, name in examples])
        weight, bias = logistic.fit(features, labels, len(names), _PENALTY)
        tensors |= {f"{head}.weight": weight, f"{head}.bias": bias}
        losses.append(float(F.cross_entropy(F.linear(features, weight, bias), labels)))
    downloads.write_lora(out, kinds.HEAD, tensors)
    return losses


def messages(data: Path) -> list[tuple[str, str]]:
    """Label the table's messages, what the users of the chats say, and the questions on what they told."""
    rng = random.Random(0)
    found = [(message, intent) for intent, message in corpus.table(data, "intents*.tsv")] * _REPEATS
    for step in _user_steps(data):
        if step.lessons or "?" in step.line.text:
            found.append((step.line.text, kinds.CHAT))
        if step.lessons:
            lesson = rng.choice(step.lessons)
            question = rng.choice([*lesson.questions, lesson.near_miss])
            found.append((_as_typed(question, rng), kinds.PERSONAL))
    return found


def sentences(data: Path) -> list[tuple[str, str]]:
    """Label each of the user's sentences with the kind of the fact that takes most words from it."""
    found = []
    steps = _user_steps(data)
    for step in steps:
        said = [step.line.text[start:stop].strip() for start, stop in cutting.sentences(step.line.text)]
        labels = dict.fromkeys(said, kinds.FACT)
        for lesson in sorted(step.lessons, key=lambda lesson: lesson.kind == kinds.INSTRUCTION):
            if lesson.kind not in (kinds.INSTRUCTION, kinds.PROFILE):
                continue
            words = set(terms.words(lesson.text))
            shared = {sentence: len(words & set(terms.words(sentence))) for sentence in said}
            source = max(shared, key=shared.__getitem__)
            if lesson.kind == kinds.INSTRUCTION or len(source.split()) >= _FEWEST_WORDS:
                labels[source] = lesson.kind
            # The fact as it is written out is what `remember` is given.
            found.append((lesson.text, lesson.kind))
        found += labels.items()
    found += [(message, kinds.FACT) for _, message in corpus.table(data, "intents*.tsv")]
    facts = [lesson.text for step in steps for lesson in step.lessons]
    rng = random.Random(0)
    for kind, text in corpus.table(data, "kinds*.tsv"):
        # A frame is shown round many facts, so that the head learns the frame and not a topic.
        fillings = rng.choices(facts, k=_FILLINGS) if "{}" in text else [""]
        found += [(text.replace("{}", fact), kind) for fact in fillings]
    # Instructions are one sentence in twenty, and the head would rather miss them than risk one.
    return found + [example for example in found if example[1] == kinds.INSTRUCTION] * (_REPEATS - 1)


def moves(data: Path) -> list[tuple[str, str]]:
    """Label the sentences of the chats about jobs, the messages that take a job up, and questions on a plain fact."""
    rng = random.Random(0)
    found = [(message, kinds.FACT) for _, message in corpus.table(data, "intents*.tsv")]
    for lesson in (lesson for step in _user_steps(data) for lesson in step.lessons if lesson.kind != "next step"):
        found.append((rng.choice(_LEADS) + _as_typed(rng.choice(lesson.questions), rng), kinds.FACT))
    for job in jobs.read(data / "jobs"):
        found += [(text, kinds.RESUMING) for text in job.resuming]
        found += [(text, kinds.FACT) for text in job.others]
        for chat in job.chats:
            for number, turn in enumerate(chat.turns):
                for start, stop in cutting.sentences(turn.content) if turn.role == "user" else ():
                    found.append((turn.content[start:stop].strip(), _move(chat.marks, number, start, stop)))
    return found


def _move(marks: Sequence[jobs.Mark], turn: int, start: int, stop: int) -> str:
    here = {mark.kind for mark in marks if mark.turn == turn and start - len(mark.text) < mark.start < stop}
    if jobs.STEP in here:
        return kinds.STEP
    if here - {jobs.GOAL}:
        return kinds.OVER
    accepts = any(mark.kind == jobs.STEP and mark.turn == turn - 1 for mark in marks)
    return kinds.STEP if accepts else kinds.FACT


def _as_typed(question: str, rng: random.Random) -> str:
    """People write "wheres my key", or just "my key?"."""
    chance = rng.random()
    if chance < 0.15:
        return _OPENING.sub("", question)
    return _OPENING.sub(r"\1s ", question).replace("'", "").rstrip("?") if chance < 0.5 else question


def _user_steps(data: Path) -> list[corpus.Step]:
    steps = [step for person in corpus.people(data) for chat in person for step in chat]
    return [step for step in steps if step.line.speaker == corpus.USER]
