import time
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from hybridmem.agent import Agent
from hybridmem.eval.protocol import Reply, System, transcript
from hybridmem.records import Episode


class OneSession(System):
    about = "ours, in one session with an empty memory: the history is a message, and each question goes on from it"

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        agent = Agent.on(self.runtime).beside(folder / "session", self.runtime.config)
        _ = agent.runtime.learner
        self._chat, began = agent.session(), time.perf_counter()
        self._chat.say(f"{transcript(chain(*nights))}\n\nThat is all for now.", max_tokens=1)
        self._read_in = time.perf_counter() - began

    def answer(self, questions: Sequence[str], max_tokens: int) -> Iterable[Reply]:
        for question in questions:
            chat, began = self._chat.fork(), time.perf_counter()
            text, seen = chat.say(question, max_tokens=max_tokens), chat.last.evidence if chat.last else []
            seconds = {"seconds_to_read": self._read_in, "seconds_to_answer": time.perf_counter() - began}
            chat.discard()
            yield Reply(text, "\n".join(seen), costs=seconds)
