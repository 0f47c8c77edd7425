"""Facts that are told amid small talk over several sleeps: which were kept, which come back, and at what harm."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from hybridmem.agent import Agent
from hybridmem.errors import InputError
from hybridmem.eval.bench import timing
from hybridmem.eval.protocol import Prediction, System, Task, Unit
from hybridmem.eval.systems import peft
from hybridmem.eval.tasks._conversations import (
    ANSWER_TOKENS,
    WRITTEN_TOKENS,
    load_facts,
    parts,
    quotes,
    right,
    wanted_of,
    write,
)
from hybridmem.readers.decoding import read_text
from hybridmem.records import REFUSAL
from hybridmem.store.memory import Memory

_FACTS_IN_A_CONVERSATION = 5
_SCORED_TOKENS = 2048


class Retention(Task):
    systems, optional, study = ("none", "weights", "both", "peft"), ("archive",), True

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        self._data, sleeps = load_facts(self.bench.option("facts", "forty")), self.bench.count("sleeps", 1)
        if sleeps > len(facts := self._data["facts"][: self.bench.limit]):
            raise InputError(f"{len(facts)} facts cannot be spread over {sleeps} sleeps.")
        self._facts, self._taught, self._nights = facts, wanted_of(facts), parts(facts, sleeps)
        texts = {path: read_text(path) for path in self.bench.paths("text")}
        yield "sleeps", self._sleep
        for name in names:
            yield name, self._ask_peft if name == "peft" else partial(self._ask, name)
        for path, text in texts.items():
            yield f"loss on {path}", partial(self._harm, path, text)

    @cached_property
    def _agent(self) -> Agent:
        return self.bench.agent("memory")

    def _sleep(self) -> list[Prediction]:
        agent, scratch, seconds = self._agent, self.bench.scratch, []
        for number, night in enumerate(self._nights):
            said = parts([fact["statement"] for fact in night], -(-len(night) // _FACTS_IN_A_CONVERSATION))
            agent.learn(*(write(scratch, statements, seed=100 * number + at) for at, statements in enumerate(said)))
            seconds.append(timing.once(scratch, f"sleep {number + 1}", agent.sleep))
        memory, head = Memory(scratch / "memory"), agent.log().head
        notes = memory.notebook.get([slot.note for slot in memory.studies.held(head).values()]).values()
        kept = {one["statement"]: any(quotes(note.quote, one["statement"]) for note in notes) for one in self._facts}
        self.figures |= {
            "questions": {"taught": len(self._taught)} | {key: len(self._data[key]) for key in ("untaught", "general")},
            "facts_kept": sum(kept.values()),
            "statements_kept": len({note.text for note in notes}),
            "sleep_seconds": seconds,
            "audit": head and agent.show(head)["audit"],
        }
        return [Prediction("weights", {"kept": float(found)}, {"fact": fact}) for fact, found in kept.items()]

    def _ask(self, mode: str) -> list[Prediction]:
        ask, taught = partial(self._agent.ask_all, recall=mode), self._taught
        general = {item["question"]: re.escape(item["answer"]) for item in self._data["general"]}
        room = WRITTEN_TOKENS if mode == "none" else ANSWER_TOKENS
        answers, untaught = (ask([*asked], max_tokens=room) for asked in (taught, self._data["untaught"]))
        ordinary = ask([*general], max_tokens=WRITTEN_TOKENS)
        correct, known = dict(zip(taught, right(taught, answers), strict=True)), right(general, ordinary)
        self.figures[mode] = {
            "recall": sum(correct.values()),
            "by_night": [sum(correct[question] for question in wanted_of(night)) for night in self._nights],
            "right_and_remembered": sum(correct[answer.question] and answer.remembered for answer in answers),
            "general": sum(known),
            "false_memories": {answer.question: answer.answer for answer in untaught if answer.remembered},
            "untaught_not_refused": sum(not answer.answer.startswith(REFUSAL) for answer in untaught),
            "misses": {one.question: one.answer for one in answers if mode != "none" and not correct[one.question]},
        }
        scored: list[tuple[str, Any, Any]] = [("recall", answers, correct.values()), ("general", ordinary, known)]
        scored.append(("false_claims", untaught, [answer.remembered for answer in untaught]))
        return [
            Prediction(mode, {metric: float(score)}, {"question": answer.question, "reply": answer.answer})
            for metric, given, scores in scored
            for answer, score in zip(given, scores, strict=True)
        ]

    def _ask_peft(self) -> list[Prediction]:
        replies = peft.ask(peft.export(self._agent, self.bench.scratch / "export"), [*self._taught], WRITTEN_TOKENS)
        self.figures["peft"] = sum(correct := right(self._taught, replies))
        return [
            Prediction("peft", {"recall": float(score)}, {"question": question, "reply": reply})
            for question, reply, score in zip(self._taught, replies, correct, strict=True)
        ]

    def _harm(self, path: Path, text: str) -> list[Prediction]:
        agents = self.bench.agent(None), self._agent
        before, after = (agent.score(text, mode="window", max_tokens=_SCORED_TOKENS).loss for agent in agents)
        self.figures[path.name] = {"loss_before": before, "loss_after": after}
        return [Prediction("weights", {f"loss_rise/{path.name}": after - before})]
