"""Results go to standard output, and progress to standard error."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hybridmem.host.progress import Progress
from hybridmem.records import REFUSAL, Answer


def plain(text: str) -> str:
    """Replace control characters, so that users' and models' text cannot drive the terminal."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def print_json(result: Any) -> None:
    print(json.dumps(result, default=_fields, indent=2), flush=True)


def _fields(record: Any) -> dict[str, Any]:
    """List a record's fields. `asdict` would deep-copy every value, which a long history makes slow."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def note_sources(answer: Answer) -> None:
    if answer.remembered:
        way = "archive" if answer.evidence else "weights"
        note(f"(remembered from episode {', '.join(answer.sources)}, by the {way})")
    elif not answer.answer.startswith(REFUSAL):
        note("(not from the memory)")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console = Console()
    if not console.is_terminal:
        console.width = 120
    console.print(table)


def _cell(value: object) -> Text:
    if isinstance(value, float):
        return Text(f"{value:.2f}")
    return Text("" if value is None else plain(str(value)))


def print_notes(notes: Iterable[Mapping[str, Any]]) -> None:
    rows = []
    for entry in notes:
        mark = "" if entry["current"] else " (replaced)"
        rows.append((entry["id"], entry["date"][:10], entry["text"] + mark))
    print_table(["Note", "Date", "Text"], rows)


@dataclass
class _Stage:
    began: float
    done_at_first: int
    done: int
    total: int


class TimeLeft:
    """Projects each stage's end from its pace. Stages nest, so the latest end is the one to wait for."""

    def __init__(self) -> None:
        self._stages: dict[str, _Stage] = {}
        self._ends: dict[str, float] = {}

    def after(self, name: str, done: int, total: int, now: float) -> str:
        stage = self._stages.get(name)
        if stage is None or stage.total != total or done < stage.done or done == stage.done_at_first:
            self._stages[name] = _Stage(now, done, done, total)
            self._ends[name] = now
        else:
            stage.done = done
            seconds_a_unit = (now - stage.began) / (done - stage.done_at_first)
            self._ends[name] = now + seconds_a_unit * (total - done)

        left = max(self._ends.values()) - now
        if left < 1:
            return ""
        return f"about {left:.0f} s left" if left < 90 else f"about {left / 60:,.0f} min left"


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Show a bar on a terminal. Anywhere else, print a line for each stage and for each quarter of it."""
    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}"),
    )
    # What is printed meanwhile goes above the bar, unless it is meant for a pipe.
    bar = progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=sys.stdout.isatty()
    )
    task = bar.add_task("Starting", total=None, left="")
    time_left = TimeLeft()
    printed = ("", 0)

    def report(stage: str, done: int, total: int) -> None:
        nonlocal printed
        left = time_left.after(stage, done, total, time.monotonic())
        bar.update(task, description=plain(stage), completed=done, total=total, left=left)
        quarter = 4 * done // max(total, 1)
        if not console.is_terminal and printed != (stage, quarter):
            line = f"{stage}: {done / total:.0%}" if done else stage
            note(f"{line}, {left}" if left else line)
        printed = (stage, quarter)

    with bar:
        yield report
