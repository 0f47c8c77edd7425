"""The hybrid against the window alone, full attention and llama.cpp, at each length."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import torch

from hybridmem.config import Config, from_preset, presets
from hybridmem.errors import InputError
from hybridmem.eval.bench import engines, flops, gpu_table, peer, trial
from hybridmem.eval.bench.trial import DoesNotFitError, Trial
from hybridmem.host import init_files, machine, plots, shapes
from hybridmem.host.progress import Progress
from hybridmem.kernels import ops
from hybridmem.model import loading
from hybridmem.model.precision import arithmetic

SYSTEMS = ("hybrid", "window", "full")
_BRIEF_STEPS = 32
_SPEED = "prefill_tokens_per_s"
_FIRST_TOKEN = "time_to_first_token_s"
_DECODE = "decode_ms_per_token"
_DECODING = (_DECODE, "decode_p99_ms", "decode_max_ms")
_PEAK = "peak_memory_bytes"
_PANELS = (
    ("Prefill (ms a token)", _SPEED, lambda speed: 1000 / speed),
    ("Decode (ms a token)", _DECODE, float),
    ("Peak memory (GiB)", _PEAK, lambda size: size / 2**30),
)

Row = dict[str, Any]


def with_random_weights(config: Config) -> Config:
    """Replace a preset's model by random weights of its shape. Any other model stays."""
    for name in presets():
        if name in shapes.SHAPES and from_preset(name).model == config.model:
            return replace(config, model=shapes.RANDOM + name, init=init_files.NONE)
    return config


def measure(
    config: Config,
    device_name: str,
    backend: str,
    lengths: Sequence[int],
    systems: Sequence[str],
    repeats: int,
    max_seconds: float,
    progress: Progress,
    decode_tokens: int | None = None,
    keep: Callable[[dict[str, Any]], None] = lambda report: None,
) -> dict[str, Any]:
    """Time each system at each length. `keep` is given the report so far after each row.

    Every system decodes as many tokens. By default that is one chunk, which holds exactly one of the hybrid's updates.
    """
    known = (*SYSTEMS, *peer.SYSTEMS)
    for system in systems or [""]:
        if system not in known:
            raise InputError(f"There is no system {system!r}. Choose from {', '.join(known)}.")
    device, dtype = loading.choose_device(device_name, config.dtype)
    precision = config.dtype if device.type == "cpu" else arithmetic(config.dtype, device)
    backend = ops.select(backend, device, dtype).name
    shape = loading.describe(config.model, config.revision)
    steps = decode_tokens or config.chunk
    rows: list[Row] = []
    report: dict[str, Any] = machine.describe(device, dtype)
    report |= {"model": config.model, "window": config.window, "chunk": config.chunk}
    report |= {"precision": precision, "rows": rows}

    with tempfile.TemporaryDirectory(prefix="hybridmem-") as folder:
        gguf = Path(folder, "model.gguf")
        if set(systems) & set(peer.SYSTEMS):
            # Written here and not in a trial, whose peak memory would count our copy of the weights.
            report["versions"]["llama-cpp-python"] = peer.require(device)
            peer.write(loading.load(replace(config, dtype=precision), "cpu", "sdpa"), precision, gguf)
        # Lengths come first, so that the systems being compared run close together in time.
        cases = list(product(sorted(set(lengths)), dict.fromkeys(systems)))
        for length, system in cases:
            progress(f"Timing {system} at {length:,} tokens", len(rows), len(cases))
            plan = Trial(asdict(config), str(device), system, backend, length, repeats, max_seconds, steps, str(gguf))
            rows.append(_row(plan, config, shape, dtype, rows))
            _compare([row for row in rows if row["length"] == length and row["measured"]])
            report["complete"] = len(rows) == len(cases)
            report["break_even"] = {
                "prefill": _break_even(rows, "prefill_speedup"),
                "decode": _break_even(rows, "decode_speedup"),
                "prefill_by_flops": flops.break_even(shape, config),
            }
            keep(report)
    return report


def plot(report: dict[str, Any]) -> bytes:
    """Draw a report as a PNG."""
    figure = plots.figure(11, 3.6)
    lengths = sorted({row["length"] for row in report["rows"]})
    for axes, (label, key, convert) in zip(figure.subplots(1, 3), _PANELS, strict=True):
        for number, system in enumerate((*SYSTEMS, *peer.SYSTEMS)):
            rows = [row for row in report["rows"] if row["system"] == system and row[key] is not None]
            x = [row["length"] for row in rows]
            y = [convert(row[key]) for row in rows]
            # Only the longer lengths are ever projected.
            measured = sum(row["measured"] for row in rows)
            if measured < len(rows):
                axes.plot(x, y, "o:", color=f"C{number}", fillstyle="none", label=f"{system}, projected")
            if measured:
                axes.plot(x[:measured], y[:measured], "o-", color=f"C{number}", label=system)
        axes.set_xscale("log", base=2)
        axes.set_xticks(lengths, [gpu_table.short_length(length) for length in lengths])
        axes.set(xlabel="Length (tokens)", ylabel=label, ylim=(0, 1.05 * axes.get_ylim()[1]))
        axes.minorticks_off()
        axes.grid(alpha=0.25)
    if figure.axes[1].lines:
        figure.axes[1].legend(frameon=False, fontsize="small")
    figure.suptitle(f"{report['model']}, window {report['window']}, on {report['device']}", parse_math=False)
    return plots.png(figure)


def _row(plan: Trial, config: Config, shape: Any, dtype: torch.dtype, earlier: Sequence[Row]) -> Row:
    """Measure a row or, if it would not fit or would take too long, project it from the shorter ones."""
    device = torch.device(plan.device)
    attention = "full" if plan.system in peer.SYSTEMS else plan.system
    row: Row = {"system": plan.system, "length": plan.length, "measured": False}
    row |= dict.fromkeys((_SPEED, _FIRST_TOKEN, *_DECODING, _PEAK))
    row["flops_per_token"] = flops.per_token(attention, plan.length, shape, config)
    shorter = [other for other in earlier if other["system"] == plan.system and other["measured"]]
    projected = row | _project(shorter, row, grows=attention == "full") if shorter else row

    needed = flops.least_bytes(attention, plan.length, shape, config, device)
    free = machine.free_bytes(device)
    if free is not None and needed > free:
        return projected | {"note": f"does not fit: weights and cache alone take {needed / 2**30:.0f} GiB"}
    if shorter and projected[_FIRST_TOKEN] > plan.max_seconds:
        return projected | {"note": f"would take over {plan.max_seconds:g} s"}

    results = {}
    for engine in _engines(plan, dtype):
        with suppress(DoesNotFitError):
            # On a GPU, transformers has no graphs, so it decodes several times slower than the engines beside it.
            brief = engine == engines.STOCK and device.type == "cuda"
            steps = min(plan.steps, _BRIEF_STEPS) if brief else plan.steps
            results[engine] = trial.run(replace(plan, engine=engine, steps=steps))
    if not results:
        return projected | {"note": "does not fit: it ran out of memory"}
    # Each figure is the best that any engine reached.
    prefill = max(results, key=lambda engine: results[engine][_SPEED])
    decode = min(results, key=lambda engine: results[engine][_DECODE])
    row |= results[prefill] | {key: results[decode][key] for key in _DECODING}
    row[_PEAK] = min(result[_PEAK] or 0 for result in results.values()) or None
    row["prefill_flops_per_s"] = row["flops_per_token"] * row[_SPEED]
    return row | {"measured": True, "prefill_engine": prefill, "decode_engine": decode, "engines": results}


def _engines(plan: Trial, dtype: torch.dtype) -> list[str]:
    """List the ways to run a system. On a GPU, full attention also gets our kernels, cuDNN and CUDA graphs."""
    if plan.system != "full":
        return [plan.system if plan.system in peer.SYSTEMS else plan.engine]
    if plan.device == "cpu":
        return [engines.STOCK]
    names = [engines.STOCK, engines.CUDNN]
    for name in ("triton", "flash"):
        with suppress(InputError):
            names.append(ops.select(name, torch.device(plan.device), dtype).name)
    return names


def _project(shorter: Sequence[Row], row: Row, grows: bool) -> Row:
    """Project prefill at the FLOP rate of the longest measurement. Decoding that `grows` does so in a line."""
    last = shorter[-1]
    speed = last["prefill_flops_per_s"] / row["flops_per_token"]
    decode = None if grows else last[_DECODE]
    if grows and len(shorter) > 1:
        slope = (last[_DECODE] - shorter[-2][_DECODE]) / (last["length"] - shorter[-2]["length"])
        decode = last[_DECODE] + max(slope, 0) * (row["length"] - last["length"])
    return {_SPEED: speed, _FIRST_TOKEN: row["length"] / speed, _DECODE: decode, "projected": True}


def _compare(rows: Sequence[Row]) -> None:
    """Add to the measured rows of one length their gains over full attention, and over the faster llama.cpp."""
    full = next((row for row in rows if row["system"] == "full"), None)
    peers = [row for row in rows if row["system"] in peer.SYSTEMS]
    for row in rows:
        if peers and row["system"] in SYSTEMS:
            row["prefill_speedup_over_llama_cpp"] = row[_SPEED] / max(other[_SPEED] for other in peers)
            row["decode_speedup_over_llama_cpp"] = min(other[_DECODE] for other in peers) / row[_DECODE]
        if full and row is not full:
            row["prefill_speedup"] = row[_SPEED] / full[_SPEED]
            row["decode_speedup"] = full[_DECODE] / row[_DECODE]
            row["flop_limit"] = full["flops_per_token"] / row["flops_per_token"]
            row["share_of_flop_limit"] = row["prefill_speedup"] / row["flop_limit"]


def _break_even(rows: Sequence[Row], speedup: str) -> int | None:
    """Interpolate the length at which the hybrid pulls ahead. None if it was ahead at all lengths, or at none."""
    points = [(row["length"], row[speedup]) for row in rows if row["system"] == "hybrid" and speedup in row]
    for (short, behind), (long, ahead) in reversed(list(pairwise(points))):
        if behind < 1 <= ahead:
            return round(short + (long - short) * (1 - behind) / (ahead - behind))
    return None
