"""Our own memory, whole and in its parts, and BM25 in the place of its search."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from hybridmem.agent import Agent, asking
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import AuditError
from hybridmem.eval import metrics
from hybridmem.eval.protocol import Bench, Reply, System
from hybridmem.recall import context, prompt
from hybridmem.records import Answer, Episode, Note

# A few rows decode as fast as one, and an interruption loses no more than these.
_QUESTIONS_AT_ONCE = 4
_QUESTIONS_AT_ONCE_IN_PEFT = 32


def remember(lender: Runtime, folder: Path, nights: Sequence[Sequence[Episode]], sleep: bool = True) -> Agent:
    """Make a memory of this history. What an earlier call has stored or slept on is not done again."""
    agent = Agent.on(lender).beside(folder)
    agent.runtime.create()
    stored = Counter(episode.source for episode in agent.log().episodes)
    for number, night in enumerate(nights, 1):
        for at, episode in enumerate(night):
            if stored[episode.source]:
                stored[episode.source] -= 1
            else:
                # With a place of its own, it is not taken for an edit of another that has the same name.
                agent.memory.archive.add(episode, "file", f"history:{number}:{at}")
        agent.runtime.index.complete(agent.progress)
        if sleep and number > len(agent.log().versions):
            # A refused sleep leaves its episodes to the next night and to the archive, as it would for a user.
            with suppress(AuditError):
                agent.sleep()
    return agent


def load_in_peft(base: str, adapter: Path | None) -> Any:
    """Load a base in stock transformers, and any exported adapter through PEFT."""
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    return PeftModel.from_pretrained(model, adapter) if adapter else model


class Hybrid(System):
    about = "ours, whole: the weights and the archive"
    recall = "both"

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        self.agent = remember(self.runtime, folder / "slept", nights, not awake and self.recall != "archive")

    def answer(self, questions: Sequence[str], max_tokens: int) -> Iterator[Reply]:
        for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
            for answer in self.ask(questions[first : first + _QUESTIONS_AT_ONCE], max_tokens):
                seen = "\n".join(answer.evidence)
                size = len(self.runtime.template.fragment(seen + answer.question))
                yield Reply(answer.answer, seen, size, answer.remembered)

    def ask(self, questions: Sequence[str], max_tokens: int) -> Iterable[Answer]:
        return self.agent.ask_all(questions, recall=self.recall, max_tokens=max_tokens)


class Archive(Hybrid):
    name = "archive"
    about = "ours, from the archive alone, with no sleep"
    recall = "archive"


class Weights(Hybrid):
    name = "weights"
    about = "ours, from the weights alone; it shares its sleeps with `hybrid`, and the first of them bears their time"
    recall = "weights"


class Retrieval(Archive):
    name = "bm25"
    about = "our reader, on the best lines by BM25, within the same tokens as our evidence"

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._most = bench.count("bm25.passages", 10)
        self._budget = bench.count("bm25.tokens", bench.runtime.config.notes.reader_tokens)

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        import bm25s

        super().learn(nights, awake, folder)
        self._notes = sorted(self.agent.memory.notebook.listed(), key=lambda note: note.order)
        self._index = bm25s.BM25()
        self._index.index([_terms(note.labelled) for note in self._notes], show_progress=False)

    def ask(self, questions: Sequence[str], max_tokens: int) -> Iterable[Answer]:
        evidence = [self._search(question) for question in questions]
        return asking.answer_from(self.agent.runtime, questions, evidence, max_tokens)

    def _search(self, question: str) -> list[Note]:
        scores = self._index.get_scores(_terms(question))
        # The later of two equals comes first, which is the baseline's best chance on updates.
        ranked = sorted(range(len(scores)), key=lambda at: (scores[at], at), reverse=True)
        chosen: list[Note] = []
        for at in ranked[: self._most]:
            more = sorted([*chosen, self._notes[at]], key=lambda note: note.order)
            if not chosen or context.tokens(prompt.listing(more)) <= self._budget:
                chosen = more
        return chosen


class StockPeft(System):
    name = "peft"
    about = "our merged adapter, exported and asked in stock transformers and PEFT; it shares its sleeps with `hybrid`"

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        shutil.rmtree(folder / "export", ignore_errors=True)
        self._adapter = remember(self.runtime, folder / "slept", nights).export(folder / "export")

    def answer(self, questions: Sequence[str], max_tokens: int) -> Iterator[Reply]:
        from peft import PeftConfig
        from transformers import AutoTokenizer

        base = PeftConfig.from_pretrained(str(self._adapter)).base_model_name_or_path
        model = load_in_peft(base, self._adapter)
        tokenizer = AutoTokenizer.from_pretrained(base, padding_side="left")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        for first in range(0, len(questions), _QUESTIONS_AT_ONCE_IN_PEFT):
            batch = questions[first : first + _QUESTIONS_AT_ONCE_IN_PEFT]
            chats = [[{"role": "user", "content": question}] for question in batch]
            inputs = tokenizer.apply_chat_template(
                chats, add_generation_prompt=True, enable_thinking=False, padding=True, return_tensors="pt"
            )
            output = model.generate(**inputs.to(model.device), max_new_tokens=max_tokens, do_sample=False)
            for text in tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True):
                yield Reply(text.strip())


def _terms(text: str) -> list[str]:
    import bm25s

    (words,) = bm25s.tokenize(text, stopwords="en", return_ids=False, show_progress=False)
    return metrics.stems(" ".join(words)) or ["-"]
