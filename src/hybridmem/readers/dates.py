"""Times as services and people write them. Where day and month could be swapped, that is said."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

from hybridmem.errors import InputError
from hybridmem.records import timestamp

# No chat was held after the year 5000, so a larger number counts milliseconds.
_MAX_SECONDS = 1e11
_UNIX_TIME = re.compile(r"\d{10}(?:\d{3})?|\d{9,10}\.\d+")


def moment(value: Any) -> datetime | None:
    """Parse ISO 8601 or Unix time. One that makes no sense is as good as none."""
    time = None
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, str | date):
            time = datetime.fromisoformat(str(value).strip())
        elif isinstance(value, int | float) and value > 1:
            time = datetime.fromtimestamp(value / 1000 if value > _MAX_SECONDS else value, UTC)
        # At the ends of the calendar, a time may have no place in UTC.
        return time if time and timestamp(time) else None
    return None


def when(value: Any) -> str | None:
    """Give a time as it is stored, in UTC."""
    time = moment(value)
    return timestamp(time) if time else None


def parse(text: str, name: str, warnings: list[str]) -> datetime | None:
    """Parse a time however it is spelled, in the zone that it was written in. `warnings` hears why there is none."""
    time = moment(float(text) if _UNIX_TIME.fullmatch(text) else text)
    readings = {time} if time or not text.strip() else set(map(moment, _spellings(text[:80])))
    if len(readings) == 1:
        return readings.pop()
    reason = "could have the day or the month first" if readings else "is not a whole date"
    warnings.append(f"{name}: {text[:80]!r} {reason}, so it was not used. Write it as in 2024-12-31.")
    return None


def require(value: Any, where: str, field: str = "time") -> datetime:
    """Parse the time of a message that cannot do without one."""
    time = parse(str(value), where, [])
    if time is None:
        raise InputError(f"{where}: its {field} {str(value)[:80]!r} is unclear. Export it again, as JSON.")
    return time


def _spellings(text: str) -> set[datetime]:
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
