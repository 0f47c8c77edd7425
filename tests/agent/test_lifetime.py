"""Updates, rollback, forgetting and repair, on the tiny model."""

import json

import pytest
from safetensors.torch import load_file

from hybridmem import Agent, HybridmemError, InputError, weights
from support import adapters, harm_general_text, holders, slow, snapshot, sql

pytestmark = pytest.mark.usefixtures("brief")

SECRET = "My password is Zyxwombat."


def facts(agent):
    return {fact["text"]: fact["earlier"] for fact in agent.show("head")["facts"]}


def test_a_correction_supersedes_in_the_weights_and_forgetting_it_brings_the_old_value_back(agent, teach):
    old, new, other = "My garden locker is 4410.", "My garden locker is 1903.", "Aunt Adele lives in Oslo."
    teach(old, other)
    agent.sleep()
    (correction,) = agent.remember(new, replaces=agent.notes().notes[0].id).notes
    agent.sleep()
    assert facts(agent) == {new: [old], other: []}
    assert agent.diff(1, 2)["facts_changed"] == [{"from": old, "to": new}]

    def answers():
        return {agent.ask("What is my garden locker?", recall=mode).span for mode in ("archive", "weights")}

    assert answers() == {"1903."}
    agent.forget(correction.id)
    assert answers() == {"4410."}


def test_rollback_can_be_undone_and_never_touches_the_base(agent, teach):
    teach("My kite is red.")
    first = agent.sleep(rehearse=False)
    base, loss = weights.digest(agent.runtime.base.model.weights), agent.score("My hen").loss
    teach("Our hen is called Dot.")
    for _ in range(3):
        agent.restore()
        second = agent.sleep(rehearse=False)
        assert agent.rollback(1).digest == first.digest
    assert (second.version, len({version.digest for version in agent.log().versions})) == (4, 2)
    assert (weights.digest(agent.runtime.base.model.weights), agent.score("My hen").loss) == (base, loss)
    assert not agent.ask("What is our hen called?", max_tokens=2).remembered
    assert agent.rollback(2).digest == second.digest
    assert agent.ask("What is our hen called?", max_tokens=2).remembered


def test_a_forget_repeats_each_sleep_with_the_settings_that_it_had(agent, teach):
    teach("My kite is red.", "Our hen is called Dot.")
    Agent(agent.memory.folder, settings={"sleep.budget": 1}, device="cpu").sleep(gate="recency")
    teach("I live in Bergen.")
    agent.sleep(rehearse=False)
    teach("My boat is green.")
    never_told = agent.sleep().digest
    teach(SECRET)
    agent.sleep()
    assert agent.forget(matching="Zyxwombat").digest == never_told
    assert list(facts(agent)) == ["Our hen is called Dot.", "My boat is green."]


def test_forgetting_leaves_what_a_memory_that_never_knew_would_have(agent, teach, tmp_path):
    for said in ("My kite is red.", SECRET, "Our hen is called Dot."):
        teach(said)
        agent.sleep()
    teach("I live in Bergen.")
    chat, saved = agent.session(), agent.session()
    for session in (chat, saved):
        session.say(SECRET, max_tokens=2)
    saved.save()
    assert holders(agent, "Zyxwombat")

    report = agent.forget(matching="zyxWOMBAT")
    assert (len(report.forgotten), report.erased_versions) == (3, [2, 3])
    fresh = Agent(tmp_path / "fresh", preset="tiny", device="cpu")
    fresh.learn(*(tmp_path / f"{number}.json" for number in (0, 2, 3)))
    assert report.digest == fresh.sleep().digest
    with pytest.raises(InputError, match="no version 2"):
        agent.rollback(2)
    chat.say("Go on.", max_tokens=2)
    assert chat.turns[0].content == "Go on."
    chat.close()
    assert not holders(agent, "Zyxwombat")
    assert "forgotten" in agent.learn(tmp_path / "1.json").skipped[0].reason
    assert agent.learn(tmp_path / "1.json", relearn=True).episodes


def test_erasure_does_not_depend_on_the_audit(agent, teach, tmp_path, monkeypatch):
    teach("My kite is red.")
    teach(SECRET)
    agent.sleep()
    harm_general_text(monkeypatch)
    report = agent.forget(source=tmp_path / "1.json")
    assert "audit refused" in report.warning
    assert (report.version, [episode.status for episode in agent.log().episodes]) == (None, ["pending"])
    assert not holders(agent, "Zyxwombat")


def test_a_learn_and_a_forget_made_during_a_sleep_both_hold(agent, teach, chat_file, tmp_path):
    teach("My kite is red.")
    secret, errands = teach(SECRET), [lambda: teach("I live in Bergen."), lambda: agent.forget(secret, rebuild=False)]

    def meanwhile(stage, done, _):
        if stage in ("Studying", "Auditing") and errands:
            errands.pop()()

    Agent(tmp_path / "memory", device="cpu", progress=meanwhile).sleep()
    assert not errands
    assert list(facts(agent)) == ["My kite is red."]
    assert [episode.status for episode in agent.log().episodes] == ["consolidated", "pending"]
    assert not holders(agent, "Zyxwombat")


def test_only_what_the_user_said_is_noted(agent, tmp_path):
    said = {"system": "The moon is cheese.", "user": "My kite is red.", "tool": "It is 9.", "assistant": "You are Bob."}
    (tmp_path / "chat.json").write_text(json.dumps([{"role": role, "content": text} for role, text in said.items()]))
    agent.learn(tmp_path / "chat.json")
    agent.sleep()
    assert list(facts(agent)) == ["My kite is red."]
    assert not agent.ask("Is my name Bob?", max_tokens=2).remembered


def test_a_conversation_that_has_grown_adds_only_its_new_messages(agent, chat_file):
    agent.learn(chat_file("One.", "Two."))
    (grown,) = agent.learn(chat_file("One.", "Two.", "Three.", name="other.json")).episodes
    assert [turn["content"] for turn in agent.show(grown.id)["turns"]] == ["Three.", "Noted."]


def test_damage_is_named_and_mended_from_the_archive(agent, teach, tmp_path):
    for said in ("My kite is red.", "Our hen is called Dot."):
        teach(said)
        digest = agent.sleep().digest
    before = snapshot(tmp_path / "memory/adapters")
    for path in [*before, *snapshot(tmp_path / "memory/traces")]:
        path.write_bytes(path.read_bytes()[:-9])
    reopened = Agent(tmp_path / "memory", device="cpu")
    with pytest.raises(HybridmemError, match=f"{digest}.*verify --rebuild"):
        reopened.ask("Hi")
    assert len(reopened.verify().faults) == 6
    assert reopened.verify(rebuild=True).ok
    assert {path: weights.digest(load_file(path)) for path in before} == {path: path.stem for path in before}


def test_forgetting_a_note_takes_its_words_and_their_echo_and_leaves_the_rest(agent, teach, tmp_path):
    def chat(name, told, reply):
        said = [told, reply, "Our hen is called Dot.", "Noted."]
        turns = [{"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, said, strict=True)]
        (tmp_path / name).write_text(json.dumps(turns))
        return tmp_path / name

    source = chat("told.json", f"My kite is red. {SECRET} I live in Bergen.", "Good. Zyxwombat it shall be.")
    agent.learn(source)
    teach("Aunt Adele lives in Oslo.")
    agent.sleep()
    (note,) = (note for note in agent.notes().notes if note.text == SECRET)
    files, neighbours = adapters(agent), {one.id for one in agent.notes().notes} - {note.id}
    ((vector,),) = sql(agent, "SELECT data FROM vectors JOIN notes ON note = notes.number WHERE id = ?", note.id)
    assert vector in (tmp_path / "memory/memory.db").read_bytes()

    report = agent.forget(note.id[:7])
    assert (report.forgotten, report.erased_versions, report.warning) == ([note.id], [1], None)
    assert not holders(agent, "Zyxwombat")
    assert vector not in (tmp_path / "memory/memory.db").read_bytes()
    assert not files[SECRET].exists()
    assert adapters(agent)["Aunt Adele lives in Oslo."] == files["Aunt Adele lives in Oslo."]
    assert {one.id for one in agent.notes().notes} == neighbours
    for recall in ("archive", "weights"):
        answers = agent.ask_all(["What is my password?", "Is it Bergen?", "What is our hen called?"], recall=recall)
        assert [answer.remembered for answer in answers] == [False, True, True]
    twin = Agent(tmp_path / "twin", preset="tiny", device="cpu")
    twin.learn(chat("twin.json", "My kite is red. I live in Bergen.", "Good."), tmp_path / "1.json")
    assert report.digest == twin.sleep().digest
    assert not agent.learn(source).episodes
    assert not holders(agent, "Zyxwombat")
    assert agent.verify(rebuild=True).ok


def test_a_damaged_adapter_is_named_and_made_again(agent, teach):
    kite = "My kite is red."
    teach(kite)
    agent.sleep()
    path, secret = adapters(agent)[kite], teach(SECRET)
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(HybridmemError, match=f"{path.stem}.*verify --rebuild"):
        agent.ask("Is my kite red?", recall="weights")
    assert [path.name in fault for fault in agent.verify().faults] == [True]
    mended = agent.verify(rebuild=True)
    assert (mended.ok, mended.repairs) == (True, [f"Rebuilt {path} from the archive."])
    assert agent.sleep().version == 2

    path.unlink()
    assert agent.forget(secret).warning is None
    assert agent.verify().ok
    assert agent.ask("Is my kite red?", recall="weights").remembered


def test_a_damaged_adapter_that_no_version_holds_is_dropped(agent, teach, tmp_path, monkeypatch):
    teach("My kite is red.")
    with monkeypatch.context() as patch, pytest.raises(HybridmemError, match="audit refused"):
        harm_general_text(patch)
        agent.sleep()
    (path,) = snapshot(tmp_path / "memory/adapters")
    path.unlink()
    assert not agent.verify().ok
    assert agent.verify(rebuild=True).ok
    assert agent.sleep().audit.facts == 1


@pytest.mark.parametrize("damage", ["DELETE FROM words", slow("DROP TABLE words")])
def test_the_index_is_made_again(agent, teach, damage):
    def found():
        asked = [agent.ask("What is our hen called?", recall=recall) for recall in ("archive", "weights")]
        return asked, [hit.text for hit in agent.search("hens")]

    teach("My kite is red.", "Our hen is called Dot.")
    agent.sleep()
    before = found()
    sql(agent, damage)
    assert "search index" in agent.verify().faults[0]
    assert agent.verify(rebuild=True).repairs == ["Made the search index again."]
    assert found() == before
