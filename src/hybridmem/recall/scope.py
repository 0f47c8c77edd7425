"""The days, the sources and the speakers that a question names."""

import calendar
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise
from pathlib import PurePath

from hybridmem.records import DOCUMENT, Note
from hybridmem.store import cutting, terms

Period = tuple[date, date]
"""Its first day, and the day after its last."""

_MONTHS = {name.lower(): at % 13 for at, name in enumerate([*calendar.month_name, *calendar.month_abbr]) if name}
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_TIME = re.compile(
    rf"""\b(?:(?P<lead>in|during|last|this|before|until|by|after|since)\s+(?:the\s+)?)?(?:
    (?P<iso>\d{{4}}-\d\d-\d\d)
    | (?:(?P<day>{_DAY})\s+(?:of\s+)?)?(?P<month>{"|".join(_MONTHS)})\b
      (?:\s+(?P<then>{_DAY})\b)?(?:,?\s+(?P<year>\d{{4}}))?
    | (?P<only_year>(?:19|20)\d\d)
    | (?P<yesterday>yesterday)
    | last\s+(?P<unit>week|month|year)
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_OPEN = ("before", "until", "by", "after", "since")
_YEARS_BACK = 20


@dataclass(frozen=True)
class Scope:
    periods: tuple[Period, ...] = ()
    sources: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.periods or self.sources)

    def holds(self, note: Note) -> bool:
        """Tell whether a note is of a named source, and was said in a named period or speaks of one."""
        if self.sources and note.source not in self.sources:
            return False
        # A file that bears no date may speak of any time.
        if not self.periods or (note.role == DOCUMENT and not note.local):
            return True
        said = datetime.fromisoformat(note.local or note.date).date()
        own = [(said, said + timedelta(1)), *periods(f"{note.before}\n{note.text}", said, mentioned=True)]
        return any(first < end and start < last for first, last in self.periods for start, end in own)


def asked_periods(message: str, today: date) -> list[Period]:
    """Only the sentences that ask count, or else the last, since a message may open with "Today is 1 June"."""
    if not periods(message, today):
        return []
    sentences = [message[start:stop].strip() for start, stop in cutting.sentences(message)]
    asking = [sentence for sentence in sentences if sentence.endswith("?")] or sentences[-1:]
    return periods(" ".join(asking), today)


def periods(text: str, today: date, mentioned: bool = False) -> list[Period]:
    """Find the periods that a question asks about, or with `mentioned`, all that a text speaks of."""
    found: list[Period] = []
    for match in _TIME.finditer(text):
        lead = (match["lead"] or "").lower()
        is_bare = match["only_year"] or (match["month"] and not (match["day"] or match["then"] or match["year"]))
        # April may be a person, and "since April" leaves the time open.
        if not mentioned and (lead in _OPEN or (is_bare and not lead and not found)):
            continue
        with suppress(ValueError, OverflowError):
            found += _periods_of(match, today)
    return found


def sources(question: str, notes: Iterable[Note]) -> frozenset[str]:
    """Find the files that a question names best: by the file's name, or by a numbered part of its title."""
    asked = set(terms.indexed(question)) | _numbered(question)
    counts = {}
    for source, title in {(note.source, note.title) for note in notes if note.role == DOCUMENT}:
        path = PurePath(source)
        names = set(terms.indexed(path.name)) - set(terms.words(path.name)) | _numbered(title)
        if not (path.stem.isalpha() or path.stem.isdecimal()):
            names.add(path.stem.casefold())
        counts[source] = len(names & asked)
    best = max(counts.values(), default=0)
    return frozenset(source for source, count in counts.items() if count and count == best)


def speakers(question: str, notes: Iterable[Note]) -> tuple[set[str], str]:
    """Find the speakers of these notes that a question names. Also give the question without their names."""
    named = set()
    for name in sorted({note.speaker for note in notes if note.speaker}):
        question, count = re.subn(rf"\b{re.escape(name)}\b(?:['\u2019]s)?", "", question, flags=re.IGNORECASE)
        if count:
            named.add(name)
    return named, question


def _numbered(text: str) -> set[str]:
    """Give each word that a number follows, as in "episode 3"."""
    return {f"{word} {number.lstrip('0')}" for word, number in pairwise(terms.words(text)) if number.isdecimal()}


def _periods_of(match: re.Match[str], today: date) -> list[Period]:
    if match["iso"] or match["yesterday"]:
        day = date.fromisoformat(match["iso"]) if match["iso"] else today - timedelta(1)
        return [(day, day + timedelta(1))]
    if match["only_year"]:
        year = int(match["only_year"])
        return [(date(year, 1, 1), date(year + 1, 1, 1))]
    if match["unit"]:
        # People mean both the last calendar week and the last seven days.
        starts = {
            "week": today - timedelta(today.weekday() + 7),
            "month": (today.replace(day=1) - timedelta(1)).replace(day=1),
            "year": date(today.year - 1, 1, 1),
        }
        return [(starts[match["unit"].lower()], today + timedelta(1))]
    # With no year, it is that day or month of any year.
    years = [int(match["year"])] if match["year"] else range(today.year - _YEARS_BACK, today.year + 2)
    number = match["day"] or match["then"]
    found = []
    for year in years:
        month = _MONTHS[match["month"].lower()]
        _, days = calendar.monthrange(year, month)
        first = date(year, month, min(int(terms.numbers(number)[0]), days) if number else 1)
        found.append((first, first + timedelta(1 if number else days)))
    return found
