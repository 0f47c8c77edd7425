"""A forget takes exactly what was asked, keeps it out, and leaves nothing against which to test a guess."""

import cProfile
import json
import pstats
import shutil
import sqlite3
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridmem import Agent, HybridmemError, InputError
from hybridmem.agent import exchanges, folding
from hybridmem.errors import StaleError
from hybridmem.model import loading
from hybridmem.records import DOCUMENT, Episode, Turn
from hybridmem.store import cutting, database, secrets
from support import files_with, snapshot

pytestmark = pytest.mark.usefixtures("brief")

KITE = "My kite is red."
HEN = "Our hen is called Dot."
PIN = "My PIN is 4482."


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *lines):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines))
    return path


def send(agent, *said):
    """Store an exchange as the server does. The messages take turns, and the last is the reply."""
    turns = [Turn(role, text) for role, text in zip(["user", "assistant"] * len(said), said[:-1], strict=False)]
    return exchanges.store(agent.runtime, turns, datetime.now().astimezone(), said[-1])


def fold(agent, text):
    return folding.archive(agent.runtime, "", [("A block", text)]).split("[")[1][:16]


def current(agent):
    return [note.text for note in agent.notes().notes]


def note_on(agent, words):
    return next(note.id for note in agent.notes(all=True).notes if words in note.text)


def is_stored(agent, word):
    return bool(files_with(agent.memory.folder, word))


@pytest.mark.parametrize("typed", ["The wifi password is quokka-lantern-88.", "7361", "it's ada@EXAMPLE.org now"])
def test_a_correction_is_stored_as_typed_and_found_by_what_it_corrects(agent, typed):
    (old,) = agent.remember("The cellar key is under the mat.").notes
    (new,) = agent.remember(typed, replaces=old.id).notes
    assert (new.text, new.quote, new.corrects) == (typed, typed, old.text)
    assert current(agent) == [typed]
    assert new.id in [hit.id for hit in agent.search("cellar key")]


@pytest.mark.parametrize(("date", "corrected"), [("2091-01-01", -1), ("2091-01-01", 0), ("1991-01-01", 0)])
def test_the_last_correction_holds_whatever_the_dates_and_whichever_note_it_names(agent, date, corrected):
    notes = agent.remember("My desk is in room 1.", date=date).notes
    for room in (2, 3):
        notes += agent.remember(f"My desk is in room {room}.", replaces=notes[corrected].id).notes
    assert current(agent) == ["My desk is in room 3."]
    assert [note.text for note in agent.plan_forget(notes[2].id).returning] == ["My desk is in room 2."]
    agent.forget(notes[1].id)
    assert current(agent) == ["My desk is in room 3."]


def test_forgetting_an_item_of_a_list_leaves_its_look_alike(agent):
    agent.learn(write("gates.md", "- The gate code is 5512", "- The gate code for the barn is 9034"))
    agent.forget(note_on(agent, "9034"))
    assert current(agent) == ["The gate code is 5512"]


@pytest.mark.parametrize("spelling", ["notes.txt", "{root}/b/notes.txt", "../b/", "../link/notes.txt"])
def test_a_source_is_a_file_and_not_its_name(agent, tmp_path, monkeypatch, spelling):
    for folder, text in (("a", KITE), ("b", HEN)):
        monkeypatch.chdir(write(tmp_path / folder / "notes.txt", text).parent)
        agent.learn("notes.txt")
    (tmp_path / "link").symlink_to(tmp_path / "b")
    agent.forget(source=spelling.format(root=tmp_path))
    assert current(agent) == [KITE]


@pytest.mark.parametrize("folder", ["chat", "server", "remember"])
def test_a_folder_that_is_named_like_a_label_takes_nothing_that_was_said_live(agent, folder):
    agent.remember(KITE)
    send(agent, "I live in Bergen.", "Noted.")
    agent.memory.archive.add(Episode("chat", (Turn("user", "I like figs."),)), "live")
    agent.learn(write(f"{folder}/hen.txt", HEN).parent)
    agent.forget(source=f"{folder}/")
    shutil.rmtree(folder)
    assert not agent.forget(source=folder).forgotten
    assert len(current(agent)) == 3


def test_a_label_is_a_source_too_though_some_file_has_its_name(agent):
    write("stdin", HEN)
    agent.memory.archive.add(Episode("stdin", (Turn(DOCUMENT, KITE),)), "file")
    assert not agent.forget(source="std").forgotten
    assert agent.forget(source="stdin").forgotten


@pytest.mark.parametrize(("new", "learned_between"), [("b.txt", True), ("far/a.txt", True), ("far/a.txt", False)])
def test_a_file_is_followed_when_it_moves(agent, new, learned_between):
    agent.learn(write("a.txt", KITE, PIN, HEN))
    Path("a.txt").unlink()
    if learned_between:
        assert not agent.learn(write(new, KITE, PIN, HEN)).episodes
    agent.learn(write(new, KITE, HEN))
    assert current(agent) == [KITE, HEN]
    agent.forget(source=new)
    assert not agent.log().episodes


def test_a_file_from_the_template_of_a_deleted_one_is_no_edit_of_it(agent):
    agent.learn(write("march.txt", "This is an invoice.", "Pay it within a month.", "The sum is 120."))
    Path("march.txt").unlink()
    agent.learn(write("april.txt", "This is an invoice.", "Pay it within a month.", "The sum is 340."))
    assert {"The sum is 120.", "The sum is 340."} < set(current(agent))


@pytest.mark.parametrize("text", ["server", "hat", "ember", "notes.txt", "fold"])
def test_matching_goes_by_what_was_said_and_never_by_a_label(agent, text):
    send(agent, KITE, "Noted.")
    agent.remember(HEN)
    agent.learn(write("notes.txt", "I like figs."))
    agent.memory.archive.add(Episode("chat", (Turn("user", "I swim."),)), "live")
    fold(agent, "The build passed.")
    (says,) = agent.remember(f"The word is {text}.").notes
    assert agent.forget(matching=text).forgotten == [says.episode]


@pytest.mark.parametrize("then", ["forget", "sleep", "learn it again", "a sleep that was running"])
def test_a_rollback_holds_until_it_is_restored(agent, tmp_path, then):
    agent.learn(write("kite.txt", KITE), write("pin.txt", PIN))
    agent.sleep(rehearse=False)
    (hen,) = agent.learn(write("hen.txt", HEN)).episodes
    agent.sleep(rehearse=False)
    agent.remember("I like figs.")
    if then == "a sleep that was running":
        Agent(tmp_path / "memory", device="cpu", progress=lambda *_: agent.rollback(1)).sleep(rehearse=False)
    else:
        agent.rollback(1)
    if then == "forget":
        fresh = Agent(tmp_path / "fresh", preset="tiny", device="cpu")
        fresh.learn("kite.txt")
        fresh.sleep(rehearse=False)
        fresh.remember("I like figs.")
        assert agent.forget(source="pin.txt").digest == fresh.sleep().digest
    elif then == "learn it again":
        assert "restore" in agent.learn("hen.txt").skipped[0].reason
    agent.sleep(rehearse=False)
    assert hen.id not in agent.memory.versions.episodes(agent.log().head)
    assert not agent.search("hen")
    assert "Dot" not in agent.context("What is our hen called?").text
    assert agent.restore() == [hen.id]
    assert "Dot" in agent.context("What is our hen called?").text
    assert [decision.episode for decision in agent.sleep(rehearse=False).decisions] == [hen.id]


def test_a_correction_does_not_show_the_words_that_it_corrects_while_those_are_rolled_back(agent):
    (old,) = agent.remember(HEN).notes
    agent.sleep(rehearse=False)
    agent.remember("Our hen is called Peg.", replaces=old.id)
    agent.rollback(0)
    shown = agent.context("What is our hen called?").text
    assert "Peg" in shown and "Dot" not in shown
    agent.restore()
    assert agent.notes().notes[0].corrects == HEN


@pytest.mark.parametrize("forgets", [["PIN"], ["figs"], ["PIN", "figs"]])
def test_a_rollback_holds_though_the_rebuild_of_a_forget_is_still_owed(agent, forgets):
    for text in (KITE, PIN, f"{HEN} I like figs."):
        agent.remember(text)
        agent.sleep(rehearse=False)
    agent.remember("I swim.")
    for words in forgets:
        assert agent.forget(note_on(agent, words), rebuild=False).version is None
    agent.rollback(1)
    assert current(agent) == [KITE, "I swim."]
    assert len(agent.sleep(rehearse=False).decisions) == 1
    agent.restore()
    agent.rollback("head")
    assert HEN in current(agent)


@pytest.mark.parametrize("forgotten", ["the edit", "a line of the edit", "a line of the first"])
def test_the_rollback_of_an_edit_holds_through_a_forget(agent, forgotten):
    agent.learn(write("a.txt", KITE, HEN))
    agent.sleep(rehearse=False)
    (edit,) = agent.learn(write("a.txt", PIN, "I like figs.", HEN)).episodes
    names = {"the edit": edit.id, "a line of the edit": note_on(agent, "PIN")}
    agent.sleep(rehearse=False)
    agent.rollback(1)
    agent.forget(names.get(forgotten) or note_on(agent, "hen"), rebuild=False)
    assert current(agent) == [KITE, HEN][: 2 if forgotten in names else 1]


@pytest.mark.parametrize(
    "messages", [[PIN], [KITE, "Noted.", PIN], ["Is it a secret?", "Do tell.", "Dot"], [f"{KITE} {PIN} {HEN}"]]
)
def test_a_forgotten_message_is_not_stored_when_its_reply_is_regenerated(agent, messages):
    secret = "Dot" if messages[-1] == "Dot" else "4482"
    for end in range(1, len(messages) + 1, 2):
        send(agent, *messages[:end], [*messages, "Got it."][end])
    send(agent, "I live in Bergen.", "Noted.")
    agent.forget(note_on(agent, secret))
    before = current(agent)
    assert "left out as forgotten" in send(agent, *messages, f"So it is {secret}.")[0]
    assert current(agent) == before
    assert not is_stored(agent, secret)


@pytest.mark.parametrize("line", ["Password: zorblax", "pin 448", "Quill", "- 暗号は桜"])
def test_a_short_line_stays_forgotten_when_its_neighbours_change(agent, line):
    word = line.split()[-1]
    agent.learn(write("a.txt", "The kiln is old.", line, "The shed is blue."))
    agent.forget(note_on(agent, word))
    report = agent.learn(write("a.txt", "The kiln is new.", line, "The shed is red."))
    assert current(agent) == ["The kiln is new.", "The shed is red."]
    assert report.warnings == ["a.txt: 1 sentence was left out as forgotten, at line 2."]
    assert not agent.search(word)


@pytest.mark.parametrize("learned_between", [True, False])
def test_a_short_line_stays_forgotten_when_its_file_is_renamed_and_edited(agent, learned_between):
    agent.learn(write("a.txt", "The kiln is old.", "Quill", "The shed is blue."))
    agent.forget(note_on(agent, "Quill"))
    Path("a.txt").rename("b.txt")
    if learned_between:
        agent.learn("b.txt")
    agent.learn(write("b.txt", "The kiln is new.", "Quill", "The shed is blue."))
    assert not agent.search("Quill")


@pytest.mark.parametrize(
    ("told", "value"),
    [
        ("The code for our bike shed is 4482.", "4482"),
        ("My password is zorblax.", "zorblax"),
        ("Write to ada.k@example.org about it.", "ada.k@example.org"),
    ],
)
def test_the_plan_lists_every_place_of_a_value_and_one_step_erases_them(agent, told, value):
    send(agent, told, "I will keep that in mind.")
    send(agent, f"Write a title for the chat below.\n<chat>\nUSER: {told}\n</chat>", f"About {value}")
    send(agent, f"Is {value} easy to guess?", "Not very.")
    send(agent, HEN, f"A fine name. It is safer than {value}.")
    agent.learn(write("diary.txt", f"Today I typed {value} twice.", KITE))
    titled = Episode("export.json", (Turn("user", "I like figs."),), title=f"Figs and {value}")
    agent.memory.archive.add(titled, "file")
    block = fold(agent, f"The build failed.\nIt printed {value} and stopped.\nThe retry passed.")
    session = agent.session(recall="none")
    session.say(f"I swim. Was it {value}?", max_tokens=1)
    session.save()
    before = snapshot(agent.memory.folder)

    plan = agent.plan_forget(note_on(agent, told))
    assert snapshot(agent.memory.folder) == before
    assert [any(value in words for words in loss.words) for loss in plan.losses] == [True] * 8
    agent.forget(note_on(agent, told), token=plan.token)
    assert not is_stored(agent, value)
    assert not agent.search(value.split("@")[0])
    assert {HEN, KITE, "I like figs."} < set(current(agent))
    assert folding.read(agent.memory, block) == "The build failed.\nThe retry passed."
    assert agent.show(session.id)["turns"][0]["content"] == "I swim."
    assert agent.verify().ok


@pytest.mark.parametrize(
    ("told", "other"),
    [
        ("The dentist comes on Friday.", "The plumber comes on Friday."),
        ("My rent is 1200 since 2024.", "We drove 1200 miles in 2024."),
        (PIN, "The order number is 944821."),
        ("The password of db-7a is hunter2.", "The disk of db-7a is full."),
        ("My sister lives in Lyon.", "My brother lives in Lyon."),
    ],
)
def test_another_fact_that_shares_a_word_is_no_place_of_the_value(agent, told, other):
    agent.remember(other)
    agent.forget(agent.remember(told).notes[0].id)
    assert current(agent) == [other]


def test_a_forget_takes_no_more_than_the_plan_that_was_confirmed(agent):
    (note,) = agent.remember(PIN).notes
    token = agent.plan_forget(note.id).token
    agent.remember("The door opens with 4482 too.")
    with pytest.raises(StaleError):
        agent.forget(note.id, token=token)
    assert len(current(agent)) == 2


@pytest.mark.parametrize(
    ("forgotten", "other"),
    [
        ("My blood type is A+.", "My blood type is A-."),
        ("My balance is -500.", "My balance is 500."),
        ("I write in C++.", "I write in C#."),
        ("The fee is $40.", "The fee is €40."),
        ("The dose is 1.5 mg.", "The dose is 1,5 mg."),
    ],
)
def test_a_different_fact_is_never_left_out_and_the_same_one_is_reported(agent, forgotten, other):
    agent.forget(agent.learn(write("a.txt", forgotten)).episodes[0].id)
    report = agent.learn(write("b.txt", other, forgotten.upper().rstrip(".")))
    assert current(agent) == [other]
    assert report.warnings == ["b.txt: 1 sentence was left out as forgotten, at line 2."]


def test_a_common_question_outlives_a_forgotten_chat_and_a_reply_that_is_left_out_is_counted(agent):
    def chat(name, *said):
        roles = ["user", "assistant"] * len(said)
        return write(
            name, json.dumps([{"role": role, "content": text} for role, text in zip(roles, said, strict=False)])
        )

    agent.learn(chat("a.json", KITE, "Nice.", "Can you help me?", "Yes."))
    agent.forget(source="a.json")
    report = agent.learn(chat("b.json", HEN, "Nice.", "Can you help me?", "Gladly.", KITE, "A red one!"))
    assert current(agent) == [HEN, "Can you help me?"]
    assert report.warnings == ["b.json: 2 sentences were left out as forgotten, at message 5, 6."]


@pytest.mark.parametrize("lost", [[0], [1], [2, 0]])
def test_a_block_keeps_its_pointer_when_a_note_of_it_is_forgotten(agent, lost):
    lines = ["The build failed.", "The linker lacked a library.", "The retry passed."]
    block = fold(agent, "\n".join(lines))
    for at in lost:
        agent.forget(next(hit.id for hit in agent.search(lines[at]) if hit.text == lines[at]))
    assert folding.read(agent.memory, block).split("\n") == [lines[at] for at in range(3) if at not in lost]
    agent.forget(block)
    with pytest.raises(InputError, match="no block"):
        folding.read(agent.memory, block)


@pytest.mark.parametrize("word", ["ferry", "timetable", "harbour_dues"])
def test_whatever_a_search_finds_can_be_forgotten_by_its_id(agent, word):
    send(agent, f"{KITE} Is the ferry late?", "I have no timetable here. Sorry.")
    agent.learn(write("port.py", "def harbour_dues():", "    return 3", "", "def tides():", "    return 2"))
    agent.forget(agent.search(word)[0].id)
    assert not is_stored(agent, word)
    assert agent.search("tides") and agent.search("kite") and agent.search("sorry")


@pytest.mark.parametrize(
    ("failing", "erased"), [("VACUUM", True), ("UPDATE memory SET scrubbed", True), ("DELETE FROM notes", False)]
)
def test_a_forget_on_a_full_disk_says_what_is_true_and_leaves_a_memory_that_works(agent, monkeypatch, failing, erased):
    def full(self, sql, *values):
        if sql.startswith(failing):
            with self.write():
                raise sqlite3.OperationalError("database or disk is full")
        return execute(self, sql, *values)

    execute = database.Database.change
    agent.learn(write("kite.txt", KITE), write("pin.txt", PIN))
    agent.sleep(rehearse=False)
    monkeypatch.setattr(database.Database, "change", full)
    if erased:
        report = agent.forget(matching="4482")
        assert "It is erased" in report.warning and "disk is full" in report.warning
        assert report.version == 2
    else:
        with pytest.raises(HybridmemError, match="unchanged"):
            agent.forget(matching="4482")
    assert (PIN in current(agent)) == (not erased)
    agent.remember(HEN)
    assert agent.sleep(rehearse=False).decisions


def test_the_work_of_a_forget_grows_no_faster_than_the_document(tmp_path):
    def steps(count):
        agent = Agent(tmp_path / str(count), preset="tiny", device="cpu")
        crates = [f"The crate by the door holds {1001 + 7 * number} jars." for number in range(count)]
        send(agent, *[text for crate in crates for text in (f"Hi {crate[28:32]}a.", crate)])
        (episode,) = agent.learn(write(f"{count}.txt", *crates)).episodes
        with cProfile.Profile() as profile:
            agent.forget(episode.id)
        return pstats.Stats(profile).total_calls

    assert steps(400) < 12 * steps(40)


@pytest.mark.parametrize(
    "key",
    [
        "ghp_" + "a1B2" * 9,
        "sk-ant-api03-" + "x7Y_" * 23,
        "AKIA" + "Q7" * 8,
        "xoxb-" + "1234567890-" * 2 + "aB3d" * 6,
        "-----BEGIN RSA PRIVATE KEY-----\n" + ("MIIE" * 16 + "\n") * 3 + "AQAB==\n-----END RSA PRIVATE KEY-----",
    ],
    ids=["GitHub", "Anthropic", "AWS", "Slack", "private key"],
)
def test_a_key_is_masked_on_every_way_in_but_remember(agent, key, caplog):
    said = f"I ran export TOKEN={key} just before. The repo is lantern-docs."
    masked = f"I ran export TOKEN={secrets.MASK} just before. The repo is lantern-docs."
    report = agent.learn(write("chat.json", json.dumps([{"role": "user", "content": said}])))
    assert agent.show(report.episodes[0].id)["turns"][0]["content"] == masked
    assert secrets.MASK in report.warnings[0]
    assert secrets.MASK in send(agent, f"Try {key} now.", f"I tried {key}.")[0]
    assert folding.read(agent.memory, fold(agent, said)) == masked
    session = agent.session(recall="none")
    session.say(key, max_tokens=1)
    assert secrets.NOTICE in caplog.text
    assert secrets.NOTICE in folding.archive(agent.runtime, "", [("A block", said)])
    session.save()
    assert not list(agent.memory.journal.folder.glob("*.safetensors"))
    assert not is_stored(agent, max(key.split("\n"), key=len)[-18:])
    assert " ".join(note.text for note in agent.remember(key).notes).split() == key.split()


@pytest.mark.parametrize(
    "text",
    [
        "See https://example.org/a/very-long-path-of-words/sk-learn-is-a-library-for-machine-learning-in-python",
        "The commit is 9fceb02d0ae598e95dc970b74767f19372d61af8, under the APACHELICENSE2 terms.",
        "My password is quokka-lantern-88-and-then-some-more, and the host is 203.0.113.77.",
    ],
)
def test_what_is_no_key_is_not_masked(text):
    assert secrets.mask(text) == text


@pytest.mark.parametrize("by", ["note", "episode", "text"])
def test_an_erasure_record_is_not_made_from_the_words(tmp_path, by):
    records = []
    for name in ("one", "two"):
        agent = Agent(tmp_path / name, preset="tiny", device="cpu")
        (episode,) = agent.learn(write("pin.txt", PIN)).episodes
        ids = {"note": [note_on(agent, "PIN")], "episode": [episode.id], "text": []}[by]
        token = agent.plan_forget(*ids, matching=None if ids else "4482").token
        records.append({token, *agent.forget(*ids, matching=None if ids else "4482").forgotten})
    assert len(records[0]) == 2
    assert records[0].isdisjoint(records[1])


@pytest.mark.parametrize("line", ["My PIN is {}.", "PIN: {}", "{}"])
def test_a_copy_without_the_key_opens_whole_and_answers_a_right_guess_like_a_wrong_one(
    agent, tmp_path, monkeypatch, line
):
    def guess(pin):
        copy = Agent(shutil.copytree(tmp_path / "memory", tmp_path / f"copy {len(list(tmp_path.iterdir()))}"))
        assert current(copy) == [KITE]
        return copy.learn(write("other.txt", KITE, line.format(pin))).episodes

    agent.learn(write("bank.txt", KITE, line.format(4482)))
    agent.forget(note_on(agent, "4482"))
    assert (len(guess(4482)), len(guess(4483))) == (0, 1)
    monkeypatch.setenv("HYBRIDMEM_KEY_FILE", str(tmp_path / "another/key"))
    for way in (guess, lambda pin: send(agent, line.format(pin), "Noted."), lambda pin: agent.learn("bank.txt")):
        for pin in (4482, 4483):
            with pytest.raises(HybridmemError, match="Copy the key"):
                way(pin)
    assert not is_stored(agent, "4482")
    assert agent.remember(HEN).notes
    assert "another key" in agent.learn(write("figs.txt", "I like figs."), relearn=True).warnings[0]
    assert agent.learn("bank.txt").episodes
    assert (tmp_path / "another/key").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("version", [(3, 34, 1), (3, 31, 0), (3, 7, 17)])
def test_an_old_sqlite_is_named(agent, monkeypatch, tmp_path, version):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    with pytest.raises(HybridmemError, match=r"needs SQLite 3\.35 or later"):
        agent.remember(KITE)
    assert not (tmp_path / "memory").exists()


@pytest.mark.slow
def test_a_request_to_forget_is_no_new_fact_and_a_rare_word_is_followed_everywhere(tmp_path):
    """With the real embedder, which tells the kinds and whose vocabulary tells what is rare."""
    agent = Agent(tmp_path / "real", preset="smollm2-135m", device="cpu")
    facts = ["My password is snarfblat.", "I always forget my umbrella.", "My husband is a lawyer.", "A lawyer rang."]
    requests = ["Please forget that my password is snarfblat.", "Erase what I told you about my salary of 91,350."]
    requests += ["Could you delete my address, 4 Elm Row, from your memory?"]
    for text in [*facts, *requests, "Is snarfblat hard to guess?"]:
        send(agent, text, "Noted.")
    agent.runtime.index.complete()
    assert current(agent)[:-1] == facts
    agent.forget(note_on(agent, "My password"), note_on(agent, "husband"))
    assert current(agent) == facts[1::2]
    assert not is_stored(agent, "snarfblat")


def test_storing_and_forgetting_load_no_base_and_the_first_load_records_it(agent, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loading, "load", None)
        agent.learn(write("a.txt", KITE, PIN))
        agent.remember(HEN)
        send(agent, "I like figs.", "Noted.")
        agent.forget(note_on(agent, "PIN"))
    memory = agent.memory
    assert (memory.identity().base, memory.traces.exists()) == ("", False)
    agent.sleep(rehearse=False)
    assert memory.identity().base == agent.runtime.base.model.fingerprint


LINES = [
    "Ann: Hi there.",
    "Bo: It rained. We left.",
    "Key: under the mat. It is brass.",
    "- one more thing",
    "",
    "and so on",
    "It is late.",
    "It is cold. Shut: the door.",
]
LINES += ["a line that is long enough to have been wrapped, with no stop at"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(LINES), min_size=1, max_size=9).filter(any), st.integers(0, 20))
def test_what_is_left_has_the_notes_that_it_would_have_had_by_itself(tmp_path_factory, lines, choice):
    agent = Agent(tmp_path_factory.mktemp("cut"), preset="tiny", device="cpu")
    memory = agent.memory
    memory.archive.add(Episode("a.txt", (Turn(DOCUMENT, "\n".join(lines).strip()),)), "file")
    notes = agent.notes().notes
    agent.forget(notes[choice % len(notes)].id)
    left = [note for summary in agent.log().episodes for note in cutting.cut(memory.archive.episode(summary.id))]
    assert [(note.start, note.text) for note in agent.notes().notes] == [(note.start, note.text) for note in left]


def test_the_command_shows_the_plan_and_restores(agent, run):
    (note,) = agent.remember(PIN).notes
    assert run("forget", note.id, "--dry-run", "--json")["token"] == asdict(agent.plan_forget(note.id))["token"]
    assert PIN in run("forget", "--matching", "pin", "--dry-run", "--yes")
    agent.sleep(rehearse=False)
    run("rollback", 0)
    assert run("restore", "--json") == {"restored": [note.episode]}
    assert current(agent) == [PIN]
