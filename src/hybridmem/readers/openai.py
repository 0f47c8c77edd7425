"""OpenAI-style messages: a list of them, a request that holds them, or one of either on each line."""

from typing import Any

from hybridmem.errors import InputError
from hybridmem.records import Episode, Skipped, Turn, clean_text

_SPEAKERS = ("user", "assistant")
# Instructions and tool traffic are not things that anybody said.
_LEFT_OUT = ("system", "developer", "tool", "function")
_TEXT_PARTS = ("text", "input_text", "output_text")


def read(values: list[tuple[int, Any]], source: str) -> tuple[list[Episode], list[Skipped]]:
    conversations = _conversations(values, source)
    episodes, skipped = [], []
    for number, messages in enumerate(conversations, 1):
        name = source if len(conversations) == 1 else f"{source}#{number}"
        turns = [_turn(message, f"{name}, message {index}") for index, message in enumerate(messages, 1)]
        if spoken := tuple(turn for turn in turns if turn):
            episodes.append(Episode(name, spoken))
        else:
            skipped.append(Skipped(name, "no text from a user or an assistant"))
    if not episodes:
        raise InputError(f"{source} has no text from a user or an assistant, so there is nothing to learn.")
    return episodes, skipped


def _conversations(values: list[tuple[int, Any]], source: str) -> list[list[Any]]:
    if len(values) == 1 and isinstance(values[0][1], list):
        values = [(values[0][0], item) for item in values[0][1]]
    if any(isinstance(value, dict) and "role" in value for _, value in values):
        return [[value for _, value in values]]
    conversations = []
    for line, value in values:
        messages = value.get("messages", value.get("input")) if isinstance(value, dict) else value
        if not isinstance(messages, list):
            raise InputError(
                f"{source}, line {line}: unrecognised format. Expected messages, each with a role and a content."
            )
        conversations.append(messages)
    return conversations


def _turn(message: Any, where: str) -> Turn | None:
    # Responses items such as reasoning and tool calls have a type and no role.
    if isinstance(message, dict) and "role" not in message and message.get("type", "message") != "message":
        return None
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        raise InputError(f"{where}: a message must be an object with a role.")
    role = message["role"].strip().lower()
    if role in _LEFT_OUT:
        return None
    if role not in _SPEAKERS:
        raise InputError(f"{where}: unknown role {role[:40]!r}. The roles are {', '.join(_SPEAKERS + _LEFT_OUT)}.")
    if role == "user" and "content" not in message:
        raise InputError(f"{where}: a user's message must have a content.")
    content = message.get("content")
    parts = [_text(part, where) for part in (content if isinstance(content, list) else [content])]
    text = clean_text("\n".join(part for part in parts if part)).strip()
    return Turn(role, text) if text else None


def _text(part: Any, where: str) -> str | None:
    if isinstance(part, dict):
        part = part.get("text", part) if part.get("type", "text") in _TEXT_PARTS else None
    if not isinstance(part, str | None):
        raise InputError(f"{where}: content must be text or a list of parts.")
    return part
