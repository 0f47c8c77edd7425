import shutil
from collections.abc import Sequence
from pathlib import Path

import torch

from hybridmem.agent import Agent
from hybridmem.eval.protocol import Reply, System
from hybridmem.eval.systems.hybrid import remember
from hybridmem.records import Episode

_QUESTIONS_AT_ONCE = 32


def export(agent: Agent, folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return agent.export(folder)


def ask(adapter: Path, questions: Sequence[str], max_tokens: int) -> list[str]:
    """Greedy answers from transformers and PEFT alone."""
    from peft import PeftConfig, PeftModel
    from transformers import AutoModelForCausalLM, AutoTokenizer

    base = PeftConfig.from_pretrained(str(adapter)).base_model_name_or_path
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), str(adapter))
    tokenizer, replies = AutoTokenizer.from_pretrained(base, padding_side="left"), []
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
        chats = [[{"role": "user", "content": text}] for text in questions[first : first + _QUESTIONS_AT_ONCE]]
        inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        output = model.generate(**inputs.to(model.device), max_new_tokens=max_tokens, do_sample=False)
        replies += tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    return replies


class StockPeft(System):
    about = "our exported adapter, asked in stock transformers and PEFT; it shares its sleeps and merge with `merged`"

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        self._adapter = export(remember(self.runtime, folder / "slept", nights), folder / "export")

    def answer(self, questions: Sequence[str], max_tokens: int) -> list[Reply]:
        return [Reply(text.strip()) for text in ask(self._adapter, questions, max_tokens)]
