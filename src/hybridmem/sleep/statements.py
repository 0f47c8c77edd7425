"""Cuts an episode into the statements that sleep may rehearse. The rules are for English."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from hybridmem.records import DOCUMENT, Episode
from hybridmem.sleep import words
from hybridmem.trace import Trace

MAX_CHARACTERS = 240
_JOINED_CHARACTERS = 160

# A single line break ends a sentence only where it cannot be the wrapping of a paragraph.
_BREAK = re.compile(
    r"""[.!?\u2026]["'\u201d\u2019)\]]{0,3}\s+ | [\u3002\uff01\uff1f]+"""
    r"""| \n[ \t]*\n | \n(?=[ \t]*(?:[-*#\u2022]|\d+[.)])\s)""",
    re.VERBOSE,
)
_SHORT_LINE = re.compile(r"^.{1,55}\n(?=[ \t]*[A-Z])", re.MULTILINE)
_ABBREVIATION = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|vs|e\.g|i\.e|approx)\.\s+$")
_INITIAL = re.compile(r"\b[A-Z]\.\s+$")
_BULLET = re.compile(r"(?:[-*\u2022]|#+|\d+[.)])\s+")
_OPENING = re.compile(r"[\w' ]{1,30}[,:]\s+(?:and\s+)?(?=(?:I|my|we|our|the)\b)", re.IGNORECASE)
_INTERJECTION = re.compile(r"[A-Za-z]+(?: [a-z]+)?[,!]")
_PRONOUN = re.compile(r"(?:i|my|we|our|the)\b")
_REFERS_BACK = re.compile(r"(?:He|She|His|Her|Its|They|Their|It(?: is|'s) (?:called|named))\b")
_QUESTION = re.compile(
    r"""[?\uff1f]["'\u201d)!]*$ | ^(?:what|who|where|which|when|why|how)(?:'s|\s(?:is|are|was|do|does|did))\b"""
    r"""| ^(?:please\s)?(?:tell|remind)\sme\b""",
    re.VERBOSE | re.IGNORECASE,
)
_TELLS = re.compile(r"^(?:I|My|We|Our)\b.*,|\b(?:that|because|since|mention|you know) (?:I|my|we|our)\b")


@dataclass(frozen=True)
class Statement:
    text: str
    surprise: Tensor
    """Of each of its tokens."""


def extract(episode: Episode, trace: Trace) -> list[Statement]:
    """What the user or the document said. The model's own replies and its instructions are never facts."""
    turns, ends = trace.places.unbind(1)
    weighted, statements = trace.weighted_surprise, []
    for index, turn in enumerate(episode.turns):
        if turn.role not in ("user", DOCUMENT):
            continue
        own = turns == index
        surprise, own_ends = weighted[own], ends[own]
        for start, end in _spans(turn.content):
            start += _opening(turn.content[start:end])
            text = " ".join(turn.content[start:end].split())
            # How a remark will open ("Haha,") is hard to predict, and says nothing.
            start = found.end() if (found := _INTERJECTION.match(turn.content, start, end)) else start
            first, last = torch.searchsorted(own_ends, torch.tensor([start, end]), right=True).tolist()
            if words.key(text) and not _only_asks(text):
                statements.append(
                    Statement(text[0].upper() + text[1:] if _PRONOUN.match(text) else text, surprise[first:last])
                )
    return statements


def _opening(sentence: str) -> int:
    """The length of a bullet, or of an opening that says nothing, such as "Oh, and"."""
    length = 0
    while match := _BULLET.match(sentence, length) or _OPENING.match(sentence, length):
        if match.re is _OPENING and words.content(match[0]):
            break
        length = match.end()
    return length


def _only_asks(text: str) -> bool:
    return bool(_QUESTION.search(text)) and not _TELLS.search(text)


def _spans(text: str) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for start, end in _sentences(text):
        # "His name is Otto" means nothing without the sentence before it.
        if spans and _REFERS_BACK.match(text, start) and end - spans[-1][0] <= _JOINED_CHARACTERS:
            start = spans.pop()[0]
        while end - start > MAX_CHARACTERS:
            low, high = start + MAX_CHARACTERS // 3, start + MAX_CHARACTERS
            cut = next((at + 1 for mark in ";,\n " if (at := text.rfind(mark, low, high)) > 0), high)
            spans.append((start, cut))
            start = cut
        spans.append((start, end))
    return spans


def _sentences(text: str) -> Iterator[tuple[int, int]]:
    cuts = {match.end() for match in _BREAK.finditer(text)} | {match.end() for match in _SHORT_LINE.finditer(text)}
    start = 0
    for cut in sorted(cuts | {len(text)}):
        before = text[max(start, cut - 16) : cut]
        if cut < len(text) and (_BULLET.fullmatch(before.lstrip()) or _runs_on(before, text[cut : cut + 16])):
            continue
        if sentence := text[start:cut].strip():
            first = text.index(sentence, start)
            yield first, first + len(sentence)
        start = cut


def _runs_on(before: str, after: str) -> bool:
    """Whether the full stop between these belongs to an abbreviation."""
    word = after.partition(" ")[0]
    if _INITIAL.search(before):
        return bool(words.content(word)) or word.endswith(".")
    return bool(_ABBREVIATION.search(before)) or (word[:1].islower() and before.rstrip()[-3:-2] == ".")
