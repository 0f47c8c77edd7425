"""Runs a task over systems, and fits the gate that learns from one. The other long runs share its checks."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from hybridmem.cli.options import Options, pairs, require, with_options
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
    require("eval", "bm25s", "nltk", "scipy", "matplotlib")
    options.resolve(None)
    chosen = pairs("--option", option)
    with writing_to(out), tempfile.TemporaryDirectory(prefix="hybridmem-eval-") as scratch, show_progress() as progress:
        from hybridmem.eval import report, runner

        folder = out or Path(scratch)
        bench = runner.prepare(folder / "memories", options.arguments(), progress)
        results = runner.run(task, names(system), replace(bench, data=data, limit=limit, options=chosen), folder)
        if out:
            write_atomically(out / "results.md", report.markdown(results).encode())
            write_atomically(out / "results.png", report.plot(results))
    if options.json:
        return print_json(results)
    print_table(*report.grid(results))
    return note("\n".join([report.INTERVALS, *results["notes"]]))


@with_options
def train_gate(options: Options) -> None:
    """Fit the `hindsight` gate on streams of the development facts, and print its weights."""
    from hybridmem.eval import runner
    from hybridmem.eval.tasks.salience import fit_hindsight

    with show_progress() as progress:
        fitted = runner.measure(lambda bench: fit_hindsight(bench.runtime), options.arguments(), progress)
    if options.json:
        return print_json(fitted)
    print(f"hindsight: {fitted['weights']}")
    return note(f"Fitted on {fitted['statements']} statements. That line belongs in hybridmem/texts/gates.yaml.")


def names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


@contextmanager
def writing_to(out: Path | None) -> Iterator[None]:
    """Check that --out can be a folder, and name the file if the run then fails on one."""
    if out and out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and --out takes a folder.")
    try:
        yield
    except OSError as error:
        raise HybridmemError(f"Cannot use {error.filename or out or 'a file'}: {error.strerror or error}.") from error
