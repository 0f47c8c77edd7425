"""A conversation of ChatGPT's export: a tree of messages, of which the branch that was last on screen counts."""

import re
from typing import Any

from hybridmem.readers.reading import Message, branch, conversation, listing, mapping, role_of, when
from hybridmem.records import Episode, Skipped

_CITATION = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|\u3010\\d[\\d:]*\u2020[^\u3010\u3011]*\u3011")


def recognises(record: dict[str, Any]) -> bool:
    return (
        "mapping" in record
        and (isinstance(record["mapping"], dict) or "create_time" in record)
        and any(key in record for key in ("current_node", "create_time", "conversation_id", "title"))
    )


def read(record: dict[str, Any], source: str) -> Episode | Skipped:
    if record.get("is_do_not_remember") is True:
        return Skipped(source, "it is marked as not to be remembered")
    nodes = {name: mapping(node) for name, node in mapping(record.get("mapping")).items()}
    parents = {name: node.get("parent") for name, node in nodes.items()}
    leaf = record.get("current_node")
    if not (isinstance(leaf, str) and leaf in nodes):
        inner = {parent for parent in parents.values() if isinstance(parent, str)}
        leaves = [name for name in reversed(nodes) if name not in inner] or list(nodes)
        leaf = max(
            leaves, key=lambda name: when(mapping(nodes[name].get("message")).get("create_time")) or "", default=""
        )
    messages = (mapping(nodes[name].get("message")) for name in branch(parents, leaf, source))
    return conversation(source, map(_message, filter(_is_shown, messages)), record.get("create_time"))


def _is_shown(message: dict[str, Any]) -> bool:
    return (
        mapping(message.get("content")).get("content_type", "text") in ("text", "multimodal_text")
        and message.get("recipient") in (None, "all")
        and not mapping(message.get("metadata")).get("is_visually_hidden_from_conversation")
    )


def _message(message: dict[str, Any]) -> Message:
    author, parts = mapping(message.get("author")), listing(mapping(message.get("content")).get("parts"))
    # What was said aloud is a part with a transcription.
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    text = _CITATION.sub("", "\n".join(text for text in texts if isinstance(text, str) and text))
    return Message(role_of(author.get("role")), text, message.get("create_time"), author.get("name"))
