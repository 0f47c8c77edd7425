"""The read loop, on the tiny model: window 16, chunk 4."""

from dataclasses import replace
from itertools import product

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridmem import weights
from hybridmem.errors import InputError
from hybridmem.model import cache, inner, llama
from hybridmem.model import state as states
from hybridmem.model.read import LATENT, finish, pad, read
from hybridmem.model.state import start
from support import close, delta, load, slow, tokens, whole


@pytest.fixture(scope="module")
def model():
    return load()


def test_changing_a_token_leaves_every_earlier_logit_identical(model):
    ids = tokens(26)
    logits, _, _ = whole(model, ids)
    for position in range(26):
        changed = ids.clone()
        changed[0, position] ^= 1
        other, _, _ = whole(model, changed)
        assert torch.equal(other[:position], logits[:position])
        assert not torch.equal(other[position], logits[position])


@pytest.mark.parametrize("length", [2, 3, 4, 5])
def test_a_short_session_is_learned(model, length):
    _, surprise, state = whole(model, tokens(length))
    assert 0 < delta(state).norm() < torch.inf
    assert len(surprise) == length - 1


@pytest.mark.parametrize("length", [0, 1])
def test_a_session_with_nothing_to_predict_learns_nothing(model, length):
    _, _, state = whole(model, tokens(length))
    assert not state.fast
    assert all(tensor.isfinite().all() for tensor in states.tensors(state).values())


def in_pieces(model, ids, sizes):
    state, logits, surprise, loss = start(model), [], [], []
    for piece in ids.split(sizes, dim=1):
        output, state = read(model, states.restore(model, states.stored(model, state)), piece, want="logits")
        logits, surprise, loss = logits + output.logits, surprise + output.gradient_norm, loss + output.loss
    rest, state = finish(model, state)
    return torch.cat(logits), torch.cat(surprise + rest.gradient_norm), torch.cat(loss), state


# Triton's interpreter is slow, and test_decode.py already takes it through a token at a time.
@pytest.mark.parametrize(
    ("backend", "sizes"),
    [
        *product(["reference", "sdpa"], [[41], [3, 1, 20, 17], [1] * 41]),
        ("triton", [3, 1, 18]),
        slow("triton", [41]),
        slow("triton", [3, 1, 20, 17]),
    ],
)
def test_decode_equals_prefill_with_a_save_and_load_between(backend, sizes):
    ids = tokens(sum(sizes))
    wanted_logits, wanted_surprise, wanted = whole(load(backend="reference"), ids)
    logits, surprise, loss, state = in_pieces(load(backend=backend), ids, sizes)
    close(logits, wanted_logits)
    close(surprise, wanted_surprise)
    close(delta(state), delta(wanted))
    close(loss[1:], F.cross_entropy(wanted_logits[:-1].cpu(), ids[0, 1:], reduction="none"))


def test_a_saved_state_is_refused_by_another_window(model):
    with pytest.raises(InputError, match="another base, window"):
        states.restore(load(calibrated=False, window=20), states.stored(model, start(model)))


def test_padded_rows_equal_their_solo_runs_clipping_included():
    model, end = load(fast__clip=0.01), 257
    rows = [[*tokens(4, 1)[0].tolist(), end], tokens(19, 2)[0].tolist()]
    ids, lengths = pad(rows)
    ids[0, 5:] = end
    output, state = read(model, start(model, 2), ids, lengths, want="logits")
    _, state = finish(model, state)
    for row, own in enumerate(rows):
        logits, _, solo = whole(model, torch.tensor([own]))
        close(output.logits[row], logits)
        close(delta(state, row), delta(solo))
    # The real end token was the fourth target of the only step, which was clipped.
    assert len(output.gradient_norm[0]) == 4
    assert float(delta(state, 0).norm()) == pytest.approx(model.config.fast.rate * 0.01, rel=1e-3)


@settings(max_examples=10)
@given(st.lists(st.tuples(*[st.integers(0, 22)] * 3), min_size=1, max_size=4))
def test_rows_fed_at_any_pace_equal_their_solo_runs(model, calls):
    totals = [sum(call[row] for call in calls) for row in range(3)]
    rows, state, done = [tokens(total, row)[0].tolist() for row, total in enumerate(totals)], start(model, 3), [0] * 3
    for call in calls:
        _, state = read(model, state, *pad([rows[row][done[row] :][: call[row]] for row in range(3)]))
        done = [done[row] + call[row] for row in range(3)]
    _, state = finish(model, state)
    for row in (row for row in range(3) if totals[row] > 1):
        logits, _, solo = whole(model, torch.tensor([rows[row]]))
        close(state.logits[row], logits[-1])
        close(delta(state, row), delta(solo))


def test_reading_leaves_the_old_state_usable(model):
    _, state = read(model, start(model), tokens(22))
    before = weights.digest(states.stored(model, state))
    read(model, state, tokens(30, 1))
    assert weights.digest(states.stored(model, state)) == before


def test_the_state_does_not_grow(model):
    def size(length):
        _, state = read(model, start(model), tokens(length))
        return sum(tensor.untyped_storage().nbytes() for tensor in states.tensors(state).values())

    # A buffer has spare room of up to half its tokens.
    assert size(258) <= 1.5 * size(66)


def test_a_cache_is_extended_in_place_and_branches_do_not_touch_each_other():
    blocks = torch.randn(6, 1, 2, 4, 8)
    shared = None
    for number in range(2):
        shared = cache.extend(shared, blocks[number], blocks[number], [4 * number], 0)
    first = cache.extend(shared, blocks[2], blocks[2], [8], 0)
    second = cache.extend(shared, blocks[3], blocks[3], [8], 0)
    rewound = cache.extend(cache.rewind(second, [4], 8), blocks[4], blocks[4], [8], 0)
    assert first.key.data_ptr() == shared.key.data_ptr()
    for found, last in ((first, 2), (second, 3), (rewound, 4)):
        assert torch.equal(found.key, torch.cat([blocks[0], blocks[1], blocks[last]], dim=2))


@pytest.mark.parametrize("modules", ["down_proj", "gate_proj,up_proj,down_proj"])
def test_plain_settings_are_sgd_on_the_stock_model(modules):
    """With no whitening, momentum or decay the rule is TTT-E2E's, and transformers' autograd is the oracle."""
    from transformers import AutoModelForCausalLM

    from hybridmem.model import tiny

    settings = {"fast__whiten": False, "fast__momentum": 0, "fast__decay": 0, "fast__clip": 1e9}
    model, ids = load(chunk=12, sinks=1, fast__modules=modules, **settings), tokens(13)
    _, surprise, state = whole(model, ids)
    stock = AutoModelForCausalLM.from_pretrained(tiny.folder())
    seen = {}
    for name in model.fast_names:
        stock.get_submodule(name).register_forward_hook(lambda _, x, y, name=name: seen.update({name: (x[0], y)}))
    loss = stock(ids, labels=ids).loss
    errors = torch.autograd.grad(12 * loss, [output for _, output in seen.values()], retain_graph=True)
    loss.backward()
    for name in model.fast_names:
        close(state.fast[name].delta[0], -model.config.fast.rate * stock.get_submodule(name).weight.grad)
    terms = [error[0, :12, :, None] * key[0, :12, None] for (key, _), error in zip(seen.values(), errors, strict=True)]
    assert surprise[0] == 0  # It was predicted from the sink.
    close(surprise[1:], torch.cat([term.flatten(1) for term in terms], 1).norm(dim=1)[1:].detach())


def test_learning_lowers_the_loss_on_a_repeating_text(model):
    ids = tokens(40).repeat(1, 8)
    learned, frozen = (read(model, start(model, learning=on), ids, want="loss")[0].loss[0] for on in (True, False))
    assert learned[-40:].mean() < frozen[-40:].mean() - 0.5


@pytest.mark.slow
def test_ten_thousand_repeats_stay_finite_in_bf16():
    model = load(dtype=torch.bfloat16, chunk=16)
    output, state = read(model, start(model), torch.full((1, 10_000), 7), want="loss")
    assert output.loss[0].isfinite().all()
    assert output.loss[0][-1] < output.loss[0][1]
    assert delta(state).dtype == torch.float32
    assert delta(state).isfinite().all()
    assert state.skipped.tolist() == [0]


@pytest.mark.parametrize("backend", ["sdpa", slow("triton")])
def test_an_infinite_gradient_is_skipped_and_counted_in_its_own_row(backend, monkeypatch):
    model = load(backend=backend)
    _, before = read(model, start(model, 2), tokens(6).repeat(2, 1))
    step = inner.step

    def poisoned(model, state, keys, errors, active):
        next(iter(errors.values()))[0, 0, 0] = torch.inf
        return step(model, state, keys, errors, active)

    monkeypatch.setattr(inner, "step", poisoned)
    _, after = read(model, before, tokens(4, 1).repeat(2, 1))
    assert after.skipped.tolist() == [1, 0]
    assert torch.equal(delta(after, 0), delta(before, 0))
    assert not torch.equal(delta(after, 1), delta(before, 1))
    assert after.logits.isfinite().all()


@pytest.mark.parametrize("offset", [131_072, 2**24])
def test_the_same_window_gives_the_same_logits_at_any_offset(model, offset):
    _, opening = read(model, start(model, learning=False), tokens(20))
    # Four layers see 61 tokens back, so after 64 no key from before the jump matters, bar the sinks.
    near, far = (
        read(model, replace(opening, positions=(20 + jump,)), tokens(80, 1), want="logits")[0].logits[0][64:]
        for jump in (0, offset)
    )
    close(far, near, 1e-5)


@pytest.mark.parametrize("learning", [False, True])
@pytest.mark.parametrize("vocabulary", [0, 16])
def test_an_embedding_is_read_as_its_token_would_be_but_is_no_target(learning, vocabulary):
    model, ids = load(inner_vocabulary=vocabulary), tokens(21)
    embeddings, latent = llama.embed(model, ids.to(model.device)), ids.index_fill(1, torch.arange(5, 9), LATENT)
    wanted, _ = read(model, start(model, learning=learning), ids, want="logits")
    found, state = read(model, start(model, learning=learning), latent, want="logits", embeddings=embeddings)
    same = 8 if learning else 21
    close(found.logits[0][:same], wanted.logits[0][:same])
    assert (found.loss[0][1:] == 0).nonzero()[:, 0].tolist() == [4, 5, 6, 7]
    assert not state.skipped and found.logits[0].isfinite().all()
