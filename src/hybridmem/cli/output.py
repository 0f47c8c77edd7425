"""Results go to standard output, and progress to standard error."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hybridmem.host.progress import Progress, TimeLeft, in_lines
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


@contextmanager
def show_progress(bar: bool = True) -> Iterator[Progress]:
    """Show a bar on a terminal, and lines anywhere else."""
    console = Console(stderr=True)
    if not (bar and console.is_terminal):
        yield in_lines(note)
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}"),
    )
    time_left = TimeLeft()
    # What is printed meanwhile goes above the bar, unless it is meant for a pipe.
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as shown:
        task = shown.add_task("Starting", total=None, left="")

        def report(stage: str, done: int, total: int) -> None:
            left = time_left.after(stage, done, total, time.monotonic())
            shown.update(task, description=plain(stage), completed=done, total=total, left=left)

        yield report
