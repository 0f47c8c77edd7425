"""What is learned is far smaller than bf16's rounding of the base, and must not be lost in it."""

from dataclasses import replace

import pytest
import torch

from hybridmem.config import from_preset
from hybridmem.model import inner, llama, rule
from hybridmem.model import state as states
from hybridmem.model.read import read
from hybridmem.model.state import start
from hybridmem.weights import LowRank
from support import DEVICE, close, load, tokens


def one_matrix(backend, rows, columns):
    """The tiny model with the 8B's settings, and a fast matrix whose entries are of the size of the 8B's."""
    model, config = load(backend=backend, dtype=torch.bfloat16), from_preset("llama-3.1-8b")
    (name,) = model.fast_names
    base = torch.empty(rows, columns, device=DEVICE).normal_(0, 0.02).bfloat16()
    plain = rule.plain(config.fast, model.statistics[name])
    return name, replace(model, config=config, weights={**model.weights, f"{name}.weight": base}, rules={name: plain})


def surviving(found, wanted):
    return float((found.float() * wanted).sum() / wanted.square().sum())


@pytest.mark.parametrize(
    ("backend", "rows", "columns"),
    [("reference", 128, 1024), ("sdpa", 128, 1024), pytest.param("sdpa", 4096, 14_336, marks=pytest.mark.slow)],
)
def test_a_step_at_the_8b_s_rate_survives(backend, rows, columns):
    name, model = one_matrix(backend, rows, columns)
    keys, errors, x = (torch.randn(1, 256, size, device=DEVICE).bfloat16() for size in (columns, rows, columns))
    # The 8B's eight matrices share a gradient of norm 1.
    entry = (8 * 4096 * 14_336) ** -0.5
    errors *= entry * model.config.chunk / 256**0.5
    state = inner.step(model, start(model), {name: keys}, {name: errors}, torch.tensor([True], device=DEVICE))
    delta = state.fast[name].delta
    assert float(delta.std()) == pytest.approx(model.config.fast.rate * entry, rel=0.05)
    after, before = (llama._linear(model, name, x, fast, None).float() for fast in (state.matrices(), {}))
    assert surviving(after - before, x.float() @ delta.mT) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("batch", [(1, 256), (256, 1)])
def test_a_faint_lora_survives(batch):
    name, model = one_matrix("sdpa", 1024, 512)
    term, x = LowRank(torch.randn(16, 512) * 2e-3, torch.randn(1024, 16) * 1e-3), torch.randn(*batch, 512).bfloat16()
    after, before = (llama._linear(one, name, x.to(DEVICE), {}, None) for one in (model.with_lora({name: term}), model))
    assert surviving((after.float() - before).cpu(), x.float() @ term.dense().T) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("types", [(torch.float32, torch.bfloat16), (torch.bfloat16, torch.float32)])
def test_a_state_saved_in_one_type_goes_on_in_another(types):
    first, second = (load(dtype=dtype) for dtype in types)
    _, state = read(first, start(first), tokens(22))
    _, moved = read(second, states.restore(second, states.stored(first, state)), tokens(9, 1))
    close(moved.logits, read(first, state, tokens(9, 1))[1].logits, 0.05)
