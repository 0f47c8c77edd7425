"""Finds the conversations in JSON, and gives each to the reader that knows its shape."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Any

from hybridmem.errors import InputError
from hybridmem.host.progress import Progress
from hybridmem.readers import assistants, dates, documents, json_values, markup, messengers, openai
from hybridmem.readers.reading import Reading, Unusable, conversation, label, mapping
from hybridmem.records import Episode, Skipped

_HOLDERS = ("messages", "conversations", "conversation", "input", "items", "contents")
_EXPECTED = (
    "Expected a chat: OpenAI or ShareGPT messages, a coding agent's log, "
    "or an export of ChatGPT, Claude, Gemini, Slack, Telegram or Discord."
)
# A log may open with many lines of bookkeeping.
_PEEKED = 100


def read(text: str, name: str, progress: Progress, people: dict[str, str]) -> Reading:
    rest = json_values.items(text, name, progress)
    peeked = list(islice(rest, _PEEKED))
    opening = [mapping(item.value) for item in peeked]
    items = chain(peeked, rest)
    records = (mapping(item.value) for item in items)
    if len(opening) == 1 and "nbformat" in opening[0] and ("cells" in opening[0] or "worksheets" in opening[0]):
        return documents.read_notebook(json.dumps(opening[0]), name)
    if any(map(assistants.is_agent_log, opening)):
        return assistants.read_agent_log(items, name)
    if any(map(assistants.is_gemini, opening)):
        return assistants.read_gemini(records, name)
    if any(map(messengers.recognises, opening)):
        return messengers.read(records, name, people)
    return _read_conversations(items, name)


def _read_conversations(items: Iterable[json_values.Item], name: str) -> Reading:
    reading = Reading()
    strays = []
    for number, (line, value) in enumerate(_conversations(items), 1):
        record = mapping(value)
        key = record.get("conversation_id") or record.get("uuid") or record.get("id") or number
        source = f"{name}#{label(key)}"
        messages = _messages(value)
        if assistants.is_chatgpt(record):
            reading.export = True
            reading.add(assistants.read_chatgpt(record, source))
        elif assistants.is_claude(record):
            reading.export = True
            reading.add(assistants.read_claude(record, source))
        elif messages is not None:
            reading.add(from_messages(messages, source, openai.time_of(record), reading.warnings, record.get("title")))
        else:
            strays.append((line, source))
    if strays and not (reading.episodes or reading.skipped):
        raise Unusable(name, "unrecognised format", _EXPECTED)
    if strays and not reading.export:
        raise InputError(f"{name}, line {strays[0][0]}: unrecognised format. {_EXPECTED}")
    reading.skipped += [Skipped(source, "it has no messages") for _, source in strays]
    if len(reading.episodes) == 1 and not (reading.skipped or reading.export):
        reading.episodes = [replace(reading.episodes[0], source=name)]
    reading.oldest_first()
    return reading


def from_messages(
    items: list[Any], source: str, began: Any = None, warnings: list[str] | None = None, title: Any = None
) -> Episode | Skipped:
    """Make an episode of OpenAI's or ShareGPT's messages. `warnings` hears of the first time that is unclear."""
    unclear: list[str] = []

    def parsed(time: Any) -> Any:
        return dates.parse(time, source, unclear) if isinstance(time, str) else time

    messages = []
    for number, item in enumerate(items, 1):
        where = f"{source}, message {number}"
        message = openai.message(_from_sharegpt(item, where) if _is_sharegpt(item) else item, where)
        messages.append(message._replace(time=parsed(message.time)))
    episode = conversation(source, messages, parsed(began), title)
    if warnings == []:
        warnings += unclear[:1]
    return episode


def _is_sharegpt(value: Any) -> bool:
    return isinstance(value, dict) and "role" not in value and "from" in value and "value" in value


def _from_sharegpt(message: dict[str, Any], where: str) -> dict[str, Any]:
    text = message["value"]
    # Those scraped from the web page hold their replies as HTML.
    if isinstance(text, str) and text.lstrip().startswith(('<div class="', "<p>")) and message["from"] != "human":
        text = markup.from_html(text, where)
    return message | {"role": message["from"], "content": text}


def _is_message(value: Any) -> bool:
    has_text = any(key in mapping(value) for key in ("content", "parts", "text", "tool_calls"))
    return (has_text and "role" in value) or _is_sharegpt(value)


def _messages(value: Any) -> list[Any] | None:
    """Find the list of messages that a value is, or holds."""
    for candidate in [value, *map(mapping(value).get, _HOLDERS)]:
        if isinstance(candidate, list) and (not candidate or any(map(_is_message, candidate))):
            return candidate
    return None


def _is_conversation(item: json_values.Item) -> bool:
    record = mapping(item.value)
    return assistants.is_chatgpt(record) or assistants.is_claude(record) or _messages(item.value) is not None


def _conversations(items: Iterable[json_values.Item]) -> Iterator[tuple[int, Any]]:
    """Yield each conversation with its line. Loose messages in one list, or on lines of their own, are one."""
    for (_, are_whole), run in groupby(items, key=lambda item: (item.array, _is_conversation(item))):
        if are_whole:
            yield from ((item.line, item.value) for item in run)
            continue
        loose = list(run)
        if any(_is_message(item.value) for item in loose):
            yield loose[0].line, [item.value for item in loose]
        else:
            yield from ((item.line, None) for item in loose)
