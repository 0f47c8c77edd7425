"""Runs a task or a benchmark as a `python -m` command, which prints its figures as JSON."""

import argparse
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from hybridmem.config import DEFAULT_PRESET
from hybridmem.errors import HybridmemError, InputError
from hybridmem.eval import report, runner
from hybridmem.eval.protocol import Bench, Task


def main(parser: argparse.ArgumentParser, measure: Callable[[Bench, argparse.Namespace], dict[str, Any]]) -> None:
    parser.add_argument("--preset", default=DEFAULT_PRESET)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the memories")
    flags = parser.parse_args()
    arguments = {"preset": flags.preset, "settings": dict(setting.partition("=")[::2] for setting in flags.set)}
    try:
        found = runner.measure(lambda bench: measure(bench, flags), arguments, report.progress_lines(), flags.keep)
    except HybridmemError as error:
        parser.exit(2 if isinstance(error, InputError) else 1, f"Error: {error}\n")
    print(json.dumps({"preset": flags.preset} | found, indent=2))


def figures(bench: Bench, name: str, systems: Sequence[str] = (), data: Path | None = None, **options: Any) -> Any:
    """Of a study, with no intervals, so that it needs no extra."""
    given = {key: os.pathsep.join(map(str, one)) if isinstance(one, list) else str(one) for key, one in options.items()}
    task = runner.find("task", name, Task)(replace(bench, data=data and str(data), options=given))  # type: ignore[arg-type]
    for _, work in task.units(runner.choose(task, name, systems), _no_system):
        work()
    return task.figures


def _no_system(name: str) -> NoReturn:
    raise AssertionError(f"A study makes no system, but {name} was asked for.")
