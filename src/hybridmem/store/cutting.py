"""Cuts an episode into notes by its layout, with no model, and takes notes out of an episode again."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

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
    notes = []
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


def without(episode: Episode, kept: Sequence[Note], lost: Sequence[Note]) -> tuple[Episode, list[tuple[int, int]]]:
    """Take the `lost` notes out of an episode. Give the rest, and the turn and start that each `kept` note has in it.

    Nothing in the rest tells what was taken out, and it has a new id. A turn that loses all its notes goes.
    """
    spans = defaultdict(list)
    for note in lost:
        spans[note.turn].append((note.start, note.end))
    kept_turns = []
    turns: list[Turn] = []
    positions = []
    for number, notes in groupby(kept, attrgetter("turn")):
        text, starts = _remove(episode.turns[number].content, spans[number], [note.start for note in notes])
        positions += [(len(turns), start) for start in starts]
        turns.append(Turn(episode.turns[number].role, text))
        kept_turns.append(number)
    times = tuple(episode.times[number] for number in kept_turns if episode.times)
    offsets = tuple(episode.offsets[number] for number in kept_turns if episode.offsets)
    date = episode.date if 0 in kept_turns else next(filter(None, times), episode.date)
    rest = replace(episode, id=new_episode_id(), turns=tuple(turns), date=date, times=times, offsets=offsets)
    return rest, positions


def disturbed(
    episode: Episode, rest: Episode, kept: Sequence[Note], lost: Sequence[Note], positions: Sequence[tuple[int, int]]
) -> Iterator[tuple[int, int, int]]:
    """Give the turn, start and end of each span of what `without` left that may now be cut in another way."""
    if episode.code or speakers_of(episode) != speakers_of(rest):
        yield from ((number, 0, len(turn.content)) for number, turn in enumerate(rest.turns))
        return
    place = attrgetter("turn", "start")
    for turn, group in groupby(lost, attrgetter("turn")):
        cuts = list(group)
        before = bisect(kept, place(cuts[0]), key=place) - 1
        after = bisect(kept, place(cuts[-1]), key=place)
        has_before = before >= 0 and kept[before].turn == turn
        has_after = after < len(kept) and kept[after].turn == turn
        first = before if has_before else before + 1
        if first == len(kept) or kept[first].turn != turn:
            continue
        number = positions[first][0]
        text = rest.turns[number].content
        opening = _BREAK_BEFORE.search(text, 0, positions[before][1]) if has_before else None
        closing = _BREAK.search(text, positions[after][1]) if has_after else None
        yield number, opening.end() if opening else 0, closing.start() if closing else len(text)


def _remove(text: str, spans: Sequence[Span], starts: Sequence[int]) -> tuple[str, list[int]]:
    """Remove the spans, and give the new value of each of `starts`. The widest break around a cut stays."""
    if not spans:
        return text, list(starts)
    parts: list[str] = []
    moved: list[int] = []
    gaps: list[str] = []
    size = 0
    position = 0
    for start, end in [*_widened(text, spans), (len(text), len(text))]:
        between = text[position:start]
        kept = between.strip()
        indent = len(between) - len(between.lstrip())
        gaps.append(between[:indent])
        if kept:
            gap = max(reversed(gaps), key=lambda gap: (gap.count("\n"), bool(gap))) if parts else ""
            while len(moved) < len(starts) and starts[len(moved)] < start:
                moved.append(starts[len(moved)] - position - indent + size + len(gap))
            parts += [gap, kept]
            size += len(gap) + len(kept)
            gaps = [between[indent + len(kept) :]]
        position = end
    return "".join(parts), moved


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
