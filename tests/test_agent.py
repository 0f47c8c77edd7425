"""Learn, sleep, ask and export on the tiny model."""

import random
import shutil
from dataclasses import replace

import pytest
import torch

from hybridmem import Agent, HybridmemError, InputError, session, weights
from hybridmem.model import checkpoint, tiny
from hybridmem.records import CUE
from hybridmem.sleep import rehearsal
from hybridmem.sleep.audit import Probe
from hybridmem.sleep.examples import Examples
from support import close, load, save_random_llama, snapshot, tokens, whole

FACTS = ("My kite is red.", "Our hen is called Dot.")


def reopen(folder, **options):
    return Agent(folder, device="cpu", **options)


def test_rehearsal_teaches_the_answer_and_it_survives_a_restart(tmp_path, chat_file):
    """The tiny model is too small to recite. `test_pretrained` checks recall itself."""
    settings = {"sleep.epochs": 10, "sleep.questions": 8, "sleep.learning_rate": 0.01, "sleep.max_harm": 9}
    for name in ("plain", "rehearsed"):
        agent = reopen(tmp_path / name, preset="tiny", settings=settings)
        agent.learn(chat_file(*FACTS))
        agent.sleep(rehearse=name == "rehearsed")

    def answer_loss(restarted):
        example = Examples(restarted._runtime.template, random.Random(0)).exchange("What did I say?", CUE + FACTS[0])
        return Probe(restarted._runtime.base.model, [example]).loss(restarted._runtime.head()[1])

    assert answer_loss(reopen(tmp_path / "rehearsed")) < answer_loss(reopen(tmp_path / "plain")) - 1
    base = reopen(None, preset="tiny").ask("Hi", max_tokens=12)
    assert agent.ask("Hi", recall="none", max_tokens=12) == base != agent.ask("Hi", max_tokens=12)


def test_the_digest_depends_on_what_was_said_and_the_seed_alone(tmp_path, chat_file):
    def digest(name, said=FACTS, seed=0):
        agent = reopen(tmp_path / name, preset="tiny", settings={"seed": seed})
        agent.learn(chat_file(*said, name=f"{name}.json"))
        torch.manual_seed(len(name))
        return agent.sleep().digest

    first = digest("a")
    assert digest("again") == first
    assert len({first, digest("seeded", seed=1), digest("reversed", FACTS[::-1])}) == 3


def test_versions_chain_and_a_retold_fact_is_merged(agent, chat_file):
    assert (agent.sleep().version, agent.log().head) == (None, None)
    agent.learn(chat_file(*FACTS))
    first = agent.sleep()
    assert agent.sleep() == replace(first, decisions=[], audit=None)
    agent.learn(chat_file("our hen is called dot", name="b.json"), chat_file("What is that?", name="c.json"))
    second = agent.sleep()
    assert [decision.action for decision in first.decisions + second.decisions] == ["promote", "merge", "drop"]
    history = agent.log()
    assert [(version.id, version.parent) for version in history.versions] == [(1, None), (2, 1)]
    assert [episode.status for episode in history.episodes] == ["consolidated", "consolidated", "dropped"]
    assert second.audit.old_recall is not None


def test_the_same_content_is_not_learned_twice(agent, chat_file):
    agent.learn(chat_file(*FACTS))
    report = agent.learn(chat_file(*FACTS, name="copy.json"))
    assert not report.episodes
    assert "already learned" in report.skipped[0].reason


def test_one_bad_file_leaves_the_memory_as_it_was(agent, chat_file, tmp_path):
    with pytest.raises(InputError, match=r"missing\.json"):
        agent.learn(chat_file(*FACTS), tmp_path / "missing.json")
    assert not (tmp_path / "memory").exists()


def test_sleep_s_work_is_bounded_by_the_budget(tmp_path, monkeypatch):
    counts = []
    plan = rehearsal.plan
    monkeypatch.setattr(
        rehearsal, "plan", lambda examples, *rest: counts.append(len(examples)) or plan(examples, *rest)
    )
    for lines in (120, 360):
        (tmp_path / "book.txt").write_text(
            " ".join(f"Hen {number} laid {number * 7} large eggs." for number in range(lines))
        )
        agent = reopen(tmp_path / str(lines), preset="tiny", settings={"window": 64, "chunk": 64})
        agent.learn(tmp_path / "book.txt")
        (decision,) = agent.sleep().decisions
        assert len(decision.statements) == lines
        assert sum(statement.action == "promote" for statement in decision.statements) == 4
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    ("factor", "action", "reason"), [(torch.nan, "drop", "not finite"), (1e6, "promote", "left out")]
)
def test_sleep_refuses_a_bad_delta(tmp_path, chat_file, monkeypatch, factor, action, reason):
    agent, study = reopen(tmp_path / "m", preset="tiny", settings={"sleep.max_harm": 0.01}), session.study

    def corrupted(*arguments):
        trace = study(*arguments)
        return replace(trace, delta=weights.scale(trace.delta, -factor))

    monkeypatch.setattr(session, "study", corrupted)
    agent.learn(chat_file(*FACTS))
    report = agent.sleep(rehearse=False)
    assert report.decisions[0].action == action
    assert reason in report.decisions[0].reason
    assert report.digest == weights.digest({})


def test_a_sleep_that_harms_the_model_does_not_become_the_head(agent, chat_file, tmp_path, monkeypatch):
    agent.learn(chat_file(*FACTS))
    before, rehearse = snapshot(tmp_path / "memory"), rehearsal.rehearse
    with monkeypatch.context() as patch:
        patch.setattr(rehearsal, "rehearse", lambda *arguments: weights.scale(rehearse(*arguments), torch.nan))
        with pytest.raises(HybridmemError, match=r"audit refused.*general text"):
            agent.sleep()
    assert snapshot(tmp_path / "memory") == before
    assert agent.sleep().version == 1


def test_asking_and_scoring_change_no_file_and_sleep_leaves_the_base_alone(agent, chat_file, tmp_path):
    agent.learn(chat_file(*FACTS))
    agent.sleep()
    before = snapshot(tmp_path / "memory")
    agent.ask("What is my kite?", max_tokens=4)
    assert agent.score(FACTS[0]).loss != reopen(None, preset="tiny").score(FACTS[0]).loss
    assert snapshot(tmp_path / "memory") == before
    assert weights.digest(agent._runtime.base.model.weights) == weights.digest(load().weights)


def test_score_modes():
    agent, text = reopen(None, preset="tiny"), "the quick brown fox jumps over it. " * 6
    hybrid, window, full = (agent.score(text, mode=mode, max_tokens=203) for mode in ("hybrid", "window", "full"))
    assert hybrid.tokens == hybrid.by_position[-1]["end"] == 203
    assert hybrid.loss < window.loss != full.loss
    assert window.by_position[0]["loss"] == pytest.approx(full.by_position[0]["loss"])
    assert sum(part["loss"] * (part["end"] - part["start"]) for part in full.by_position) / 202 == pytest.approx(
        full.loss
    )


def test_stock_peft_on_the_export_matches_us(tmp_path, chat_file):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    agent = reopen(tmp_path / "m", preset="tiny")
    agent.learn(chat_file(*FACTS))
    with pytest.raises(InputError, match="nothing to export"):
        agent.export(tmp_path / "out")
    agent.sleep()
    agent.export(tmp_path / "out")
    with pytest.raises(InputError, match="already exists"):
        agent.export(tmp_path / "out")
    ids, model, adapter = tokens(40), load(window=64), agent._runtime.head()[1]
    assert adapter.familiarity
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


def test_the_tiny_base_never_changes():
    """Memories made on it would stop opening."""
    assert checkpoint.fingerprint(load().weights)[:16] == "1db6e81e2da74b8b"
