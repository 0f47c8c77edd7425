"""What a reader gives, and the pieces that readers share."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from hybridmem.errors import InputError
from hybridmem.readers.dates import moment, when
from hybridmem.records import DOCUMENT, Episode, Skipped, Turn, clean_text, offset

ROLES = ("user", "assistant", "system", "tool")
_ALIASES = {
    "human": "user",
    "developer": "system",
    **dict.fromkeys(["gpt", "chatgpt", "model", "ai", "bot", "bard", "bing"], "assistant"),
    **dict.fromkeys(["function", "function_call", "function_response", "tool_call", "tool_response"], "tool"),
    **dict.fromkeys(["observation", "ipython"], "tool"),
}


class Unusable(InputError):
    """A file that holds nothing for us. Beside one that does, it is skipped."""

    def __init__(self, name: str, reason: str, remedy: str = "") -> None:
        super().__init__(f"{name}: {reason}. {remedy}".strip())
        self.reason = reason


@dataclass
class Reading:
    episodes: list[Episode] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    export: bool = False
    """Whether it is a chat service's export, which comes with files that are not conversations."""
    warnings: list[str] = field(default_factory=list)
    """What had to be guessed."""

    def add(self, item: "Episode | Skipped | Reading") -> None:
        if isinstance(item, Reading):
            self.episodes += item.episodes
            self.skipped += item.skipped
            self.warnings += item.warnings
        elif isinstance(item, Episode):
            self.episodes.append(item)
        else:
            self.skipped.append(item)

    @contextmanager
    def skipping(self, source: str) -> Iterator[None]:
        """Take an error about `source` for the reason to skip it."""
        try:
            yield
        except Unusable as error:
            self.add(Skipped(source, error.reason))
        except InputError as error:
            rest = str(error).removeprefix(source).rstrip(".")
            self.add(Skipped(source, f"it{rest}" if rest.startswith(" ") else rest.lstrip(":, ")))

    def oldest_first(self) -> None:
        if all(episode.date for episode in self.episodes):
            self.episodes.sort(key=lambda episode: episode.date or "")


class Message(NamedTuple):
    role: str
    text: str
    time: Any = None
    speaker: Any = None


def role_of(name: Any) -> str:
    role = str(name).strip().lower()
    return _ALIASES.get(role, role)


def conversation(source: str, messages: Iterable[Message], began: Any = None, title: Any = None) -> Episode | Skipped:
    """Make an episode of what the user and the assistant said."""
    spoken = []
    for message in messages:
        if message.text and message.role not in ROLES:
            return Skipped(source, f"a message has the unknown role {message.role[:40]!r}")
        text = clean_text(message.text).strip()
        if text and message.role in ("user", "assistant"):
            spoken.append(message._replace(text=text))
    if not spoken:
        return Skipped(source, "no text from a user or an assistant")
    times = tuple(when(message.time) or "" for message in spoken)
    speakers = [message.speaker for message in spoken if message.speaker and isinstance(message.speaker, str)]
    return Episode(
        source,
        tuple(Turn(message.role, message.text) for message in spoken),
        date=when(began) or next(filter(None, times), None),
        speakers=tuple(dict.fromkeys(map(clean_text, speakers))),
        times=times if any(times) else (),
        offsets=_offsets(spoken, began),
        title=label(title) if isinstance(title, str) else "",
    )


def _offsets(messages: list[Message], began: Any) -> tuple[int, ...]:
    """Give each turn the zone of its own time, or else that of the turn before. Empty if none is known."""
    zone = None
    zones = []
    for time in map(moment, [began, *(message.time for message in messages)]):
        # Services write UTC wherever the speaker is. A time with no zone is kept as it stands on the speaker's clock.
        if time and (time.utcoffset() or not time.tzinfo):
            zone = offset(time)
        zones.append(zone or 0)
    return () if zone is None else tuple(zones[1:])


def document(name: str, text: str, time: datetime | None = None, **fields: Any) -> Episode:
    """Make an episode of one text. Its zone is kept, so that it is shown under the day that the file gives."""
    text = clean_text(text).strip()
    if not text:
        raise Unusable(name, "it is empty, so there is nothing to learn")
    offsets = (offset(time),) if time else ()
    return Episode(name, (Turn(DOCUMENT, text),), date=when(time), offsets=offsets, **fields)


def mapping(value: Any) -> dict[str, Any]:
    """Exports put null wherever they have nothing to say."""
    return value if isinstance(value, dict) else {}


def listing(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def texts_of(parts: Iterable[Any]) -> list[str]:
    """Take the text of each part, which is a string or an object with a `text`."""
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    return [text for text in texts if text and isinstance(text, str)]


def label(value: Any) -> str:
    """Put an id or a name from inside a file on one line, without what could drive a terminal."""
    return " ".join(re.sub("[\x00-\x1f\x7f-\x9f\u200e\u200f\u202a-\u202e]", " ", clean_text(str(value))).split())[:80]


@contextmanager
def library(name: str, kind: str) -> Iterator[None]:
    """Turn a parser's error into one that names the file. Given a damaged file, each raises errors of many classes."""
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{name}: reading {kind} needs `pip install 'hybridmem[documents]'`.") from error
    except Exception as error:
        raise InputError(f"{name}: it cannot be read as {kind} ({label(error) or type(error).__name__}).") from error
