"""Each kernel against its peers, at a model's shapes."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from statistics import median
from typing import Any

import torch
from torch import Tensor

from hybridmem.config import Config
from hybridmem.errors import HybridmemError, InputError
from hybridmem.host import machine
from hybridmem.host.progress import Progress
from hybridmem.kernels import cases, ops
from hybridmem.kernels.cases import Case, Random, Shape
from hybridmem.kernels.reference import Ops
from hybridmem.model import loading

# Decoding goes round this many layers, so that no cache holds the keys or weights from one call to the next.
_LAYERS = 8
# TTT-E2E's head size, which is no power of two.
_ODD_HEAD = 80


def compile_only(*shapes: str) -> dict[str, Any]:
    """Build the kernels for sm_90, in a process that does not interpret them. See `build.build_all`."""
    if find_spec("triton") is None:
        raise InputError("Triton is not installed (it is published for Linux only), so there is nothing to build.")
    command = [sys.executable, "-m", "hybridmem.kernels.build", *shapes]
    result = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        raise HybridmemError("A kernel does not compile for sm_90. The compiler's message is above.")
    versions = machine.describe(torch.device("cpu"), torch.bfloat16)["versions"]
    return {"target": "sm_90", "versions": versions, "kernels": json.loads(result.stdout)}


def shape_of(config: Config) -> Shape:
    model = loading.describe(config.model)
    return Shape(
        heads=model.num_attention_heads,
        kv_heads=model.num_key_value_heads,
        dim=model.head_dim,
        hidden=model.hidden_size,
        inner=model.intermediate_size,
        vocabulary=model.vocab_size,
        window=config.window,
        chunk=config.chunk,
        block=4 * config.chunk,
        sinks=max(config.sinks, 1),
        rank=config.fast.whiten_rank,
    )


def measure(
    config: Config,
    device_name: str,
    progress: Progress,
    only: Sequence[str] = (),
    keep: Callable[[dict[str, Any]], None] = lambda report: None,
) -> dict[str, Any]:
    """Time each case whose name begins with one of `only`. `keep` is given the report so far after each row."""
    device, dtype = loading.choose_device(device_name)
    backends = []
    # On a CPU, Triton runs only in its interpreter, whose speed says nothing.
    for name in ("triton", "sdpa", "flash") if device.type == "cuda" else ("sdpa",):
        with suppress(InputError):
            backends.append(ops.select(name, device, dtype))

    def random(*sizes: int) -> Tensor:
        return torch.randn(sizes, device=device, dtype=dtype)

    jobs = []
    for layers in _chosen(list(_cases(shape_of(config), random)), only):
        jobs += [(layers, peer) for peer in _peers(layers[0], backends, device)]
    rows: dict[int, dict[str, Any]] = {}
    report = machine.describe(device, dtype) | {"model": config.model}
    # What ships comes first, since compiling the other peers may use up the time that there is.
    for index in sorted(range(len(jobs)), key=lambda index: jobs[index][1] is not backends[0]):
        layers, peer = jobs[index]
        progress(f"Timing {layers[0].name}", len(rows), len(jobs))
        rows[index] = _row(layers, peer, random, device)
        report = report | {"kernels": [rows[at] for at in sorted(rows)], "complete": len(rows) == len(jobs)}
        keep(report)
    return report


def seconds(work: Callable[[], object], device: torch.device, graphed: bool = False) -> float:
    """Measure the median time of a call."""
    work()
    if device.type == "cuda":
        from triton import testing

        return (testing.do_bench_cudagraph if graphed else testing.do_bench)(work, return_mode="median") / 1000
    times: list[float] = []
    while len(times) < 3 or (len(times) < 20 and sum(times) < 0.3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times)


def _cases(shape: Shape, random: Random) -> Iterator[Sequence[Case]]:
    """Give each case once or, in decoding, once for each of several layers."""
    for case in cases.attention(shape, random):
        yield [case]
    for case in cases.attention(shape._replace(dim=_ODD_HEAD, kv_heads=shape.heads), random):
        yield [replace(case, name=case.name.replace("attention", f"heads of {_ODD_HEAD}"))]
    yield from zip(*(cases.decoding(shape, random) for _ in range(_LAYERS)), strict=True)
    for case in (*cases.blocks(shape, random), *cases.inner_step(shape, random)):
        yield [case]


def _chosen(every: list[Sequence[Case]], only: Sequence[str]) -> list[Sequence[Case]]:
    names = [layers[0].name for layers in every]
    for start in only:
        if not any(name.lower().startswith(start.lower()) for name in names):
            raise InputError(f"No kernel's name begins with {start!r}. They are: {'; '.join(names)}.")
    starts = tuple(start.lower() for start in only)
    return [layers for layers in every if not only or layers[0].name.lower().startswith(starts)]


def _peers(case: Case, backends: Sequence[Ops], device: torch.device) -> list[Ops]:
    """List each distinct version of a case's kernel, under the name of the first back end that has it."""
    peers = list(backends)
    if case.kernel == "window_attention" and device.type == "cuda":
        peers.append(Ops("FlexAttention (no sinks)", window_attention=_flex))
    if len(case.derivatives) > 1:
        peers = [peer for peer in peers if peer.name in ops.SECOND_ORDER]
    distinct: dict[object, Ops] = {}
    for peer in (*peers, Ops()):
        distinct.setdefault(getattr(peer, case.kernel), peer)
    return list(distinct.values())


def _row(layers: Sequence[Case], peer: Ops, random: Random, device: torch.device) -> dict[str, Any]:
    case = layers[0]
    row = {"name": case.name, "implementation": peer.name, "unit": case.unit}
    try:
        calls = [layer.prepare(peer, random) for layer in layers]
        each = seconds(lambda: [call() for call in calls], device, graphed=len(calls) > 1) / len(calls)
    except Exception as error:  # A peer that cannot run here must not cost the others their figures.
        return row | {"error": str(error).strip().partition("\n")[0]}
    return row | {"microseconds": 1e6 * each, "rate": case.amount / each / (1e12 if case.unit == "TFLOP/s" else 1e9)}


def _flex(query: Tensor, key: Tensor, value: Tensor, start: Tensor, window: int, *_: object) -> Tensor:
    return _compiled_flex(query.shape[2], key.shape[2], window, query.device)(query, key, value)


@cache
def _compiled_flex(queries: int, keys: int, window: int, device: torch.device) -> Callable[..., Tensor]:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda _, __, i, j: (j >= i) & (j < i + window), None, None, queries, keys, device)
    return partial(torch.compile(flex_attention, dynamic=False), block_mask=mask, enable_gqa=True)
