"""The exports of Slack, Telegram and Discord that have a field for each message's speaker and time."""

import csv
import io
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timezone
from functools import partial
from typing import Any

from hybridmem.readers import dates, days, json_values
from hybridmem.readers.days import Said
from hybridmem.readers.reading import Reading, label, library, listing, mapping, texts_of
from hybridmem.records import Skipped, timestamp

Record = dict[str, Any]

# The other subtypes are Slack's own notices: joins, topics, and the records of edits and deletions.
_SLACK_SPOKEN = (None, "thread_broadcast", "reply_broadcast", "me_message", "file_share", "bot_message")
_SLACK_LINK = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
# A message, a reply and a bot's answers to a command, as DiscordChatExporter and the API name them.
_DISCORD_SPOKEN = (None, "Default", "Reply", "20", "23", 0, 19, 20, 23)
_DISCORD_API = {"channel_id", "author", "timestamp"}
_DISCORD_PACKAGE = {"id", "timestamp", "contents", "attachments"}
_DISCORD_EPOCH = 1_420_070_400_000


def recognises(record: Record) -> bool:
    """Tell a message, a page of them, a chat, or all the chats of a Telegram account."""
    messages = [message for chat in _chats([record]) for message in chat["messages"][:10]]
    return {"guild", "channel", "messages"} <= record.keys() or any(map(_service, messages))


def _service(message: Record) -> str | None:
    """Name the service that a message is from. Discord has its own package, its API and DiscordChatExporter."""
    if "role" in message:
        return None
    if message.get("type") in ("message", "service") and ("ts" in message or "date" in message):
        return "Slack" if "ts" in message else "Telegram"
    is_discord = {"ID", "Timestamp", "Contents"} <= message.keys() or message.keys() >= _DISCORD_API
    return "Discord" if is_discord else None


def _chats(records: Iterable[Record]) -> list[Record]:
    """List the chats of an account, or else make one chat of records that are each a message or a page of them."""
    chats: list[Record] = []
    loose: Record = {"messages": []}
    for record in records:
        for kind in ("chats", "left_chats"):
            chats += map(mapping, listing(mapping(record.get(kind)).get("list")))
        if "messages" in record:
            loose = record | {"messages": loose["messages"]}
        loose["messages"] += listing(record.get("messages", [record]))
    return [chat | {"messages": list(map(mapping, listing(chat.get("messages"))))} for chat in chats or [loose]]


def read(records: Iterable[Record], name: str, members: dict[str, str]) -> Reading:
    """Read each chat by its days. `members` are the names of a Slack workspace, by id."""
    chats = _chats(records)
    reading = Reading()
    for place, chat in enumerate(chats, 1):
        source = name if len(chats) == 1 else f"{name}#{label(chat.get('id') or place)}"
        service = next(filter(None, map(_service, chat["messages"])), None)
        names = ChainMap({}, members)
        for message in chat["messages"]:
            if _slack_name(message.get("user_profile")):
                names[str(message.get("user"))] = _slack_name(message["user_profile"])
        parsers: dict[str | None, Callable] = {"Slack": partial(_slack, names), "Telegram": _telegram}
        parse = parsers.get(service, _discord)
        spoken = [parse(message, f"{source}, message {number}") for number, message in enumerate(chat["messages"], 1)]
        # Some exports are newest first.
        in_order = sorted(filter(None, spoken), key=lambda said: timestamp(said.time))
        title = chat.get("name") or mapping(chat.get("channel")).get("name") or ""
        reading.add(days.read(in_order, source, label(title)))
    reading.oldest_first()
    return reading


def _slack(names: Mapping[str, str], message: Record, where: str) -> Said | None:
    def shown(link: re.Match[str]) -> str:
        target, title = link.groups()
        if target[0] in "@#":
            return target[0] + (names.get(target[1:]) or title or target[1:])
        if target[0] == "!":
            return title or f"@{target[1:]}"
        return f"{title} ({target})" if title and title not in target else title or target

    if message.get("subtype") not in _SLACK_SPOKEN or not isinstance(message.get("text"), str):
        return None
    user = message.get("user") or message.get("bot_id") or "Unknown"
    speaker = names.get(str(user)) or message.get("username") or user
    # Slack escapes these three and no others.
    text = _SLACK_LINK.sub(shown, message["text"]).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    return Said(dates.require(message.get("ts"), where, "`ts`"), speaker, text)


def slack_members(text: str) -> dict[str, str]:
    """Read the names in `users.json`, by id."""
    names = {}
    for item in json_values.items(text, "users.json"):
        member = mapping(item.value)
        names[str(member.get("id"))] = _slack_name(member.get("profile")) or _slack_name(member)
    return names


def _slack_name(value: Any) -> str:
    profile = mapping(value)
    return label(profile.get("real_name") or profile.get("display_name") or profile.get("name") or "")


def _telegram(message: Record, where: str) -> Said | None:
    if message.get("type") == "service" or not message.get("text"):
        return None
    local = dates.moment(message.get("date"))
    time = local or dates.require(message.get("date_unixtime") or message.get("date"), where, "date")
    # `date` is by the exporter's clock, so the Unix time beside it gives the zone.
    with suppress(KeyError, TypeError, ValueError, OverflowError, OSError):
        exact = datetime.fromtimestamp(int(message["date_unixtime"]), UTC)
        time = time.replace(tzinfo=timezone(time.replace(tzinfo=UTC) - exact))
    # A forwarded "I" is its first author, and a deleted account has no name.
    speaker = message.get("forwarded_from") or message.get("from") or message.get("from_id") or "Unknown"
    # Text with any formatting is a list of strings and entities.
    return Said(time, speaker, "".join(texts_of(listing(message["text"]) or [message["text"]])))


def _discord(message: Record, where: str) -> Said | None:
    message = {key.lower(): value for key, value in message.items()}
    text = message.get("content") or message.get("contents")
    if message.get("type") not in _DISCORD_SPOKEN or not isinstance(text, str):
        return None
    # Discord's own package has only its owner's messages, and no name.
    author = message.get("author", "Me") or "Unknown"
    if isinstance(author, dict):
        author = next(filter(None, map(author.get, ("nickname", "global_name", "name", "username"))), "Unknown")
    return Said(dates.require(message.get("timestamp") or message.get("date"), where), author, text)


def read_discord_table(text: str, name: str) -> Reading | None:
    """Read either export's CSV. A spreadsheet may have changed the separator and the columns, or added a title."""
    lines = text[:2000].split("\n")
    for number, line in enumerate(lines[:10]):
        separator = max(",;\t|", key=line.count)
        columns = [re.sub("[^a-z]", "", column) for column in line.lower().split(separator)]
        if {"authorid", "author", "date", "content"} <= set(columns) or set(columns) >= _DISCORD_PACKAGE:
            with library(name, "CSV"):
                body = io.StringIO(text.split("\n", number + 1)[-1] if number + 1 < len(lines) else "")
                rows = list(csv.DictReader(body, columns, restkey="", delimiter=separator, skipinitialspace=True))
            reading = read(rows, name, {})
            if number:
                reading.add(Skipped(name, "the lines above its header"))
            return reading
    return None


def read_discord_page(page: Any, name: str) -> Reading | None:
    """Read DiscordChatExporter's HTML. Its dates are in any locale, but a message's id holds its time in UTC."""
    spoken = []
    for group in page.css(".chatlog__message-group"):
        author = group.css_first(".chatlog__author")
        for message in group.css("[data-message-id]"):
            content = message.css_first(".chatlog__content .chatlog__markdown-preserve")
            if author and content:
                with library(name, "Discord's export"):
                    milliseconds = (int(message.attributes["data-message-id"] or "") >> 22) + _DISCORD_EPOCH
                    time = datetime.fromtimestamp(milliseconds / 1000, UTC)
                spoken.append(Said(time, author.text(), content.text()))
    return days.read(spoken, name) if spoken else None
