"""Commands that meta-train an initialisation and publish it."""

import os
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from hybridmem.cli.options import TRAINING_PRESET, Options, with_options
from hybridmem.cli.output import note, plain, print_json, print_table, show_progress
from hybridmem.config import Config, read_settings
from hybridmem.errors import InputError
from hybridmem.host import init_files

_SOURCES = "Text, JSON Lines, Parquet, a folder of them, or hf:NAME for a hub data set."

Field = Annotated[str, typer.Option(metavar="NAME", help="The key or column that holds a document's text.")]
Unwrap = Annotated[bool, typer.Option("--unwrap", help="Join hard-wrapped lines, as in Project Gutenberg's books.")]


def training_config(options: Options) -> Config:
    """Resolve the settings of a run. It starts from a shipped initialisation only if --init names it."""
    named = (read_settings(options.config) if options.config else {}) | options.parsed_settings()
    if not (options.preset or options.model or "model" in named):
        options = replace(options, preset=TRAINING_PRESET)
    config = options.resolve(None)
    if "init" not in named:
        config = replace(config, init=init_files.NONE)
    if "dtype" not in named:
        # A preset's 8-bit weights are for inference. A GPU works in bf16 whatever this says.
        config = replace(config, dtype="fp32")
    return config


@with_options
def prepare(
    options: Options,
    paths: Annotated[list[str], typer.Argument(help=_SOURCES)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    field: Field = "text",
    unwrap: Unwrap = False,
    split: Annotated[str, typer.Option(metavar="NAME", help="Of a hub data set.")] = "train",
    subset: Annotated[str | None, typer.Option(metavar="NAME", help="Of a hub data set.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many documents.")] = None,
) -> None:
    """Tokenise a corpus into memory-mapped shards. Give it the --config, --preset or --model that you train with."""
    from itertools import islice

    from hybridmem.model import loading
    from hybridmem.train.meta import shards, sources

    config = training_config(options)
    texts = islice(sources.documents(paths, sources.Reading(field, unwrap, split, subset, note)), limit)
    with show_progress() as progress:
        index = shards.write(out, texts, loading.load_tokenizer(config.model, config.revision), config.model, progress)
    totals = {key: sum(shard[key] for shard in index["shards"]) for key in ("documents", "tokens")}
    if options.json:
        return print_json({"path": str(out)} | totals | index)
    size = f"{totals['tokens']:,} tokens of {totals['documents']:,} documents"
    return print(plain(f"Wrote {size} to {out}, for {config.model}."))


@with_options
def train(
    options: Options,
    more: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="More paths for --data.")] = None,
    data: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help=f"Shards from `prepare`. Or: {_SOURCES}")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For the result, checkpoints and logs.")] = None,
    steps: Annotated[int, typer.Option(min=1, help="The length of the schedule.")] = 200,
    stop_at: Annotated[int | None, typer.Option(min=1, help="Pause after this step.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the newest checkpoint, if there is one.")
    ] = False,
    validation: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Held-out data. Default: the end of --data.")
    ] = None,
    field: Field = "text",
    unwrap: Unwrap = False,
    deepspeed: Annotated[Path | None, typer.Option(metavar="FILE", help="DeepSpeed settings of your own.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Compute the memory and GPU-hours on H100s.")] = False,
    gpus: Annotated[int, typer.Option(min=1, help="How many, for --dry-run.")] = 8,
) -> None:
    """Meta-train an initialisation, in this process or under `deepspeed` or `torchrun`. --init continues from one."""
    config = training_config(options)
    if dry_run:
        return _dry_run(options, config, steps, int(os.environ.get("WORLD_SIZE", gpus)), deepspeed)
    if not data or not out:
        raise InputError("Training needs --data PATH and --out DIR.")
    from hybridmem.train.meta import checkpoints, loop, sources

    if resume and not checkpoints.existing(out) and os.environ.get("RANK", "0") == "0":
        note(f"There is no checkpoint in {out}, so the run starts afresh.")
    job = loop.Job(
        config,
        data=[*data, *(more or [])],
        out=out,
        steps=steps,
        stop_at=stop_at,
        resume=resume,
        validation=validation or (),
        reading=sources.Reading(field, unwrap, warn=note),
        deepspeed=deepspeed,
        device=options.device,
        backend=options.backend,
    )
    # DeepSpeed prints to standard output, which is for the result alone.
    with redirect_stdout(sys.stderr), show_progress() as progress:
        summary = loop.train(job, progress)
    if summary is None:
        return None
    return print_json(summary) if options.json else _print_run(summary, out)


def push(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `train` wrote.")],
    name: Annotated[str, typer.Argument(help="The repository, as OWNER/NAME. It is made if it does not exist.")],
    private: Annotated[bool, typer.Option("--private", help="Keep the repository private.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Publish a run's initialisation and its card on the Hugging Face hub, for --init NAME."""
    from hybridmem.train.meta import hub

    url = hub.push(folder, name, private)
    if json:
        print_json({"name": name, "url": url})
    else:
        print(plain(f"Pushed to {url}. Use it with --init {name}."))


def _dry_run(options: Options, config: Config, steps: int, gpus: int, deepspeed: Path | None) -> None:
    import torch

    from hybridmem.eval.bench.latency import with_random_weights
    from hybridmem.model import precision
    from hybridmem.train.meta import engine, estimate

    engine.deepspeed_config(config.train, deepspeed)
    on_cpu = options.device == "cpu"
    dtype = precision.working_type(config.dtype, torch.device("cpu" if on_cpu else "cuda"))
    backend = "triton" if options.backend == "auto" and not on_cpu else options.backend
    report = estimate.estimate(with_random_weights(config), steps, gpus, dtype, backend)
    (print_json if options.json else _print_estimate)(report)


def _print_run(run: dict[str, Any], out: Path) -> None:
    taken = "Took no step"
    if run["last_step"] >= run["first_step"]:
        taken = f"Took steps {run['first_step']} to {run['last_step']}"
    print(
        f"{taken} of {run['steps']}, at {run['tokens_per_s']:,.0f} tokens a second; {run['skipped']} were not finite."
    )
    if run["share_of_tokens_left_out"] > 0.01:
        print(f"{run['share_of_tokens_left_out']:.0%} of the tokens were in pieces too short to train on.")
    if run.get("validation_loss") is not None:
        print(f"The last validation loss was {run['validation_loss']:.4f} nats a token.")
    if run.get("validation_loss_learning_off") is not None:
        print(f"With learning off, it was {run['validation_loss_learning_off']:.4f}.")
    then = "Go on with --resume" if run["last_step"] < run["steps"] else f"Use it with --init {out}"
    print(plain(f"Wrote {out / init_files.FILE_NAME}. {then}."))


def _print_estimate(report: dict[str, Any]) -> None:
    rows = [(name.replace("_", " "), size / 1e9) for name, size in report["bytes"].items()]
    rows.append(("runtime and fragmentation", (report["bytes_per_gpu"] - report["tensor_bytes"]) / 1e9))
    rows.append(("in all", report["bytes_per_gpu"] / 1e9))
    print_table(["Memory for each GPU", "GB"], rows)
    print(f"\nThis {'fits' if report['fits_h100'] else 'does NOT fit'} an 80 GB H100. Nothing is kept on the host.")
    print(
        f"On the {report['backend']} back end, a token takes {report['flops_per_token'] / 1e9:,.1f} GFLOP, and a "
        f"sequence moves {report['bytes_moved_per_sequence'] / 1e12:,.1f} TB in the GPU's memory."
    )
    print(
        f"{report['tokens']:,} tokens in sequences of {report['sequence_tokens']:,} take {report['gpu_hours']:,.1f} "
        f"GPU-hours, at an assumed {report['assumed_utilisation']:.0%} of peak and "
        f"{report['assumed_bytes_per_s'] / 1e12:g} TB/s. All of this is computed."
    )
