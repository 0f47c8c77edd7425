"""From an episode to its notes: written, checked against their source, dated and given their quotes."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence

from hybridmem.host.progress import Progress
from hybridmem.notes import dates, scribe
from hybridmem.notes.models import NoteModels
from hybridmem.notes.scribe import Draft, Excerpt, Line
from hybridmem.notes.small import SmallScribe
from hybridmem.records import DOCUMENT, TELLERS, Episode, Note
from hybridmem.store import passages, terms
from hybridmem.store.passages import Passage

REMEMBERED = "remember"
"""The source of an episode that is one fact, which someone asked to have kept."""
_SPEAKERS = {"user": scribe.USER, "assistant": scribe.ASSISTANT, DOCUMENT: scribe.TEXT}
_CHECKED_AT_ONCE = 64


def write(episode: Episode, number: int, models: NoteModels, progress: Progress) -> list[Note]:
    """They depend on this episode alone. Its `number` in the archive only keeps their ids apart from any others."""
    cut = [] if episode.code else passages.cut(episode)
    lines = [Line(passage.speaker or _SPEAKERS.get(passage.role, scribe.ASSISTANT), passage.text) for passage in cut]
    told = [(passage, scribe.excerpt(lines, at)) for at, passage in enumerate(cut) if passage.role in TELLERS]
    kept = list(_checked(_drafts(told, models, progress), models, progress))
    if told and isinstance(models.scribe, SmallScribe):
        # Earlier small talk can make so small a scribe pass over a fact, which it notes when shown the line alone.
        noted = {passage for _, passage, _ in kept}
        again = [(one, source) for one, source in told if one.role == "user" and len(source) > 1 and one not in noted]
        kept += _checked(_drafts(again, models, progress, alone=True), models, progress)
        kept.sort(key=lambda one: (one[1].turn, one[1].start))
    if episode.source == REMEMBERED and not kept:
        kept = [(Draft("fact", " ".join(passage.text.split())), passage, 1.0) for passage, _ in told]
    notes = (_note(episode, number, *one) for one in kept)
    return list({note.id: note for note in notes}.values())


def _drafts(
    told: Sequence[tuple[Passage, Excerpt]], models: NoteModels, progress: Progress, alone: bool = False
) -> list[tuple[Draft, Passage, Excerpt]]:
    written = models.scribe.write([source[-1:] if alone else source for _, source in told], progress) if told else []
    return [(draft, *place) for place, own in zip(told, written, strict=True) for draft in own]


def _checked(
    drafts: Sequence[tuple[Draft, Passage, Excerpt]], models: NoteModels, progress: Progress
) -> Iterator[tuple[Draft, Passage, float]]:
    drafts = [(draft, passage, source) for draft, passage, source in drafts if is_copied(draft.text, source)]
    for first in range(0, len(drafts), _CHECKED_AT_ONCE):
        progress("Checking notes", first, len(drafts))
        batch = drafts[first : first + _CHECKED_AT_ONCE]
        scores = models.judge.supports([(draft.text, source) for draft, _, source in batch])
        for (draft, passage, _), score in zip(batch, scores, strict=True):
            if score >= models.config.min_support:
                yield draft, passage, round(0.5 + math.tanh(score / 2) / 2, 3)


def is_copied(note: str, source: Excerpt) -> bool:
    """Whether its names and numbers are spelled as in the source. A judge reads past one wrong letter or digit."""
    said = " ".join(terms.words(" ".join(map(str, source))))
    _, *rest = dates.without_times(note).split() or [""]
    values = [word.partition("'")[0] for word in rest if word[0].isupper() or any(map(str.isdigit, word))]
    numbers = set(terms.numbers(said))
    return all(
        set(terms.numbers(word)) <= numbers if terms.numbers(word) else _is_spelled(word, said)
        for value in values
        for word in terms.words(value)
        if word != "i"
    )


def _is_spelled(word: str, said: str) -> bool:
    """A name may stand for its abbreviation, as Tuesday does for "tues". Any text has any one letter in some word."""
    return (len(word) > 1 and word in said) or any(f" {word[:size]} " in f" {said} " for size in (3, 4, 5))


def _note(episode: Episode, number: int, draft: Draft, passage: Passage, support: float) -> Note:
    start, end = _quote(draft.text, passage.text)
    said, quote = episode.local_time(passage.turn), passage.text[start:end].strip()
    text, *questions = (dates.resolve(one, said) for one in (draft.text, *draft.questions))
    name = hashlib.sha256(json.dumps([number, text, quote]).encode()).hexdigest()[:11]
    place = {
        "speaker": passage.speaker,
        "turn": passage.turn,
        "start": passage.start + passage.text.index(quote, start),
    }
    date = episode.time(passage.turn)
    return Note(f"n{name}", text, quote, episode.id, date, True, draft.kind, tuple(questions), support=support, **place)  # type: ignore[arg-type]


def _quote(note: str, text: str) -> passages.Span:
    """The shortest run of sentences that has all the longer words that the note took from the passage."""
    spans = passages.sentences(text)
    wanted = {word for word in terms.words(note) if len(word) > 3 or not word.isalpha()} or set(terms.words(note))
    has = [wanted & set(terms.words(text[start:end])) for start, end in spans]
    if not (taken := set[str]().union(*has)):
        return 0, len(text)
    runs = [(first, last) for last in range(len(spans)) for first in range(last + 1)]
    whole = [(first, last) for first, last in runs if set[str]().union(*has[first : last + 1]) == taken]
    first, last = min(whole, key=lambda run: run[1] - run[0])
    return spans[first][0], spans[last][1]
