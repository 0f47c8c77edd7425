from collections.abc import Sequence

from hybridmem.agent import asking
from hybridmem.eval.protocol import Reply
from hybridmem.eval.systems import _reading
from hybridmem.records import Turn
from hybridmem.store.memory import Memory


class Fetch(_reading.Transcribing):
    about = "`session` with no reading: only the answers that come from the conversation's index count"

    def answer(self, questions: Sequence[str], max_tokens: int) -> list[Reply]:
        runtime, found = self.runtime.beside(Memory(self.bench.scratch / "empty"), self.runtime.config), []
        conversation = asking.open_conversation(runtime, moment := runtime.memory.moment(), "both")
        for question in questions:
            turns = [Turn("user", self.text), Turn("assistant", "OK."), Turn("user", question)]
            answer, _ = asking.recalled_in(runtime, moment, "both", conversation, turns)
            found.append(Reply(answer.answer, "\n".join(answer.evidence)) if answer else Reply(""))
        return found
