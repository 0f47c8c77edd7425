"""The `bench` commands that measure a memory or the server. None reads a memory of the user's."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hybridmem.cli.evaluate import names
from hybridmem.cli.options import Options, require, with_options
from hybridmem.cli.output import print_json, print_table, show_progress
from hybridmem.config import TINY
from hybridmem.errors import HybridmemError, InputError

if TYPE_CHECKING:
    from hybridmem.eval.protocol import Bench

Keep = Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the memories here, or use those that are.")]


@with_options
def precision(
    options: Options,
    book: Annotated[Path, typer.Argument(help="A Project Gutenberg text. Its first 8,000 characters are skipped.")],
    dtypes: Annotated[str, typer.Option(metavar="A,B", help="Which to compare.")] = "fp32,int8,bf16",
    heads: Annotated[str, typer.Option(metavar="N,N", help="Values of inner_vocabulary, or none.")] = "12288,8192",
    tokens: Annotated[int, typer.Option(min=2, help="How many are scored.")] = 4096,
    prompt_tokens: Annotated[int, typer.Option(min=1, help="Read before decoding.")] = 1031,
    decode_tokens: Annotated[int, typer.Option(min=0, help="Decoded and timed.")] = 256,
) -> None:
    """Compare the dtypes in loss and time, and sampled heads in their share of learning's gain."""
    sizes = [] if heads == "none" else names(heads)
    if not all(size.isdecimal() for size in sizes):
        raise InputError(f"--heads takes numbers of rows, as in 12288,8192, or none. It was given {heads!r}.")
    from hybridmem.eval.bench.precision import measure

    rows = [int(size) for size in sizes]
    _run(options, lambda bench: measure(bench, book, names(dtypes), rows, tokens, prompt_tokens, decode_tokens))


@with_options
def notes(
    options: Options,
    notes: Annotated[int, typer.Option(min=2, help="In the memory.")] = 10_000,
    questions: Annotated[int, typer.Option(min=1, help="Behind each median.")] = 20,
    keep: Keep = None,
) -> None:
    """Time `context` and answers on a memory of many notes."""
    from hybridmem.eval.bench.notes import measure

    _run(options, lambda bench: measure(bench, notes, questions), keep)


@with_options
def growth(
    options: Options,
    sentences: Annotated[int, typer.Option(min=20, help="In the smaller memory. The other has ten times more.")] = 2000,
    slept: Annotated[int, typer.Option(min=0, help="In the shorter document that is slept on. 0 skips that.")] = 20,
) -> None:
    """Time noting, storing an exchange and forgetting at one size, and at ten times that."""
    from hybridmem.eval.bench.growth import measure

    _run(options, lambda bench: measure(bench, sentences, slept))


@with_options
def forgetting(
    options: Options,
    episodes: Annotated[int, typer.Option(min=1, help="Of a new memory, with a fact each.")] = 10,
    keep: Keep = None,
) -> None:
    """Time a sleep, a forget and answers, and check that forgetting is exact, in a copy of each memory in --keep."""
    from hybridmem.eval.bench.forgetting import measure

    _run(options, lambda bench: measure(bench, episodes), keep)


@with_options
def crashes(
    options: Options,
    kills: Annotated[int, typer.Option(min=0, help="The disk is filled a tenth as often.")] = 200,
    format_1: Annotated[Path | None, typer.Option(metavar="DIR", help="Also kill migrations of its copies.")] = None,
    format_2: Annotated[Path | None, typer.Option(metavar="DIR", help="The same, for a memory of format 2.")] = None,
) -> None:
    """Kill each kind of write at random points, fill the disk, and check that nothing acknowledged is lost."""
    from hybridmem.eval.bench.crashes import measure

    _run(options, lambda bench: measure(bench, kills, list(filter(None, [format_1, format_2]))), forks=True)


@with_options
def server(
    options: Options,
    clients: Annotated[int, typer.Option(min=1, max=256, help="In all, each with its own memory.")] = 32,
    abandoning: Annotated[int, typer.Option(min=0, help="Those that send 100 KB and hang up, over and over.")] = 8,
    rounds: Annotated[int, typer.Option(min=1, help="Short requests that each of the others times.")] = 10,
) -> None:
    """Time a server's short requests, alone and beside abandoned large ones. The default preset here is tiny."""
    require("server", "httpx")
    if abandoning >= clients:
        raise InputError("--abandoning must be less than --clients.")
    if not (options.preset or options.model or options.config):
        options = replace(options, preset=TINY)
    from hybridmem.eval.bench.server import measure

    figures = _run(options, lambda bench: measure(bench, clients, abandoning, rounds))
    if figures["lost"] or figures["repeated"] or figures["mixed"]:
        raise HybridmemError("The server lost or repeated an exchange, or stored one in another's memory.")


COMMANDS = (precision, notes, growth, forgetting, crashes, server)


def _run(
    options: Options, work: Callable[["Bench"], dict[str, Any]], keep: Path | None = None, forks: bool = False
) -> dict[str, Any]:
    from hybridmem.eval import runner

    # A progress bar has a thread, and a process with threads cannot safely fork.
    with show_progress(bar=not forks) as progress:
        figures = runner.measure(work, options.arguments(), progress, keep)
    if options.json:
        print_json(figures)
        return figures
    del figures["versions"]
    tables = [figures.pop(key) for key, value in list(figures.items()) if isinstance(value, list) and value]
    print_table(["Figure", "Value"], _flat(figures))
    for rows in tables:
        print_table(list(rows[0]), [list(map(_shown, row.values())) for row in rows])
    return figures


def _flat(figures: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in figures.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, _shown(value)


def _shown(value: object) -> object:
    return f"{value:.5g}" if isinstance(value, float) else value
