from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from hybridmem.agent import changes, replies
from hybridmem.agent import nights as sleeping
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import AuditError
from hybridmem.eval.protocol import Reply, System
from hybridmem.eval.systems.ttt import TestTimeTraining
from hybridmem.records import Episode
from hybridmem.store.memory import Memory


def remember(lender: Runtime, folder: Path, nights: Sequence[Sequence[Episode]], sleep: bool = True) -> Runtime:
    """A memory of this history. What an earlier call has learned or slept on is not done again."""
    runtime = lender.beside(Memory(folder), lender.config)
    for number, night in enumerate(nights, 1):
        changes.learn(runtime, night, "file")
        if sleep and number > len(runtime.memory.history().versions):
            # A refused sleep leaves its episodes to the next night and to the archive, as it would for a user.
            with suppress(AuditError):
                sleeping.sleep(runtime, runtime.config, runtime.progress)
    return runtime


class Hybrid(System):
    about = "ours, whole: the weights and the archive"
    recall = "both"

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        self._awake = TestTimeTraining(self.bench) if awake else None
        if self._awake:
            self._awake.learn(nights, awake, folder)
        if awake or self.recall == "archive":
            self._memory = self.runtime.beside(Memory(folder / "archive"), self.runtime.config)
            self._memory.create()
            for episode in chain(*nights):
                self._memory.memory.archive.add(episode, "file")
        else:
            self._memory = remember(self.runtime, folder / "slept", nights)

    def answer(self, questions: Sequence[str], max_tokens: int) -> list[Reply]:
        """Within a session, what the weights have is the window and the fast weights."""
        if self._awake and self.recall == "weights":
            return self._awake.answer(questions, max_tokens)
        found = []
        for answer in replies.ask(self._memory, questions, self.recall, max_tokens):
            seen = "\n".join(answer.evidence)
            size = len(self.runtime.template.fragment(seen + answer.question))
            found.append(Reply(answer.answer, seen, size, answer.remembered))
        return found
