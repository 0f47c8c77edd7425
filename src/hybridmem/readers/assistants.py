"""The exports of ChatGPT, Claude and Gemini, and the session logs of Claude Code and Codex."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime
from typing import Any

from hybridmem.errors import InputError
from hybridmem.readers import dates, json_values, markup, openai
from hybridmem.readers.reading import Message, Reading, conversation, label, listing, mapping, role_of, texts_of, when
from hybridmem.records import Episode, Skipped, timestamp

_CITATION = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|\u3010\\d[\\d:]*\u2020[^\u3010\u3011]*\u3011")
_PROMPTED = re.compile(r"Prompted\s")
_ATTACHED = re.compile(r"\nAttached \d+ files?\.(?:\n-.*)*$")
_HAS_TIME = re.compile(r"\d{4}.*\d[:.]\d\d[:.]\d\d")
_NOT_SAID = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage")
# Coding agents put these in the user's turn, though the user did not write them.
_INJECTED = re.compile(
    r"\s*(?:<(?:(?:local-)?command-[a-z]+|bash-[a-z]+|ide_\w+|task-notification|environment_context|user_instructions"
    r"|user_shell_command|turn_aborted)>|# AGENTS\.md instructions|\[Request interrupted by user)"
)
_REMINDER = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)


def is_chatgpt(record: dict[str, Any]) -> bool:
    return (
        "mapping" in record
        and (isinstance(record["mapping"], dict) or "create_time" in record)
        and any(key in record for key in ("current_node", "create_time", "conversation_id", "title"))
    )


def read_chatgpt(record: dict[str, Any], source: str) -> Episode | Skipped:
    if record.get("is_do_not_remember") is True:
        return Skipped(source, "it is marked as not to be remembered")
    nodes = mapping(record.get("mapping"))
    parents = {key: mapping(node).get("parent") for key, node in nodes.items()}
    stored = {key: mapping(mapping(node).get("message")) for key, node in nodes.items()}
    times = {key: message.get("create_time") for key, message in stored.items()}
    messages = []
    for key in _branch(parents, times, record.get("current_node"), source):
        message = stored[key]
        content = mapping(message.get("content"))
        is_text = content.get("content_type", "text") in ("text", "multimodal_text")
        is_hidden = mapping(message.get("metadata")).get("is_visually_hidden_from_conversation")
        if is_text and not is_hidden and message.get("recipient") in (None, "all"):
            author = mapping(message.get("author"))
            text = _CITATION.sub("", "\n".join(texts_of(listing(content.get("parts")))))
            messages.append(Message(role_of(author.get("role")), text, times[key], author.get("name")))
    return conversation(source, messages, record.get("create_time"), record.get("title"))


def is_claude(record: dict[str, Any]) -> bool:
    return "chat_messages" in record


def read_claude(record: dict[str, Any], source: str) -> Episode | Skipped:
    stored = list(map(mapping, listing(record.get("chat_messages"))))
    by_id = {str(message.get("uuid")): message for message in stored}
    parents = {key: message.get("parent_message_uuid") for key, message in by_id.items()}
    # Older exports are flat lists.
    if any(isinstance(parent, str) and parent in by_id for parent in parents.values()):
        times = {key: message.get("created_at") for key, message in by_id.items()}
        stored = [by_id[key] for key in _branch(parents, times, record.get("current_leaf_message_uuid"), source)]
    messages = []
    for message in stored:
        # Beside blocks, `text` is a rendering that mixes in thinking and notices.
        blocks = listing(message.get("content")) or [{"type": "text", "text": message.get("text")}]
        parts = [block for block in blocks if mapping(block).get("type") not in ("thinking", "tool_use", "tool_result")]
        parts += [mapping(attached).get("extracted_content") for attached in listing(message.get("attachments"))]
        messages.append(Message(role_of(message.get("sender")), "\n".join(texts_of(parts)), message.get("created_at")))
    return conversation(source, messages, record.get("created_at"), record.get("name"))


def _branch(parents: dict[str, Any], times: dict[str, Any], leaf: Any, source: str) -> list[str]:
    """Follow a tree of messages from its root to the `leaf` that was last on screen, or else to the latest."""
    if not (isinstance(leaf, str) and leaf in parents):
        inner = {parent for parent in parents.values() if isinstance(parent, str)}
        leaves = [key for key in reversed(parents) if key not in inner] or list(parents)
        leaf = max(leaves, key=lambda key: when(times[key]) or "", default=None)
    path: dict[str, None] = {}
    while isinstance(leaf, str) and leaf in parents:
        if leaf in path:
            raise InputError(f"{source}: its messages form a cycle at {leaf[:40]!r}.")
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))


def is_gemini(record: dict[str, Any]) -> bool:
    """Tell an entry of Google Takeout's My Activity. The product's name is translated, but for this word."""
    return "Gemini" in str(record.get("header")) and "title" in record and "time" in record


def read_gemini(records: Iterable[dict[str, Any]], name: str) -> Reading:
    activities = []
    for record in records:
        reply = "".join(str(mapping(item).get("html") or "") for item in listing(record.get("safeHtmlItem")))
        activities.append((str(record.get("time")), str(record.get("title") or "").strip(), reply))
    return _gemini_days(activities, name)


def read_gemini_page(page: Any, name: str) -> Reading | None:
    """Read My Activity as HTML, where a cell holds the prompt's lines, a line with the time, and the reply."""
    activities = []
    for entry in page.css(".outer-cell"):
        header = entry.css_first(".header-cell")
        cell = entry.css_first(".content-cell")
        if not (header and cell and "Gemini" in header.text()):
            continue
        nodes = list(cell.iter(include_text=True))
        blocks = [at for at, node in enumerate(nodes) if node.tag not in ("-text", "-comment", "br", "a", "img")]
        opening = nodes[: blocks[0]] if blocks else nodes
        times = [at for at, node in enumerate(opening) if node.is_text_node and _HAS_TIME.search(node.text()[:80])]
        if not times:
            return None
        prompt = "".join("\n" if node.tag == "br" else node.text() for node in nodes[: times[-1]]).strip()
        reply = "".join(node.html or "" for node in nodes[times[-1] + 1 :])
        activities.append((nodes[times[-1]].text().strip(), _ATTACHED.sub("", prompt), reply))
    return _gemini_days(activities, name) if activities else None


def _gemini_days(activities: list[tuple[str, str, str]], name: str) -> Reading:
    """Make a conversation of each day, since the export does not say which prompts belong together."""
    exchanges: list[tuple[datetime, str, str]] = []
    # The export is newest first, and so are prompts within one second.
    for written, title, reply in reversed(activities):
        time = dates.require(written, name)
        # In another language, a prompt is known by its reply, and keeps the word for "Prompted".
        if _PROMPTED.match(title) or reply.strip().removeprefix("<br>").strip():
            prompt = title.removeprefix("Prompted")
            exchanges.append((time, prompt, markup.from_html(reply, name)))
    days: dict[date, list[Message]] = defaultdict(list)
    for time, prompt, reply in sorted(exchanges, key=lambda exchange: timestamp(exchange[0])):
        days[time.date()] += [Message("user", prompt, time), Message("assistant", reply, time)]
    reading = Reading()
    for day, messages in days.items():
        reading.add(conversation(f"{name}#{day}", messages, title="Gemini"))
    if len(exchanges) < len(activities):
        reading.add(Skipped(name, f"{len(activities) - len(exchanges)} of its entries, which are not prompts"))
    return reading


def is_agent_log(record: dict[str, Any]) -> bool:
    return "role" in _logged_message(record) or record.get("type") == "session_meta"


def read_agent_log(items: Iterable[json_values.Item], name: str) -> Reading:
    """Read what the user typed and what the agent said, without its tools."""
    reading = Reading()
    messages: dict[object, Message] = {}
    for number, item in enumerate(items):
        record = mapping(item.value)
        logged = _logged_message(record)
        if any(map(record.get, _NOT_SAID)):
            continue
        if "role" not in logged:
            # Bookkeeping has no role.
            if "role" in mapping(record.get("message") or record.get("payload")):
                kind = label(record.get("type"))
                reading.add(Skipped(f"{name}, line {item.line}", f"a message of the unknown type {kind!r}"))
            continue
        parts = listing(logged.get("content")) or [logged.get("content")]
        typed = [part for part in parts if not _INJECTED.match("".join(texts_of([part])))]
        message = openai.message(logged | {"content": typed}, f"{name}, line {item.line}")
        text = _REMINDER.sub("", message.text) if message.role == "user" else message.text
        # A session that was resumed writes some of its lines again.
        key = record["uuid"] if isinstance(record.get("uuid"), str) else number
        messages.setdefault(key, message._replace(text=text, time=record.get("timestamp")))
    reading.add(conversation(name, messages.values()))
    return reading


def _logged_message(record: dict[str, Any]) -> dict[str, Any]:
    if record.get("type") == "response_item":
        return mapping(record.get("payload"))
    return mapping(record.get("message")) if record.get("type") in ("user", "assistant") else {}
