"""A memory's life in bf16, on a small random model with a template and a tokenizer like Llama 3's."""

import json
import tracemalloc

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from hybridmem import Agent
from hybridmem.model import packing
from hybridmem.model import state as states
from hybridmem.model.state import Fast
from support import calibrate_briefly, holders, save_random_llama

pytestmark = pytest.mark.usefixtures("brief")

BOS, END = "<|begin_of_text|>", "<|eot_id|>"
TEMPLATE = (
    "{% macro header(role) %}<|start_header_id|>{{ role }}<|end_header_id|>\n\n{% endmacro %}{{ bos_token }}"
    "{{ header('system') }}Today: {{ strftime_now('%d %b') }}<|eot_id|>"
    "{% for turn in messages %}{{ header(turn.role) }}{{ turn.content | trim }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}{{ header('assistant') }}{% endif %}"
)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder, alphabet = tmp_path_factory.mktemp("llama3"), sorted(pre_tokenizers.ByteLevel.alphabet())
    save_random_llama(folder, vocab_size=260)
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens([BOS, END, "<|start_header_id|>", "<|end_header_id|>"])
    tokenizer.post_processor = processors.TemplateProcessing(single=f"{BOS} $A", special_tokens=[(BOS, 256)])
    tokenizer.save(str(folder / "tokenizer.json"))
    described = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": BOS, "eos_token": END}
    (folder / "tokenizer_config.json").write_text(json.dumps(described | {"chat_template": TEMPLATE}))
    return folder


@pytest.fixture
def agent(base, tmp_path, monkeypatch):
    calibrate_briefly(monkeypatch)
    return Agent(tmp_path / "memory", preset="tiny", model=base, dtype="bf16", settings={"window": 32, "chunk": 32})


def test_it_learns_sleeps_merges_answers_and_forgets_with_one_bos_to_a_sequence(agent, teach, monkeypatch):
    assert agent.runtime.learner.dtype == torch.bfloat16
    openings, pack = set(), packing.pack

    def watch(sequences, device):
        openings.update(tuple(ids[:2]) for ids in sequences)
        return pack(sequences, device)

    monkeypatch.setattr(packing, "pack", watch)
    teach("The gate code is 4410.")
    with agent.session() as chat:
        chat.say("My hen is called Quill.", max_tokens=4)
    assert agent.sleep(merge=True).audit.new_recall == 1
    assert agent.ask("What is my hen called?", recall="weights").span == "Quill."
    assert agent.forget(matching="Quill").warning is None
    assert not holders(agent, "Quill")
    assert agent.ask("What is the gate code?", recall="weights").span == "4410."
    assert agent.verify(rebuild=True).ok
    assert (256, 258) in openings
    assert (256, 256) not in openings


def test_saving_a_session_holds_its_state_about_once_and_it_resumes(agent):
    chat = agent.session()
    chat.say("My hen is called Quill.", max_tokens=2)
    state = chat._conversation.state
    resumed = agent.session(resume=chat.fork().save())._conversation.state
    torch.testing.assert_close(states.tensors(resumed), states.tensors(state), rtol=0, atol=0)
    state.fast.update({name: Fast(*(torch.ones(1, 1024, 1024) for _ in range(3))) for name in state.fast})
    size = sum(tensor.nbytes for tensor in states.tensors(state).values())
    tracemalloc.start()
    try:
        chat.save()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * size
