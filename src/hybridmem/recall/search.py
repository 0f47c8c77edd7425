"""The one search: a wide pool by meaning and by words, reranked, with the neighbours of the best hits."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from hybridmem.recall import fits, index, kinds, scope
from hybridmem.recall.models import NoteModels
from hybridmem.recall.scope import Scope
from hybridmem.recall.sources import Archive
from hybridmem.records import Note
from hybridmem.store import terms

# A hit lends each neighbour its log-odds, less this times the root of their distance.
_FADE = 2.0
_LENDERS = 4
# For each of the message's identifiers that a note has, since neither model sees one wrong digit.
_EXACT = 12.0
# People mostly tell of themselves, so a line loses this if the message names a speaker, and another said it.
_OTHER_SPEAKER = 2.0
_ALIKE = 4
# The log-odds of asking where a job stands. Any other question would get a wrong answer, so even odds will not do.
_RESUMES = 1.5
_QUERY_CHARACTERS = 400
# How many are reranked. Twice as many by meaning find a point or two more, and take twice the time.
_BY_MEANING = 16
_BY_WORDS = 8
# A note of fewer words is a reply, such as "yes", that means something else after each line. After a question,
# it may have one more.
_STANDS_ALONE = 3


@dataclass(frozen=True)
class Found:
    scores: dict[Note, float]
    """The log-odds that each note is what the message needs, best first."""
    least: float
    source: Archive
    intents: dict[str, float]
    has_many: bool = False
    """Whether the message may have several answers at once."""
    resumes: bool = False
    """Whether it asks where a job stands."""
    scope: Scope = field(default_factory=Scope)
    signals: dict[Note, dict[str, float]] = field(default_factory=dict)
    everything: Sequence[Note] = ()
    """All that the memory holds within the scope, if that was asked for and is only a few notes."""

    @property
    def relevant(self) -> list[Note]:
        """Those that bear on the message. If any is of a day or a source that it names, only those."""
        notes = [note for note, score in self.scores.items() if score >= self.least]
        return [note for note in notes if self.scope.holds(note)] or notes


def search(message: str, source: Archive, models: NoteModels, few: int = 0, itself: bool = False) -> Found:
    """Rank the notes that may bear on a message. For a reader, a memory of `few` notes is also given whole.

    A note with the message's very words comes first with `itself`. Otherwise it is left out, or a question that was
    asked before would answer itself.
    """
    text = _ends(message)
    (query,) = models.embed([text])
    fit = models.fits[fits.SEARCH]
    intents = models.heads.intents(text, query)
    if intent_of(intents) == kinds.OVERVIEW:
        return Found(dict.fromkeys(distinct(source.profile()), 0.0), 0.0, source, intents)

    periods = scope.asked_periods(text, date.today())
    cosines = source.cosines(query)
    by_meaning = source.nearest(cosines, periods)
    speakers, topic = scope.speakers(text, by_meaning[:_BY_MEANING])
    if speakers:
        # In a transcript, "Wow, Jon!" is close to every question about Jon.
        cosines = source.cosines(models.embed([topic])[0])
        by_meaning = source.nearest(cosines, periods)
    by_words = source.matching(text)
    named = Scope(tuple(periods), scope.sources(text, [*by_meaning, *by_words]))

    def best(notes: Iterable[Note]) -> list[Note]:
        others = [note for note in notes if itself or _plain(note.text) != _plain(message)]
        inside = [note for note in others if named.holds(note)]
        return list(dict.fromkeys(distinct(inside) + distinct(others)))

    pool = best(by_meaning)[:_BY_MEANING] + best(by_words)[:_BY_WORDS]
    pool = best(source.with_words(list(dict.fromkeys(pool))))
    texts = [index.in_context(note) for note in pool]
    signals = {}
    scores = {}
    for note, shown, reranker in zip(pool, texts, models.rerank(text, texts), strict=True):
        signals[note] = {"reranker": reranker, "cosine": cosines.get(note.number, 0.0)}
        exact = terms.matches(text, shown) + (_plain(note.text) == _plain(message))
        scores[note] = fit.score(signals[note]) + _EXACT * exact
    scores = _with_neighbours(scores, source)
    for note in scores:
        scores[note] -= _OTHER_SPEAKER * bool(speakers and note.speaker and note.speaker not in speakers)

    ranked = best(sorted(scores, key=lambda note: (scores[note], note.order), reverse=True))
    everything = best(source.with_words(by_meaning)) if len(cosines) <= few else []
    everything = [note for note in everything if named.holds(note)]
    widen = source.with_reply if few else lambda note: note
    scores = {widen(note): scores[note] for note in ranked}
    has_many = models.heads.kinds([text], query[None]) == [kinds.MANY]
    resumes = models.heads.odds(kinds.RESUMING, [text], query[None])[0] > _RESUMES
    everything = [widen(note) for note in everything]
    return Found(scores, fit.least, source, intents, has_many, resumes, named, signals, everything)


def sequels(note: Note, source: Archive, models: NoteModels) -> list[Note]:
    """Find the later note that is most like this one in meaning, and the one that is in words.

    News of a change, such as "Liis gave up the flowers", is often more like the old fact than like the question.
    """
    by_meaning = source.nearest(source.cosines(models.embed([note.text])[0]), [])
    found = []
    for ranked in (by_meaning, source.matching(note.text)):
        found += [other for other in ranked[:_ALIKE] if other.order > note.order][:1]
    return source.with_words(found)


def intent_of(intents: dict[str, float]) -> str:
    return max(intents, key=intents.__getitem__)


def distinct(notes: Sequence[Note]) -> list[Note]:
    """Keep one of what was said more than once: its latest telling, in the place of its first."""
    latest: dict[object, Note] = {}
    for note in notes:
        words = _plain(note.text)
        size = len(words.split())
        lead = note.before if size < _STANDS_ALONE + note.before.endswith("?") else ""
        key = (note.speaker, words, lead, note.corrects, note.name) if words else note.number
        if key not in latest or _recency(note) > _recency(latest[key]):
            latest[key] = note
    return list(latest.values())


def _recency(note: Note) -> tuple[object, ...]:
    """A server has stored the turns of a live conversation too, and the stored copy is the one with an id."""
    return note.date[:10], bool(note.id), note.order


def _with_neighbours(scores: dict[Note, float], source: Archive) -> dict[Note, float]:
    """An answer often stands a turn or two from the words that name its subject."""
    spread = dict(scores)
    for hit in sorted(scores, key=scores.__getitem__, reverse=True)[:_LENDERS]:
        for neighbour, distance in source.neighbours(hit):
            lent = min(scores[hit], 0.0) - _FADE * math.sqrt(distance)
            spread[neighbour] = float(np.logaddexp(spread.get(neighbour, -math.inf), lent))
    return spread


def _ends(message: str) -> str:
    """What a long message asks tends to stand at one of its ends."""
    if len(message) <= _QUERY_CHARACTERS:
        return message
    half = _QUERY_CHARACTERS // 2
    return f"{message[:half]} {message[-half:]}"


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!")
