"""The commands of `train/experiments`: the memory policies and the latent tokens."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from hybridmem.cli.evaluate import writing_to
from hybridmem.cli.options import Options, require, with_options
from hybridmem.cli.output import plain, print_json, print_table, show_progress
from hybridmem.config import TINY
from hybridmem.errors import InputError


class Name(StrEnum):
    anchors = "anchors"
    writer = "writer"
    context = "context"


Steps = Annotated[int | None, typer.Option(min=1, help="Default: the recipe's.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="For the weights, the log and the plot. A run in it goes on.")]
Data = Annotated[Path | None, typer.Option(metavar="DIR", help="What to train on. Default: the shipped data.")]


@with_options
def train_policy(
    options: Options,
    name: Annotated[Name, typer.Argument(help="Which policy.")],
    out: Out,
    recipe: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="cpu, h100 or tiny. Default: cpu.")] = None,
    steps: Steps = None,
    supervised_steps: Steps = None,
    data: Data = None,
) -> None:
    """Train a memory policy: on demonstrations first, and then by GRPO."""
    require("policies", "bm25s", "matplotlib")
    config = options.resolve(None)
    from hybridmem.train.experiments.policies import run

    model = config.model if options.model or options.preset else None
    given = {"steps": steps, "supervised_steps": supervised_steps, "model": model}
    given = {key: value for key, value in given.items() if value}
    chosen = run.read_recipe(recipe or (TINY if config.model == TINY else "cpu"), name, given)
    with writing_to(out), show_progress() as progress:
        report = run.train(name.value, chosen, config, data, out, options.device, progress)
    if options.json:
        return print_json(report)
    return _print_curves({key: values[: chosen.dense_steps] for key, values in report["log"].items()}, out)


@with_options
def serve_recall(
    options: Options,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    clients: Annotated[int, typer.Option(min=1, help="How many may play at once.")] = 8,
) -> None:
    """Serve the five-level recall environment to OpenEnv clients."""
    require("openenv", "openenv", "bm25s")
    config = options.resolve(None)
    import uvicorn

    from hybridmem.train.experiments.policies import served

    uvicorn.run(served.create(config.notes, options.device, clients), host=host, port=port)


@with_options
def train_latent(
    options: Options,
    out: Out,
    data: Data = None,
    epochs: Annotated[float, typer.Option(help="Over both stages.")] = 1.5,
) -> None:
    """Train the weaver, which writes a chat's latent tokens, for this base."""
    require("plot", "matplotlib")
    if not 0 < epochs <= 100:
        raise InputError("--epochs must be above 0, and at most 100.")
    config = options.resolve(None)
    from hybridmem.agent import Agent
    from hybridmem.train.experiments.latent import run

    with writing_to(out), show_progress() as progress:
        # Only plain PyTorch's attention has a gradient through a KV cache.
        runtime = Agent.without_memory(config, options.device, "sdpa", progress).runtime
        report = run.train(runtime, data, out, epochs)
    if options.json:
        return print_json(report)
    return _print_curves({f"{stage} loss": report[stage] for stage in ("matching", "reward")}, out)


def _print_curves(curves: Mapping[str, Sequence[float]], out: Path) -> None:
    rows = []
    for name, values in curves.items():
        tenth = max(len(values) // 10, 1)
        rows.append((name, len(values), fmean(values[:tenth]), fmean(values[-tenth:])))
    print_table(["", "Steps", "In the first tenth", "In the last"], rows)
    print(plain(f"Evaluate the result with --option weights={out}."))
