"""What needs a model that knows English. `pytest -m "not pretrained"` leaves these out."""

from dataclasses import replace

import pytest
import torch

from hybridmem import Agent, texts
from hybridmem.kernels import ops
from hybridmem.model import calibration
from hybridmem.model.decode import Row
from hybridmem.model.read import finish, read
from hybridmem.model.state import start
from support import DATA, close, delta, load, whole

pytestmark = pytest.mark.pretrained


@pytest.fixture(scope="module")
def model():
    return load("smollm2-135m")


@pytest.fixture(scope="module")
def prose(model):
    from transformers import AutoTokenizer

    text = "\n\n".join(texts.load("generic")["audit"])
    return AutoTokenizer.from_pretrained(model.config.model)(text, return_tensors="pt")["input_ids"]


@pytest.mark.slow
def test_logits_match_transformers(model, prose):
    from transformers import AutoModelForCausalLM

    stock = AutoModelForCausalLM.from_pretrained(model.config.model, dtype=torch.float32)
    with torch.no_grad():
        close(whole(model, prose[:, :300], learning=False)[0], stock(prose[:, :300]).logits[0], 2e-5)


def test_the_default_preset_s_calibration_is_shipped(host, monkeypatch):
    """If its recipe changes, copy the new files from the cache to `configs/calibration`."""
    for name in ("complete", "_measure"):
        monkeypatch.setattr(calibration, name, lambda *_: pytest.fail("It was computed again."))
    found = calibration.calibrate(host.runtime.base, host.runtime.template.first_token)
    assert set(found.statistics) == set(found.fast_names)


@pytest.mark.slow
def test_loss_stays_level_past_the_window_only_with_sinks(model, prose):
    def loss(window, sinks):
        using = replace(model, config=replace(model.config, window=window, chunk=64, sinks=sinks))
        return read(using, start(using, learning=False), prose[:, :640], want="loss")[0].loss[0][128:].mean()

    full = loss(640, 4)
    assert loss(128, 4) < full + 0.1
    assert loss(128, 0) > full + 0.3


@pytest.mark.slow
def test_triton_reads_two_chunks_and_decodes_like_the_reference(model, prose):
    # The interpreter is slow, so this is four of the real layers, in short chunks. The second runs past the window.
    model = calibration.with_stand_in_statistics(replace(model, architecture=replace(model.architecture, layers=4)))

    def run(backend):
        config = replace(model.config, window=24, chunk=16, inner_vocabulary=1024)
        using = replace(model, config=config, ops=ops.select(backend, model.device, model.dtype))
        output, state = read(using, start(using), prose[:, :34], want="loss")
        row = Row(using, state, 1)
        best = -row.step(int(prose[0, 34])).log_softmax(-1).amax()[None]
        return torch.cat([output.loss[0], best]), delta(finish(using, row.state())[1])

    (loss, learned), (wanted_loss, wanted) = run("triton"), run("reference")
    print(f"loss differs by at most {(loss - wanted_loss).abs().max():.1e}")
    close(loss, wanted_loss)
    for name, found in (("triton", learned), ("sdpa", run("sdpa")[1])):
        error = (found - wanted).norm() / wanted.norm()
        print(f"{name}: delta differs by {error:.1e} of its norm, at most {(found - wanted).abs().max():.1e}")
        assert error < 1e-3


@pytest.fixture(scope="module")
def host():
    """Every memory below runs on this one's copy of the models."""
    return Agent(None, preset="smollm2-135m")


def beside(host, folder, *paths):
    agent = Agent(folder)
    agent.runtime = host.runtime.beside(agent.memory, host.runtime.config)
    agent.learn(*paths)
    return agent


def test_a_chat_is_noted_slept_on_and_answered_from_the_weights(host, chat_file, tmp_path, monkeypatch):
    monkeypatch.setitem(texts.load("generic"), "audit", texts.load("generic")["audit"][:1])
    said = ["omg we got a tortoise!! she mostly sleeps lol", "her name is marzipan btw"]
    agent = beside(host, tmp_path / "memory", chat_file(*said))
    audit = agent.sleep().audit
    assert audit.new_recall == 1
    assert audit.general_loss < audit.general_loss_base + 0.05
    questions = ["What did we name our tortoise?", "what's my brother's name?"]
    named, untaught = agent.ask_all(questions, recall="weights", max_tokens=16)
    assert (named.remembered, named.evidence, untaught.remembered) == (True, [], False)
    assert "marzipan" in named.answer.lower()


@pytest.mark.slow
def test_a_name_that_is_also_a_common_word_is_found(host, tmp_path):
    said = (DATA / "notes/identifiers.txt").read_text().splitlines()
    for number, text in enumerate(said[-5:]):
        (tmp_path / f"{number}.txt").write_text(text)
    answer = beside(host, tmp_path / "memory", *sorted(tmp_path.glob("*.txt"))).ask("What does Will have?")
    assert answer.remembered, answer
    assert "spare key" in answer.answer
    assert "blue" not in answer.answer


def test_today_is_the_speaker_s_day(host, tmp_path):
    agent = beside(host, tmp_path / "memory", DATA / "notes/evening.json")
    assert "9 March" in agent.ask("When did I repot the fig tree?").answer
