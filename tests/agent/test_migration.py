"""What the release with format 1 wrote, on the tiny model, opens whole."""

import json
import shutil
from dataclasses import asdict

import pytest

from hybridmem import Agent
from hybridmem.config import from_preset, override
from hybridmem.host.progress import silent
from hybridmem.recall.recital import Format1Source
from hybridmem.records import CUE
from hybridmem.train.meta import loop, shards
from support import DATA, close, holders, snapshot, tokens, whole

pytestmark = pytest.mark.usefixtures("brief")

OLD = DATA / "format1"
EXPECTED = json.loads((OLD / "expected.json").read_bytes())
FIRST, SECOND = (version["digest"] for version in EXPECTED["log"]["versions"])
LOCKER = "What is my locker code?"


@pytest.fixture
def agent(tmp_path):
    return Agent(shutil.copytree(OLD / "memory", tmp_path / "memory"), device="cpu")


def test_a_memory_shows_what_it_showed(agent):
    assert asdict(agent.log()) == EXPECTED["log"]
    assert agent.show("head")["facts"] == EXPECTED["facts"]
    assert agent.diff(1, 2) == EXPECTED["diff"]
    assert {name: agent.show(name)["turns"] for name in EXPECTED["turns"]} == EXPECTED["turns"]
    assert agent.show(EXPECTED["session"]["id"]) == EXPECTED["session"]
    assert [hit.text for hit in agent.search("greyhounds")] == ["My greyhound is called Quill."]
    assert agent.verify().ok
    assert agent.verify(rebuild=True).ok
    assert agent.rollback(1).digest == FIRST


def test_it_answers_before_its_next_sleep_and_from_new_adapters_after(agent):
    assert agent.ask(LOCKER).span == "2958."
    assert agent.ask("When is the kiln fired?").sources == ["94ab6ae8c7691cc4"]
    # The tiny model's old adapter says nothing that it was taught.
    assert not agent.ask(LOCKER, recall="weights").remembered
    report = agent.sleep()
    assert [decision.episode for decision in report.decisions] == list(EXPECTED["turns"])
    assert agent.ask(LOCKER, recall="weights").span == "2958."
    assert agent.verify(rebuild=True).ok
    assert agent.rollback(2).digest == SECOND
    assert agent.show("head")["facts"] == EXPECTED["facts"]


def test_an_old_adapter_s_answer_is_traced_to_its_episode_and_an_invention_is_not(agent):
    def candidates(said):
        runtime = agent._runtime
        source = Format1Source(runtime.memory.facts(), runtime.note_models, lambda _: CUE + said)
        return [(one.entry.episode, one.stored) for one in source.candidates(LOCKER)]

    assert candidates("My locker code is 2958.") == [("91cb16e2f78cd0a2", False)]
    assert candidates("My locker is in Oslo.") == []


def test_a_saved_session_goes_on(agent):
    with agent.session(resume=EXPECTED["session"]["id"]) as chat:
        assert list(map(asdict, chat.turns)) == EXPECTED["session"]["turns"]
        assert chat.say(LOCKER).endswith("2958.")
    assert agent.ask("Are we planning a trip?").span == "Madeira."


@pytest.mark.parametrize("what", ["episode", "note"])
def test_a_forget_leaves_no_old_adapter_that_held_it(agent, tmp_path, what):
    name = agent.notes("greyhound").notes[0].id if what == "note" else "859675527a54c713"
    report = agent.forget(name)
    assert (report.erased_versions, report.warning) == ([1, 2], None)
    old = {path.name for part in ("adapters", "traces") for path in (OLD / "memory" / part).iterdir()}
    assert not old & {path.name for path in snapshot(tmp_path / "memory")}
    assert not list((tmp_path / "memory/sessions").glob("*.safetensors"))
    assert not holders(agent, "Quill")
    assert agent.ask(LOCKER, recall="weights").span == "2958."
    assert agent.verify().ok


def test_a_converted_model_gives_the_logits_of_its_memory(agent):
    from transformers import AutoModelForCausalLM

    converted, ids = AutoModelForCausalLM.from_pretrained(OLD / "converted"), tokens(41)
    ours = agent._runtime.learner.with_lora(agent._runtime.head()[1].lora())
    close(converted(ids).logits[0].detach(), whole(ours, ids)[0], 1e-3)


def test_a_run_goes_on_from_its_shards_and_checkpoint_and_its_initialisation_loads(tmp_path):
    plain, text = Agent(None, preset="tiny"), "The kiln is fired on Mondays."
    assert [len(ids) for ids, _ in shards.read(OLD / "shards", plain._runtime.base.tokenizer)[1]] == [5341]
    assert Agent(None, preset="tiny", init=OLD / "run").score(text).loss != plain.score(text).loss
    config = override(from_preset("tiny"), {"train.windows": 4, "train.rank": 2})
    out = shutil.copytree(OLD / "run", tmp_path / "run")
    run = loop.train(loop.Job(config, [str(OLD / "shards")], out, 2, resume=True, device="cpu"), silent)
    assert (run["first_step"], run["last_step"], run["skipped"]) == (2, 2, 0)
