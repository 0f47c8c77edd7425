"""Runs a task over systems, and fits the gate that learns from one."""

import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from hybridmem.cli.options import Options, pairs, with_options
from hybridmem.cli.output import note, print_json, print_table, show_progress
from hybridmem.errors import HybridmemError, InputError
from hybridmem.host.files import write_atomically


@with_options
def evaluate(
    options: Options,
    task: Annotated[str, typer.Argument(help="A task's name, such as locomo or interference, or a Python file.")],
    system: Annotated[str, typer.Option(metavar="A,B", help="Names or Python files. Default: the task's own.")] = "",
    data: Annotated[str | None, typer.Option(metavar="PATH", help="The task's records, or hf:NAME.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first this many questions.")] = None,
    option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Of the task or a system.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the run here, or go on with it.")] = None,
) -> None:
    """Compare memory systems on a task. No memory of yours is read or changed."""
    if missing := [name for name in ("bm25s", "nltk", "scipy", "matplotlib") if not find_spec(name)]:
        raise InputError(f"This needs {', '.join(missing)}. Install hybridmem's `eval` extra.")
    if out and out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and --out takes a folder.")
    options.resolve(None)
    chosen = pairs("--option", option)
    from hybridmem.eval import report, runner

    with tempfile.TemporaryDirectory(prefix="hybridmem-eval-") as scratch, show_progress() as progress:
        folder = out or Path(scratch)
        bench = runner.prepare(folder / "memories", agent_arguments(options), progress)
        bench = replace(bench, data=data, limit=limit, options=chosen)
        try:
            found = runner.run(task, [name.strip() for name in system.split(",") if name.strip()], bench, folder)
            if out:
                write_atomically(out / "results.md", report.markdown(found).encode())
                write_atomically(out / "results.png", report.plot(found))
        except OSError as error:
            raise HybridmemError(f"Cannot write to {folder}: {error.strerror}.") from error
    if options.json:
        return print_json(found)
    print_table(*report.grid(found))
    return note("\n".join([report.INTERVALS, *found["notes"]]))


@with_options
def train_gate(options: Options) -> None:
    """Fit the `hindsight` gate on streams of the tuning facts, and print its weights."""
    if not find_spec("nltk"):
        raise InputError("This needs nltk. Install hybridmem's `eval` extra.")
    from hybridmem.eval import runner, streams

    with show_progress() as progress:
        found = runner.measure(lambda bench: streams.fit_hindsight(bench.runtime), agent_arguments(options), progress)
    if options.json:
        return print_json(found)
    print(f"hindsight: {found['weights']}")
    return note(f"Fitted on {found['statements']} statements. That line belongs in hybridmem/texts/gates.yaml.")


def agent_arguments(options: Options) -> dict[str, Any]:
    named = {name: getattr(options, name) for name in ("preset", "config", "model", "device", "backend")}
    return named | {"settings": options.parsed_settings()}
