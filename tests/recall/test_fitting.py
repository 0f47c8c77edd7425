"""The judge's training data, and the fit of when to abstain."""

import json
import random

import pytest
import torch

from hybridmem import Agent
from hybridmem.errors import HybridmemError, InputError
from hybridmem.eval import fit
from hybridmem.eval.protocol import Question
from hybridmem.host.progress import silent
from hybridmem.recall import downloads, fits, kinds, stand_ins
from hybridmem.records import REFUSAL
from hybridmem.train import fitting
from hybridmem.train.notes import corpus, pairs
from hybridmem.train.notes import kinds as kinds_training


def test_the_training_data_parses():
    assert {intent for intent, _ in corpus.table(corpus.DATA, "intents*.tsv")} == set(kinds.INTENTS)
    assert {pair.holds for pair in pairs.build(corpus.DATA, random.Random(0))} == {True, False}


def test_a_bad_line_of_training_data_is_named(tmp_path):
    (tmp_path / "own.txt").write_text("U: hi\nN: a note without questions\n")
    with pytest.raises(InputError, match=r"own\.txt, line 2"):
        corpus.people(tmp_path)


def test_the_head_learns_which_sentence_gave_an_instruction(tmp_path):
    (tmp_path / "own.txt").write_text("U: Fine weather. Always whisper please.\nI: Always whisper. | a => b | c | d\n")
    kinds_training.train(stand_ins.hashed, tmp_path, tmp_path)
    texts = ["Always whisper please", "Fine weather"]
    heads = kinds.Heads(tmp_path)
    assert heads.kinds(texts, stand_ins.hashed(texts)) == [kinds.INSTRUCTION, kinds.FACT]


def test_a_judge_that_is_damaged_or_for_another_model_is_named(tmp_path):
    downloads.write_lora(tmp_path, downloads.JUDGE._replace(name="another"), {})
    agent = Agent(tmp_path / "memory", preset="tiny", settings={"notes.judge": str(tmp_path)})
    with pytest.raises(InputError, match=r"judge\.safetensors is not a LoRA of format 1 for deepset"):
        agent.ask("Who rows?")
    (tmp_path / "judge.safetensors").write_bytes(b"damaged")
    with pytest.raises(InputError, match="Cannot read the judge's LoRA"):
        agent.ask("Who rows?")


def test_the_abstention_finds_the_signal_that_tells_and_keeps_to_its_share_of_false_answers():
    rng = random.Random(0)
    asked = []
    for number in range(200):
        holds = number % 2 == 0
        signals = {"tells": rng.gauss(2 * holds, 1), "noise": rng.gauss(0, 1)}
        asked.append(fit.Asked("", Question("", ["a"] * holds), [fit.Example(signals, holds)]))
    found = fit.fit_abstention(asked, ["tells", "noise"], 0.05)
    passed = [item.drafts[0].holds for item in asked if found.passes(item.drafts[0].signals)]
    assert found.weights["tells"] > 4 * abs(found.weights["noise"])
    assert passed.count(False) == 5 and passed.count(True) > 50


def test_the_command_s_fit_decides_the_answers_and_is_made_again_from_its_signals(run, tmp_path, monkeypatch):
    turns = ["Our hen is called Dot.", "OK.", "My kite is purple.", "OK."]
    questions = [{"question": "What is our hen called?", "right": "dot"}]
    person = {"chats": [{"date": "2025-01-01T10:00:00", "turns": turns}], "questions": questions, "untaught": ["Why?"]}
    (tmp_path / "ann.yaml").write_text(json.dumps(person))
    command = [
        "fit-recall",
        "--preset",
        "tiny",
        "--data",
        tmp_path / "ann.yaml",
        "--out",
        tmp_path / "out",
        "--json",
    ]
    report = run(*command)
    assert (report[fits.QUOTE]["right"], report[fits.QUOTE]["false"]) == (1, 0)
    with monkeypatch.context() as patch:
        patch.setattr(fit.Person, "ask", None)
        assert run(*command) == report

    fitted = fits.read(tmp_path / "out/fits.json")
    fits.write(tmp_path / "out/fits.json", fitted | {fits.QUOTE: fits.Fit({}, -1.0)})
    agent = Agent(tmp_path / "memory", preset="tiny", settings={"notes.fits": str(tmp_path / "out")})
    agent.remember(turns[0])
    assert agent.ask(questions[0]["question"]).answer == REFUSAL


def test_fitting_goes_on_from_its_checkpoint_to_the_same_result(tmp_path):
    batches, checkpoint, taken = list(torch.randn(70, 4, 3)), tmp_path / "judge.checkpoint", []

    def fit(progress, batches=batches):
        (term,) = fitting.fresh_lora({"m": (2, 3)}, 2, torch.device("cpu"), 0).values()
        losses = fitting.fit(
            term, batches, lambda x: (x @ term.dense().T - x[:, :2]).square().mean(), 0.05, checkpoint, progress
        )
        return losses, term.dense().tolist()

    def interrupt(_, done, __):
        if done == 60:
            raise KeyboardInterrupt

    wanted = fit(silent)
    assert wanted[0][-1] < wanted[0][0] / 10
    with pytest.raises(KeyboardInterrupt):
        fit(interrupt)
    with pytest.raises(HybridmemError, match="other data or epochs"):
        fit(silent, batches[1:])
    assert fit(lambda _, done, __: taken.append(done)) == wanted
    assert (taken[0], checkpoint.exists()) == (50, False)
