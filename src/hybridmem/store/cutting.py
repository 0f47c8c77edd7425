"""Cuts an episode into notes by its layout, with no model, and takes notes out of an episode again."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import replace
from io import StringIO
from itertools import groupby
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


class Rest(NamedTuple):
    """What is left of an episode when notes are taken out of it."""

    episode: Episode
    places: list[tuple[int, int]]
    """The turn and the start that each note that stays now has."""
    seams: dict[int, list[int]]
    """Where something was taken out of each turn."""


def without(episode: Episode, notes: Sequence[Note], lost: Container[Note]) -> Rest:
    """Take the `lost` ones of its `notes` out of an episode. A turn that loses all its notes goes.

    Nothing in the rest tells what was taken out, and it has a new id.
    """
    turns: dict[int, Turn] = {}
    places = []
    seams = defaultdict(list)
    for number, group in groupby(notes, attrgetter("turn")):
        text = episode.turns[number].content
        rest = StringIO()
        gaps = []
        end = 0
        for note in group:
            gaps.append(text[end : note.start] if end else "\n" + text[: note.start])
            end = note.end
            if note in lost:
                seams[len(turns)].append(rest.tell())
                continue
            rest.write(_bridge(gaps) if rest.tell() else _bridge(gaps).lstrip())
            places.append((len(turns), rest.tell()))
            rest.write(note.text)
            gaps = []
        if rest.tell():
            turns[number] = Turn(episode.turns[number].role, rest.getvalue() + ("" if gaps else text[end:]))
        else:
            del seams[len(turns)]
    times = tuple(episode.times[number] for number in turns if episode.times)
    offsets = tuple(episode.offsets[number] for number in turns if episode.offsets)
    date = episode.date if 0 in turns else next(filter(None, times), episode.date)
    left = replace(episode, id=new_episode_id(), turns=tuple(turns.values()), date=date, times=times, offsets=offsets)
    return Rest(left, places, seams)


def _bridge(gaps: Sequence[str]) -> str:
    """Make one gap of those round some lost notes: the widest, with the bullet and speaker of the line that goes on."""
    if len(gaps) == 1:
        return gaps[0]
    breaks = [gap.rpartition("\n") for gap in gaps if "\n" in gap]
    if not breaks:
        return max(gaps, key=len)
    return max((above for above, _, _ in breaks), key=len) + "\n" + breaks[-1][2]


def disturbed(text: str, seams: Sequence[int]) -> Span:
    """Find the part of a turn that may be cut in another way, now that notes were taken out at these `seams`."""
    opening = _BREAK_BEFORE.search(text, 0, seams[0])
    closing = _BREAK.search(text, seams[-1] + 2)
    return opening.end() if opening else 0, closing.start() if closing else len(text)
