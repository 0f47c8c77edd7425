"""A conversation of Claude's export. Where a message was edited, the latest branch counts."""

from typing import Any

from hybridmem.readers.reading import Message, branch, conversation, listing, mapping, role_of, when
from hybridmem.records import Episode, Skipped


def recognises(record: dict[str, Any]) -> bool:
    return "chat_messages" in record


def read(record: dict[str, Any], source: str) -> Episode | Skipped:
    messages = list(map(mapping, listing(record.get("chat_messages"))))
    by_id = {str(message.get("uuid")): message for message in messages}
    parents = {name: message.get("parent_message_uuid") for name, message in by_id.items()}
    if inner := by_id.keys() & map(str, filter(None, parents.values())):
        leaves = [name for name in reversed(by_id) if name not in inner] or list(by_id)
        leaf = str(record.get("current_leaf_message_uuid"))
        if leaf not in by_id:
            leaf = max(leaves, key=lambda name: when(by_id[name].get("created_at")) or "")
        messages = [by_id[name] for name in branch(parents, leaf, source)]
    return conversation(source, map(_message, messages), record.get("created_at"))


def _message(message: dict[str, Any]) -> Message:
    # Beside blocks, `text` is a rendering that mixes in thinking and notices.
    blocks = list(map(mapping, listing(message.get("content")))) or [{"type": "text", "text": message.get("text")}]
    texts = [block.get("text") for block in blocks if block.get("type") == "text"]
    texts += [mapping(attached).get("extracted_content") for attached in listing(message.get("attachments"))]
    role = role_of(message.get("sender"))
    return Message(role, "\n".join(text for text in texts if isinstance(text, str) and text), message.get("created_at"))
