"""Reads the chats about jobs. `data/jobs/README.md` gives their format."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hybridmem.errors import InputError
from hybridmem.readers.decoding import read_text
from hybridmem.records import Turn

DATA = Path(__file__).parent / "data" / "jobs"
GOAL = "G"
DEAD_END = "D"
STEP = "S"
_CLOSING = "C"
_SPAN = re.compile(r"\[([GDSCRT])(\d*) ([^\[\]]+)\]")


class Mark(NamedTuple):
    kind: str
    step: str
    """The number of the step that it is, or that it closes."""
    turn: int
    start: int
    text: str


class Chat(NamedTuple):
    turns: list[Turn]
    marks: list[Mark]


class Job(NamedTuple):
    chats: list[Chat]
    resuming: list[str]
    """Messages that take the job up again."""
    others: list[str]
    """Messages that only look as if they did."""


def read(folder: Path) -> list[Job]:
    jobs = []
    for path in sorted(folder.glob("*.txt")):
        jobs.append(Job([Chat([], [])], [], []))
        for number, line in enumerate(read_text(path).splitlines(), 1):
            job = jobs[-1]
            tag, _, written = line.strip().partition(": ")
            text, marks = _unmark(written.strip(), len(job.chats[-1].turns))
            if tag == "#":
                jobs.append(Job([Chat([], [])], [], []))
            elif tag == "##":
                job.chats.append(Chat([], []))
            elif tag and (tag not in ("U", "A", "R", "N") or not text or "[" in text or "]" in text):
                raise InputError(f"{path}, line {number}, is not in the format of the chats about jobs.")
            elif tag in ("U", "A"):
                job.chats[-1].turns.append(Turn("user" if tag == "U" else "assistant", text))
                job.chats[-1].marks.extend(marks)
            elif tag:
                (job.resuming if tag == "R" else job.others).append(text)
    return jobs


def load(folder: Path) -> list[tuple[Chat, str]]:
    """Read each chat that leaves a step open, with the first message that takes its job up again."""
    resumed = [job for job in read(folder) if job.resuming]
    examples = [(chat, job.resuming[0]) for job in resumed for chat in job.chats if open_steps(chat.marks)]
    if not examples:
        raise InputError(f"No chat in {folder} leaves a step open and has a message that takes it up.")
    return examples


def open_steps(marks: Sequence[Mark]) -> list[Mark]:
    """List the steps that nothing later has closed. Closing step 0 finishes the job."""
    steps: list[Mark] = []
    for mark in marks:
        finished = mark.kind == _CLOSING and mark.step == "0"
        steps = [] if finished else [step for step in steps if step.step != mark.step]
        if mark.kind == STEP:
            steps.append(mark)
    return steps


def _unmark(written: str, turn: int) -> tuple[str, list[Mark]]:
    text, *parts = _SPAN.split(written.replace("\\n", "\n"))
    marks = []
    for first in range(0, len(parts), 4):
        kind, step, inside, after = parts[first : first + 4]
        marks.append(Mark(kind, step, turn, len(text), inside))
        text += inside + after
    return text, marks
