"""Commands that use a memory without changing it."""

import math
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from hybridmem.cli.options import Options, RecallFrom, require, with_options
from hybridmem.cli.output import note, note_sources, plain, print_json, print_table, show_progress
from hybridmem.errors import InputError
from hybridmem.host import plots
from hybridmem.readers.decoding import read_text
from hybridmem.recall import modes
from hybridmem.records import Score

_MOST_ROWS = 16


@with_options
def ask(
    options: Options,
    question: Annotated[str | None, typer.Argument()] = None,
    questions: Annotated[Path | None, typer.Option(metavar="FILE", help="One question on each line.")] = None,
    recall: RecallFrom = modes.DEFAULT,
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest answer.")] = 128,
) -> None:
    """Answer without learning."""
    if (question is None) == (questions is None):
        raise InputError("Give either a question or --questions FILE.")
    lines = read_text(questions).split("\n") if questions else [question or ""]
    asked = [line.strip() for line in lines if line.strip()]
    if not asked:
        raise InputError(f"{questions} holds no question." if questions else "The question is empty.")
    with show_progress() as progress:
        agent = options.agent(options.folder, progress)
        answers = agent.ask_all(asked, recall=recall, max_tokens=max_tokens)
    if recall == "weights" and options.open().moment().version is None:
        note(f"The memory in {options.folder} has nothing in its weights. `hybridmem sleep` puts it there.")
    if options.json:
        return print_json({"answers": answers})
    for answer in answers:
        print(plain(f"> {answer.question}\n{answer.answer}" if questions else answer.answer))
        note_sources(answer)
    return None


@with_options
def score(
    options: Options,
    file: Annotated[Path, typer.Argument(help="Plain text.")],
    mode: Annotated[
        str, typer.Option(metavar="NAME", help="hybrid, window (no learning) or full attention.")
    ] = "hybrid",
    max_tokens: Annotated[int | None, typer.Option(min=2, help="Stop after this many tokens.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="PNG", help="Also draw the loss by position.")] = None,
) -> None:
    """Measure the loss along a text. A memory is used only if --memory is given."""
    if plot:
        require("plot", "matplotlib")
    text = read_text(file)
    with show_progress() as progress:
        agent = options.agent(options.memory, progress)
        if options.memory and not agent.log().episodes:
            raise InputError(f"There is no memory in {options.memory}. Leave --memory out to score the base.")
        result = agent.score(text, mode=mode, max_tokens=max_tokens)
    if options.json:
        print_json(result)
    else:
        print_table(["From", "To", "Loss"], _rows(result))
        print(f"{result.loss:.4f} nats a token over {result.tokens} tokens.")
    if plot:
        _draw(result, f"{file.name}, {mode}", plot)


def _rows(result: Score) -> list[tuple[int, int, str]]:
    """Join neighbouring stretches, so that the table fits a screen."""
    size = math.ceil(len(result.by_position) / _MOST_ROWS)
    rows = []
    for first in range(0, len(result.by_position), size):
        parts = result.by_position[first : first + size]
        loss = fmean([part["loss"] for part in parts], [part["end"] - part["start"] for part in parts])
        rows.append((parts[0]["start"], parts[-1]["end"], f"{loss:.4f}"))
    return rows


def _draw(result: Score, title: str, path: Path) -> None:
    figure = plots.figure(7, 3.5)
    axes = figure.subplots()
    edges = [part["start"] for part in result.by_position] + [result.tokens]
    axes.stairs([part["loss"] for part in result.by_position], edges, baseline=None, linewidth=1.5)
    axes.set(xlabel="Position (tokens)", ylabel="Loss (nats a token)")
    axes.set_title(plain(title), parse_math=False)
    plots.write(path, figure)
