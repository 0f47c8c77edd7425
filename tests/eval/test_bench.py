"""What the benchmarks compute and report. Nothing here asserts a speed."""

import json
import sys
from dataclasses import asdict, replace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from hybridmem.config import from_preset
from hybridmem.errors import InputError
from hybridmem.eval.bench import engines, flops, kernels, latency, peer, trial
from hybridmem.host import machine
from hybridmem.host.progress import silent
from hybridmem.kernels import fp8
from hybridmem.kernels.reference import Ops
from hybridmem.model import llama, loading
from hybridmem.model.calibration import with_stand_in_statistics
from hybridmem.model.inner import learn_chunk
from hybridmem.model.state import start
from support import close, tokens


def test_the_flop_model_of_llama_8b():
    config = latency.with_random_weights(from_preset("llama-3.1-8b"))
    shape = loading.describe(config.model)
    found = [flops.per_token(system, 128 << 10, shape, config) / 1e9 for system in ("full", "window", "hybrid")]
    assert found == pytest.approx([48.3, 18.1, 24.1], abs=0.1)
    assert flops.break_even(shape, config) == pytest.approx(36 << 10, rel=0.03)
    assert flops.least_bytes("full", 512 << 10, shape, config, torch.device("cuda")) > 80e9
    rounded = replace(config, dtype="fp8")
    full, hybrid = (flops.per_token(system, 128 << 10, shape, rounded) for system in ("full", "hybrid"))
    assert full / hybrid == pytest.approx(2.5, abs=0.02)


def test_the_computed_cost_of_learning_is_what_the_inner_step_does():
    """Counted at the 8B's shape on tensors without values, with attention left out of both."""
    config = latency.with_random_weights(from_preset("llama-3.1-8b"))
    bare = Ops(window_attention=lambda query, key, value, *_: query + key.sum() + value.sum())
    model = with_stand_in_statistics(loading.without_values(config, bare, torch.bfloat16))
    ids, state = torch.empty(1, config.chunk, dtype=torch.long, device="meta"), start(model)
    x, span = llama.embed(model, ids), llama.locate(model, [0], [config.chunk])
    with torch.no_grad():
        _, state = learn_chunk(model, state, x, ids, ids, span, state.suffix)
        with FlopCounterMode(display=False) as learning:
            learn_chunk(model, state, x, ids, ids, span, state.suffix)
        with FlopCounterMode(display=False) as reading:
            llama.blocks(model, model.suffix, x, span, state.suffix)
    hybrid, window = (flops.per_token(one, 1, loading.describe(config.model), config) for one in ("hybrid", "window"))
    counted = (learning.get_total_flops() - reading.get_total_flops()) / config.chunk
    assert counted == pytest.approx(hybrid - window, rel=0.02)


@pytest.mark.parametrize(("dtype", "tolerance"), [("fp32", 1e-4), ("w8a8", 0.05), ("fp8", 0.2)])
def test_every_engine_of_full_attention_decodes_alike(dtype, tolerance):
    """If the stock model lost its cache, it would be timed on the wrong work."""
    base, found = loading.load(replace(from_preset("tiny"), dtype=dtype), "cpu"), []
    for name in (engines.STOCK, engines.CUDNN, "sdpa"):
        engine = engines.build("full", name, base, 50)
        found.append(torch.cat([engine.prefill(tokens(40)), *(engine.step(token) for token in range(6))]))
    close(found[0], found[2], tolerance)
    close(found[1], found[2], tolerance)


@pytest.mark.parametrize("engine", [engines.STOCK, engines.CUDNN, "sdpa"])
def test_full_attention_gets_fp8_for_every_matrix_of_its_blocks(engine, monkeypatch):
    products = []
    multiply = fp8.multiply
    monkeypatch.setattr(fp8, "multiply", lambda *operands: products.append(1) or multiply(*operands))
    full = engines.build("full", engine, loading.load(replace(from_preset("tiny"), dtype="fp8"), "cpu"), 50)
    full.prefill(tokens(9))
    assert len(products) == 4 * 7


@pytest.fixture
def timed(monkeypatch):
    """Full attention takes 1 ms a token for every 100 of length, and the others take 2."""

    def run(one):
        if one.length == 1600 and one.system == "window":
            raise trial.DoesNotFitError
        cost = one.length / 100 if one.system in ("full", "llama.cpp") else 2
        figures = {"prefill_tokens_per_s": 1000 / cost, "time_to_first_token_s": cost * one.length / 1000}
        return (
            figures
            | {"decode_tokens": one.steps}
            | dict.fromkeys(["decode_ms_per_token", "decode_p99_ms", "decode_max_ms", "peak_memory_bytes"], cost)
        )

    monkeypatch.setattr(trial, "run", run)

    def measure(*lengths, systems=latency.SYSTEMS, config=None, **options):
        return latency.measure(config or from_preset("tiny"), "cpu", "auto", lengths, systems, 1, 10, silent, **options)

    return measure


def test_gains_break_even_and_projections(timed):
    report = timed(400, 100, 1600)
    rows = {(row["system"], row["length"]): row for row in report["rows"]}
    assert (rows["hybrid", 100]["prefill_speedup"], rows["hybrid", 400]["decode_speedup"]) == (0.5, 2)
    assert report["break_even"]["prefill"] == 200
    assert [key for key, row in rows.items() if not row["measured"]] == [("window", 1600), ("full", 1600)]
    assert "does not fit" in rows["window", 1600]["note"]
    assert rows["full", 1600]["projected"]
    assert rows["full", 1600]["decode_ms_per_token"] == pytest.approx(16)
    assert "prefill_speedup" not in rows["hybrid", 1600]
    assert latency.plot(report).startswith(b"\x89PNG")


def test_a_length_that_cannot_fit_is_not_tried(timed, monkeypatch):
    monkeypatch.setattr(machine, "free_bytes", lambda _: 1 << 20)
    hybrid, _, full = timed(4000)["rows"]
    assert hybrid["measured"]
    assert (full["measured"], full["prefill_tokens_per_s"]) == (False, None)
    assert "does not fit" in full["note"]


def test_every_system_decodes_as_many_tokens(timed):
    config = replace(from_preset("tiny"), window=256, chunk=128)
    assert [row["decode_tokens"] for row in timed(100, config=config)["rows"]] == [128] * 3
    assert [row["decode_tokens"] for row in timed(100, decode_tokens=5)["rows"]] == [5] * 3
    one = trial.Trial(asdict(config), "cpu", "full", "sdpa", 8, 1, 10, 70)
    assert trial._measure(one)["decode_tokens"] == 70


def test_llama_cpp_is_compared_with_or_named_as_missing(timed, monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    with pytest.raises(InputError, match=r"llama_cpp is not installed\. Install hybridmem's `llama` extra"):
        timed(400, systems=["hybrid", "llama.cpp"])
    written = []
    monkeypatch.setattr(peer, "require", lambda _: "0")
    monkeypatch.setattr(peer, "write", lambda _, precision, __: written.append(precision))
    config = replace(from_preset("tiny"), dtype="int8")
    hybrid, other = timed(400, systems=["hybrid", "llama.cpp"], config=config)["rows"]
    assert written == ["int8"]
    assert (hybrid["prefill_speedup_over_llama_cpp"], hybrid["decode_speedup_over_llama_cpp"]) == (2, 2)
    assert other["flops_per_token"] == timed(400)["rows"][2]["flops_per_token"]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 5e-3), ("bf16", 5e-2), ("int8", 1e-1)])
def test_llama_cpp_computes_the_same_model(tmp_path, precision, tolerance):
    pytest.importorskip("llama_cpp", reason="it needs the `llama` extra")
    base = loading.load(from_preset("tiny"), "cpu")
    peer.write(base, precision, tmp_path / "model.gguf")

    def logits(engine):
        engine.prefill(tokens(9, seed=1))
        return torch.cat([engine.prefill(tokens(40)), *(engine.step(token) for token in range(6))])

    for system in peer.SYSTEMS:
        engine = peer.Peer(system, str(tmp_path / "model.gguf"), torch.device("cpu"), 50)
        close(logits(engine), logits(engines.build("full", "sdpa", base, 50)), tolerance)


@pytest.mark.parametrize(
    ("command", "timer", "key"), [("latency", (trial, "run"), "rows"), ("kernels", (kernels, "seconds"), "kernels")]
)
def test_a_benchmark_that_is_cut_short_keeps_its_rows(run, timed, tmp_path, monkeypatch, command, timer, key):
    calls, real = [], getattr(*timer)

    def dying(*arguments, **options):
        calls.append(arguments)
        if len(calls) == 3:
            raise SystemExit(9)
        return real(*arguments, **options) if command == "latency" else 1.0

    monkeypatch.setattr(*timer, dying)
    run("bench", command, "--preset=tiny", "--device=cpu", "--out", tmp_path, status=9)
    report = json.loads((tmp_path / f"{command}.json").read_text())
    assert (len(report[key]), report["complete"]) == (2, False)


def test_kernels_can_be_timed_singly(run, monkeypatch):
    monkeypatch.setattr(kernels, "seconds", lambda work, *_, **__: (work(), 1.0)[1])
    rows = run("bench", "kernels", "--preset=tiny", "--device=cpu", "--only=heads of 80", "--json")["kernels"]
    parts = "forward", "backward", "outer backward", "second order"
    assert {row["name"] for row in rows} == {f"heads of 80 {part}" for part in parts}
    assert all(row["rate"] > 0 for row in rows)
    assert "No kernel's name begins with 'x'" in run("bench", "kernels", "--preset=tiny", "--only=x", status=2)


def test_only_a_presets_own_model_gives_way_to_random_weights():
    assert latency.with_random_weights(from_preset("smollm2-135m")).model == "random:smollm2-135m"
    assert latency.with_random_weights(replace(from_preset("smollm2-135m"), model="mine")).model == "mine"
