"""What needs a model that knows English. `pytest -m "not pretrained"` leaves these out."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from hybridmem import Agent, texts
from hybridmem.eval import conversations, recall
from hybridmem.kernels import ops
from hybridmem.model.decode import Decoder
from hybridmem.model.read import finish, read
from hybridmem.model.state import start
from support import close, delta, load, whole

pytestmark = pytest.mark.pretrained

FACTS = {
    "My accountant is called Ferreira.": ("Who does my accounts?", "Ferreira"),
    "I keep my canoe in Lucerne.": ("Where is the canoe stored?", "Lucerne"),
    "The code for the shed is 8203.": ("Which number opens the shed?", "8203"),
}


@pytest.fixture(scope="module")
def model():
    return load("smollm2-135m")


@pytest.fixture(scope="module")
def prose(model):
    from transformers import AutoTokenizer

    text = "\n\n".join(texts.load("generic")["audit"])
    return AutoTokenizer.from_pretrained(model.config.model)(text, return_tensors="pt")["input_ids"]


def test_logits_match_transformers(model, prose):
    from transformers import AutoModelForCausalLM

    stock = AutoModelForCausalLM.from_pretrained(model.config.model, dtype=torch.float32)
    with torch.no_grad():
        close(whole(model, prose[:, :300], learning=False)[0], stock(prose[:, :300]).logits[0], 2e-5)


def test_loss_stays_level_past_the_window_only_with_sinks(model, prose):
    def loss(window, sinks):
        using = replace(model, config=replace(model.config, window=window, chunk=64, sinks=sinks))
        return read(using, start(using, learning=False), prose[:, :640], want="loss")[0].loss[0][128:].mean()

    full = loss(640, 4)
    assert loss(128, 4) < full + 0.1
    assert loss(128, 0) > full + 0.3


@pytest.mark.slow
def test_triton_reads_two_chunks_and_decodes_like_the_reference(model, prose):
    def run(backend):
        # Short chunks, since the interpreter is slow. The second one runs past the window.
        config = replace(model.config, window=96, chunk=64)
        using = replace(model, config=config, ops=ops.select(backend, model.device, model.dtype))
        output, state = read(using, start(using), prose[:, :130], want="loss")
        decoder, losses = Decoder(using, state, 1), [output.loss[0]]
        for token in prose[0, 130:131].tolist():
            decoder.step([token])
            losses.append(-decoder.logits[0].log_softmax(-1).amax()[None])
        return torch.cat(losses), delta(finish(using, decoder.state())[1])

    (loss, learned), (wanted_loss, wanted) = run("triton"), run("reference")
    print(f"loss differs by at most {(loss - wanted_loss).abs().max():.1e}")
    close(loss, wanted_loss)
    for name, found in (("triton", learned), ("sdpa", run("sdpa")[1])):
        error = (found - wanted).norm() / wanted.norm()
        print(f"{name}: delta differs by {error:.1e} of its norm, at most {(found - wanted).abs().max():.1e}")
        assert error < 1e-3


@pytest.fixture(scope="module")
def slept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slept")
    (folder / "chat.json").write_text(json.dumps(conversations.tell(list(FACTS), seed=0, remarks_each=2)))
    agent = Agent(
        folder / "memory", preset="smollm2-135m", settings={"sleep.budget": len(FACTS) + 1, "sleep.anchors": 24}
    )
    agent.learn(folder / "chat.json")
    return folder, agent, agent.sleep()


def scores(report):
    return {statement.text: statement for decision in report.decisions for statement in decision.statements}


def test_the_gate_keeps_facts_ahead_of_small_talk(slept):
    decided = scores(slept[2])
    assert len(decided) > 2 * len(FACTS)
    kept = {text for text, statement in decided.items() if statement.action == "promote"}
    assert set(FACTS) <= kept
    assert len(kept) <= len(FACTS) + 1


def test_a_new_process_recalls_from_the_weights_and_so_does_stock_peft(slept):
    folder, agent, _ = slept
    questions, wanted = zip(*FACTS.values(), strict=True)
    (folder / "questions.txt").write_text("\n".join(questions))
    command = [sys.executable, "-m", "hybridmem", "ask", "--json", "--recall", "weights", "--memory", folder / "memory"]
    result = subprocess.run([*command, "--questions", folder / "questions.txt"], capture_output=True, check=True)
    answers = json.loads(result.stdout)["answers"]
    # Rehearsal rounds differently from one CPU to the next, so one miss is allowed.
    assert (
        sum(word in answer["answer"] and answer["remembered"] for word, answer in zip(wanted, answers, strict=True))
        >= 2
    )
    stock = recall.ask_stock_peft(agent.export(folder / "export"), questions)
    for answer, theirs in zip(answers, stock, strict=True):
        # An answer that was withdrawn no longer has the weights' words.
        assert theirs and (answer["answer"].startswith(theirs.strip()) or not answer["remembered"])


def test_questions_about_the_world_are_told_from_those_about_the_user(slept):
    scope = slept[1]._runtime.scope
    assert all(map(scope.is_general, ["Which language is spoken in Brazil?", "Tell me which planet is the largest."]))
    assert not any(map(scope.is_general, ["Which language do I speak?", "When does the lease end?", ""]))


def test_a_consolidated_fact_scores_lower_when_it_is_told_again(slept):
    folder, agent, first = slept
    (folder / "again.json").write_text(json.dumps(conversations.tell(list(FACTS)[::-1], seed=1)))
    agent.learn(folder / "again.json")
    before, after = scores(first), scores(agent.sleep(rehearse=False))
    for fact in FACTS:
        assert after[fact].action == "merge"
        print(f"{fact} {before[fact].score:.2f}, then {after[fact].score:.2f}")
        assert after[fact].score < before[fact].score
    assert sum(after[fact].score for fact in FACTS) < 0.7 * sum(before[fact].score for fact in FACTS)
