from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from hybridmem.agent.hosted import HostedAgent
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import AuditError
from hybridmem.eval.protocol import Bench, Reply, System
from hybridmem.eval.systems.ttt import TestTimeTraining
from hybridmem.recall.recital import WeightsSource
from hybridmem.records import Episode
from hybridmem.store import search


def remember(lender: Runtime, folder: Path, nights: Sequence[Sequence[Episode]], sleep: bool = True) -> HostedAgent:
    """A memory of this history. What an earlier call has noted or slept on is not done again."""
    agent = HostedAgent(lender).beside(folder, lender.config)
    # Stored a second time, a fact that has since been replaced would count as told again.
    stored = {(episode.source, episode.id) for episode in agent.log().episodes}
    for number, night in enumerate(nights, 1):
        agent.archive([episode for episode in night if (episode.source, episode.id) not in stored])
        agent.write_notes(agent.progress)
        if sleep and number > len(agent.log().versions):
            # A refused sleep leaves its episodes to the next night and to the archive, as it would for a user.
            with suppress(AuditError):
                agent.sleep()
    return agent


class Hybrid(System):
    about = "ours, whole: the weights and the archive"
    recall = "both"

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._base_tokens = bench.option("base_tokens", 0)

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        self._awake = TestTimeTraining(self.bench) if awake else None
        if self._awake:
            self._awake.learn(nights, awake, folder)
        if awake:
            self._agent = HostedAgent(self.runtime).beside(folder / "archive", self.runtime.config)
            self._agent.archive([*chain(*nights)])
            self._agent.write_vectors(self.runtime.progress)
        else:
            self._agent = remember(self.runtime, folder / "slept", nights, self.recall != "archive")

    def answer(self, questions: Sequence[str], max_tokens: int) -> list[Reply]:
        """Within a session, what the weights have is the window and the fast weights."""
        if self._awake and self.recall == "weights":
            return self._awake.answer(questions, max_tokens)
        found, stages = [], self._stages()
        for answer in self._agent.ask_briefly(questions, self.recall, max_tokens, self._base_tokens):
            seen = "\n".join(answer.evidence)
            size = len(self.runtime.template.fragment(seen + answer.question))
            found.append(Reply(answer.answer, seen, size, answer.remembered, answer.span, stages(answer.question)))
        return found

    def _stages(self) -> Callable[[str], dict[str, str]]:
        """For the report alone: the notes that were written, held by the weights, routed to, and recited."""
        memory, moment = self._agent.memory, self._agent.memory.moment()
        source = self._agent.source(self.recall)
        if not isinstance(source, WeightsSource):
            return lambda _: {}
        notes = {note.id: note.text for note in memory.notebook.listed()}
        slots = memory.studies.held(moment.version) | memory.studies.passages(moment.version)
        held = {entry.number: entry.text for entry in search.entries(memory.database, list(slots))}
        kept = {"scribe": "\n".join([*notes.values(), *held.values()]), "gate": "\n".join(held.values())}
        return lambda question: (
            kept
            | {
                "router": "\n".join(held[entry] for entry in source.route(question)),
                "adapters": "\n".join(one.entry.text for one in source.candidates(question)),
            }
        )
