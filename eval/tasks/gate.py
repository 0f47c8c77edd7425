"""A real sleep on one conversation with twice as much small talk as facts, under a budget that holds only the facts.

The systems are the gates. They choose among notes, so small talk that the scribe passed over is not counted.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

from hybridmem.agent import Agent
from hybridmem.eval import metrics
from hybridmem.eval.protocol import Prediction, System, Task, Unit
from hybridmem.eval.tasks._conversations import load_facts, quotes, write
from hybridmem.sleep import gates


class Gate(Task):
    systems, study = tuple(gates.GATES), True

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        facts = load_facts(self.bench.option("facts", "sixteen"))["facts"][: self.bench.limit]
        self._statements = [fact["statement"] for fact in facts]
        for name in names:
            yield name, partial(self._sleep, name)

    @cached_property
    def _agent(self) -> Agent:
        agent = self.bench.agent("memory", {"sleep.budget": len(self._statements)})
        agent.learn(write(self.bench.scratch, self._statements, seed=0, remarks_each=2))
        return agent

    def _sleep(self, name: str) -> list[Prediction]:
        self._agent.rollback(0)
        (decision,) = self._agent.sleep(gate=name, rehearse=False).decisions
        facts, talk, noted, kept = list[float](), list[float](), set[str](), set[str]()
        for note, seen in zip(self._agent.show(decision.episode)["notes"], decision.statements, strict=True):
            told = {said for said in self._statements if quotes(note["quote"], said)}
            (facts if told else talk).append(seen.score)
            noted |= told
            kept |= told if seen.action == "promote" else set()
        auc = metrics.auc([*facts, *talk], range(len(facts))) if facts and talk else None
        self.figures[name] = {
            "facts": len(noted),
            "small_talk": len(talk),
            "facts_kept": len(kept),
            "auc": auc,
            "fact_scores": sorted(round(score, 2) for score in facts),
            "small_talk_scores": sorted(round(score, 2) for score in talk),
        }
        found = [
            Prediction(name, {"noted": float(said in noted), "kept": float(said in kept)}, {"fact": said})
            for said in self._statements
        ]
        return found if auc is None else [*found, Prediction(name, {"auc": auc})]
