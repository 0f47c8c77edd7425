"""Answers "when did" from the day on which something was said."""

import re
from datetime import datetime

from hybridmem.records import Fact

_ASKS = re.compile(r"\bwhen (?:did|was|were|has|have|had)\b", re.IGNORECASE)
_ASKS_AHEAD = re.compile(r"\bwhen (?:is|are|am|will|do|does)\b", re.IGNORECASE)
_DATED = re.compile(r"\b(?:\d{4}|(?:Janu|Febru)ary|March|April|May|June|July|August|(?:Septem|Octo|Novem|Decem)ber)\b")
_RELATIVE = re.compile(
    r"\b(?:yesterday|today|tomorrow|(?:a few|a couple of|\w+) \w+ ago"
    r"|(?:last|next|this) (?:\w+day|night|week(?:end)?|month|year|spring|summer|autumn|fall|winter))\b",
    re.IGNORECASE,
)
_ANCHOR = re.compile(r" \((\d{1,2} [A-Z][a-z]+ \d{4})\)$| \(\d[\w ]{0,17}$")


def day(said: str) -> str:
    return f"{(date := datetime.fromisoformat(said)).day} {date:%B %Y}"


def anchored(fact: Fact) -> str:
    """With the day on which it was said, if it has a "yesterday" that would otherwise go stale."""
    floats = fact.dated and _RELATIVE.search(fact.text) and not _DATED.search(fact.text)
    return f"{fact.text} ({day(fact.date)})" if floats else fact.text


def split_anchor(text: str) -> tuple[str, str]:
    """The statement and its day. A day that was cut short is dropped."""
    return (text[: found.start()], found[1] or "") if (found := _ANCHOR.search(text)) else (text, "")


def asks_when(question: str, statement: str) -> bool:
    """Whether the question asks when something happened or will, and the statement gives no date of its own."""
    asks = _ASKS.search(question) or (_ASKS_AHEAD.search(question) and _RELATIVE.search(statement))
    return bool(asks) and not _DATED.search(statement)


def when(question: str, statement: str, said: str) -> str | None:
    """`said` is a `day`."""
    if not asks_when(question, statement):
        return None
    if relative := _RELATIVE.search(statement):
        return f"{relative[0][0].upper()}{relative[0][1:]}, as of {said}."
    return f"It came up on {said}."
