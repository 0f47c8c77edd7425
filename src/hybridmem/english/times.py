"""Answers "when did" from the day on which something was said."""

import re
from datetime import datetime

_ASKS = re.compile(r"\bwhen (?:did|was|were|has|have|had)\b", re.IGNORECASE)
_DATED = re.compile(r"\b(?:\d{4}|(?:Janu|Febru)ary|March|April|May|June|July|August|(?:Septem|Octo|Novem|Decem)ber)\b")
_RELATIVE = re.compile(
    r"\b(?:yesterday|today|tomorrow|(?:a few|a couple of|\w+) \w+ ago"
    r"|(?:last|next|this) (?:\w+day|night|week(?:end)?|month|year|spring|summer|autumn|fall|winter))\b",
    re.IGNORECASE,
)


def when(question: str, statement: str, said: str) -> str | None:
    """None unless the question asks when something happened, and the statement gives no date of its own."""
    if not _ASKS.search(question) or _DATED.search(statement):
        return None
    day = f"{(date := datetime.fromisoformat(said)).day} {date:%B %Y}"
    if relative := _RELATIVE.search(statement):
        return f"{relative[0][0].upper()}{relative[0][1:]}, as of {day}."
    return f"It came up on {day}."
