"""OpenAI-style messages and Responses items."""

import re
from typing import Any

from hybridmem.errors import InputError
from hybridmem.readers.reading import ROLES, Message, role_of

_TEXT_PARTS = ("text", "input_text", "output_text")
# A part of any other type that has a `text` was said too, unless its type is one of these.
_UNSPOKEN = re.compile("reason|think|thought|summary|tool|function", re.IGNORECASE)
# Gemini's parts have no type, and are told apart by a key, in either of two spellings.
_OTHER_PARTS = (
    *("thought", "inlineData", "fileData", "functionCall", "functionResponse"),
    *("inline_data", "file_data", "function_call", "function_response"),
)
TIME_KEYS = ("timestamp", "created_at", "createdAt")


def message(item: Any, where: str) -> Message:
    # Responses items such as reasoning and tool calls have a type and no role.
    if isinstance(item, dict) and "role" not in item and item.get("type", "message") != "message":
        return Message("tool", "")
    if not isinstance(item, dict) or not isinstance(item.get("role"), str):
        raise InputError(f"{where}: a message must be an object with a role.")
    role = role_of(item["role"])
    if role not in ROLES:
        raise InputError(f"{where}: unknown role {item['role'][:40]!r}. The roles are {', '.join(ROLES)}.")
    if role == "tool":
        return Message(role, "")
    if role == "user" and "content" not in item and "parts" not in item:
        raise InputError(f"{where}: a user's message must have a content.")
    # Some clients leave `content` empty, and put the text beside it.
    texts = (_joined(item.get(key), where) for key in ("content", "parts", "text"))
    return Message(role, next(filter(str.strip, texts), ""), time_of(item), item.get("name"))


def time_of(item: dict[str, Any]) -> Any:
    return next((item[key] for key in TIME_KEYS if key in item), None)


def _joined(content: Any, where: str) -> str:
    content = content.get("parts", content) if isinstance(content, dict) else content
    parts = content if isinstance(content, list) else [content]
    return "\n".join(filter(None, (_text(part, where) for part in parts)))


def _text(part: Any, where: str) -> str | None:
    if isinstance(part, dict):
        kind = str(part.get("type", "text"))
        is_text = kind in _TEXT_PARTS or (isinstance(part.get("text"), str) and not _UNSPOKEN.search(kind))
        if not is_text or any(map(part.get, _OTHER_PARTS)):
            return None
        part = part.get("text", part.get("content", part))
    if not isinstance(part, str | None):
        raise InputError(f"{where}: content must be text or a list of parts.")
    return part
