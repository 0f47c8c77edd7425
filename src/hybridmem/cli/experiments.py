"""The commands of `train/experiments`: the memory policies and the latent tokens."""

import sys
from contextlib import redirect_stdout
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from hybridmem.cli.options import Options, with_options
from hybridmem.cli.output import plain, print_json, print_table, show_progress
from hybridmem.config import TINY
from hybridmem.errors import InputError


class Name(StrEnum):
    anchors = "anchors"
    writer = "writer"
    context = "context"


Steps = Annotated[int | None, typer.Option(min=1, help="Default: the recipe's.")]


@with_options
def train_policy(
    options: Options,
    name: Annotated[Name, typer.Argument(help="Which policy.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the LoRAs, the log and the plot. A run in it goes on.")],
    recipe: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="cpu, h100 or tiny. Default: cpu.")] = None,
    steps: Steps = None,
    supervised_steps: Steps = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="Of statements. Default: the shipped ones.")] = None,
) -> None:
    """Train a memory policy: on demonstrations first, and then by GRPO."""
    _require("policies", "trl", "bm25s", "matplotlib")
    _check_folder(out)
    config = options.resolve(None)
    from hybridmem.train.experiments.policies import recipes

    given = {"steps": steps, "supervised_steps": supervised_steps}
    given_model = {"model": config.model} if options.model or options.preset else {}
    chosen = recipes.read(recipe or (TINY if config.model == TINY else "cpu"), name, given | given_model)
    # Importing TRL imports DeepSpeed, where that is installed, which logs to standard output.
    with redirect_stdout(sys.stderr), show_progress() as progress:
        from hybridmem.train.experiments.policies import run

        report = run.train(name.value, chosen, config, data, out, options.device, progress)
    if options.json:
        return print_json(report)
    log, tenth = report["log"], max(chosen.dense_steps // 10, 1)
    parts = {"first tenth": slice(tenth), "last tenth": slice(chosen.dense_steps - tenth, chosen.dense_steps)}
    rows = [(part, *(fmean(log[key][own]) for key in ("reward", "equal_groups"))) for part, own in parts.items()]
    print_table(["GRPO's dense steps", "Reward", "Share of groups whose rewards are all equal"], rows)
    return print(plain(f"Evaluate the result with --option weights={out}."))


@with_options
def serve_recall(
    options: Options,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    clients: Annotated[int, typer.Option(min=1, help="How many may play at once.")] = 8,
) -> None:
    """Serve the five-level recall environment to OpenEnv clients."""
    _require("openenv", "openenv", "bm25s")
    config = options.resolve(None)
    import uvicorn

    from hybridmem.train.experiments.policies import served

    uvicorn.run(served.create(config.notes, options.device, clients), host=host, port=port)


@with_options
def train_latent(
    options: Options,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the weaver and its losses. A run in it goes on.")],
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: the shipped chats.")] = None,
    epochs: Annotated[float, typer.Option(help="Over both stages.")] = 1.5,
) -> None:
    """Train the weaver, which writes a chat's latent tokens, for this base."""
    _check_folder(out)
    if not 0 < epochs <= 100:
        raise InputError("--epochs must be above 0, and at most 100.")
    config = options.resolve(None)
    from hybridmem.agent import Agent
    from hybridmem.train.experiments.latent import run

    with show_progress() as progress:
        # Only plain PyTorch's attention has a gradient through a KV cache.
        runtime = Agent.without_memory(config, options.device, "sdpa", progress).runtime
        report = run.train(runtime, data, out, epochs)
    if options.json:
        return print_json(report)
    rows = []
    for stage in ("matching", "reward"):
        losses = report[stage]
        tenth = max(len(losses) // 10, 1)
        rows.append((stage, len(losses), fmean(losses[:tenth]), fmean(losses[-tenth:])))
    print_table(["Stage", "Steps", "Loss in the first tenth", "In the last"], rows)
    return print(plain(f"Evaluate the result with --option weights={out}."))


def _check_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and --out takes a folder.")


def _require(extra: str, *packages: str) -> None:
    if missing := [name for name in packages if not find_spec(name)]:
        raise InputError(f"This needs {', '.join(missing)}. Install hybridmem's `{extra}` extra.")
