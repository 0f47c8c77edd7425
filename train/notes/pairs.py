"""The judge's examples, from the labelled chats and tables."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from hybridmem.store import terms
from hybridmem.train.notes import corpus
from hybridmem.train.notes.corpus import Chat, Lesson


class Pair(NamedTuple):
    question: str
    text: str
    holds: bool
    answer: str = ""


def build(data: Path, rng: random.Random) -> list[Pair]:
    asked: list[Pair] = []
    for person in corpus.people(data):
        for chat in person:
            asked += [*_notes(chat, rng), *_passages(chat, rng)]
    return tables(data, rng) + [pair._replace(question=as_typed(pair.question, rng)) for pair in asked]


def tables(data: Path, rng: random.Random) -> list[Pair]:
    found = []
    for text, *fields in corpus.table(data, "pairs*.tsv"):
        for field in fields:
            question, _, answer = field.partition(" => ")
            found.append(Pair(as_typed(question, rng), text, bool(answer), answer))
    return found


def unrelated(data: Path, rng: random.Random) -> list[Pair]:
    """Reworded questions, with their own note and with others of the same person.

    A near miss shares many words with its note and a reworded question few, so from those alone the judge learns
    that whatever shares few words is an answer.
    """
    found = []
    for person in corpus.people(data):
        told = [
            (lesson, _passage(chat, at)) for chat in person for at, step in enumerate(chat) for lesson in step.lessons
        ]
        for lesson, passage in told:
            others = [one for one, its in told if its != passage and _apart(one, lesson)]
            for text, chance in ((lesson.text, 0.45), (passage, 0.16)):
                if others and rng.random() < chance:
                    found.append(Pair(lesson.questions[1], text, True))
                    found.append(Pair(rng.choice(others).questions[1], text, False))
                    if rng.random() < 0.5:
                        found.append(Pair(rng.choice([lesson, *rng.choices(others, k=2)]).near_miss, text, False))
    return [pair._replace(question=as_typed(pair.question, rng)) for pair in found]


def _apart(one: Lesson, other: Lesson) -> bool:
    """A later value of the same fact would answer its question."""
    first, second = ({word for word in terms.words(each.questions[0]) if len(word) > 4} for each in (one, other))
    return 2 * len(first & second) < min(len(first), len(second)) and one.answer.lower() not in other.text.lower()


def _passage(chat: Chat, at: int) -> str:
    return "\n".join(str(one.line) for one in chat[max(at - 1, 0) : at + 1])


def as_typed(question: str, rng: random.Random) -> str:
    if rng.random() < 0.4:
        return question.replace("hat is ", "hats ").replace("'", "").rstrip("?")
    return question


def _notes(chat: Chat, rng: random.Random) -> Iterator[Pair]:
    lessons = [lesson for step in chat for lesson in step.lessons]
    said = datetime(2021, 1, 1) + timedelta(rng.randrange(2200))
    day = f"{said.day} {said:%B %Y}"
    for lesson in lessons:
        first, second = lesson.questions
        text = lesson.text
        if lesson.answer in ("today", "yesterday"):
            undated = text.replace(f" {lesson.answer}", "")
            yield Pair(first, f"{undated} (said on {day})", True, day)
        # The plain question is easy, and teaches mostly where a span ends.
        elif rng.random() < 0.4:
            yield Pair(first, f"{text} (said on {day})" if rng.random() < 0.1 else text, True, lesson.answer)
        yield Pair(second, text, True)
        yield Pair(lesson.near_miss, text, False)
        others = [other for other in lessons if other.answer.lower() not in text.lower()]
        # A correction answers the question of the note that it corrects.
        others = [other for other in others if not set(other.questions) & set(lesson.questions)]
        if others and rng.random() < 0.4:
            yield Pair(rng.choice(others).questions[0], text, False)
        if others and rng.random() < 0.1:
            both = " ".join(rng.sample([text, rng.choice(others).text], 2))
            yield Pair(lesson.near_miss, both, False) if rng.random() < 0.7 else Pair(first, both, True, lesson.answer)


def _passages(chat: Chat, rng: random.Random) -> Iterator[Pair]:
    for at, step in enumerate(chat):
        text = _passage(chat, at)
        yield from (Pair(question, text, False) for question in step.unanswered)
        plain = [lesson for lesson in step.lessons if lesson.answer.lower() in step.line.text.lower()]
        if plain and rng.random() < 0.35:
            lesson = rng.choice(plain)
            second = rng.random() < 0.5
            yield Pair(lesson.questions[second], text, True, "" if second else lesson.answer)
            yield Pair(rng.choice(plain).near_miss, text, False)
