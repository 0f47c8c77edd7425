"""Works out what "yesterday" or "last month" meant, since a small reader gets that arithmetic wrong."""

import calendar
import re
from contextlib import suppress
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta

_WEEKDAYS = [name.lower() for name in calendar.day_name]
_DAYS_AWAY = {"yesterday": -1, "last night": -1, "today": 0, "this morning": 0, "tonight": 0, "tomorrow": 1}
_COUNTS = ["a", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_RELATIVE = re.compile(
    rf"""\b(?:(?<!before\s)(?<!after\s)(?P<near>{"|".join(map(re.escape, _DAYS_AWAY))})
    | (?<!the\s)(?<!my\s)(?P<side>last|next)\s(?P<unit>weekend|week|month|year|{"|".join(_WEEKDAYS)})
    | (?<![\w.,-])(?P<count>\d+|{"|".join(_COUNTS)})\s(?P<units>day|week|month|year)s?\sago
    )\b(?!['\u2019])""",
    re.IGNORECASE | re.VERBOSE,
)


def dated(text: str, said: date) -> str:
    """Follow each relative time with its date in brackets, as in "yesterday (3 March 2021)"."""

    def with_date(match: re.Match[str]) -> str:
        with suppress(ValueError, OverflowError, KeyError):
            return f"{match[0]} ({_meaning(match, said)})"
        return match[0]

    return _RELATIVE.sub(with_date, text)


def lacks_a_date(answer: str) -> bool:
    """Tell whether an answer names a weekday and no date. Which Friday it was depends on when that was said."""
    words = re.findall(r"\w+", answer.lower())
    return any(word in _WEEKDAYS for word in words) and not any(map(str.isdecimal, words))


def written(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _meaning(match: re.Match[str], said: date) -> str:
    if match["near"]:
        return written(said + timedelta(_DAYS_AWAY[match["near"].lower()]))
    if match["count"]:
        count = match["count"].lower()
        unit = match["units"].lower()
        steps = -(int(count) if count.isdecimal() else _COUNTS.index(count) + 1)
    else:
        unit = match["unit"].lower()
        steps = -1 if match["side"].lower() == "last" else 1
        # People differ on which day "next Friday" is, so it is not named.
        if unit not in ("month", "year"):
            return f"the {match['unit']} {'before' if steps < 0 else 'after'} {written(said)}"
    then = said + relativedelta(**{f"{unit}s": steps})
    return {"day": written(then), "week": f"about {written(then)}", "month": f"{then:%B %Y}"}.get(unit, str(then.year))
