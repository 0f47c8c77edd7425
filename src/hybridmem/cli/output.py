"""Results go to standard output, and progress to standard error."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hybridmem.progress import Progress
from hybridmem.records import Answer


def plain(text: str) -> str:
    """Users' and models' text must not drive the terminal."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def print_json(result: Any) -> None:
    print(json.dumps(result, default=_fields, indent=2), flush=True)


def _fields(record: Any) -> dict[str, Any]:
    """`asdict` would deep-copy every value, which a long history makes slow."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def note_sources(answer: Answer) -> None:
    if answer.remembered:
        way = "archive" if answer.evidence else "weights"
        note(f"(remembered from episode {', '.join(answer.sources)}, by the {way})")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(
            *(
                Text(plain(f"{cell:.2f}" if isinstance(cell, float) else "" if cell is None else str(cell)))
                for cell in row
            )
        )
    console = Console()
    console.width = console.width if console.is_terminal else 120
    console.print(table)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A bar on a terminal. Anywhere else, a line for each stage and for each quarter of it."""
    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    bar = progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task, last = bar.add_task("Starting", total=None), ("", 0)

    def report(stage: str, done: int, total: int) -> None:
        nonlocal last
        quarter = 4 * done // max(total, 1)
        bar.update(task, description=plain(stage), completed=done, total=total)
        if not console.is_terminal and last != (stage, quarter):
            note(f"{stage}: {done / total:.0%}" if done else stage)
        last = stage, quarter

    with bar:
        yield report
