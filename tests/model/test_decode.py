"""Decoding over rings, on the tiny model: window 16, chunk 4."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridmem import weights
from hybridmem.model import state as states
from hybridmem.model.calibration import with_stand_in_statistics
from hybridmem.model.decode import Decoder
from hybridmem.model.read import finish, pad, read
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import start
from support import DEVICE, close, delta, load, slow, tokens, whole


@pytest.fixture(scope="module")
def model():
    return load()


@pytest.mark.on_gpu
@pytest.mark.parametrize("backend", ["reference", "sdpa", slow("triton")])
def test_decoding_equals_prefill_past_the_window(backend):
    # Chunks long enough for a GPU to capture its graph, and to replay it after an update.
    ids, model = tokens(41), load(backend=backend, chunk=8)
    wanted_logits, wanted_surprise, wanted = whole(load(backend="reference", chunk=8), ids)
    decoder, logits, surprise = Decoder(model, start(model), 100), [], []
    for token in ids[0].tolist():
        surprise += decoder.step([token])
        logits.append(decoder.logits[0])
    rest, state = finish(model, decoder.state())
    close(torch.stack(logits), wanted_logits)
    close(torch.cat(surprise + rest.surprise), wanted_surprise)
    close(delta(state), delta(wanted))


def test_triton_decodes_past_the_window_and_through_an_update(model):
    """The interpreter takes a second for each token, so the others are read without it."""
    ids = tokens(22)
    wanted_logits, _, wanted = whole(model, ids)
    decoder = Decoder(load(backend="triton"), read(model, start(model), ids[:, :19])[1], 100)
    for position in range(19, 22):
        decoder.step([int(ids[0, position])])
        close(decoder.logits[0], wanted_logits[position])
    close(delta(finish(model, decoder.state())[1]), delta(wanted))


@settings(max_examples=10)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=3), st.integers(0, 24), st.integers(1, 30), st.booleans())
def test_rows_of_any_length_can_be_decoded_and_then_read_on(model, lengths, steps, expected, learning):
    rows = [tokens(length + steps + 3, seed)[0].tolist() for seed, length in enumerate(lengths)]
    _, state = read(model, start(model, len(rows), learning), *pad([row[: -steps - 3] for row in rows]))
    decoder = Decoder(model, state, expected)
    for back in range(steps + 3, 3, -1):
        decoder.step([row[-back] for row in rows])
    _, state = read(model, decoder.state(), torch.tensor([row[-3:] for row in rows]))
    for index, row in enumerate(rows):
        close(state.logits[index], whole(model, torch.tensor([row]), learning)[0][-1])


def test_the_states_before_and_during_decoding_stay_usable(model):
    _, before = read(model, start(model), tokens(22))
    decoder = Decoder(model, before, 100)
    decoder.step([1])
    during = decoder.state()
    saved = [weights.digest(states.stored(model, state)) for state in (before, during)]
    for token in range(30):
        decoder.step([token])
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
    decoder = Decoder(model, state, 100)
    for _ in range(6):
        decoder.step([1, 2])
    assert decoder.state().positions == (29, 24)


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
