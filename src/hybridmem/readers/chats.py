"""Finds the conversations in JSON, and gives each to the reader that knows its shape."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from hybridmem.errors import InputError
from hybridmem.progress import Progress
from hybridmem.readers import chatgpt, claude, json_values, openai, sharegpt
from hybridmem.readers.reading import Reading, Unusable, conversation, mapping
from hybridmem.records import Episode, Skipped, clean_text

_HOLDERS = ("messages", "conversations", "conversation", "input", "items")
_EXPECTED = "Expected a chat: OpenAI or ShareGPT messages, or an export of ChatGPT or Claude."


def read(text: str, name: str, progress: Progress) -> Reading:
    found, strays = Reading(), list[tuple[int, str]]()
    for number, (line, value) in enumerate(_conversations(text, name, progress), 1):
        record = mapping(value)
        label = next((record[key] for key in ("conversation_id", "uuid", "id") if record.get(key)), number)
        source = f"{name}#{clean_text(str(label))[:80]}"
        if reader := next((one for one in (chatgpt, claude) if one.recognises(record)), None):
            found.export = True
            found.add(reader.read(record, source))
        elif (messages := _messages(value)) is not None:
            found.add(from_messages(messages, source, record.get("created_at", record.get("timestamp"))))
        else:
            strays.append((line, source))
    if strays and not (found.episodes or found.skipped):
        raise Unusable(name, "unrecognised format", _EXPECTED)
    if strays and not found.export:
        raise InputError(f"{name}, line {strays[0][0]}: unrecognised format. {_EXPECTED}")
    found.skipped += [Skipped(source, "it has no messages") for _, source in strays]
    if len(found.episodes) == 1 and not (found.skipped or found.export):
        found.episodes = [replace(found.episodes[0], source=name)]
    found.oldest_first()
    return found


def from_messages(items: list[Any], source: str, began: Any = None) -> Episode | Skipped:
    messages = []
    for index, item in enumerate(items, 1):
        where = f"{source}, message {index}"
        messages.append(openai.message(sharegpt.as_openai(item, where) if sharegpt.recognises(item) else item, where))
    return conversation(source, messages, began)


def _is_message(value: Any) -> bool:
    spoken = (
        isinstance(value, dict) and "role" in value and any(key in value for key in ("content", "text", "tool_calls"))
    )
    return spoken or sharegpt.recognises(value)


def _messages(value: Any) -> list[Any] | None:
    lists = [value] if isinstance(value, list) else [mapping(value).get(key) for key in _HOLDERS]
    return next((one for one in lists if isinstance(one, list) and (not one or any(map(_is_message, one)))), None)


def _conversations(text: str, name: str, progress: Progress) -> Iterator[tuple[int, Any]]:
    """Loose messages in one list, or on lines of their own, are one conversation."""
    for _, items in groupby(json_values.items(text, name, progress), key=lambda item: item.array):
        loose: list[json_values.Item] = []
        for item in items:
            record = mapping(item.value)
            if chatgpt.recognises(record) or claude.recognises(record) or _messages(item.value) is not None:
                yield from _gather(loose)
                loose = []
                yield item.line, item.value
            else:
                loose.append(item)
        yield from _gather(loose)


def _gather(loose: list[json_values.Item]) -> list[tuple[int, Any]]:
    if any(_is_message(item.value) for item in loose):
        return [(loose[0].line, [item.value for item in loose])]
    return [(item.line, None if isinstance(item.value, list) else item.value) for item in loose]
