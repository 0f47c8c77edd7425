"""A source that is trimmed, grown, edited or resent adds only what is new, and what was forgotten stays so."""

import json

import pytest

from hybridmem import Agent
from hybridmem.config import from_preset
from hybridmem.records import DOCUMENT, Episode, Skipped, Turn
from hybridmem.store import archive, erasure, search, sweeping
from hybridmem.store.memory import Identity, Memory
from support import files_with, snapshot

pytestmark = pytest.mark.usefixtures("brief")

FACTS = [
    "My ferret is called Biscuit.",
    "My lock code is 8820.",
    "I work in Ghent.",
    "My sister plays oboe.",
    "I swim.",
]
JUNE = "Mira: The plumber comes on Friday.\nOskar: The van is parked behind the bakery."
BOILER = "Mira: The new boiler is a Vaillant."
LYON, TURIN = "My office is in Lyon.", "My office is in Turin."
V1, V2 = "My desk is on the third floor.\n\nThe alarm code for the studio is 4471.", "My desk is on the sixth floor."


@pytest.fixture
def memory(tmp_path):
    memory = Memory(tmp_path / "store")
    memory.create(Identity("base", "", from_preset("tiny")), None)
    return memory


@pytest.fixture
def learn(agent, tmp_path):
    def write(text, name="notes.md", **options):
        (tmp_path / name).write_text(text)
        return agent.learn(tmp_path / name, **options)

    return write


def chat(*said, source="chat.json", date=None):
    return Episode(
        source, tuple(Turn(*one) for text in said for one in (("user", text), ("assistant", "Noted."))), date
    )


def document(text, source="notes.md", date=None):
    return Episode(source, (Turn(DOCUMENT, text),), date)


def told(*episodes):
    turns = [turn for one in episodes if not isinstance(one, Skipped) for turn in one.turns]
    return [turn.content for turn in turns if turn.role != "assistant"]


def stored(memory):
    return told(*(memory.archive.episode(one.id) for one in memory.archive.summaries()))


def forget(memory, text):
    erasure.erase(memory, erasure.Request(matching=text))
    sweeping.sweep(memory)


def send(memory, history, text, keep=99):
    history += [Turn("user", text), Turn("assistant", "Noted.")]
    return memory.archive.add(Episode("server", tuple(history[-keep - 1 :])), "resent")


def current(agent):
    return [note.text for note in agent.notes().notes]


def note(agent, word):
    return next(one.id for one in agent.notes(all=True).notes if word in one.text)


def holders(agent, word):
    return files_with(agent.memory.folder, word)


@pytest.mark.parametrize("keep", [1, 2, 4, 5, 99])
def test_a_client_that_trims_its_history_stores_each_message_once_and_revives_none(memory, keep):
    history, said = [], [*FACTS[:2], "yes", "ok", "yes", *FACTS[2:]]
    for text in said:
        send(memory, history, text, keep)
    assert stored(memory) == said
    for word in ("oboe", "swim"):
        forget(memory, word)
    send(memory, history, "I like figs.", keep)
    send(memory, history, "And dates.")
    assert stored(memory) == [*said[:-2], "I like figs.", "And dates."]
    # With no earlier message, it cannot be told from the forgotten request.
    assert told(send(memory, history, FACTS[3], max(keep, 3))) == [FACTS[3]]


def test_a_retry_adds_nothing_and_an_edited_message_only_itself(memory):
    history = []
    for text in FACTS[:3]:
        send(memory, history, text)
    assert isinstance(send(memory, history[:-2], FACTS[2]), Skipped)
    history[2] = Turn("user", "My lock code is 1107.")
    assert told(send(memory, history, "Thanks.")) == ["My lock code is 1107.", "Thanks."]
    assert told(send(memory, history, "Bye.", 7)) == ["Bye."]


def test_a_reply_that_repeats_a_forgotten_line_from_the_history_is_stored_without_it(memory):
    send(memory, history := [], FACTS[3])
    forget(memory, "oboe")
    turns = (
        *history,
        Turn("user", "Who plays?"),
        Turn("assistant", f"Let me see. You asked.\nYou told me: {FACTS[3]}"),
    )
    stays = memory.archive.add(Episode("server", turns), "resent")
    assert [turn.content for turn in stays.turns] == ["Who plays?", "Let me see. You asked."]


@pytest.mark.parametrize(
    ("again", "new"),
    [
        ([*FACTS[:4], "ok"], ["ok"]),
        (FACTS[1:3], []),
        (FACTS[2:], FACTS[4:]),
        ([FACTS[0], "My lock code is 1107.", *FACTS[2:4]], ["My lock code is 1107."]),
        ([FACTS[0], *FACTS[2:4]], []),
        ([*FACTS[:4], FACTS[1]], [FACTS[1]]),
        ([FACTS[0], "I own a canoe."], [FACTS[0], "I own a canoe."]),
    ],
    ids=["grown", "trimmed", "both", "edited", "message deleted", "said again", "only opens alike"],
)
def test_a_chat_that_comes_again_adds_what_is_new_once(memory, again, new):
    memory.archive.add(chat(*FACTS[:4]), "file")
    assert told(memory.archive.add(chat(*again, source="other.json"), "file")) == new
    assert told(*(memory.archive.add(chat(*said), "file") for said in (again, FACTS[:4]))) == []


@pytest.mark.parametrize("kind", [chat, document])
def test_the_same_words_on_another_day_are_another_telling(memory, kind):
    days = [f"2025-03-{day:02}T10:00:00+00:00" for day in range(1, 13)]
    added = [memory.archive.add(kind(LYON, date=day), "file") for day in days * 2]
    assert [memory.archive.episode(one.id).date for one in added if isinstance(one, Episode)] == days


@pytest.mark.parametrize(
    ("again", "new"),
    [
        (f"{JUNE}\n{BOILER}", [BOILER]),
        (f"{BOILER}\n\n{JUNE}", [BOILER]),
        (f"{JUNE} It is blue.", ["It is blue."]),
        (JUNE.split("\n")[1], []),
        ("Mira: The plumber comes on Friday.\nOskar: The van is sold.", None),
    ],
    ids=["grown", "grown at the top", "grown in a line", "trimmed", "from one template"],
)
def test_a_document_that_comes_again_under_another_name_adds_what_is_new(memory, again, new):
    memory.archive.add(document(JUNE), "file")
    assert told(memory.archive.add(document(again, "july.md"), "file")) == ([again] if new is None else new)


@pytest.mark.parametrize(
    ("sent", "stays"),
    [
        (document(f"{JUNE}\n{BOILER}", "july.md"), [BOILER]),
        (document("# Jobs\n\n- the plumber comes on FRIDAY\n- Buy a new kettle."), ["# Jobs\n\n- Buy a new kettle."]),
        (document("It is cold. The plumber\ncomes on Friday. We wait."), ["It is cold.\nWe wait."]),
        (chat("The plumber comes on Friday.", "I like figs."), ["I like figs."]),
        (document("Ines: The plumber comes on Friday."), ["Ines: The plumber comes on Friday."]),
        (document("The plumber comes on Friday or later."), ["The plumber comes on Friday or later."]),
    ],
    ids=["grown", "in a list", "wrapped", "as a chat", "another speaker", "another sentence"],
)
def test_what_was_forgotten_is_known_however_it_is_sent(memory, sent, stays):
    memory.archive.add(document(JUNE, "june.md"), "file")
    forget(memory, "plumber")
    assert told(memory.archive.add(sent, "file")) == stays
    memory.archive.add(sent, "again")
    assert "plumber" in " ".join(stored(memory))


def test_a_short_turn_is_forgotten_only_where_it_was_said(memory):
    secret = chat("Should I tell them about the debt?", "yes", "ok")
    for episode in (secret, tiny := document("Biscuit", "pet.txt")):
        erasure.erase(memory, erasure.Request([memory.archive.add(episode, "file").id]))
    for episode in (secret, tiny, document("Biscuit", "copy.txt")):
        assert "forgotten" in memory.archive.add(episode, "file").reason
    innocent = ["Shall I book the train?", "yes", "I leave at nine.", "ok"]
    assert told(memory.archive.add(chat(*innocent), "file")) == innocent


def test_the_marks_of_two_memories_have_nothing_in_common(memory, tmp_path):
    found = []
    for one in (memory, Memory(tmp_path / "other")):
        added = one.archive.add(chat(*FACTS), "file")
        forget(one, "oboe")
        assert not [
            mark for mark in (*added.marks, added.digest, added.id) if mark.encode() in one.database.path.read_bytes()
        ]
        found.append(set(one.database.column("SELECT mark FROM forgotten")))
    assert found[0] and not found[0] & found[1]


def test_a_line_deleted_from_a_file_is_not_current_until_it_returns(agent, learn):
    question = "What is the alarm code for the studio?"
    learn(V1)
    agent.sleep()
    learn(V2)
    assert current(agent) == [V2]
    assert not any(agent.ask(question, recall=way, max_tokens=1).remembered for way in ("archive", "weights"))
    assert "4471" not in agent.context(question).text
    agent.sleep(rehearse=False)
    agent.rollback(1)
    assert current(agent) == V1.split("\n\n")
    agent.rollback(2)
    learn(V1)
    assert current(agent) == V1.split("\n\n")
    assert "4471" in agent.ask(question, recall="archive").answer
    assert not learn(V1).episodes
    assert agent.verify().ok


@pytest.mark.parametrize("layout", ["{} {} {}", "{}\n\n{}\n\n{}", "- {}\n- {}\n- {}"])
def test_an_edit_that_only_deletes_keeps_the_lines_around_it(agent, learn, layout, tmp_path, monkeypatch):
    lines = ["Our ferret likes raisins", "The alarm code is 4471", "Granny plays cello"]
    lines = lines if layout.startswith("-") else [f"{line}." for line in lines]
    learn(layout.format(*lines))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.md").write_text(layout[: layout.rindex("{}", 0, -2) + 2].format(lines[2], lines[0]))
    agent.learn("notes.md")
    for text in (" ".join(current(agent)), agent.context("ferret alarm code cello").text):
        assert [word in text for word in ("raisins", "4471", "cello")] == [True, False, True]
    assert search.find(agent.memory.database, "4471", 5)


def test_a_conversation_that_one_import_has_twice_is_stored_once(agent, tmp_path):
    dated = {"messages": [{"role": "user", "content": LYON}], "created_at": "2025-03-01"}
    undated = {"messages": [{"role": "user", "content": TURIN}]}
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, [dated, undated, undated, dated])))
    report = agent.learn(tmp_path / "chats.jsonl")
    assert current(agent) == [LYON, TURIN]
    assert [item.source[-2:] for item in report.skipped] == ["#3", "#4"]


def test_a_label_or_a_copy_is_no_edit(agent, learn, memory):
    learn(V1)
    assert not learn(V1, "copy.md").episodes
    learn("The kiln is fired on Mondays.", "copy.md")
    assert len(current(agent)) == 3
    for text in (V1, V2):
        memory.archive.add(document(text, "stdin"), "file")
    assert search.matching(memory.database, "4471", 5)


@pytest.mark.parametrize("way", ["three files", "one file", "one folder", "documents", "relearn", "live", "server"])
def test_a_value_that_returns_is_the_latest_again(agent, chat_file, learn, tmp_path, way):
    (tmp_path / "chats").mkdir()
    for number, text in enumerate((LYON, TURIN, LYON)):
        name = {"one file": 0, "relearn": number % 2}.get(way, number)
        path = chat_file(text, name=f"chats/{name}.json")
        if way == "live":
            with agent.session(recall="none") as session:
                session.say(text, max_tokens=1)
        elif way == "server":
            agent.runtime.create()
            send(agent.memory, [], text)
        elif way == "documents":
            learn(text, f"{number}.md")
        elif way != "one folder" or number == 2:
            agent.learn(path.parent if way == "one folder" else path, relearn=way == "relearn")
    assert current(agent) == [LYON, TURIN, LYON]
    if way in ("three files", "one file", "one folder", "relearn"):
        assert not agent.learn(tmp_path / "chats").episodes


def test_a_forgotten_note_stays_so_until_it_is_told_again(agent, learn):
    learn(JUNE, "june.md")
    agent.forget(note(agent, "plumber"), rebuild=False)
    (july,) = learn(f"{JUNE}\n{BOILER}", "july.md").episodes
    assert [turn["content"] for turn in agent.show(july.id)["turns"]] == [BOILER]
    assert not learn(JUNE, "june.md").episodes
    assert not holders(agent, "plumber")
    assert len(current(agent)) == 2
    agent.remember("The plumber comes on Friday.")
    agent.forget(note(agent, "plumber"), rebuild=False)
    assert learn(JUNE, "june.md", relearn=True).episodes
    assert len(current(agent)) == 3


def test_forgetting_a_note_leaves_the_head_of_a_memory_that_was_never_told_it(agent, chat_file, tmp_path):
    secret, fresh = "My password is Zyxwombat.", Agent(tmp_path / "fresh", preset="tiny", device="cpu")
    for one, first in ((agent, [f"My kite is red. {secret}", secret]), (fresh, ["My kite is red."])):
        one.learn(chat_file(*first))
        one.learn(chat_file(*first, "Our hen is Dot."))
    agent.sleep(rehearse=False)
    assert agent.forget(note(agent, "Zyxwombat")).digest == fresh.sleep(rehearse=False).digest
    assert stored(agent.memory) == stored(fresh.memory)
    assert not holders(agent, "zyxwombat")
    assert agent.verify().ok


def test_a_forgotten_note_leaves_open_forks_and_later_replies(agent, tmp_path):
    secret, session = "My password is Zyxwombat.", agent.session(recall="none")
    for text in (secret, "My kite is red."):
        session.say(text, max_tokens=1)
    fork, saved = session.fork(), session.fork().save()
    session.close()
    said = {"user": "What is it?", "assistant": f"Here it is. You told me: {secret}"}
    (tmp_path / "later.json").write_text(json.dumps([{"role": role, "content": text} for role, text in said.items()]))
    agent.learn(tmp_path / "later.json")
    agent.forget(note(agent, "Zyxwombat"), rebuild=False)
    assert not holders(agent, "zyxwombat")
    fork.say("Our hen is Dot.", max_tokens=1)
    fork.close()
    assert agent.session(resume=saved).close() is None
    assert not holders(agent, "zyxwombat")
    assert current(agent) == ["My kite is red.", "What is it?", "Our hen is Dot."]


def test_a_forget_that_fails_half_way_changes_nothing(agent, learn, monkeypatch):
    learn(V1)
    name, before = note(agent, "4471"), snapshot(agent.memory.folder)
    monkeypatch.setattr(archive.Archive, "shorten", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        agent.forget(name)
    assert snapshot(agent.memory.folder) == before


def test_the_confirmation_quotes_what_will_go(agent, learn, run):
    texts = ["I drink tea at four.", "Our TEAM meets on Mondays.", "Use the side door instead.", "Steady \x1b[2J on."]
    for number, text in enumerate([*texts, "Padding. " * 40 + "A steak." + " Padding." * 40]):
        learn(text, f"{number}.txt")
    asked = run("forget", "--matching", "tea", status=2, stdin="n\n")
    assert all(text in asked for text in [*texts[:3], "A steak.", "Steady"])
    assert "\x1b" not in asked
    assert texts[0] in run("forget", agent.log().episodes[0].id, status=2)

    learn("Mira has a cat. Oskar keeps bees. Oskar keeps bees.\n\nOskar keeps bees.")
    name = note(agent, "bees")
    asked = run("forget", name[:7], status=2)
    assert (asked.count("Oskar keeps bees."), "cat" in asked) == (3, False)
    assert run("forget", name, "--no-rebuild", "--json", stdin="y\n")["forgotten"] == [name]
    assert not holders(agent, "bees")
