"""Times a sleep against the same recipe written plainly, with `generate` and a PEFT training loop.

The plain one is handed the gate's choices, and skips promotion and the audit, so the comparison favours it.
"""

import argparse
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

from hybridmem import texts
from hybridmem.agent import Agent
from hybridmem.config import Config
from hybridmem.eval import harness, recall
from hybridmem.eval.conversations import load_facts, write
from hybridmem.model import loading
from hybridmem.model.read import pad
from hybridmem.progress import Progress, silent
from hybridmem.records import Fact
from hybridmem.sleep import questions, rehearsal
from hybridmem.sleep.curriculum import Curriculum
from hybridmem.sleep.examples import FREE, HOLD, Example
from hybridmem.sleep.muon import Muon
from hybridmem.store.memory import Memory
from hybridmem.template import Template


@torch.no_grad()
def _write_facts(model: Any, base: loading.Base, statements: Sequence[str]) -> list[Fact]:
    study, template, tokenizer = texts.load("study"), Template(base.tokenizer), base.tokenizer
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.pad_token or tokenizer.eos_token, "left"

    def prompt(name: str, statement: str) -> str:
        return questions.worked_examples(name) + questions.posed(name, statement)

    def scores(name: str, statement: str) -> torch.Tensor:
        inputs = tokenizer(prompt(name, statement), return_tensors="pt").to(model.device)
        return model(**inputs, logits_to_keep=1).logits[0, -1].log_softmax(-1)

    usual = {
        name: torch.stack([scores(name, text) for text in study["contrasts"]]).mean(0) for name in questions.NAMING
    }
    starts, sampling, facts = questions.starts(base.model.config.sleep), questions.SAMPLING, []
    options = {"temperature": sampling.temperature, "top_p": sampling.top_p, "max_new_tokens": sampling.max_tokens}
    for text in statements:
        inputs = tokenizer([prompt("questions", text) + start for start in starts], padding=True, return_tensors="pt")
        output = model.generate(
            **inputs.to(model.device), do_sample=True, eos_token_id=list(template.line_ends), **options
        )
        endings = tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        lines = [(start + ending).split("\n")[0].strip() for start, ending in zip(starts, endings, strict=True)]
        topics = [topic for name in usual for topic in questions.topics(template, scores(name, text), usual[name])]
        facts.append(Fact(text, "", tuple(line for line in lines if line.endswith("?")), tuple(topics)))
    return facts


def _loss(model: Any, step: Sequence[Example]) -> torch.Tensor:
    ids = pad([example.sequence for example in step])[0].to(model.device)
    rows = [torch.tensor((FREE,) * len(example.context) + example.targets) for example in step]
    targets = pad_sequence(rows, batch_first=True, padding_value=FREE).to(model.device)
    logits, holding = model(ids).logits, (targets == HOLD).any(1)
    with torch.no_grad(), model.disable_adapter():
        wanted = model(ids[holding]).logits[targets[holding] == HOLD].log_softmax(-1)
    taught = F.cross_entropy(logits[targets >= 0], targets[targets >= 0], reduction="sum")
    return (taught + rehearsal.drift(logits[targets == HOLD].log_softmax(-1), wanted, step)) / rehearsal.STEP_TOKENS


def sleep_plainly(config: Config, statements: Sequence[str], folder: Path, progress: Progress) -> float:
    """Save the adapter in `folder`, and give the seconds that it took once the model was loaded."""
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    base, settings = loading.load(config), config.sleep
    model = AutoModelForCausalLM.from_pretrained(base.location, dtype=base.model.dtype).to(base.model.device)
    torch.manual_seed(config.seed)
    began = time.perf_counter()
    progress("Writing questions plainly", 0, 1)
    facts = _write_facts(model, base, statements)
    curriculum = Curriculum(base, Template(base.tokenizer), [], facts, random.Random(config.seed))
    examples, backgrounds = curriculum.examples((), silent), curriculum.backgrounds([], silent)
    steps = rehearsal.plan(examples, backgrounds, settings.epochs, config.seed)
    names = base.model.suffix_matrices()
    model = get_peft_model(model, LoraConfig(r=settings.rank, lora_alpha=settings.rank, target_modules=names))
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = Muon(parameters, settings.weight_decay)
    for done, step in enumerate(steps):
        progress("Rehearsing plainly", done, len(steps))
        _loss(model, step).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step(settings.learning_rate * rehearsal.ramp(done, len(steps)))
        model.zero_grad()
    model.save_pretrained(str(folder))
    return time.perf_counter() - began


def measure(flags: argparse.Namespace, open_memory: Callable[..., Agent], scratch: Path) -> dict[str, Any]:
    facts, agent = load_facts(flags.facts)["facts"][: flags.limit], open_memory("memory")
    agent.learn(write(scratch, [fact["statement"] for fact in facts], seed=0))
    began = time.perf_counter()
    agent.sleep()
    seconds = {"ours": time.perf_counter() - began}
    agent.export(scratch / "ours")
    memory = Memory(scratch / "memory")
    identity, statements = memory.identity(), [fact.text for fact in memory.facts()]
    assert identity is not None
    seconds["plain"] = sleep_plainly(identity.config, statements, scratch / "plain", harness.progress)
    wanted = recall.wanted_of(facts)
    return {"statements": len(statements), "questions": len(wanted), "speedup": seconds["plain"] / seconds["ours"]} | {
        name: {
            "seconds": round(took, 1),
            "recall": sum(recall.right(wanted, recall.ask_stock_peft(scratch / name, [*wanted]))),
        }
        for name, took in seconds.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("facts", help="sixteen, twenty, tuning_a, _b or _c, or a JSON file of their shape")
    parser.add_argument("--limit", type=int, help="use only this many of the facts")
    harness.main(parser, measure)
