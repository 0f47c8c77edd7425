"""What the tools do."""

from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from hybridmem import records
from hybridmem.agent.hosted import HostedAgent
from hybridmem.errors import HybridmemError, InputError
from hybridmem.server.mcp.results import Block, Folded, Forgotten, Listed, Note, Passage, Read, Recalled, Remembered
from hybridmem.server.memories import Memories, Stopping
from hybridmem.server.scheduler import Job


@dataclass(frozen=True)
class Work:
    memories: Memories
    name: str

    def start(self, tool: str, arguments: tuple[Any, ...]) -> Future[Any]:
        """In its turn among the server's requests. No tool computes the learner, so it may pause from the start."""

        def run() -> Any:
            try:
                with self.memories.using(self.name) as agent:
                    return getattr(self, tool)(agent, *arguments)
            except Stopping:
                raise HybridmemError("The server is stopping.") from None

        return self.memories.scheduler.submit(Job(may_pause=True), run)

    def remember(self, agent: HostedAgent, text: str, replaces: str | None) -> Remembered:
        return Remembered(notes=_brief(agent.remember(text, replaces=replaces).notes))

    def recall(self, agent: HostedAgent, query: str) -> Recalled:
        if not query.strip() or len(query) > records.LONGEST_FACT:
            raise InputError(f"A query has 1 to {records.LONGEST_FACT:,} characters.")
        notes, passages = agent.relevant(query)
        return Recalled(notes=_brief(notes), passages=[Passage(text=p.labelled, date=p.date[:10]) for p in passages])

    def list_notes(self, agent: HostedAgent, limit: int, offset: int) -> Listed:
        notes = agent.notes().notes[::-1]
        return Listed(notes=_brief(notes[offset : offset + limit]), total=len(notes))

    def fold(self, agent: HostedAgent, summary: str, blocks: Iterable[Block]) -> Folded:
        return Folded(summary=agent.fold(summary, [(block.title, block.text) for block in blocks]))

    def read_block(self, agent: HostedAgent, block: str) -> Read:
        return Read(text=agent.read_block(block))

    def forget(self, agent: HostedAgent, note: str) -> Forgotten:
        """The erasure is done when this returns. A new head may take longer than a client waits."""
        # Any other episode's id would erase far more than a note.
        name = note.strip() if agent.is_block(note) else agent.memory.notebook.resolve(note.strip()).id
        return Forgotten(forgotten=self.memories.forget_now(self.name, [name]).forgotten)


def _brief(notes: Iterable[records.Note]) -> list[Note]:
    return [Note(id=note.id, text=note.text, date=note.date[:10]) for note in notes]
