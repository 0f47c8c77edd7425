"""What the tools do."""

import json
from bisect import bisect_right
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from hybridmem import records
from hybridmem.agent import Agent, folding
from hybridmem.errors import HybridmemError, InputError
from hybridmem.server.mcp.results import (
    Block,
    Folded,
    Forgotten,
    Listed,
    Note,
    Passage,
    Plan,
    Read,
    Recalled,
    Remembered,
)
from hybridmem.server.memories import Memories, Stopping

# Claude Code refuses a result of over 25,000 tokens, and no token is shorter than a byte.
_PAGE_BYTES = 20_000
_EXCERPT_CHARACTERS = 300
_MOST_RECALLED = 24


@dataclass(frozen=True)
class Work:
    memories: Memories
    name: str

    def start(self, tool: str, arguments: tuple[Any, ...]) -> Future[Any]:
        """Run a tool as one of the server's jobs."""

        def run() -> Any:
            try:
                with self.memories.using(self.name) as agent:
                    return getattr(self, tool)(agent, *arguments)
            except Stopping:
                raise HybridmemError("The server is stopping.") from None

        return self.memories.jobs.submit(run)

    def remember(self, agent: Agent, text: str, replaces: str | None) -> Remembered:
        return Remembered(notes=_brief(agent.remember(text, replaces=replaces).notes))

    def recall(self, agent: Agent, query: str) -> Recalled:
        if not query.strip() or len(query) > records.LONGEST_FACT:
            raise InputError(f"A query has 1 to {records.LONGEST_FACT:,} characters.")
        found = agent.relevant(query)[:_MOST_RECALLED]
        found = found[: _fitting(note.labelled for note in found)]
        code = [note for note in found if note.kind == "code"]
        passages = [Passage(id=note.id, text=note.text, date=note.date[:10], source=note.source) for note in code]
        return Recalled(notes=_brief(note for note in found if note.kind != "code"), passages=passages)

    def list_notes(self, agent: Agent, limit: int, offset: int) -> Listed:
        notes = agent.notes().notes[::-1]
        listed = _brief(notes[offset : offset + limit])
        page = listed[: _fitting([note.model_dump_json(indent=2) for note in listed])]
        return Listed(notes=page, total=len(notes), next_offset=offset + len(page) if page != listed else None)

    def fold(self, agent: Agent, summary: str, blocks: Iterable[Block]) -> Folded:
        return Folded(summary=folding.archive(agent.runtime, summary, [(block.title, block.text) for block in blocks]))

    def read_block(self, agent: Agent, block: str, offset: int) -> Read:
        text = folding.read(agent.memory, block)
        characters = text[offset : offset + _PAGE_BYTES]
        end = offset + _fitting([json.dumps(character, ensure_ascii=False)[1:-1] for character in characters])
        return Read(text=text[offset:end], next_offset=end if end < len(text) else None)

    def forget(self, agent: Agent, note: str, preview: bool, token: str | None) -> Forgotten:
        """The erasure is done when this returns. A new head may take longer than a client waits."""
        # Any other episode's id would erase far more than a note.
        name = note.strip() if folding.find(agent.memory, note) else agent.memory.notebook.resolve(note.strip()).id
        if preview:
            return Forgotten(forgotten=[], plan=_shown(agent.plan_forget(name)))
        report = self.memories.forget_now(self.name, [name], token=token)
        return Forgotten(forgotten=report.forgotten, warning=report.warning)


def _shown(plan: records.ForgetPlan) -> Plan:
    words = [text[:_EXCERPT_CHARACTERS] for loss in plan.losses for text in loss.words]
    returning = [note.text for note in plan.returning]
    return Plan(words=words[: _fitting(words)], total=len(words), returning=returning, token=plan.token)


def _fitting(parts: Iterable[str]) -> int:
    """Count the first parts that fit one result, which is at least one."""
    return max(bisect_right(list(accumulate(len(part.encode()) for part in parts)), _PAGE_BYTES), 1)


def _brief(notes: Iterable[records.Note]) -> list[Note]:
    return [Note(id=note.id, text=note.labelled, date=note.date[:10]) for note in notes]
