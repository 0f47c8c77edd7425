"""What the releases with formats 1 and 2 wrote opens whole."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict

import pytest
import safetensors.torch
import torch

from hybridmem import Agent
from hybridmem.config import from_preset, override
from hybridmem.host.progress import silent
from hybridmem.records import Episode, Turn, mark
from hybridmem.store import old_marks
from hybridmem.train.meta import loop, shards
from support import DATA, close, files_with, holders, snapshot, tokens, whole

pytestmark = pytest.mark.usefixtures("brief")

OLD = DATA / "format1"
EXPECTED = json.loads((OLD / "expected.json").read_bytes())
FIRST, SECOND = (version["digest"] for version in EXPECTED["log"]["versions"])
LOCKER = "What is my locker code?"
TAUGHT = ["My locker code is 7316.", "My greyhound is called Quill.", "My locker code is 2958."]


def held(agent):
    return [fact["text"] for fact in agent.show("head")["facts"]]


@pytest.fixture
def agent(tmp_path):
    return Agent(shutil.copytree(OLD / "memory", tmp_path / "memory"), device="cpu")


def test_a_memory_shows_what_it_showed(agent):
    assert asdict(agent.log()) == EXPECTED["log"]
    assert held(agent) == TAUGHT
    assert agent.diff(1, 2)["facts_added"] == TAUGHT[2:]
    assert {name: agent.show(name)["turns"] for name in EXPECTED["turns"]} == EXPECTED["turns"]
    assert agent.show(EXPECTED["session"]["id"]) == EXPECTED["session"]
    assert [hit.text for hit in agent.search("greyhounds")] == ["My greyhound is called Quill."]
    assert agent.verify().ok
    assert agent.verify(rebuild=True).ok
    assert agent.rollback(1).digest == FIRST


def test_it_answers_before_its_next_sleep_and_from_new_adapters_after(agent):
    assert "2958" in agent.ask(LOCKER).answer
    assert agent.ask("When is the kiln fired?").sources == ["94ab6ae8c7691cc4"]
    assert not agent.ask(LOCKER, recall="weights").remembered
    report = agent.sleep()
    assert [decision.episode for decision in report.decisions] == list(EXPECTED["turns"])
    assert "2958" in agent.ask(LOCKER, recall="weights").answer
    assert agent.verify(rebuild=True).ok
    assert agent.rollback(2).digest == SECOND
    assert held(agent) == TAUGHT


def test_format_1_keeps_what_it_forgot(tmp_path):
    folder = shutil.copytree(OLD / "memory", tmp_path / "memory")
    lost = Episode("lost.json", (Turn("user", "My safe opens with 5521."), Turn("assistant", "Noted.")))
    with closing(sqlite3.connect(folder / "memory.db")) as db, db:
        db.executemany("INSERT INTO forgotten VALUES (?)", zip(lost.marks))
    archive = Agent(folder).memory.archive
    for name in EXPECTED["turns"]:
        assert "already learned" in archive.add(archive.episode(name), "file").reason
    assert "forgotten" in archive.add(lost, "file").reason
    more = (Turn("user", "I row on Sundays."),)
    assert archive.add(Episode("lost.json", lost.turns + more), "file").turns == more
    assert lost.marks[0].encode() not in (folder / "memory.db").read_bytes()


def test_a_forget_leaves_no_hash_of_its_words_in_the_id_of_a_later_part_or_in_its_record(tmp_path):
    folder = shutil.copytree(OLD / "memory", tmp_path / "memory")
    first = "859675527a54c713"
    follows = Episode("", tuple(Turn(**turn) for turn in EXPECTED["turns"][first])).marks[-1]
    turn = Turn("user", "I row on Sundays.")
    later = hashlib.sha256(mark(follows, turn).encode()).hexdigest()[:16]
    with closing(sqlite3.connect(folder / "memory.db")) as db, db:
        db.execute(
            "INSERT INTO episodes VALUES (NULL, ?, 'a.json', NULL, NULL, 0, NULL, '2026', '[]', ?, 0, '[]', ?)",
            (later, follows, json.dumps([asdict(turn)])),
        )
    agent = Agent(folder)
    assert agent.search("row")[0].episode == later
    record = agent.forget(matching="7316", rebuild=False)
    kept = (folder / "memory.db").read_bytes() + str(record).encode()
    assert not [name for name in (first, follows, later) if name.encode() in kept]
    assert not files_with(folder, "7316")
    assert agent.search("row")[0].text == turn.content


def test_a_saved_session_goes_on(agent):
    with agent.session(resume=EXPECTED["session"]["id"]) as chat:
        assert list(map(asdict, chat.turns)) == EXPECTED["session"]["turns"]
        assert "2958" in chat.say(LOCKER)
    assert agent.search("Madeira")


@pytest.mark.parametrize("what", ["episode", "note"])
def test_a_forget_leaves_no_old_adapter_that_held_it(agent, tmp_path, what):
    name = agent.notes("greyhound").notes[0].id if what == "note" else "859675527a54c713"
    report = agent.forget(name)
    assert (report.erased_versions, report.warning) == ([1, 2], None)
    old = {path.name for part in ("adapters", "traces") for path in (OLD / "memory" / part).iterdir()}
    assert not old & {path.name for path in snapshot(tmp_path / "memory")}
    assert not list((tmp_path / "memory/sessions").glob("*.safetensors"))
    assert not holders(agent, "Quill")
    assert "2958" in agent.ask(LOCKER, recall="weights").answer
    assert agent.verify().ok


def test_a_converted_model_gives_the_logits_of_its_memory(agent):
    from transformers import AutoModelForCausalLM

    converted, ids = AutoModelForCausalLM.from_pretrained(OLD / "converted"), tokens(41)
    ours = agent.runtime.learner.with_lora(agent.runtime.head()[1].lora())
    close(converted(ids).logits[0].detach(), whole(ours, ids)[0], 1e-3)


def test_a_run_goes_on_from_its_shards_and_checkpoint_and_its_initialisation_loads(tmp_path):
    plain = Agent(None, preset="tiny")
    assert [len(ids) for ids, _ in shards.read(OLD / "shards", plain.runtime.base.tokenizer)[1]] == [5341]
    loaded = safetensors.torch.load(Agent(None, preset="tiny", init=OLD / "run").runtime.init.to_bytes())
    torch.testing.assert_close(loaded, safetensors.torch.load_file(OLD / "run/init.safetensors"), rtol=0, atol=0)
    config = override(from_preset("tiny"), {"train.windows": 4, "train.rank": 2})
    out = shutil.copytree(OLD / "run", tmp_path / "run")
    run = loop.train(loop.Job(config, [str(OLD / "shards")], out, 2, resume=True, device="cpu"), silent)
    assert (run["first_step"], run["last_step"], run["skipped"]) == (2, 2, 0)


def opened(preset, tmp_path):
    expected = json.loads((DATA / "format2" / preset / "expected.json").read_bytes())
    return Agent(shutil.copytree(DATA / "format2" / preset / "memory", tmp_path / "memory"), device="cpu"), expected


@pytest.mark.parametrize("preset", ["tiny", "smollm2-135m"])
def test_format_2_opens_whole_and_its_notes_give_way_to_what_was_said(preset, tmp_path):
    agent, expected = opened(preset, tmp_path)
    assert asdict(agent.log()) == expected["log"]
    assert {name: agent.show(name)["turns"] for name in expected["turns"]} == expected["turns"]
    assert agent.show(expected["session"]["id"]) == expected["session"]
    assert {note.text: note.current for note in agent.notes(all=True).notes} == {
        "My greyhound is called Quill.": True,
        "My locker code is 7316.": False,
        "By the way, I moved to Tromso last spring.": True,
        "The kiln is fired on Mondays.": False,
        "The glaze is kept in the blue shed.": True,
        "ok": True,
        "The kiln is fired on Fridays.": True,
        "My locker code is 2958.": True,
    }
    assert {"text": TAUGHT[2], "earlier": TAUGHT[:1]}.items() <= agent.show(1)["facts"][-1].items()
    assert not agent.search("Marigold")
    agent.rollback(2)
    assert agent.search("Marigold")
    memory = agent.memory
    assert "libfoo" in memory.archive.block(expected["folded"].split("[")[1][:16]).turns[0].content
    assert b"Quill's locker" not in memory.database.path.read_bytes()
    assert agent.verify().ok
    for text in ("My bank PIN is 4482.", "The safe opens with 90417."):
        assert "forgotten" in memory.archive.add(Episode("again.json", (Turn("user", text),)), "file").reason


@pytest.mark.parametrize("preset", ["tiny", pytest.param("smollm2-135m", marks=pytest.mark.slow)])
def test_format_2_answers_from_its_weights_after_a_sleep_and_its_rollback_holds(preset, tmp_path):
    agent, expected = opened(preset, tmp_path)
    with agent.session(resume=expected["session"]["id"]) as chat:
        chat.say("Our hen is called Dot.", max_tokens=1)
    agent.sleep()
    assert "2958" in agent.ask(LOCKER, recall="weights").answer
    assert agent.search("Madeira")
    assert not agent.search("Marigold")
    assert agent.verify(rebuild=True).ok


@pytest.mark.parametrize("use", ["forget", "edit"])
def test_a_file_of_format_2_is_known_by_its_path_from_any_folder(tmp_path, use):
    folder = shutil.copytree(DATA / "format2/tiny/memory", tmp_path / "memory")
    kiln = tmp_path.resolve() / "pottery/kiln.txt"
    # As if the release had learned it there, under the name kiln.txt.
    with closing(sqlite3.connect(folder / "memory.db")) as db, db:
        (salt,) = db.execute("SELECT salt FROM store").fetchone()
        query = "UPDATE holdings SET holder = ? WHERE episode IN (SELECT id FROM episodes WHERE source = 'kiln.txt')"
        db.execute(query, (old_marks.salted(salt, "place", str(kiln)),))
    agent = Agent(folder)
    assert not agent.plan_forget(source=tmp_path / "kiln.txt").losses
    if use == "forget":
        agent.forget(source=kiln.parent, rebuild=False)
    else:
        kiln.parent.mkdir()
        kiln.write_text("The wheel needs oil.")
        agent.learn(kiln)
    assert not [note for note in agent.notes().notes if "kiln" in note.text or "glaze" in note.text]
