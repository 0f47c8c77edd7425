"""The text exports of WhatsApp and DiscordChatExporter. Their dates are in a locale that the file does not name."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from itertools import pairwise, zip_longest

from hybridmem.errors import InputError
from hybridmem.readers import days
from hybridmem.readers.reading import Reading, label
from hybridmem.records import Skipped

Stamp = re.Match[str]

_HALF = r"[ap]\.?\s?m\.?|vorm\.|nachm\.|[上下]午|午[前後]|오[전후]"
_AFTERNOON = re.compile("p|nachm|下午|午後|오후", re.IGNORECASE)
_STAMP = re.compile(
    r"^[\u200e\u200f]?(?P<ios>\[)?(?P<date>\d{1,4}[./-] ?\d{1,2}[./-] ?\d{1,4})\.?,?\s(?:[^\W\d]{1,3}\.?,? )??"
    rf"(?:(?P<before>{_HALF})\s?)?(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d))?"
    rf"(?:\s?(?P<after>{_HALF}))?(?(ios)\]|\s[-\u2013])[^\S\n]",
    re.MULTILINE | re.IGNORECASE,
)
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_SPEAKER = re.compile(r'([^:\n"\u201c]{1,60}):(?:\s|$)')
_LOG_LEVEL = re.compile(r"\W*(?:trace|debug|info|notice|warn|warning|error|fatal|critical)\b", re.IGNORECASE)
# iOS begins its own notices with a left-to-right mark. Android's have no mark, and stand in brackets or in English.
_NOTICE = re.compile(
    r"\u200e.*|<[^<>@/\n]+ [^<>@/\n]+>|null|.* \(file attached\)|(?:This message was|You) deleted(?: this message)?\.?"
    r"|(?:image|video|audio|sticker|GIF) omitted|Missed (?:voice|video) call"
)
_SUFFIX = re.compile(r"\u200e?<(?:This message was edited|attached: [^<>\n]*)>|\u200e(?:\w+ omitted|<[^<>\n]*>)$")

_DISCORD_HEADER = re.compile(r"={20,}+\s++Guild:.*+\s++Channel:(.*+)[^\0]{0,2000}?^={20,}+\s++", re.MULTILINE)
_DISCORD_EXTRAS = re.compile(r"^(?:\{(?:Attachments|Embed|Stickers|Reactions)\}\s*?$|={20,}+\s++Exported )", re.M)


def recognises(text: str) -> bool:
    """Tell a transcript from a diary or a program's log, by the people's names that mostly follow its times."""
    if not _STAMP.match(text):
        return bool(_DISCORD_HEADER.match(text))
    bodies = [text[stamp.end() : stamp.end() + 80] for stamp in _STAMP.finditer(text, 0, 1 << 16)]
    named = sum(bool(_SPEAKER.match(body)) for body in bodies)
    is_log = 2 * sum(bool(_LOG_LEVEL.match(body)) for body in bodies) > len(bodies)
    return not is_log and named > 0 and (2 * named >= len(bodies) or "end-to-end" in text[:400])


def read(text: str, name: str) -> Reading:
    header = _DISCORD_HEADER.match(text)
    if not header:
        return _read_messages(list(_STAMP.finditer(text)), _whatsapp_message, name, "")
    stamps = [stamp for stamp in _STAMP.finditer(text, header.end()) if stamp["ios"]]
    if not stamps or stamps[0].start() != header.end():
        raise InputError(f"{name}: it has no message with a date in digits. Export the channel as JSON.")
    return _read_messages(stamps, _discord_message, name, label(header[1].rpartition(" / ")[2]))


def _whatsapp_message(body: str) -> tuple[str, str] | None:
    speaker = _SPEAKER.match(body)
    if not speaker:
        return None
    first, _, rest = body[speaker.end() :].partition("\n")
    first = "" if _NOTICE.fullmatch(first.rstrip()) else first
    return speaker[1].lstrip("~\u202f "), _SUFFIX.sub("", f"{first}\n{rest}".strip())


def _discord_message(body: str) -> tuple[str, str]:
    speaker, _, message = body.partition("\n")
    return speaker.strip().removesuffix(" (pinned)"), _DISCORD_EXTRAS.split(message, maxsplit=1)[0]


def _read_messages(stamps: list[Stamp], split: Callable, name: str, title: str) -> Reading:
    """Read the messages. `split` gives the speaker and the words that follow a stamp, or None for a notice."""
    reading = Reading()
    calendar = _calendar(stamps, name, reading.warnings)
    spoken = []
    for stamp, following in zip_longest(stamps, stamps[1:]):
        message = split(stamp.string[stamp.end() : following and following.start()])
        if message:
            spoken.append(days.Said(_time(stamp, calendar[stamp["date"]], name), *message))
    reading.add(days.read(spoken, name, title))
    if len(spoken) < len(stamps):
        reading.add(Skipped(name, f"{len(stamps) - len(spoken)} of its messages, taken for notices with no speaker"))
    return reading


def _calendar(stamps: list[Stamp], name: str, warnings: list[str]) -> dict[str, datetime]:
    """Find the one order of day, month and year in which every date of the file exists and time goes on."""
    written = list(dict.fromkeys(stamp["date"] for stamp in stamps))
    # Where nothing else tells, 3/5/24 with AM or PM is how Americans write.
    american = stamps[0]["after"] and re.fullmatch(r"[1-9]\d?/[1-9]\d?/\d\d(?:\d\d)?", written[0])
    orders = ["mdy", "dmy"] if american else ["dmy", "mdy"]
    calendars = {order: _days(written, order) for order in _ORDERS}
    possible = [order for order in orders if len(calendars[order]) == len(written)]
    if not possible and len(calendars["ymd"]) < len(written):
        best = max(calendars.values(), key=len)
        raise _broken(next(stamp for stamp in stamps if stamp["date"] not in best), name)

    def steps_back(order: str) -> int:
        return sum(earlier > later for earlier, later in pairwise(calendars[order].values()))

    chosen, *rivals = sorted(possible or ["ymd"], key=steps_back)
    calendar = calendars[chosen]
    if rivals and steps_back(rivals[0]) == steps_back(chosen) and calendars[rivals[0]] != calendar:
        unclear = next(date for date in written if calendars[rivals[0]][date] != calendar[date])
        warnings.append(
            f"{name}: the order of day and month is unclear. {unclear} was read {_ORDERS[chosen]}, as "
            f"{calendar[unclear].date()}. If that is wrong, write the dates with the year first."
        )
    return calendar


def _days(written: list[str], order: str) -> dict[str, datetime]:
    """Read each date that exists in this order."""
    calendar = {}
    for date in written:
        parts = re.findall(r"\d+", date)
        numbers = dict(zip("ymd" if len(parts[0]) == 4 else order, map(int, parts), strict=True))
        with suppress(ValueError):
            calendar[date] = datetime(numbers["y"] + 2000 * (numbers["y"] < 100), numbers["m"], numbers["d"])
    return calendar


def _time(stamp: Stamp, day: datetime, name: str) -> datetime:
    hour = int(stamp["hour"])
    half = stamp["before"] or stamp["after"]
    if half and hour <= 12:
        hour = hour % 12 + 12 * bool(_AFTERNOON.match(half))
    try:
        return day.replace(hour=hour % 24, minute=int(stamp["minute"]), second=int(stamp["second"] or 0))
    except ValueError as error:
        raise _broken(stamp, name) from error


def _broken(stamp: Stamp, name: str) -> InputError:
    line = stamp.string.count("\n", 0, stamp.start()) + 1
    return InputError(f"{name}, line {line}: {stamp[0].strip(' -')!r} is no time, in the order of the other dates.")
