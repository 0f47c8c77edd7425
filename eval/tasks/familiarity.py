"""Learning along a book, and what a sleep on it carries into a fresh session: on its next pages, and on other texts."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from hybridmem.agent import Agent
from hybridmem.errors import InputError
from hybridmem.eval import records
from hybridmem.eval.protocol import Prediction, System, Task, Unit
from hybridmem.host.files import write_atomically
from hybridmem.readers.decoding import read_text

_FRESH_TOKENS = 2048
_MODES = ("window", "hybrid")


class Familiarity(Task):
    systems, study = ("no_memory", "promoted", "rehearsed"), True

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        self._book, self._tokens = records.book(self.bench.data), self.bench.count("tokens", 16_384)
        if len(places := self.bench.runtime.template.document(self._book).places) < self._tokens + 2:
            raise InputError(f"{self.bench.data} has {len(places):,} tokens after its front matter. Read fewer.")
        _, self._end = places[self._tokens - 1]
        others = {path.name: read_text(path) for path in self.bench.paths("text")}
        self._fresh = {"next": self._book[self._end :].lstrip(), **others}
        for name in names:
            yield name, self._read if name == "no_memory" else partial(self._sleep, name)

    def _read(self) -> list[Prediction]:
        agent = self.bench.agent(None)
        along = {mode: agent.score(self._book, mode=mode, max_tokens=self._tokens).loss for mode in _MODES}
        self.figures |= along | {"no_memory": {}}
        scores = {f"{mode}/loss_on_the_book": loss for mode, loss in along.items()}
        return [Prediction("no_memory", scores), *self._afterwards("no_memory", agent)]

    def _sleep(self, name: str) -> list[Prediction]:
        scratch = self.bench.scratch
        write_atomically(scratch / "read.txt", self._book[: self._end].encode())
        self.bench.agent("read").learn(scratch / "read.txt")
        shutil.rmtree(scratch / name, ignore_errors=True)
        shutil.copytree(scratch / "read", scratch / name)
        agent, began = self.bench.agent(name), time.perf_counter()
        (decision,) = agent.sleep(rehearse=name == "rehearsed").decisions
        self.figures[name] = {"sleep_seconds": round(time.perf_counter() - began), "decision": decision.reason}
        return self._afterwards(name, agent)

    def _afterwards(self, name: str, agent: Agent) -> list[Prediction]:
        losses = {
            mode: {
                key: agent.score(text, mode=mode, max_tokens=_FRESH_TOKENS).loss for key, text in self._fresh.items()
            }
            for mode in _MODES
        }
        self.figures[name] |= losses
        return [
            Prediction(name, {f"{mode}/loss_on_{key}": loss for key, loss in losses[mode].items()}) for mode in _MODES
        ]
