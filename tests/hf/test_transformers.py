"""The converted model, and bases other than Llama."""

import subprocess
import sys

import pytest
import torch

from hybridmem import Agent, InputError
from hybridmem.agent import merging
from support import calibrate_briefly, close, load, save_random_llama, tokens, whole

pytestmark = pytest.mark.usefixtures("brief")


@pytest.mark.parametrize(
    "changes",
    [
        {"model_type": "mistral"},
        {"model_type": "qwen2", "tie_word_embeddings": True},
        {"model_type": "qwen3", "head_dim": 32},
    ],
    ids=lambda changes: changes["model_type"],
)
def test_other_families_match_transformers_and_convert(tmp_path, monkeypatch, changes):
    calibrate_briefly(monkeypatch)
    stock, ids = save_random_llama(tmp_path / "base", **changes), tokens(40)
    wanted = stock(ids).logits.detach()
    close(whole(load(model=str(tmp_path / "base"), window=64), ids, learning=False)[0], wanted[0])
    model, _ = Agent(None, preset="tiny", model=tmp_path / "base", settings={"window": 64}).to_transformers()
    model.save_pretrained(tmp_path / "out")
    loaded = type(model).from_pretrained(tmp_path / "out", learning=False)
    close(loaded(ids).logits, wanted)


def test_a_window_past_the_base_s_own_is_refused(tmp_path):
    save_random_llama(tmp_path, model_type="mistral", sliding_window=8)
    with pytest.raises(InputError, match="window of 8"):
        load(model=str(tmp_path))


def test_a_saved_model_keeps_its_memory_learns_and_generates(agent, chat_file, tmp_path):
    from transformers import pipeline

    agent.learn(chat_file("My kite is red."))
    version = agent.sleep().version
    for part in agent.to_transformers():
        part.save_pretrained(tmp_path / "out")
    generator = pipeline("text-generation", str(tmp_path / "out"), device="cpu")
    model, tokenizer, ids = generator.model, generator.tokenizer, tokens(41)
    adapter = merging.merged(agent.runtime, version)
    assert adapter.recall
    ours = agent.runtime.learner.with_lora(adapter.lora())
    close(model(ids).logits[0], whole(ours, ids)[0], 1e-3)

    def generate(texts, **options):
        inputs = tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")
        return model.generate(**inputs, max_new_tokens=10, do_sample=False, **options)[:, -10:]

    texts = ["Hi", "A much longer opening, past the window."]
    together = generate(texts)
    assert torch.equal(together, torch.cat([generate([text], use_cache=False) for text in texts]))
    assert torch.equal(generate(texts[:1], num_beams=2), generate(texts[:1], num_beams=2, use_cache=False))
    (written,) = generator(texts[0], max_new_tokens=10, do_sample=False)
    assert written["generated_text"] == texts[0] + tokenizer.decode(together[0], skip_special_tokens=True)


@pytest.mark.slow
def test_a_new_process_loads_it_once_the_package_is_imported(agent, tmp_path):
    agent.to_transformers()[0].save_pretrained(tmp_path / "out")
    script = "import hybridmem, transformers as t, sys; print(t.AutoModelForCausalLM.from_pretrained(sys.argv[1]))"
    assert b"HybridmemForCausalLM" in subprocess.check_output([sys.executable, "-c", script, tmp_path / "out"])
