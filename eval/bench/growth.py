"""Times the store's work at one size and at ten times that, in processor seconds."""

import random
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any

from hybridmem.agent import Agent, exchanges
from hybridmem.eval.bench import timing
from hybridmem.eval.protocol import Bench
from hybridmem.records import Turn

_FACTOR = 10
_EXCHANGES = 15
_LINES = 5
_SHORT_DOCUMENT = 20


def measure(bench: Bench, sentences: int, slept: int) -> dict[str, Any]:
    """Give each step's `small` and `large` time, and their ratio."""
    # The first run loads the models and the libraries.
    _store_steps(bench, "warm", _SHORT_DOCUMENT)
    small = _store_steps(bench, "small", sentences)
    large = _store_steps(bench, "large", _FACTOR * sentences)
    # These compare a short document with a long one in the same memory.
    small["erase a line"] = large.pop("erase a line of a short document")
    large["erase a line"] = large["forget a note"]
    if slept:
        agent = bench.agent("slept")
        paths = [_document(bench.scratch, f"slept{count}", count) for count in (slept, _FACTOR * slept)]
        agent.learn(*paths)
        agent.sleep()
        for times, path in zip((small, large), paths, strict=True):
            times["forget a line and rebuild"] = _forget_lines(agent, path, rebuild=True)
    result = {}
    for step, seconds in large.items():
        result[step] = {"small": round(small[step], 5), "large": round(seconds, 5)}
        result[step]["ratio"] = round(seconds / small[step], 2)
    return result


def _store_steps(bench: Bench, name: str, sentences: int) -> dict[str, float]:
    bench.runtime.progress(f"Timing {sentences:,} sentences", 0, 1)
    agent = bench.agent(name)
    long = _document(bench.scratch, name, sentences)
    short = _document(bench.scratch, f"{name}short", _SHORT_DOCUMENT)
    times = {"note a document": _seconds(lambda: agent.learn(long))}
    agent.learn(short)
    times["store an exchange"] = median(_exchange(agent, number) for number in range(_EXCHANGES))
    times["forget a note"] = _forget_lines(agent, long, rebuild=False)
    times["erase a line of a short document"] = _forget_lines(agent, short, rebuild=False)
    times["forget a document"] = _seconds(lambda: agent.forget(source=long))
    return times


def _document(folder: Path, name: str, sentences: int) -> Path:
    """Write sentences that all differ, one to a line. They open alike, which is the hard case for finding echoes."""
    rng = random.Random(name)
    codes = rng.sample(range(10**6, 10**7), sentences)
    lines = [f"The crate in row {rng.randrange(1, 99)} of {name} has the seal {code}." for code in codes]
    path = folder / f"{name}.txt"
    path.write_text("\n".join(lines))
    return path


def _exchange(agent: Agent, number: int) -> float:
    """Time storing and indexing a message and its reply, as the server does."""
    message = Turn("user", f"We moved {number + 2} crates today. Where should the next one go?")

    def store() -> None:
        exchanges.store(
            agent.runtime, [message], datetime.now().astimezone(), f"Put it in row {number}. There is room."
        )
        agent.runtime.index.complete(agent.progress)

    return _seconds(store)


def _forget_lines(agent: Agent, path: Path, rebuild: bool) -> float:
    """Give the median time to forget one line, over lines that are spread through a document."""
    notes = [note for note in agent.notes().notes if note.source == str(path)]
    chosen = [notes[(2 * step + 1) * len(notes) // (2 * _LINES)] for step in range(_LINES)]
    return median(_seconds(lambda name=note.id: agent.forget(name, rebuild=rebuild)) for note in chosen)  # type: ignore[misc]


def _seconds(work: Callable[[], object]) -> float:
    return timing.seconds(work)["processor"]
