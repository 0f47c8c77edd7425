"""Cuts an episode into notes by its layout, with no model, and takes notes out of an episode again."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import regex

from hybridmem.records import TELLERS, Episode, Note, Turn, new_episode_id
from hybridmem.store import definitions
from hybridmem.wrapping import unwrap

Span = tuple[int, int]

LONGEST = 450
"""The most characters in a note of prose."""

# A bullet or a number, and then a speaker or a field's name: "- **Ada:** ".
_LEAD = re.compile(
    r"[ \t]*(?P<bullet>(?:[-*+>\u2022]|#{1,6}|\d{1,3}[.)]) +)?"
    r"(?P<lead>\**(?P<label>[^\W\d_][\w.'-]{0,24}(?: [\w.'-]{1,24}){0,2}):\** +)?"
)
_LINE = re.compile(r"\S.*")
_LINE_END = re.compile(r"[ \t]*(?:\n|\Z)")
# No note runs over such a line break, whatever is taken out on either side of the lines that it parts.
_BREAK = regex.compile(r"(?<=[.!?\n])\n|\n(?=[-*+] )")
_BREAK_BEFORE = regex.compile(_BREAK.pattern, regex.REVERSE)
_RULE = re.compile(r"[-|:=*_`~ ]{3,}")
_ONE_SENTENCE = re.compile(r"\w[\w ,']*[.!?]?")


def cut(episode: Episode) -> list[Note]:
    """Cut an episode into its sentences and lines, or source code into its definitions. The notes have no ids yet."""
    notes: list[Note] = []
    for number, turn in enumerate(episode.turns):
        notes += cut_span(episode, number, 0, len(turn.content))
    return notes


def cut_span(episode: Episode, turn: int, first: int, last: int) -> Iterator[Note]:
    """Cut the characters of one turn from `first` up to `last`."""
    role = episode.turns[turn].role
    text = episode.turns[turn].content[first:last]
    if episode.code:
        kind = "code"
        pieces = [(start, end, "", name) for start, end, name in definitions.find(text)]
    else:
        kind = "fact" if role in TELLERS else "reply"
        pieces = list(_prose(text, speakers_of(episode)))
    local = episode.local_time(turn)
    shared: dict[str, Any] = {"episode": episode.id, "source": episode.source, "title": episode.title, "turn": turn}
    shared |= {"role": role, "kind": kind, "date": episode.time(turn), "local": local and local.isoformat()}
    for start, end, speaker, name in pieces:
        yield Note("", text[start:end], text[start:end], start=first + start, speaker=speaker, name=name, **shared)


def speakers_of(episode: Episode) -> set[str]:
    """Find who speaks in a transcript. A heading such as "Note:" looks like a speaker, but people take turns."""
    if not episode.is_document or episode.code:
        return set()
    counts = Counter[str]()
    for line in episode.turns[0].content.split("\n"):
        lead = _LEAD.match(line) if ":" in line else None
        if lead and lead["label"] and not lead["bullet"]:
            counts[lead["label"]] += 1
    regulars = {label for label, count in counts.items() if count > 1}
    return {*episode.speakers, *(regulars if len(regulars) > 1 else ())}


def body(note: Note) -> str:
    """Give a note's words without the label of its line, as in "Password: "."""
    lead = _LEAD.match(note.text) if note.name and note.kind != "code" else None
    return note.text[lead.end() :] if lead and lead["label"] == note.name else note.text


def sentences(text: str) -> list[Span]:
    """Find the sentences of a text. One that is longer than a note may be is cut at a space."""
    # Most turns are plainly one sentence. The GPU check's are, since its image lacks the library.
    if len(text) <= LONGEST and _ONE_SENTENCE.fullmatch(text):
        return [(0, len(text))]
    from sentencex import get_sentence_boundaries

    # People type without capitals, and the library takes a small letter for the same sentence going on.
    cased = re.sub(r"(?<=[.!?] )[a-z]", lambda letter: letter[0].upper(), text)
    # It knows "Mr." and "Mrs.", but not these.
    cased = re.sub(r"\bM[sx]\.", "Mr.", cased)
    spans = []
    for sentence in get_sentence_boundaries("en", cased):
        start = sentence["start_index"]
        end = sentence["end_index"]
        while end - start > LONGEST:
            space = text.rfind(" ", start + LONGEST // 3, start + 2 * LONGEST // 3)
            stop = space + 1 if space > 0 else start + 2 * LONGEST // 3
            spans.append((start, stop))
            start = stop
        spans.append((start, end))
    return [(start, end) for start, end in spans if text[start:end].strip()]


def _prose(text: str, speakers: Collection[str]) -> Iterator[tuple[int, int, str, str]]:
    """Give the start, end, speaker and line label of each sentence. Bullets, speakers and rules are left out."""
    speaker = ""
    last_end = 0
    for line in _LINE.finditer(unwrap(text)):
        lead = _LEAD.match(line[0])
        if not lead or _RULE.fullmatch(line[0]):
            continue
        skipped = lead.end() if line[0][lead.end() :].strip() else 0
        label = (skipped and lead["label"]) or ""
        # A speaker's message may go on over several lines, up to a blank one.
        if label in speakers or text.count("\n", last_end, line.start()) > 1:
            speaker = label if label in speakers else ""
        field = "" if label in speakers else label
        words = line[0][skipped:]
        for number, (start, end) in enumerate(sentences(words) or [(0, len(words))]):
            sentence = words[start:end]
            start += skipped + len(sentence) - len(sentence.lstrip())
            end = start + len(sentence.strip())
            if field and number == 0:
                start = lead.start("lead")
            yield line.start() + start, line.start() + end, speaker, field
        last_end = line.end()


class Remnant(NamedTuple):
    """What is left of a turn when notes are taken out of its episode."""

    text: str
    runs: list[tuple[Sequence[Note], int]]
    """The notes that stay, in runs that each move by some number of characters."""
    disturbed: Span
    """The part of the text that may now be cut in another way."""


def without(episode: Episode, kept: Sequence[Note], lost: Sequence[Note]) -> tuple[Episode, list[Remnant]]:
    """Take the `lost` notes out of an episode. Give the rest, and how each of its turns came about.

    Nothing in the rest tells what was taken out, and it has a new id. A turn that loses all its notes goes.
    """
    spans = defaultdict(list)
    for note in lost:
        spans[note.turn].append((note.start, note.end))
    remnants = {}
    for number, notes in groupby(kept, attrgetter("turn")):
        remnants[number] = _remove(episode.turns[number].content, spans[number], list(notes))
    turns = tuple(Turn(episode.turns[number].role, remnant.text) for number, remnant in remnants.items())
    times = tuple(episode.times[number] for number in remnants if episode.times)
    offsets = tuple(episode.offsets[number] for number in remnants if episode.offsets)
    date = episode.date if 0 in remnants else next(filter(None, times), episode.date)
    rest = replace(episode, id=new_episode_id(), turns=turns, date=date, times=times, offsets=offsets)
    return rest, list(remnants.values())


def _remove(text: str, spans: Sequence[Span], notes: Sequence[Note]) -> Remnant:
    """Remove the spans from between a turn's `notes`. The widest gap around a cut stays."""
    if not spans:
        return Remnant(text, [(notes, 0)], (0, 0))
    rest = ""
    runs = []
    gaps: list[str] = []
    pieces: list[Span] = []
    starts = [note.start for note in notes]
    for (_, start), (end, _) in pairwise([(0, 0), *_widened(text, spans), (len(text), len(text))]):
        between = text[start:end]
        piece = between.strip()
        indent = len(between) - len(between.lstrip())
        gaps.append(between[:indent])
        if piece and rest:
            rest += max(reversed(gaps), key=lambda gap: (gap.count("\n"), bool(gap)))
        if piece:
            runs.append((notes[bisect_left(starts, start) : bisect_left(starts, end)], len(rest) - start - indent))
            gaps = [between[indent + len(piece) :]]
        pieces.append((len(rest), len(rest) + len(piece)))
        rest += piece
    opening = _BREAK_BEFORE.search(rest, 0, pieces[0][1])
    closing = _BREAK.search(rest, pieces[-1][0] + 1)
    return Remnant(rest, runs, (opening.end() if opening else 0, closing.start() if closing else len(rest)))


def _widened(text: str, spans: Sequence[Span]) -> list[Span]:
    """Join the spans that touch. A line that loses all its words loses its bullet and its speaker too."""
    joined: list[Span] = []
    for start, end in spans:
        if joined and not text[joined[-1][1] : start].strip(" \t"):
            start = joined.pop()[0]
        joined.append((start, end))
    widened = []
    for start, end in joined:
        if _LINE_END.match(text, end):
            line = text.rfind("\n", 0, start) + 1
            start = line if _LEAD.fullmatch(text, line, start) else start
        widened.append((start, end))
    return widened
