"""Decoding over rings, on the tiny model: window 16, chunk 4."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridmem import weights
from hybridmem.model import decode, graphs
from hybridmem.model import state as states
from hybridmem.model.calibration import with_stand_in_statistics
from hybridmem.model.decode import Row
from hybridmem.model.read import finish, pad, read
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import start
from support import DEVICE, adapted, close, delta, load, slow, tokens, whole


@pytest.fixture(scope="module")
def model():
    return load()


@pytest.mark.on_gpu
@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("backend", ["reference", "sdpa", slow("triton")])
def test_decoding_equals_prefill_past_the_window(backend, compact):
    # Chunks long enough for a GPU to capture its graph, and to replay it after an update.
    ids = tokens(41)
    model = replace(load(backend=backend, chunk=8), compact=compact)
    wanted_logits, _, wanted = whole(load(backend="reference", chunk=8), ids)
    row = Row(model, start(model), 100)
    close(torch.stack([row.step(token) for token in ids[0].tolist()]), wanted_logits)
    close(delta(finish(model, row.state())[1]), delta(wanted))


@pytest.mark.on_gpu
@pytest.mark.slow
def test_one_triton_graph_serves_rows_of_any_length_and_weights(monkeypatch):
    """Without a GPU the graph is run anew each time, but it still knows of its rows only through the table."""
    captures = []
    capture = graphs.capture if DEVICE == "cuda" else lambda work, device: work
    monkeypatch.setattr(graphs, "available", lambda device: True)
    monkeypatch.setattr(graphs, "_RUNS_BEFORE_CAPTURE", 1)
    monkeypatch.setattr(graphs, "capture", lambda *given: captures.append(1) or capture(*given))
    plain = replace(load(chunk=8), compact=True)
    triton = replace(load(backend="triton", chunk=8), compact=True)
    # No fast weights, factors, a dense delta past the window, and factors again.
    texts = [tokens(length, seed) for seed, length in enumerate((7, 12, 45, 20))]
    rows = []
    for seed, ids in enumerate(texts):
        session = adapted(plain, seed)
        rows.append(Row(adapted(triton, seed), read(session, start(session), ids[:, :-2])[1], 9))
    for batch in ([0, 1, 2], [3, 2, 1, 0]):
        decode.step(
            [rows[number] for number in batch], [int(texts[number][0, rows[number].position]) for number in batch]
        )
    for seed, (row, ids) in enumerate(zip(rows, texts, strict=True)):
        close(row.logits, whole(adapted(plain, seed), ids)[0][row.position - 1])
    assert len(captures) == 1


@settings(max_examples=10)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=3), st.integers(0, 24), st.integers(1, 30), st.booleans())
def test_rows_of_any_length_can_be_decoded_and_then_read_on(model, lengths, steps, expected, learning):
    texts = [tokens(length + steps + 3, seed)[0].tolist() for seed, length in enumerate(lengths)]
    _, state = read(model, start(model, len(texts), learning), *pad([ids[: -steps - 3] for ids in texts]))
    rows = decode.split(model, state, expected)
    for back in range(steps + 3, 3, -1):
        decode.step(rows, [ids[-back] for ids in texts])
    for row, ids in zip(rows, texts, strict=True):
        _, state = read(model, row.state(), torch.tensor([ids[-3:]]))
        close(state.logits[0], whole(model, torch.tensor([ids]), learning)[0][-1])


def test_the_states_before_and_during_decoding_stay_usable(model):
    _, before = read(model, start(model), tokens(22))
    row = Row(model, before, 100)
    row.step(1)
    during = row.state()
    saved = [weights.digest(states.stored(model, state)) for state in (before, during)]
    for token in range(30):
        row.step(token)
    assert [weights.digest(states.stored(model, state)) for state in (before, during)] == saved


def test_rows_that_stop_early_do_not_change_the_others(model):
    prompts, stops = [tokens(3 + 2 * seed, seed)[0].tolist() for seed in range(8)], range(0, 256, 8)

    def run(batch):
        state = start(model, len(batch), learning=False)
        return complete(model, state, batch, Sampling(max_tokens=20), stops, torch.Generator())

    together = run(prompts)
    assert len({len(row) for row in together}) > 2
    assert together == [run([prompt])[0] for prompt in prompts]


def test_nothing_is_read_back_from_the_device(model):
    """A tensor on the meta device has no values, so whatever would wait for a GPU's result raises here."""
    model = with_stand_in_statistics(
        replace(model, weights={name: weight.to("meta") for name, weight in model.weights.items()})
    )
    _, state = read(model, start(model, 2), tokens(23).repeat(2, 1), [23, 18], want="loss")
    rows = decode.split(model, state, 100)
    for _ in range(6):
        decode.step(rows, [1, 2])
    assert [row.state().positions for row in rows] == [(29,), (24,)]


@pytest.mark.on_gpu
@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
def test_reading_never_waits_for_the_gpu():
    model = load(backend="triton", dtype=torch.bfloat16)
    _, state = read(model, start(model), tokens(23), want="loss")
    torch.cuda.set_sync_debug_mode("error")
    try:
        _, state = read(model, state, tokens(23), want="loss")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert state.logits.isfinite().all()
