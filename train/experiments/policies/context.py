"""The context policy's environment, after Memex: more tool results than fit, and then requests for their hidden ids."""

import random
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from hybridmem.train.experiments.policies import statements
from hybridmem.train.experiments.policies.games import Play, Step
from hybridmem.train.experiments.policies.policy import Choice, line
from hybridmem.train.experiments.policies.search import Search
from hybridmem.train.experiments.policies.statements import Statement

LIMIT = 170
"""In words."""
_BLOCKS = 16
_REQUESTS = 2
_MOST_CALLS = 11
_MOST_READS = 3
_REPEAT_PENALTY = 0.05
# The demonstrations fold when there is less room than a request and a long block need.
_ROOM = 40
_FOLDS_TRAINED_ON = 0.2


class Block(NamedTuple):
    title: str
    """The call that gave it, which is all that its pointer shows."""
    text: str

    @property
    def words(self) -> int:
        return len(f"lookup {self.title} gave 1 record: {self.text} Status is open. Its id is 0".split())


@dataclass
class Window:
    limit: float = LIMIT
    blocks: list[Block] = field(default_factory=list)
    pointers: dict[str, Block] = field(default_factory=dict)
    request: str = ""
    calls: int = 0
    peak: int = 0
    overflowed: bool = False
    malformed: int = 0
    read: list[str] = field(default_factory=list)

    @property
    def words(self) -> int:
        summary = sum(1 + len(title.split()) for title in self.pointers)
        return summary + sum(block.words for block in self.blocks) + len(self.request.split())

    def add(self, *blocks: Block) -> None:
        """Add blocks, and cut what overflows from the start. Unless it was folded before, it is lost."""
        self.blocks += blocks
        self.peak = max(self.peak, self.words)
        while self.words > self.limit and self.blocks:
            del self.blocks[0]
            self.overflowed = True

    def fold(self) -> None:
        self.calls += 1
        self.pointers |= {block.title: block for block in self.blocks}
        self.blocks = []

    def read_block(self, title: str) -> None:
        self.calls += 1
        if title in self.pointers and self.calls <= _MOST_CALLS:
            self.read.append(title)
            self.add(self.pointers[title])
        else:
            self.malformed += 1

    def penalty(self) -> float:
        """Sum Memex's three penalties: for an overflow, for reading a block again, and for a malformed call."""
        repeats = len(self.read) - len(set(self.read))
        return self.overflowed + _REPEAT_PENALTY * repeats + self.malformed


class Context:
    independent = False

    def __init__(self, pool: Sequence[Statement], search: Search, graded: bool = False) -> None:
        """Unless it is `graded`, no reader runs, and a request is met if its block is in the context."""
        self._pool = list({statement.key: statement for statement in pool if statement.key}.values())
        self._search = search
        self._graded = graded

    def play(self, seed: int, order: int = 0, limit: float = LIMIT, tools: bool = True) -> Play:
        rng = random.Random(f"context {seed}")
        chosen = statements.draw(self._pool, _BLOCKS, rng)
        # These bits stand for the blocks' ids, which the reader gets by picking the right block.
        rng.getrandbits(32 * _BLOCKS)
        requests = rng.sample(chosen, _REQUESTS)

        window = Window(limit)
        blocks = [Block(statement.key, statement.text) for statement in chosen]
        for block in blocks:
            window.add(block)
            if tools:
                yield from _fold(window, block.title)
        met = []
        for request in requests:
            wanted = Block(request.key, request.text)
            window.request = request.question
            window.add()
            if tools:
                yield from _look(window, wanted)
            met.append(wanted in window.blocks and (not self._graded or self._picked(window) == wanted))

        whole = sum(block.words for block in blocks) + max(len(request.question.split()) for request in requests)
        scores = {"success": float(all(met)), "requests_met": fmean(met), "peak_context": window.peak / whole}
        return scores | {"reward": fmean(met) - window.penalty()}

    def _picked(self, window: Window) -> Block | None:
        by_text = {f"{block.title}: {block.text}": block for block in window.blocks}
        return by_text.get(self._search.read(window.request, list(by_text)) or "")


def _fold(window: Window, name: str) -> Generator[Step, str, None]:
    """Ask whether to fold the context, if that is possible."""
    if window.blocks and window.calls < _MOST_CALLS:
        room = int(window.limit - window.words) // 10 * 10
        choice = Choice(f"Room: {room} words\nNext:", ("go", "fold"))
        answer = yield Step(("fold", name), choice, "fold" if room < _ROOM else "go", _FOLDS_TRAINED_ON)
        if answer == "fold":
            window.fold()


def _look(window: Window, wanted: Block) -> Generator[Step, str, None]:
    """Ask for a title, read its block back unless it is in the context, and ask whether to look further."""
    request = line("Request", window.request)
    tried: list[str] = []
    while len(tried) < _MOST_READS and window.calls < _MOST_CALLS:
        shown = {block.title for block in window.blocks}
        titles = tuple(sorted({*window.pointers, *shown} - set(tried)))
        if not titles:
            return
        name = f"{window.request} {len(tried)}"
        can_be_found = wanted.title in titles
        choice = Choice(f"{request}Topic:", titles)
        title = yield Step(("pick", name), choice, wanted.title if can_be_found else titles[0], can_be_found)
        tried.append(title)
        if title not in shown:
            yield from _fold(window, name)
            window.read_block(title)

        block = next((block for block in window.blocks if block.title == title), None)
        if block and len(tried) < _MOST_READS:
            choice = Choice(f"{request}{line('Found', f'{title}: {block.text}')}Next:", ("answer", "look"))
            answer = yield Step(("stop", name), choice, "answer" if block == wanted else "look")
            if answer == "answer":
                return
