"""Chats between named people, Gemini's activity, and coding agents' logs."""

import json

import pytest

from hybridmem.errors import InputError
from hybridmem.readers import read_paths
from hybridmem.records import Turn
from support import DATA

DAYS = [
    (
        "2024-06-14T09:01",
        ("Inès", "Tom"),
        "Inès: My goat is called Fig.\nInès: She is three.\nTom: Fish & chips at six?",
    ),
    ("2024-06-15T08:01", ("Tom",), "Tom: I moved to Hull."),
]


def days(path):
    warnings = []
    episodes, _ = read_paths([path], warn=warnings.append)
    assert all(episode.is_document for episode in episodes)
    return [(one.date[:16], one.speakers, one.turns[0].content) for one in episodes], " ".join(warnings)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "chat").write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return days(tmp_path / "chat")

    return read


@pytest.mark.parametrize(
    "name", ["whatsapp.txt", "telegram.json", "slack", "discord.json", "discord.txt", "discord.csv", "discord.html"]
)
def test_each_day_is_a_dated_document_with_its_speakers(name):
    assert days(DATA / "messengers" / name) == (DAYS, "")


@pytest.mark.parametrize(
    "stamp",
    [
        "6/14/24, 9:05\u202fPM - ",
        "14.06.24, 21:05 - ",
        "14/6/2024 9:05 p.\xa0m. - ",
        "2024-06-14, 21:05 - ",
        "[14/06/2024, 21:05:00] ",
        "\u200e[6/14/24, 9:05:00 pm] ~\u202f",
        "[14.6.2024 klo 21.05.00] ",
        "14/06/2024 à 21:05 - ",
        "2024/6/14 下午9:05 - ",
    ],
)
def test_whatsapp_in_each_locale(read, stamp):
    assert read(f"{stamp}Tom: At 6: tea.") == ([("2024-06-14T21:05", ("Tom",), "Tom: At 6: tea.")], "")


def test_the_notices_of_ios_are_left_out(read):
    said = ["Goats: \u200eMessages are encrypted.", "Tom: \u200eimage omitted", "Tom: Fig \u200e<attached: 1.jpg>"]
    assert read("\n".join(f"[14/06/2024, 09:00:00] {one}" for one in said))[0][0][1:] == (("Tom",), "Tom: Fig")


@pytest.mark.parametrize(
    ("stamps", "first", "unclear"),
    [
        (["05/06/2024, 10:00"], "2024-06-05", True),
        (["5/6/24, 10:00 AM"], "2024-05-06", True),
        (["05/05/2024, 10:00"], "2024-05-05", False),
        (["05/06/2024, 10:00", "05/13/2024, 10:00"], "2024-05-06", False),
        (["05/06/2024, 10:00", "06/01/2024, 10:00"], "2024-05-06", False),
    ],
)
def test_an_unclear_order_of_day_and_month_is_said(read, stamps, first, unclear):
    found, warning = read("\n".join(f"{stamp} - Tom: At {stamp}" for stamp in stamps))
    assert (found[0][0][:10], "day and month is unclear" in warning) == (first, unclear)


def test_a_whole_telegram_account_with_forwards_and_deleted_people(read):
    message = {"type": "message", "date": "2024-06-14T09:00:00", "text": "Hi"}
    chats = [{"id": 1, "messages": []}, {"id": 2, "messages": [message | {"from": None, "from_id": "user7"}]}]
    left = [{"id": 3, "messages": [message | {"from": "Tom", "forwarded_from": "Inès"}]}]
    found, _ = read({"about": "DECOY", "chats": {"list": chats}, "left_chats": {"list": left}})
    assert [text for _, _, text in found] == ["user7: Hi", "Inès: Hi"]


def test_a_telegram_message_with_an_unreadable_date_has_its_unix_time(read):
    message = {"type": "message", "date_unixtime": "1718355600", "from": "Tom", "text": "Hi"}
    found, _ = read({"messages": [message | {"date": "noon"}]})
    assert found == read({"messages": [message | {"date": "2024-06-14T09:00:00"}]})[0]
    assert "2024-06-14" in str(found)


def test_one_slack_file_with_its_mentions_and_links(read):
    text = "<@U1> see <https://a.example|this> in <#C1|goats>, <!here> &lt;3"
    message = {"type": "message", "user": "U1", "ts": "1718355660.1", "text": text, "user_profile": {"name": "tom"}}
    for content in ([message], {"ok": True, "messages": [message]}):
        assert read(content)[0][0][2] == "tom: @tom see this (https://a.example) in #goats, @here <3"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("14/06/2024, 09:00 - Tom: a\n06/15/2024, 09:00 - Tom: b", "line 2"),
        ("14/06/2024, 09:75 - Tom: a", "line 1"),
        ([{"type": "message", "ts": "noon", "text": "a"}], "message 1: its `ts`"),
        ({"messages": [{"type": "message", "date": "noon", "text": "a"}]}, "message 1: its date"),
        ([{"ID": 1, "Timestamp": "05/06/2024", "Contents": "a"}], "message 1: its time"),
        ([{"header": "Gemini Apps", "title": "Prompted a", "time": "noon"}], "'noon' is unclear"),
        (f"{'=' * 62}\nGuild: a\nChannel: b\n{'=' * 62}\n\n[14-Jun-24 09:01 AM] Tom\na", "as JSON"),
    ],
)
def test_a_time_that_makes_no_sense_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["claude_code.jsonl", "codex.jsonl"])
def test_a_coding_agent_s_log_is_what_was_typed_and_said(name):
    (episode,), _ = read_paths([DATA / "agents" / name])
    assert episode.turns == (Turn("user", "Inès owns the staging server."), Turn("assistant", "Noted."))
    assert episode.date.startswith("2024-06-14T09:01")


@pytest.mark.parametrize(
    "line",
    [
        {"type": "human", "message": {"role": "user", "content": "Lost?"}},
        {"message": {"role": "assistant", "content": "Lost?"}},
        {"type": "item", "payload": {"role": "user", "content": "Lost?"}},
    ],
)
def test_a_message_of_an_unknown_type_in_a_log_is_named_and_bookkeeping_is_not(tmp_path, line):
    lines = [{"type": "user", "message": {"role": "user", "content": "Hi."}}, {"type": "summary"}, line]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    _, (skipped,) = read_paths([tmp_path / "log.jsonl"])
    assert skipped.source.endswith("line 3") and "unknown type" in skipped.reason


def test_discord_s_own_package_is_newest_first_and_has_only_its_owner(read):
    rows = [("2024-06-14 09:05:00", "Second."), ("2024-06-14 09:01:00", "First."), ("2024-06-14 09:00:00", "")]
    found, _ = read([{"ID": 1, "Timestamp": time, "Contents": text, "Attachments": ""} for time, text in rows])
    assert found == [("2024-06-14T09:01", ("Me",), "Me: First.\nMe: Second.")]


def test_a_day_in_discord_is_the_exporter_s(read):
    message = {"timestamp": "2024-12-31T20:00:00-08:00", "content": "Hi", "author": {"name": "tom"}}
    found, _ = read({"guild": {}, "channel": {}, "messages": [message, message | {"timestamp": "2024-12-31T09:00-08"}]})
    assert found == [("2024-12-31T17:00", ("tom",), "tom: Hi\ntom: Hi")]


@pytest.mark.parametrize("name", ["gemini.json", "gemini.html"])
def test_gemini_s_activity_is_a_conversation_for_each_day_oldest_first(name):
    (first, second), (skipped,) = read_paths([DATA / "agents" / name])
    assert first.turns == (
        Turn("user", "My goat is called Chloé."),
        Turn("assistant", "A fine name."),
        Turn("user", "What should she eat?\nShe is < 1."),
        Turn("assistant", "- Hay & oats"),
    )
    assert (first.time(2), second.date) == ("2024-06-14T09:05:00+00:00", "2025-03-02T09:01:00+00:00")
    assert second.turns[0].content == "I moved to Porto." and "1 of its entries" in skipped.reason


def test_discord_s_table_after_a_spreadsheet_has_saved_it(read):
    found, _ = read("sep=;\nCONTENT;Date;Author ID;Author\nHi, all;2024-06-14 09:01;7;Tom\nBye;2024-06-14 09:02;8;")
    assert found == [("2024-06-14T09:01", ("Tom", "Unknown"), "Tom: Hi, all\nUnknown: Bye")]


def test_a_terminal_s_colours_are_dropped(read):
    assert read("\x1b[32m14/06/2024, 09:01 - Tom: Hi\x1b[0m")[0] == [("2024-06-14T09:01", ("Tom",), "Tom: Hi")]
