from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hybridmem.agent import Agent
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import AuditError
from hybridmem.eval.protocol import Reply, System
from hybridmem.eval.systems.ttt import TestTimeTraining
from hybridmem.records import Answer, Episode

# A few rows decode as fast as one, and an interruption loses no more than these.
_QUESTIONS_AT_ONCE = 4


def remember(lender: Runtime, folder: Path, nights: Sequence[Sequence[Episode]], sleep: bool = True) -> Agent:
    """Make a memory of this history. What an earlier call has stored or slept on is not done again."""
    agent = Agent.on(lender).beside(folder, lender.config)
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


class Hybrid(System):
    about = "ours, whole: the weights and the archive"
    recall = "both"

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        # Within a session, what the weights have is the window and the fast weights.
        self._session = TestTimeTraining(self.bench) if awake and self.recall == "weights" else None
        if self._session:
            self._session.learn(nights, awake, folder)
        else:
            self.agent = remember(self.runtime, folder / "slept", nights, not awake and self.recall != "archive")

    def answer(self, questions: Sequence[str], max_tokens: int) -> Iterator[Reply]:
        if self._session:
            yield from self._session.answer(questions, max_tokens)
            return
        for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
            batch = questions[first : first + _QUESTIONS_AT_ONCE]
            for answer in self.ask(batch, max_tokens):
                seen = "\n".join(answer.evidence)
                size = len(self.runtime.template.fragment(seen + answer.question))
                yield Reply(answer.answer, seen, size, answer.remembered)

    def ask(self, questions: Sequence[str], max_tokens: int) -> Iterable[Answer]:
        return self.agent.ask_all(questions, recall=self.recall, max_tokens=max_tokens)
