"""OpenAI-style messages and Responses items."""

from typing import Any

from hybridmem.errors import InputError
from hybridmem.readers.reading import ROLES, Message, role_of

_TEXT_PARTS = ("text", "input_text", "output_text")


def message(item: Any, where: str) -> Message:
    # Responses items such as reasoning and tool calls have a type and no role.
    if isinstance(item, dict) and "role" not in item and item.get("type", "message") != "message":
        return Message("tool", "")
    if not isinstance(item, dict) or not isinstance(item.get("role"), str):
        raise InputError(f"{where}: a message must be an object with a role.")
    if (role := role_of(item["role"])) not in ROLES:
        raise InputError(f"{where}: unknown role {item['role'][:40]!r}. The roles are {', '.join(ROLES)}.")
    if role == "tool":
        return Message(role, "")
    if role == "user" and "content" not in item:
        raise InputError(f"{where}: a user's message must have a content.")
    content = item.get("content")
    parts = [_text(part, where) for part in (content if isinstance(content, list) else [content])]
    time = next((item[key] for key in ("timestamp", "created_at") if key in item), None)
    return Message(role, "\n".join(filter(None, parts)), time, item.get("name"))


def _text(part: Any, where: str) -> str | None:
    if isinstance(part, dict):
        part = part.get("text", part) if part.get("type", "text") in _TEXT_PARTS else None
    if not isinstance(part, str | None):
        raise InputError(f"{where}: content must be text or a list of parts.")
    return part
