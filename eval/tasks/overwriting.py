"""Ten facts that each change eight times, in other words and over several sleeps. Only the latest value is right."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

from hybridmem.agent import Agent
from hybridmem.eval import metrics, records
from hybridmem.eval.bench import timing
from hybridmem.eval.protocol import Prediction, System, Task, Unit
from hybridmem.eval.tasks._conversations import ANSWER_TOKENS, parts, write


class Overwriting(Task):
    systems, study = ("weights", "both"), True

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        self._facts, self._sleeps = records.own("changing")[: self.bench.limit], self.bench.count("sleeps", 3)
        self._asked = {question: fact["values"] for fact in self._facts for question in fact["questions"]}
        for name in names:
            yield name, partial(self._ask, name)

    @cached_property
    def _slept(self) -> Agent:
        agent, scratch, facts, seconds = self.bench.agent("memory"), self.bench.scratch, self._facts, []
        for night, rounds in enumerate(filter(None, parts(range(len(facts[0]["values"])), self._sleeps)), 1):
            agent.learn(*(write(scratch, [_telling(fact, number) for fact in facts], number, 0) for number in rounds))
            seconds.append(timing.once(scratch, f"sleep {night}", agent.sleep))
        current = [note.text for note in agent.notes().notes]
        self.figures |= {"questions": len(self._asked), "sleep_seconds": seconds, "current": current}
        return agent

    def _ask(self, mode: str) -> list[Prediction]:
        found = []
        for one in self._slept.ask_all([*self._asked], recall=mode, max_tokens=ANSWER_TOKENS):
            values = self._asked[one.question]
            latest = one.remembered and metrics.accuracy(one.answer, values[-1:], values)
            stale = one.remembered and metrics.gives_rival(one.answer, values[-1:], values)
            scores = {"latest": float(latest), "stale": float(stale)}
            found.append(Prediction(mode, scores, {"question": one.question, "reply": one.answer}))
        misses = {one.details["question"]: one.details["reply"] for one in found if not one.scores["latest"]}
        outdated = sum(bool(one.scores["stale"]) for one in found)
        self.figures[mode] = {"latest": len(found) - len(misses), "stale": outdated, "misses": misses}
        return found


def _telling(fact: dict[str, list[str]], number: int) -> str:
    first, *later = fact["wordings"]
    return (later[(number - 1) % len(later)] if number else first).format(fact["values"][number])
