"""Commands that train and fit the small models of recall."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from hybridmem.cli.evaluate import writing_to
from hybridmem.cli.options import Options, with_options
from hybridmem.cli.output import note, print_json, print_table, show_progress
from hybridmem.errors import InputError


class Job(StrEnum):
    judge = "judge"
    kinds = "kinds"


@with_options
def train_notes(
    options: Options,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the models and their losses. A run in it goes on.")],
    only: Annotated[Job | None, typer.Option(help="Train just this one.")] = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: the shipped data.")] = None,
    epochs: Annotated[float, typer.Option(help="Of the judge.")] = 1.5,
) -> None:
    """Train the judge again, and the heads that find standing instructions and questions about the user."""
    if not 0 < epochs <= 100:
        raise InputError("--epochs must be above 0, and at most 100.")
    seed = options.resolve(None).seed
    jobs = [job.value for job in ([only] if only else Job)]
    from hybridmem.train.notes import run

    with writing_to(out), show_progress() as progress:
        report = run.train(jobs, data, out, epochs, seed, options.device, progress)
    if options.json:
        return print_json(report)
    rows = []
    for job in jobs:
        losses = report[job]["losses"]
        tenth = max(len(losses) // 10, 1)
        rows.append((job, len(losses), fmean(losses[:tenth]), fmean(losses[-tenth:])))
    print_table(["Model", "Steps", "Loss in the first tenth", "In the last"], rows)
    return note(f"Use the result with --set notes.judge={out}, and run fit-recall with that setting.")


@with_options
def fit_recall(
    options: Options,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the fit and its raw signals. A run in it goes on.")],
    data: Annotated[str | None, typer.Option(metavar="PATH", help="People in the form of `eval life`.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Take people until this many questions.")] = None,
    most_false: Annotated[
        float, typer.Option(min=0, max=1, help="The share of untaught questions that may get an answer.")
    ] = 0.05,
) -> None:
    """Fit when the reader's answers are given and when they are refused."""
    options.resolve(None)
    from hybridmem.eval import fit, runner

    with writing_to(out), show_progress() as progress:
        bench = replace(runner.prepare(out / "memories", options.arguments(), progress), data=data, limit=limit)
        out.mkdir(parents=True, exist_ok=True)
        report = fit.run(bench, out, most_false)
    if options.json:
        return print_json(report)
    headers = ["Fit", "Taught", "Right", "With no check", "Untaught", "Answered", "With no check"]
    print_table(headers, [(name, *counts.values()) for name, counts in report.items()])
    return note(f"Each person was scored by a fit on the others. Use the result with --set notes.fits={out}.")
