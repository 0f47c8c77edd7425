"""A context folded into a summary with pointers, and the blocks that those point to (Memex)."""

import hashlib
from collections.abc import Mapping, Sequence

from hybridmem.agent.runtime import Runtime
from hybridmem.errors import InputError
from hybridmem.records import LONGEST_FACT, Episode, Turn, clean_text
from hybridmem.store import secrets
from hybridmem.store.memory import Memory

_SOURCE = "fold"
_MOST_BLOCKS = 100
_TITLE_WORDS = 8
_TITLE_CHARACTERS = 80


def name(turn: Turn) -> str:
    """Make the id of a session's message from its words, so that after a forget it cannot point to others."""
    return hashlib.sha256(f"{turn.role} {turn.content}".encode()).hexdigest()[:6]


def check(summary: str) -> None:
    if len(summary) > LONGEST_FACT:
        raise InputError(f"A summary has at most {LONGEST_FACT:,} characters.")


def summarise(summary: str, titles: Mapping[str, str]) -> str:
    pointers = [f"[{at}] {' '.join(title.split()[:_TITLE_WORDS])[:_TITLE_CHARACTERS]}" for at, title in titles.items()]
    return clean_text("\n".join([summary.strip(), *(["Archived blocks:"] if pointers else []), *pointers])).strip()


def archive(runtime: Runtime, summary: str, blocks: Sequence[tuple[str, str]]) -> str:
    """Store each block, which is a title and a text, as an episode.

    It is stored as a reply: it is no fact about the user, and a forgotten note takes its copies in it along.
    """
    if not 0 < len(blocks) <= _MOST_BLOCKS or not all(title.strip() and text.strip() for title, text in blocks):
        raise InputError(f"Give 1 to {_MOST_BLOCKS} blocks, each with a title and a text.")
    check(summary)
    episodes = [Episode(_SOURCE, (Turn("assistant", clean_text(text)),)) for _, text in blocks]
    folded = summarise(summary, {episode.id: title for episode, (title, _) in zip(episodes, blocks, strict=True)})
    runtime.create()
    masked = runtime.memory.archive.add_blocks(episodes)
    return f"{folded}\nIn these blocks, {secrets.NOTICE}" if masked else folded


def find(memory: Memory, block: str) -> Episode | None:
    return memory.archive.block(block.strip()) if block.isascii() else None


def read(memory: Memory, block: str) -> str:
    episode = find(memory, block)
    if episode is None:
        raise InputError(f"There is no block {block[:40]!r}. Give the id in a pointer. A forgotten block is gone.")
    return episode.turns[0].content
