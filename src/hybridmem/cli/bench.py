"""The `bench` commands that time the model. Those that time a memory or the server are in `measurements`."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from hybridmem.cli import measurements
from hybridmem.cli.evaluate import names, writing_to
from hybridmem.cli.options import Options, require, with_options
from hybridmem.cli.output import note, plain, print_json, print_table, show_progress
from hybridmem.cli.train import training_config
from hybridmem.errors import HybridmemError, InputError
from hybridmem.host.files import write_atomically

_LONGEST = 1 << 26
_MOST_SESSIONS = 64
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}

Report = dict[str, Any]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Write the report here as JSON, after each row.")]

app = typer.Typer(help="Measure speed and memory.", no_args_is_help=True)


@app.command()
@with_options
def latency(
    options: Options,
    lengths: Annotated[str, typer.Option(metavar="N,N", help="Prompt lengths. 32K means 32,768.")] = "2K,8K",
    systems: Annotated[str, typer.Option(metavar="NAMES", help="There is also llama.cpp.")] = "hybrid,window,full",
    repeats: Annotated[int, typer.Option(min=1, help="Runs behind each median, as far as time allows.")] = 3,
    max_seconds: Annotated[float, typer.Option(min=0, help="For each row. A longer one is projected.")] = 900,
    decode_tokens: Annotated[int | None, typer.Option(min=1, help="For every system. Default: one chunk.")] = None,
    pretrained: Annotated[bool, typer.Option(help="Load a preset's real weights, which time the same.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write latency.json and latency.png here.")] = None,
) -> None:
    """Time the hybrid, with its updates, against the window alone and full attention."""
    parsed = [_length(text) for text in lengths.split(",")]
    config = options.resolve(options.memory)
    if out:
        require("plot", "matplotlib")
    from hybridmem.eval.bench import latency as bench

    config = config if pretrained else bench.with_random_weights(config)
    arguments = config, options.device, options.backend, parsed, names(systems), repeats, max_seconds
    measure = partial(bench.measure, *arguments, decode_tokens=decode_tokens)
    _run(options, out, "latency.json", measure, _print_latency, bench.plot)
    if out:
        note(f"Wrote latency.json and latency.png in {out}.")


@app.command()
@with_options
def throughput(
    options: Options,
    sessions: Annotated[str, typer.Option(metavar="N,N", help="How many run at once.")] = "1,8,32",
    lengths: Annotated[str, typer.Option(metavar="N,N", help="Of each session's context.")] = "64,2K",
    systems: Annotated[str, typer.Option(metavar="NAMES", help="Also: server, llama.cpp.")] = "engine,transformers",
    url: Annotated[list[str] | None, typer.Option(metavar="NAME=URL", help="A running OpenAI-style server.")] = None,
    decode_tokens: Annotated[int | None, typer.Option(min=1, help="Of each reply. Default: one chunk.")] = None,
    read_once: Annotated[bool, typer.Option(help="Copy one context to all sessions, to save time.")] = False,
    pretrained: Annotated[bool, typer.Option(help="Load a preset's real weights, as a server always does.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write throughput.json and .png here.")] = None,
) -> None:
    """Time many learning sessions at once, against batched generation with full attention."""
    counts = [_length(text) for text in sessions.split(",")]
    parsed = [_length(text) for text in lengths.split(",")]
    urls = {name: address.rstrip("/") for name, _, address in (text.partition("=") for text in url or ())}
    if max(counts) > _MOST_SESSIONS or not all(re.match("https?://", address) for address in urls.values()):
        raise InputError(f"Give at most {_MOST_SESSIONS} sessions, and a server as in --url old=http://HOST:PORT/v1.")
    config = options.resolve(options.memory)
    if out:
        require("plot", "matplotlib")
    from hybridmem.eval.bench import throughput as bench
    from hybridmem.eval.bench.latency import with_random_weights

    if not (pretrained or urls or "server" in names(systems)):
        config = with_random_weights(config)
    arguments = config, options.device, options.backend, counts, parsed, names(systems), urls, decode_tokens, read_once
    _run(options, out, "throughput.json", partial(bench.measure, *arguments), _print_throughput, bench.plot)


def _print_throughput(report: Report) -> None:
    columns = {
        "System": "{system}",
        "Sessions": "{sessions}",
        "Context": "{context_tokens:,}",
        "Tokens": "{tokens:,}",
        "Tok/s": "{tokens_per_s:,.1f}",
        "First token p95 s": "{first_token_p95_s:.2f}",
        "Token p95 ms": "{token_p95_ms:.0f}",
        "Longest pause s": "{longest_pause_s:.2f}",
        "MB each": "{session_mb:,.1f}",
    }
    _print_rows(report, report["rows"], columns)


def _length(text: str) -> int:
    match = re.fullmatch(r"\s*(\d{1,9})([km]?)\s*", text.lower())
    length = int(match[1]) * _UNITS[match[2]] if match else 0
    if not 1 <= length <= _LONGEST:
        raise InputError(f"{text!r} is not a length from 1 to 64M. Write them as in --lengths 4096,32K.")
    return length


def _print_latency(report: Report) -> None:
    columns = {
        "System": "{system}",
        "Length": "{length:,}",
        "Prefill tok/s": "{mark}{prefill_tokens_per_s:,.0f}",
        "First token s": "{mark}{time_to_first_token_s:.2f}",
        "Decode ms": "{mark}{decode_ms_per_token:.1f}",
        "p99 ms": "{decode_p99_ms:.1f}",
        "Peak GiB": "{peak_gib:.2f}",
        "Prefill gain": "{prefill_speedup:.2f}",
        "Of FLOP limit": "{share_of_flop_limit:.0%}",
        "Decode gain": "{decode_speedup:.2f}",
    }
    _print_rows(report, [row | {"mark": "" if row["measured"] else "~"} for row in report["rows"]], columns)
    for row in report["rows"]:
        if not row["measured"]:
            marked = " Figures marked ~ are projected." if row.get("projected") else ""
            print(f"{row['system']} at {row['length']:,} was not measured ({row['note']}).{marked}")
        if "decode_speedup_over_llama_cpp" in row:
            print(
                "{system} at {length:,} prefills {prefill_speedup_over_llama_cpp:.2f} and decodes "
                "{decode_speedup_over_llama_cpp:.2f} times as fast as llama.cpp.".format(**row)
            )
    lengths = report["break_even"]
    print(f"Gains are over full attention. By computed FLOPs, prefill breaks even at {lengths['prefill_by_flops']:,}.")
    for stage in filter(lengths.get, ("prefill", "decode")):
        print(f"As measured, the hybrid's {stage} pulls ahead at about {lengths[stage]:,}.")


@app.command()
@with_options
def kernels(
    options: Options,
    compile_only: Annotated[bool, typer.Option("--compile-only", help="Build them for sm_90, with no GPU.")] = False,
    only: Annotated[str, typer.Option(metavar="NAMES", help="Time the kernels whose names begin so.")] = "",
    out: Out = None,
) -> None:
    """Time each kernel against its peers, at the model's shapes."""
    config = options.resolve(options.memory)
    from hybridmem.eval.bench import kernels as bench
    from hybridmem.eval.bench.latency import with_random_weights

    if not compile_only:
        measure = partial(bench.measure, with_random_weights(config), options.device, only=names(only))
        _run(options, out, "kernels.json", measure, _print_speeds)
        return
    report = _run(options, out, "kernels.json", lambda **_: bench.compile_only(), _print_builds)
    faulty = {row["name"] for row in report["kernels"] if row["spill_bytes"] or not row["fits"]}
    if faulty:
        raise HybridmemError(f"These spill registers or do not fit in shared memory: {', '.join(sorted(faulty))}.")


def _print_speeds(report: Report) -> None:
    columns = {"Kernel": "{name}", "Implementation": "{implementation}", "Microseconds": "{microseconds:,.1f}"}
    _print_rows(report, report["kernels"], columns | {"Rate": "{rate:.3g} {unit}", "": "{error}"})


def _print_builds(report: Report) -> None:
    print(f"Built for {report['target']} by Triton {report['versions']['triton']}.")
    rows = []
    for row in report["kernels"]:
        figures = [row[key] for key in ("name", "shape", "registers", "spill_bytes", "shared_bytes", "wgmma", "tma")]
        rows.append([*figures, " ".join(f"{name}={value}" for name, value in row["settings"].items())])
    print_table(["Kernel", "Shape", "Registers", "Spilled", "Shared", "wgmma", "TMA", "Settings"], rows)


@app.command()
@with_options
def tiles(
    options: Options,
    only: Annotated[str, typer.Option(metavar="NAMES", help="Tune these kernels, such as forward,decode.")] = "",
    out: Out = None,
) -> None:
    """Time other tile sizes for the attention kernels on this GPU, at the model's shapes."""
    config = options.resolve(options.memory)
    from hybridmem.eval.bench import tiles as bench
    from hybridmem.eval.bench.latency import with_random_weights
    from hybridmem.model.loading import choose_device

    device, dtype = choose_device(options.device)
    if device.type != "cuda":
        raise InputError("Tuning tiles needs a GPU. Without one, `bench kernels --compile-only` reports on the builds.")
    measure = partial(bench.tune, with_random_weights(config), device, dtype, only=names(only))
    _run(options, out, "tiles.json", measure, _print_tiles)


def _print_tiles(report: Report) -> None:
    columns = {"Kernel": "{kernel}", "Queries, keys, warps, stages": "{tiling}", "Shipped": "{shipped}"}
    columns |= {"Microseconds": "{microseconds:,.1f}", "TFLOP/s": "{tflops:.0f}", "": "{error}"}
    _print_rows(report, report["rows"], columns)
    print("The best, for HOPPER in kernels/tilings.py:")
    for kernel, row in report["best"].items():
        print(f'    ("{kernel}", {report["head_size"]}): Tiling{row["tiling"]},')


@app.command()
@with_options
def train(
    options: Options,
    backends: Annotated[str, typer.Option(metavar="NAMES", help="Default: sdpa, and on a GPU triton too.")] = "",
    steps: Annotated[int, typer.Option(min=1, help="Timed steps behind each median, after one to warm up.")] = 2,
    out: Out = None,
) -> None:
    """Measure a meta-training step's tokens a second and peak memory on each back end. --config takes a recipe."""
    config = training_config(options)
    from hybridmem.eval.bench import training
    from hybridmem.eval.bench.latency import with_random_weights

    chosen = names(backends) or [options.backend]
    measure = partial(training.measure, with_random_weights(config), options.device, chosen, steps)
    _run(options, out, "train.json", measure, _print_training)


def _print_training(report: Report) -> None:
    columns = {"Back end": "{backend}", "Tokens/s": "{tokens_per_s:,.0f}", "Peak GiB": "{peak_gib:.2f}"}
    _print_rows(report, report["rows"], columns | {"Gain over sdpa": "{speedup:.2f}", "": "{error}"})
    print(f"A step has {report['train']['batch']} x {report['sequence_tokens']:,} tokens.")


def _run(
    options: Options,
    out: Path | None,
    file: str,
    measure: Callable[..., Report],
    show: Callable[[Report], None],
    plot: Callable[[Report], bytes] | None = None,
) -> Report:
    """Run a benchmark, and print its report. That is written after each row, so a run cut short keeps its figures."""

    def keep(report: Report) -> None:
        if out:
            write_atomically(out / file, json.dumps(report, indent=2).encode(), private=False)

    with writing_to(out), show_progress() as progress:
        report = measure(progress=progress, keep=keep)
        keep(report)
    (print_json if options.json else show)(report)
    if out and plot:
        with writing_to(out):
            write_atomically((out / file).with_suffix(".png"), plot(report), private=False)
    return report


def _print_rows(report: Report, rows: Sequence[Mapping[str, Any]], columns: Mapping[str, str]) -> None:
    """Print the machine, and a table whose cells are formats of each row's fields. A missing field leaves it empty."""
    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items() if version)
    print(plain(f"{report['model']} on {report['device']}, {report.get('precision', report['dtype'])}\n{versions}\n"))

    def cell(form: str, row: Mapping[str, Any]) -> str:
        fields = {key: value for key, value in row.items() if value is not None}
        if "peak_memory_bytes" in fields:
            fields["peak_gib"] = fields["peak_memory_bytes"] / 2**30
        try:
            return form.format(**fields)
        except KeyError:
            return ""

    print_table(list(columns), [[cell(form, row) for form in columns.values()] for row in rows])


for _command in measurements.COMMANDS:
    app.command()(_command)
