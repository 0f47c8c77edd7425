"""What a client asks not to have stored, through a proxy. Our own model's routes decide it in the same place."""

import logging
import sqlite3
from contextlib import closing

import pytest
import servers
from servers import completion, post, said, user

from hybridmem.records import Turn
from hybridmem.server import chats
from hybridmem.server.private import PrivateMessages

NOTED = {"role": "assistant", "content": "Noted."}


def chat(served, memory, messages, **fields):
    assert post(served, "chat/completions", memory, {"messages": messages} | fields).status_code == 200


def test_a_private_turn_and_its_reply_are_not_stored_as_history(proxy):
    secret = [user("My secret is plum."), {"role": "assistant", "content": "Plum it is."}]
    chat(proxy, "ada", [user("Hello.")])
    chat(proxy, "ada", [user("Hello."), NOTED, secret[0]], store=False)
    chat(proxy, "ada", [user("Hello."), NOTED, *secret, user("Next.")])
    chat(proxy, "ada", [*secret, user("Next."), NOTED, user("Last.")])
    post(proxy, "responses", "ada", {"input": [*secret, user("Elsewhere.")]})
    assert said(proxy.folder / "ada") == ["Hello.", "Noted.", "Next.", "Last.", "Elsewhere."]


@pytest.mark.parametrize("trimmed", [0, 1, 2, 3])
def test_a_reply_that_had_a_private_turn_in_view_is_not_stored_however_the_history_is_trimmed(proxy, other, trimmed):
    memory = f"view{trimmed}"
    replies = ["Plum it is.", "It is a purple fruit with a stone.", "Une prune.", "Honey is sweet."]
    other.replies += [(200, {}, [completion(reply)]) for reply in replies]
    history = [user("My secret is plum.")]
    chat(proxy, memory, history, store=False)
    history += [{"role": "assistant", "content": replies[0]}, user("Describe it.")]
    chat(proxy, memory, history)
    history += [{"role": "assistant", "content": replies[1]}, user("And in French?")]
    chat(proxy, memory, history[trimmed:])
    chat(proxy, memory, [user("I keep bees.")])
    assert said(proxy.folder / memory) == ["Describe it.", "And in French?", "I keep bees.", "Honey is sweet."]


def test_a_greeting_that_was_once_private_does_not_make_other_chats_so(proxy):
    chat(proxy, "flo", [user("Hello.")], store=False)
    chat(proxy, "flo", [user("Hello.")])
    chat(proxy, "flo", [user("Hello."), NOTED, user("I keep bees.")])
    assert said(proxy.folder / "flo") == ["Hello.", "Noted.", "I keep bees.", "Noted."]


def test_a_private_turn_stays_so_through_a_tool_call_until_it_is_said_again(proxy):
    chat(proxy, "bo", [user("Book the clinic.")], learn=False)
    called = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "book", "arguments": "{}"}}]}
    chat(proxy, "bo", [user("Book the clinic."), called, {"role": "tool", "content": "Done."}])
    assert not (proxy.folder / "bo").exists()
    chat(proxy, "bo", [user("Book the clinic.")])
    assert said(proxy.folder / "bo") == ["Book the clinic.", "Noted."]


def test_the_operator_is_told_once_when_nothing_is_learned(proxy, caplog, monkeypatch):
    monkeypatch.setattr(chats, "_LOG", logging.getLogger("chats"))
    for _ in range(2):
        chat(proxy, "cy", [user("I keep bees.")], store=False)
        proxy.client.chat.completions.create(model="m", messages=[user("I keep bees.")])
    chat(proxy, "di", [user("I keep bees.")], learn=False)
    unstored, nameless = [record.message for record in caplog.records if record.name == "chats"]
    assert "cy" in unstored
    assert "--ignore-store" in unstored
    assert "X-Memory" in nameless


def test_the_operator_or_the_client_can_overrule_store_and_a_restart_keeps_what_is_private(proxy, other):
    chat(proxy, "ed", [user("My secret is plum.")], store=False)
    chat(proxy, "ed", [user("I keep bees.")], store=False, learn=True)
    assert other.requests[-1].body["store"] is False
    assert "learn" not in other.requests[-1].body
    with servers.serve(proxy.folder, f"--upstream={other.url}", "--ignore-store") as again:
        chat(again, "ed", [user("My secret is plum."), NOTED, user("I keep goats.")], store=False)
        chat(again, "ed", [user("My other secret is fig.")], learn=False)
    assert said(proxy.folder / "ed") == ["I keep bees.", "Noted.", "I keep goats."]


def test_without_the_key_the_marks_tell_nothing_and_no_history_is_stored(tmp_path, monkeypatch):
    turns = [Turn("user", "My PIN is 4482."), Turn("assistant", "Noted."), Turn("user", "Next.")]
    marks = []
    for owner in ("ada", "thief"):
        monkeypatch.setenv("HYBRIDMEM_KEY_FILE", str(tmp_path / f"{owner}.key"))
        PrivateMessages(tmp_path / owner).add("ada", turns[:1])
        with closing(sqlite3.connect(tmp_path / owner / ".private.db")) as db:
            marks.append(db.execute("SELECT mark FROM marks").fetchone())
    assert marks[0] != marks[1]
    assert PrivateMessages(tmp_path / "ada").public("ada", turns) == (turns[2:], True)
    assert PrivateMessages(tmp_path / "ada").public("bo", turns) == (turns, False)
