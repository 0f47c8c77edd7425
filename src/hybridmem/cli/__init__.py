"""The `hybridmem` command. Its modules import torch only inside the commands that need it."""

import io
import os
import sys
from collections.abc import Callable

import typer

from hybridmem.cli import (
    bench,
    chat,
    demo,
    doctor,
    evaluate,
    experiments,
    memory,
    questions,
    recall,
    serve,
    train,
)
from hybridmem.cli.output import note
from hybridmem.errors import HybridmemError, InputError

app = typer.Typer(
    help="A Llama that learns from experience: it trains as it reads, and consolidates when it sleeps.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "Start": [demo.demo, doctor.doctor],
    "Teach and ask": [
        memory.learn,
        memory.remember,
        chat.chat,
        memory.sleep,
        questions.ask,
        memory.notes,
        memory.context,
    ],
    "Look back": [memory.log, memory.show, memory.diff, memory.search, memory.inspect, memory.verify],
    "Undo and forget": [memory.rollback, memory.restore, memory.forget],
    "Serve and export": [serve.serve, serve.mcp, memory.export],
    "Train": [train.prepare, train.train, train.push, recall.fit_recall, recall.train_notes, evaluate.train_gate],
    "Experiments": [experiments.train_policy, experiments.serve_recall, experiments.train_latent],
    "Measure": [questions.score],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
app.command("eval", rich_help_panel="Measure")(evaluate.evaluate)
app.add_typer(bench.app, name="bench", rich_help_panel="Measure")


def main() -> None:
    # Huge pages spare the page faults of each chunk's logits. PyTorch reads this once, and only on Linux.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Users' text may have characters that a legacy code page lacks.
        sys.stdout.reconfigure(errors="replace")
    try:
        # The `deepspeed` launcher puts this before the command. It also sets LOCAL_RANK, which is what we read.
        app([word for word in sys.argv[1:] if not word.startswith("--local_rank=")], prog_name="hybridmem")
    except HybridmemError as error:
        note(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
