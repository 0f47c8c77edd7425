"""Dates as people spell them. Where day and month could be swapped, that is said."""

import re
from datetime import datetime

from hybridmem.readers.reading import label, moment


def parse(text: str, name: str) -> tuple[datetime | None, list[str]]:
    """Give the time in the zone that it was written in, or else a warning that says why there is none."""
    time = moment(int(text) if text.isdecimal() and len(text) in (10, 13) else text)
    if time:
        return time, []
    readings = _readings(text[:80])
    if len(readings) == 1:
        return readings.pop(), []
    reason = "could have the day or the month first" if readings else "is not a whole date"
    return None, [f"{name}: {label(text)!r} {reason}, so it was not used. Write it as in 2024-12-31."]


def _readings(text: str) -> set[datetime]:
    from dateutil import parser

    def spelled(default: datetime, day_first: bool) -> datetime:
        # A zone's abbreviation is ambiguous, so only a number counts.
        return parser.parse(text, default=default, dayfirst=day_first, tzinfos=lambda _, seconds: seconds)

    # dateutil follows POSIX, to which GMT+1 is an hour behind.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", text)
    orders = [False] if re.match(r"\s*\d{4}\D", text) else [False, True]
    try:
        # A part that is missing is taken from the default, so two defaults give it away.
        early = {spelled(datetime(2000, 1, 1), order) for order in orders}
        late = {spelled(datetime(2004, 3, 3), order) for order in orders}
    except (ValueError, ArithmeticError):
        return set()
    return early if early == late else set()
