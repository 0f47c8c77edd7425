"""Cuts text into statements, and into passages for the archive."""

import re
from collections.abc import Iterator, Sequence

from hybridmem import texts
from hybridmem.english import words

MAX_CHARACTERS = 240
_JOINED_CHARACTERS = 160
_PASSAGE_CHARACTERS = 360
_TERSE_WORDS = 8

# A single line break ends a sentence only where it cannot be the wrapping of a paragraph.
_BREAK = re.compile(
    r"""[.!?\u2026]["'\u201d\u2019)\]]{0,3}\s+ | [\u3002\uff01\uff1f]+"""
    r"""| \n[ \t]*\n | \n(?=[ \t]*(?:(?:[-*#|\u2022]|\d+[.)])\s|```))""",
    re.VERBOSE,
)
# A transcript's line begins with who speaks.
_SPEAKER = re.compile(r"^(?:\*\*)?([A-Z][\w.'-]{0,20}(?: [A-Z][\w.'-]{0,20}){0,2}):(?:\*\*)? +(?=\S)", re.MULTILINE)
_LABELS = ("update", "note", "correction", "reminder", "ps", "fyi", "btw", "edit", "also", "actually")
_SHORT_LINE = re.compile(r"^.{1,55}\n(?=[ \t]*[A-Z])", re.MULTILINE)
_ABBREVIATION = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|vs|e\.g|i\.e|approx)\.\s+$")
_INITIAL = re.compile(r"\b[A-Z]\.\s+$")
_BULLET = re.compile(r"(?:[-*|\u2022]|#+|\d+[.)])\s+")
_OPENING = re.compile(r"[\w' ]{1,30}[,:]\s+(?:and\s+)?(?=(?:I|my|we|our|the)\b)", re.IGNORECASE)
_PRONOUN = re.compile(r"(?:i|my|we|our|the)\b")
_REFERS_BACK = re.compile(r"(?:He|She|His|Her|Its|They|Their|It(?: is|'s) (?:called|named))\b")
_QUESTION = re.compile(
    r"""[?\uff1f]["'\u201d)!]*$ | ^(?:what|who|where|which|when|why|how)(?:'s|\s(?:is|are|was|do|does|did))\b"""
    r"""| ^(?:please\s)?(?:tell|remind)\sme\b""",
    re.VERBOSE | re.IGNORECASE,
)
_REQUEST = re.compile(r"(?:please )?(?:give|name|list|say|show|what|who|where|which|when|how)\b", re.IGNORECASE)
_TELLS = re.compile(r"^(?:I|My|We|Our)\b.*,|\b(?:that|because|since|mention|you know) (?:I|my|we|our)\b")


def statements(text: str) -> Iterator[tuple[int, int, str]]:
    """Where each starts and ends, and how it reads alone, which is with its speaker. Questions state nothing."""
    for start, end, label, skip in _spoken(text):
        start += skip + _opening(text[start + skip : end])
        said = " ".join(text[start:end].split())
        if words.key(said) and not only_asks(said):
            yield start, end, label + (said[0].upper() + said[1:] if _PRONOUN.match(said) else said)


def split_speaker(text: str) -> tuple[str, str]:
    match = _SPEAKER.match(text)
    return (match[1], text[match.end() :]) if match and words.key(match[1]) not in _LABELS else ("", text)


def join(said: Sequence[str]) -> str:
    """A passage's statements, with their speaker named once."""
    return " ".join([*said[:1], *(split_speaker(text)[1] for text in said[1:])])


def _spoken(text: str) -> Iterator[tuple[int, int, str, int]]:
    """Each span, with the label of its line's speaker and how much of the span that label takes up."""
    label, last = "", 0
    for start, end in _spans(text):
        skip = 0
        if not last or "\n" in text[last:start]:
            speaker, rest = split_speaker(text[start:end])
            label, skip = speaker and f"{speaker}: ", end - start - len(rest)
        yield start, end, label, skip
        last = end


def asked(text: str) -> str:
    """The question or request that it ends with, if any."""
    last = next((text[start:end] for start, end in reversed(_spans(text))), "")
    return last if _QUESTION.search(last) or _REQUEST.match(last) else ""


def is_prose(statement: str) -> bool:
    """Not a table's row, code or a link, which surprise a model more than any sentence."""
    return not re.search(r"```|://|[|{}]|\]\(|<!--|\w\(|--\w", statement)


def is_narrative(statement: str) -> bool:
    """What a named speaker said, or a long sentence about the world. An answer is a part of it, not all of it."""
    personal = re.search(r"\b(?:I|me|[Mm]y|[Ww]e|[Oo]ur)\b", statement)
    return bool(split_speaker(statement)[0]) or (len(words.content(statement)) > _TERSE_WORDS and not personal)


def is_courtesy(statement: str) -> bool:
    """Greetings surprise a model, since nothing comes before them. A capital makes "Hope" a name."""
    statement = split_speaker(statement)[1]
    return set(words.content(statement[:1].lower() + statement[1:])) <= set(texts.load("changes")["courtesies"].split())


def passages(text: str) -> list[str]:
    """Runs of whole statements, which together hold all of the text. A speaker or an item of a list starts one."""
    runs: list[tuple[str, int, int]] = []
    for start, end, label, skip in _spoken(text):
        fits = runs and runs[-1][0] == label and end - runs[-1][1] <= _PASSAGE_CHARACTERS
        if fits and not (skip or _BULLET.match(text, start)):
            runs[-1] = (*runs[-1][:2], end)
        else:
            runs.append((label, start + skip, end))
    return [label + text[start:end].strip() for label, start, end in runs]


def _opening(sentence: str) -> int:
    """The length of a bullet, or of an opening that says nothing, such as "Oh, and"."""
    length = 0
    while match := _BULLET.match(sentence, length) or _OPENING.match(sentence, length):
        if match.re is _OPENING and words.content(match[0]):
            break
        length = match.end()
    return length


def only_asks(text: str) -> bool:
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
    cuts |= {match.start() for match in _SPEAKER.finditer(text)}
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
