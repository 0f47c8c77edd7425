"""Tells facts inside conversations, sleeps, and asks questions from the weights alone, here and in stock PEFT."""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from hybridmem.agent import Agent
from hybridmem.eval import harness
from hybridmem.eval.conversations import load_facts, tell
from hybridmem.sleep import words
from hybridmem.sleep.curriculum import CUE
from hybridmem.store.memory import Memory

_FACTS_IN_A_CONVERSATION = 4
_ANSWER_TOKENS = 40


def ask_stock_peft(export: Path, questions: Sequence[str]) -> list[str]:
    """Greedy answers from transformers and PEFT alone."""
    from peft import PeftConfig, PeftModel
    from transformers import AutoModelForCausalLM, AutoTokenizer

    base = PeftConfig.from_pretrained(str(export)).base_model_name_or_path
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), str(export))
    tokenizer = AutoTokenizer.from_pretrained(base, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    chats = [[{"role": "user", "content": question}] for question in questions]
    inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    output = model.generate(**inputs.to(model.device), max_new_tokens=_ANSWER_TOKENS, do_sample=False)
    return tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def right(wanted: dict[str, str], answers: Sequence[str]) -> list[bool]:
    return [word.lower() in answer.lower() for word, answer in zip(wanted.values(), answers, strict=True)]


def measure(flags: argparse.Namespace, open_memory: Callable[..., Agent], scratch: Path) -> dict[str, Any]:
    data, agent = load_facts(flags.facts), open_memory("memory")
    statements, paths = [fact["statement"] for fact in data["facts"]], []
    for first in range(0, len(statements), _FACTS_IN_A_CONVERSATION):
        paths.append(scratch / f"conversation-{first}.json")
        paths[-1].write_text(json.dumps(tell(statements[first : first + _FACTS_IN_A_CONVERSATION], seed=first)))
    reports, seconds = [], []
    for night in range(flags.sleeps):
        agent.learn(*paths[night * len(paths) // flags.sleeps : (night + 1) * len(paths) // flags.sleeps])
        began = time.perf_counter()
        reports.append(agent.sleep())
        seconds.append(round(time.perf_counter() - began))

    taught = {question: fact["answer"] for fact in data["facts"] for question in fact["questions"]}
    general = {item["question"]: item["answer"] for item in data["general"]}

    def ask(questions: Sequence[str], recall: str = "weights") -> list[str]:
        answers = open_memory("memory").ask_all(questions, recall=recall, max_tokens=_ANSWER_TOKENS)
        return [answer.answer for answer in answers]

    answers, facts = ask([*taught]), Memory(scratch / "memory").facts()
    correct = right(taught, answers)
    kept = [fact.text for fact in facts]
    return {
        "questions": len(taught),
        "recall_before": sum(right(taught, ask([*taught], "none"))),
        "recall": sum(correct),
        "recall_stock_peft": sum(right(taught, ask_stock_peft(agent.export(scratch / "export"), [*taught]))),
        "general_questions": len(general),
        "general_before": sum(right(general, ask([*general], "none"))),
        "general": sum(right(general, ask([*general]))),
        "untaught_questions": len(data["untaught"]),
        "false_memories": sum(answer.startswith(CUE) for answer in ask(data["untaught"])),
        "facts_kept": sum(any(words.key(said) in words.key(text) for text in kept) for said in statements),
        "statements_kept": len(kept),
        "statements_seen": sum(len(decision.statements) for report in reports for decision in report.decisions),
        "sleep_seconds": seconds,
        "audit": reports[-1].audit and asdict(reports[-1].audit),
        "misses": {question: answer for question, answer, ok in zip(taught, answers, correct, strict=True) if not ok},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("facts", help="sixteen, twenty, tuning_a, _b or _c, or a JSON file of their shape")
    parser.add_argument("--sleeps", type=int, default=1, help="spread the conversations over this many")
    harness.main(parser, measure)
