"""Learn, sleep, ask and export on the tiny model."""

import shutil
from dataclasses import replace

import pytest
import torch

from hybridmem import Agent, HybridmemError, InputError, weights
from hybridmem.agent import studying
from hybridmem.engine import session
from hybridmem.model import checkpoint, tiny
from hybridmem.records import CUE
from hybridmem.sleep import gates
from support import adapters, close, harm_general_text, load, save_random_llama, snapshot, tokens, whole

pytestmark = pytest.mark.usefixtures("brief")

FACTS = ("My kite is red.", "Our hen is called Dot.")


def reopen(folder, **options):
    return Agent(folder, device="cpu", **options)


def test_a_sleep_teaches_the_answer_and_it_survives_a_restart(agent, teach, tmp_path):
    episode = teach(*FACTS)
    assert not agent.ask("What is our hen called?", recall="weights").remembered
    audit = agent.sleep().audit
    assert (audit.new_recall, audit.facts) == (1, 2)
    answer = reopen(tmp_path / "memory").ask("What is our hen called?", recall="weights")
    assert (answer.answer, answer.sources, answer.evidence) == (CUE + FACTS[1], [episode], [])


def test_the_digest_depends_on_what_was_said_and_not_on_the_order_of_episodes_or_sleeps(tmp_path, chat_file):
    def digest(name, *nights):
        agent = reopen(tmp_path / name, preset="tiny")
        for said in nights:
            agent.learn(*(chat_file(text, name=f"{name}{at}.json") for at, text in enumerate(said)))
            torch.manual_seed(len(name))
            found = agent.sleep().digest
        return found

    first = digest("a", FACTS)
    assert digest("reversed", FACTS[::-1]) == digest("apart", FACTS[1:], FACTS[:1]) == first
    assert digest("other", [FACTS[0], "Our hen is called Pip."]) != first


def test_versions_chain_and_a_note_that_is_said_twice_is_merged(agent, teach):
    assert (agent.sleep().version, agent.log().head) == (None, None)
    teach(*FACTS, "our hen is called dot")
    first = agent.sleep()
    assert sorted(said.action for said in first.decisions[0].statements) == ["merge", "promote", "promote"]
    assert agent.sleep() == replace(first, decisions=[], audit=None)
    teach("I live in Bergen.")
    second = agent.sleep()
    history = agent.log()
    assert [(version.id, version.parent) for version in history.versions] == [(1, None), (2, 1)]
    assert [episode.status for episode in history.episodes] == ["consolidated", "consolidated"]
    assert second.audit.facts == 4


def test_an_interrupted_sleep_goes_on_without_studying_anything_again(agent, teach, tmp_path, monkeypatch):
    episodes, studied, gate = [teach(said) for said in FACTS], [], gates.judge
    twin = reopen(shutil.copytree(tmp_path / "memory", tmp_path / "twin"))
    wanted = twin.sleep()
    monkeypatch.setattr(gates, "judge", lambda *given: studied.append(given[2].id) or gate(*given))

    recipe = studying.recipe(agent.runtime, rehearse=True)

    def interrupt(stage, *_):
        if stage == "Studying" and agent.memory.studies.made(recipe, episodes):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reopen(tmp_path / "memory", progress=interrupt).sleep()
    assert (studied, agent.log().head) == (episodes[:1], None)
    assert agent.sleep() == wanted
    assert studied == episodes
    assert agent.show(1)["snapshot"] == twin.show(1)["snapshot"]


def test_what_is_outside_the_budget_gets_no_slot_and_is_still_in_the_archive(tmp_path):
    (tmp_path / "book.txt").write_text(" ".join(f"Hen {number} laid {number * 7} eggs." for number in range(20)))
    agent = reopen(tmp_path / "m", preset="tiny", settings={"sleep.budget": 4})
    agent.learn(tmp_path / "book.txt")
    (decision,) = agent.sleep().decisions
    kept = {said.text for said in decision.statements if said.action == "promote"}
    assert (len(decision.statements), len(kept), set(adapters(agent))) == (20, 4, kept)
    left = next(said.text for said in decision.statements if said.text not in kept)
    assert agent.search(left)[0].text == left


def test_the_same_content_is_not_learned_twice(agent, chat_file):
    agent.learn(chat_file(*FACTS))
    report = agent.learn(chat_file(*FACTS, name="copy.json"))
    assert not report.episodes
    assert "already learned" in report.skipped[0].reason


def test_one_bad_file_leaves_the_memory_as_it_was(agent, chat_file, tmp_path):
    with pytest.raises(InputError, match=r"missing\.json"):
        agent.learn(chat_file(*FACTS), tmp_path / "missing.json")
    assert not (tmp_path / "memory").exists()


def test_sleep_refuses_a_delta_that_is_not_finite(agent, teach, monkeypatch):
    finish = session.finish

    def overflowed(model, state):
        output, state = finish(model, state)
        fast = {name: fast._replace(delta=fast.delta * torch.nan) for name, fast in state.fast.items()}
        return output, replace(state, fast=fast)

    monkeypatch.setattr(session, "finish", overflowed)
    teach(*FACTS)
    (decision,) = agent.sleep(rehearse=False).decisions
    assert decision.action == "drop"
    assert "not finite" in decision.reason
    assert agent.runtime.head()[1] == weights.Adapter()


def test_a_sleep_that_harms_the_model_does_not_become_the_head(agent, chat_file, monkeypatch):
    agent.learn(chat_file(*FACTS))
    with monkeypatch.context() as patch:
        harm_general_text(patch)
        with pytest.raises(HybridmemError, match=r"audit refused.*general text"):
            agent.sleep()
    assert (agent.log().versions, [episode.status for episode in agent.log().episodes]) == ([], ["pending"])
    assert agent.sleep().version == 1


def test_asking_and_scoring_change_no_file_and_sleep_leaves_the_base_alone(agent, chat_file, tmp_path):
    agent.learn(chat_file(*FACTS))
    agent.sleep()
    before = snapshot(tmp_path / "memory")
    for recall in ("both", "weights"):
        agent.ask("What is my kite?", recall=recall, max_tokens=4)
    agent.context("My kite")
    agent.score(FACTS[0])
    assert snapshot(tmp_path / "memory") == before
    assert weights.digest(agent.runtime.base.model.weights) == weights.digest(load().weights)


def test_score_modes():
    agent, text = reopen(None, preset="tiny"), "the quick brown fox jumps over it. " * 6
    hybrid, window, full = (agent.score(text, mode=mode, max_tokens=203) for mode in ("hybrid", "window", "full"))
    assert hybrid.tokens == hybrid.by_position[-1]["end"] == 203
    assert hybrid.loss < window.loss
    wide = reopen(None, preset="tiny", settings={"window": 256}).score(text, mode="window", max_tokens=203)
    assert full.loss == pytest.approx(wide.loss, abs=1e-5) != window.loss
    assert window.by_position[0]["loss"] == pytest.approx(full.by_position[0]["loss"])
    assert sum(part["loss"] * (part["end"] - part["start"]) for part in full.by_position) / 202 == pytest.approx(
        full.loss
    )


def test_stock_peft_on_the_export_matches_us(agent, teach, tmp_path):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    teach(*FACTS)
    with pytest.raises(InputError, match="nothing to export"):
        agent.export(tmp_path / "out")
    agent.sleep()
    agent.export(tmp_path / "out")
    with pytest.raises(InputError, match="already exists"):
        agent.export(tmp_path / "out")
    ids, model, adapter = (
        tokens(40),
        load(window=64, calibrated=False),
        agent.runtime.adapter(agent.show("head")["merged"]),
    )
    assert adapter.promoted
    assert adapter.recall
    stock = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny.folder()), tmp_path / "out")
    plain, ours = (whole(using, ids, learning=False)[0].cpu() for using in (model, model.with_lora(adapter.lora())))
    close(stock(input_ids=ids).logits[0].detach() - plain, ours - plain, 1e-3)


def test_another_base_of_the_same_shape_is_refused_and_a_moved_copy_loads(agent, chat_file, tmp_path):
    agent.learn(chat_file(*FACTS))
    agent.sleep()
    save_random_llama(tmp_path / "other")
    other = reopen(tmp_path / "memory", model=tmp_path / "other")
    for use in (lambda: other.ask("Hi"), lambda: other.learn(chat_file("New.")), lambda: other.export(tmp_path / "o")):
        with pytest.raises(InputError, match="made for another base: tiny"):
            use()
    moved = reopen(tmp_path / "memory", model=shutil.copytree(tiny.folder(), tmp_path / "moved"))
    assert moved.ask("Hi", max_tokens=8) == agent.ask("Hi", max_tokens=8)
    assert moved.ask("What is our hen called?", recall="weights").remembered


def test_the_tiny_base_never_changes():
    """Memories made on it would stop opening."""
    assert checkpoint.fingerprint(load().weights)[:16] == "1db6e81e2da74b8b"
