"""Times `context` and answers on a memory of many notes. With `--keep`, the memory is filled only once.

The notes are the facts of `eval lifelong` and the turns that `eval life` is buried in, told again on later days.
"""

import random
import shutil
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from hybridmem.agent import Agent
from hybridmem.eval import records
from hybridmem.eval.bench import timing
from hybridmem.eval.protocol import Bench
from hybridmem.host import machine
from hybridmem.host.progress import silent
from hybridmem.records import Episode, Turn, timestamp
from hybridmem.store import cutting

_NOTES_IN_A_CHAT = 10
_PARTS = 10


def fill(bench: Bench, name: str, count: int) -> Agent:
    """Open the memory of this name, having stored and indexed so many notes in it unless an earlier run did."""
    agent = bench.agent(name)
    if not agent.memory.identity() or len(agent.memory.notebook.listed()) < count:
        shutil.rmtree(bench.scratch / name, ignore_errors=True)
        agent = bench.agent(name)
        agent.runtime.create()
        sentences = cycle(_sentences())
        for day, first in enumerate(range(0, count, _NOTES_IN_A_CHAT)):
            agent.progress("Storing notes", first, count)
            turns = [Turn("user", text) for text in islice(sentences, min(_NOTES_IN_A_CHAT, count - first))]
            date = timestamp(datetime(2020, 1, 1) + timedelta(day))
            agent.memory.archive.add(Episode(f"chat {day}", tuple(turns), date), "live")
    agent.runtime.index.complete(agent.progress)
    return agent


def questions(notes: int, count: int) -> list[str]:
    """Draw development questions on the facts among the first so many notes."""
    known = [item for item in records.own("lifelong-dev")["questions"] if item["fact"] < max(notes, 3)]
    random.Random(0).shuffle(known)
    return [item["question"] for item in islice(cycle(known), count)]


def measure(bench: Bench, notes: int, count: int) -> dict[str, Any]:
    memory = fill(bench, f"{notes}-notes", notes).memory
    # In a process of its own, nothing is loaded yet, and the peak memory owes nothing to the filling.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        figures = pool.submit(_use, memory.folder, bench.arguments, questions(notes, count + 1)).result()
    size = {"notes": len(memory.notebook.listed()), "database_bytes": memory.database.path.stat().st_size}
    return size | {"questions": count} | figures


def _sentences() -> list[str]:
    """Give texts that each make one note."""
    texts = []
    for part in range(1, _PARTS + 1):
        texts += [fact["text"] for fact in records.own(f"lifelong/part{part:02}")["facts"]]
    texts += chain(*records.own("other_chats"))
    episode = Episode("sentences", tuple(Turn("user", text) for text in texts))
    return [note.text for note in cutting.cut(episode)]


def _use(folder: Path, arguments: Mapping[str, Any], asked: Sequence[str]) -> dict[str, Any]:
    agent = Agent(folder, progress=silent, **arguments)
    figures: dict[str, Any] = {}
    for name, work in (("context", agent.context), ("answer", partial(agent.ask, recall="archive"))):
        figures[name] = _seconds(work, asked) | {"peak_memory_bytes": machine.peak_bytes(agent.runtime.device)}
    return figures


def _seconds(work: Callable[[str], object], asked: Sequence[str]) -> dict[str, float]:
    """Time the work on each question. The first loads the models, and is kept apart."""
    first, *rest = [timing.seconds(partial(work, question)) for question in asked]
    clock = [times["clock"] for times in rest]
    figures = {
        "first_seconds": first["clock"],
        "median_seconds": np.median(clock),
        "p95_seconds": np.percentile(clock, 95),
        "median_processor_seconds": np.median([times["processor"] for times in rest]),
    }
    return {name: round(float(value), 3) for name, value in figures.items()}
