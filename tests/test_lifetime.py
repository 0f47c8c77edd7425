"""Updates, rollback, forgetting and repair, on the tiny model."""

import json
import random
import struct

import pytest
from safetensors.torch import load_file

from hybridmem import Agent, HybridmemError, InputError, texts, weights
from hybridmem.config import SleepConfig
from hybridmem.records import CUE, Fact
from hybridmem.sleep import rehearsal, replay
from hybridmem.sleep.examples import Examples
from support import snapshot

SECRET = "My password is Zyxwombat."


def facts(agent):
    return {fact["text"]: fact["earlier"] for fact in agent.show("head")["facts"]}


def holders(agent, word):
    """The files that hold the word as text in any case, or as token ids."""
    ids = agent._runtime.template.fragment(word)
    forms = [word.lower().encode(), word.encode("utf-16-le"), *(struct.pack(f"<{len(ids)}{k}", *ids) for k in "hiq")]
    files = snapshot(agent._runtime.memory.folder)
    return [path for path, held in files.items() if any(form in held or form in held.lower() for form in forms)]


@pytest.fixture
def teach(agent, chat_file):
    def learn(*said):
        return agent.learn(chat_file(*said, name=f"{len(agent.log().episodes)}.json")).episodes[0].id

    return learn


def test_the_latest_value_is_rehearsed_and_look_alikes_both_stay(agent, teach, monkeypatch):
    teach("My gate code is 4410.", "My sister Ada lives in Oslo.")
    agent.sleep()
    update = teach("I changed my gate code to 1903.", "My sister Bea lives in Rome.")
    taught, plan = [], rehearsal.plan
    monkeypatch.setattr(rehearsal, "plan", lambda examples, *rest: taught.extend(examples) or plan(examples, *rest))
    agent.sleep()
    assert facts(agent) == {
        "I changed my gate code to 1903.": ["My gate code is 4410."],
        "My sister Ada lives in Oslo.": [],
        "My sister Bea lives in Rome.": [],
    }
    targets = agent._runtime.template.decode([token for example in taught for token in example.targets if token >= 0])
    assert [word in targets for word in ("1903", "Oslo", "4410")] == [True, True, False]
    assert agent.ask("What is my gate code?", max_tokens=50).answer.endswith("1903.")
    agent.forget(update)
    assert agent.ask("What is my gate code?", max_tokens=50).answer.endswith("4410.")


def test_replay_is_bounded_and_favours_what_is_fading():
    config, old = SleepConfig(replay=90), [Fact(f"Hen{number} lays.", "", (), ()) for number in range(500)]
    for count in (10, 500):
        shares = replay.shares(old[:count], [], {old[3].text}, config, random.Random(0))
        assert 60 < sum(shares.values()) <= 90
    shares = replay.shares(old[:10], [], {old[3].text}, config, random.Random(0))
    assert shares[old[3].text] > 2 * shares[old[4].text]
    assert [replay.rank(count, config) for count in (0, 128, 129, 10**6)] == [32, 32, 64, 256]


def test_rollback_can_be_undone_and_never_touches_the_base(agent, teach, monkeypatch):
    # The audit would take most of the time.
    monkeypatch.setitem(texts.load("generic"), "audit", ["A short text."])
    teach("My kite is red.")
    first = agent.sleep(rehearse=False)
    base, loss = weights.digest(agent._runtime.base.model.weights), agent.score("My hen").loss
    teach("Our hen is called Dot.")
    for _ in range(100):
        second = agent.sleep(rehearse=False)
        assert agent.rollback(1).digest == first.digest
    assert (second.version, len({version.digest for version in agent.log().versions})) == (101, 2)
    assert (weights.digest(agent._runtime.base.model.weights), agent.score("My hen").loss) == (base, loss)
    assert not agent.ask("What is our hen called?", max_tokens=2).remembered
    assert agent.rollback(2).digest == second.digest
    assert agent.ask("What is our hen called?", max_tokens=2).remembered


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
    rehearse = rehearsal.rehearse
    monkeypatch.setattr(rehearsal, "rehearse", lambda *arguments: weights.scale(rehearse(*arguments), float("nan")))
    report = agent.forget(source=tmp_path / "1.json")
    assert "audit refused" in report.warning
    assert (report.version, [episode.status for episode in agent.log().episodes]) == (None, ["pending"])
    assert not holders(agent, "Zyxwombat")


def test_a_learn_and_a_forget_made_during_a_sleep_both_hold(agent, teach, chat_file, tmp_path):
    teach("My kite is red.")
    secret, errands = teach(SECRET), [lambda: teach("I live in Bergen."), lambda: agent.forget(secret, rebuild=False)]

    def meanwhile(stage, done, _):
        if (stage, done) == ("Rehearsing", 1) and errands:
            errands.pop()()

    Agent(tmp_path / "memory", device="cpu", progress=meanwhile).sleep()
    assert not errands
    assert list(facts(agent)) == ["My kite is red."]
    assert [episode.status for episode in agent.log().episodes] == ["consolidated", "pending"]
    assert not holders(agent, "Zyxwombat")


def test_only_what_the_user_said_is_rehearsed(agent, tmp_path):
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
    assert len(reopened.verify().faults) == 3
    assert reopened.verify(rebuild=True).ok
    assert {path: weights.digest(load_file(path)) for path in before} == {path: path.stem for path in before}


def test_a_relative_time_is_rehearsed_with_its_day_only_if_that_is_known(agent, teach, tmp_path, monkeypatch):
    taught, exchange = set(), Examples.exchange
    monkeypatch.setattr(Examples, "exchange", lambda *given: taught.add(given[2]) or exchange(*given))
    said = [{"role": "user", "content": "I sold my kayak yesterday.", "timestamp": "2023-05-08T10:00:00Z"}]
    (tmp_path / "dated.json").write_text(json.dumps(said))
    agent.learn(tmp_path / "dated.json")
    agent.sleep()
    assert CUE + "I sold my kayak yesterday. (8 May 2023)" in taught
    taught.clear()
    teach("Our boiler broke last week.")
    agent.sleep()
    assert {CUE + "I sold my kayak yesterday. (8 May 2023)", CUE + "Our boiler broke last week."} <= taught
