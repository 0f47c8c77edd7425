"""Forgetting, masking and rolling back, as a proxy's clients meet them."""

import json

import pytest
from servers import completion, event, post, said, user

from hybridmem import Agent
from hybridmem.store.memory import Memory
from support import files_with

pytestmark = pytest.mark.usefixtures("brief")

EVENTS = {"Content-Type": "text/event-stream"}


def chat(proxy, memory, text, **fields):
    return post(proxy, "chat/completions", memory, {"messages": [user(text)]} | fields)


@pytest.mark.parametrize("word", ["server", "erve", "SERVER"])
def test_a_word_is_not_matched_in_the_label_of_a_source(proxy, word):
    memory = f"label-{word}-{word.islower()}"
    chat(proxy, memory, "I keep bees.")
    chat(proxy, memory, "Our server is in the attic.")
    post(proxy, "memory/forget", memory, {"matching": word})
    assert said(proxy.folder / memory)[:2] == ["I keep bees.", "Noted."]
    assert word == "erve" or not files_with(proxy.folder / memory, "attic")


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("chat/completions", {"messages": [user("My PIN is 4482.")]}),
        ("chat/completions", {"messages": [user("My PIN is 4482."), {"role": "tool", "content": "Saved."}]}),
        ("responses", {"input": "My PIN is 4482."}),
    ],
    ids=["regenerated", "after a tool", "as a response"],
)
def test_a_forgotten_message_that_is_sent_again_stays_forgotten_with_its_reply(proxy, other, path, body):
    memory = f"again-{len(str(body))}"
    chat(proxy, memory, "My PIN is 4482.")
    post(proxy, "memory/forget", memory, {"matching": "4482"})
    other.replies.append((200, {}, [completion("So it is 4482.")]))
    response = post(proxy, path, memory, body)
    assert "forgotten" in response.headers["X-Memory-Notices"]
    assert not files_with(proxy.folder / memory, "4482")


def test_the_plan_lists_every_place_and_its_token_erases_just_those(proxy, other):
    told = "The code for our bike shed is 4482."
    title = f"### Task:\nWrite a title for the chat below.\n<chat_history>\nUSER: {told}\n</chat_history>"
    chat(proxy, "ada", told)
    chat(proxy, "ada", title)
    other.replies.append((200, {}, [completion("It is 4482.")]))
    chat(proxy, "ada", "How do I open the shed?")
    asked = {"ids": [next(note.id for note in Memory(proxy.folder / "ada").notebook.listed() if note.text == told)]}
    stale = post(proxy, "memory/forget/plan", "ada", asked).json()
    assert len(stale["losses"]) == 3
    chat(proxy, "ada", "Is 4482 easy to guess?")
    assert post(proxy, "memory/forget", "ada", asked | {"token": stale["token"]}).status_code == 409
    assert told in said(proxy.folder / "ada")
    plan = post(proxy, "memory/forget/plan", "ada", asked).json()
    assert len(plan["losses"]) == 4
    assert post(proxy, "memory/forget", "ada", asked | {"token": plan["token"]}).json()["forgotten"] == asked["ids"]
    assert not files_with(proxy.folder / "ada", "4482")
    assert "How do I open the shed?" in said(proxy.folder / "ada")


@pytest.mark.parametrize("source", ["notes.txt", ".", "export.json"])
def test_a_source_is_a_label_or_a_full_path_whatever_the_working_folder_holds(proxy, tmp_path, monkeypatch, source):
    memory = f"source-{len(source)}"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("My kite is red.")
    Agent(proxy.folder / memory, preset="tiny", device="cpu").learn("notes.txt")
    export = json.dumps([{"messages": [user(text)]} for text in ("I keep bees.", "I keep goats.")])
    post(proxy, "memory/learn", memory, {"text": export if "json" in source else "I keep bees.", "source": source})
    post(proxy, "memory/forget", memory, {"source": source})
    assert said(proxy.folder / memory) == ["My kite is red."]
    post(proxy, "memory/forget", memory, {"source": str(tmp_path / "notes.txt")})
    assert not said(proxy.folder / memory)


TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"


@pytest.mark.parametrize("way", ["message", "streamed reply", "import"])
def test_a_key_is_masked_with_a_notice_and_never_goes_upstream_later(proxy, other, way):
    memory = way.replace(" ", "-")
    text = f"For the release script, run export GITHUB_TOKEN={TOKEN} first."
    if way == "message":
        notices = chat(proxy, memory, text).headers["X-Memory-Notices"]
    elif way == "import":
        notices = json.dumps(post(proxy, "memory/learn", memory, {"messages": [user(text)]}).json()["warnings"])
    else:
        other.replies.append((200, EVENTS, [event({"content": text}, "stop")]))
        notices = chat(proxy, memory, "How do I release?", stream=True).text.partition("X-Memory-Notices")[2]
    assert "key or token" in notices
    assert not files_with(proxy.folder / memory, TOKEN)
    chat(proxy, memory, "What do I export for the release script?")
    assert TOKEN not in str(other.requests[-1].body)


def test_a_rollback_holds_through_a_sleep_and_a_forget_until_it_is_restored(proxy, other):
    def is_sent():
        chat(proxy, "bo", "What is my hen called?", store=False)
        return "Dot" in str(other.requests[-1].body)

    post(proxy, "memory/remember", "bo", {"text": "My hen is called Dot."})
    post(proxy, "memory/sleep", "bo", {"rehearse": False})
    post(proxy, "memory/rollback", "bo", {"version": 0})
    for text in ("My kite is red.", "I row a skiff."):
        post(proxy, "memory/remember", "bo", {"text": text})
    assert post(proxy, "memory/sleep", "bo", {"rehearse": False}).json()["version"] == 2
    assert not is_sent()
    assert post(proxy, "memory/forget", "bo", {"matching": "kite"}).json()["version"] == 3
    assert not is_sent()
    assert len(post(proxy, "memory/restore", "bo", {}).json()["restored"]) == 1
    assert is_sent()
