"""The kernels around the inner step and between the blocks, and the CPU's own, each against its definition."""

import pytest
import torch
import torch.nn.functional as F

from hybridmem.kernels import cpu, int8, ops
from hybridmem.model.rule import CUES, Emphasis, Rule
from hybridmem.model.whitening import KeyStatistics
from support import BACKENDS, DEVICE, close

pytestmark = pytest.mark.on_gpu


def backend(name):
    return ops.select(name, torch.device(DEVICE), torch.float32)


def random(*shape):
    return torch.randn(shape, device=DEVICE)


@pytest.mark.parametrize("name", ["reference", "triton"])
def test_surprise_is_the_norm_of_each_token_s_own_weight_gradient(name):
    keys, errors, weight = random(1, 3, 77), random(1, 3, 21), random(21, 77).requires_grad_()
    own = [torch.autograd.grad(F.linear(keys[0, at], weight), weight, errors[0, at])[0] for at in range(3)]
    close(backend(name).surprise(keys, errors)[0], torch.stack(own).norm(dim=(1, 2)))


@pytest.mark.parametrize("name", ["reference", "triton"])
@pytest.mark.parametrize(("features", "rank", "emphasised"), [(40, 0, False), (40, 5, False), (1100, 33, True)])
def test_whitening_multiplies_the_weight_gradient_by_the_inverse_covariance(name, features, rank, emphasised):
    deviation, directions, spread = random(features).exp(), random(features, rank) / features**0.5, random(rank).exp()
    keys, errors, ids = random(1, 67, features) * deviation, random(1, 67, 9), torch.arange(67, device=DEVICE)[None]
    keys[0, 0] *= 100
    emphasis = Emphasis(random(CUES), random(features) / 30, random(67)) if emphasised else None
    rule = Rule(*random(3), KeyStatistics(deviation, directions, spread, directions[:, :0]), emphasis)
    standard, loss = keys / deviation, random(1, 67).abs()
    standard[0, 0] *= 3 / standard[0, 0].square().mean().sqrt()
    root = torch.eye(features, device=DEVICE) + directions * (spread**-0.5 - 1) @ directions.T
    wanted = standard @ root @ root / deviation
    if emphasis:
        wanted *= emphasis.weigh(standard @ emphasis.probe, standard.square().mean(-1), ids, ids, loss)[..., None]
    close(errors.mT @ rule.condition(backend(name), keys, ids, ids, loss), errors.mT @ wanted)


def test_a_gradient_that_a_kernel_does_not_have_is_refused():
    triton = backend("triton")
    keys = random(1, 1, 2, 16)
    trained = random(16).requires_grad_()
    for call in (
        lambda: triton.surprise(keys * trained, keys),
        lambda: triton.norm(keys, trained, 0.1),
        lambda: triton.add_norm(keys, keys, trained, 0.1),
        lambda: triton.rotate(keys, keys * trained, keys),
        lambda: triton.head_loss(keys[0, 0], keys[0, 0] * trained, torch.tensor([0, 1], device=DEVICE), True),
    ):
        with pytest.raises(RuntimeError, match="no gradient for an input"):
            call()


@pytest.mark.parametrize("name", BACKENDS)
def test_a_step_far_under_bf16_s_spacing_survives_the_merge(name):
    base = (1 + torch.rand(5, 14_336, device=DEVICE) / 2).bfloat16()
    # A hundredth of the spacing between 1 and 2.
    step = torch.full((1, *base.shape), 2**-7 / 100, device=DEVICE)
    assert torch.equal((base + step).bfloat16()[0], base)
    merged = backend(name).merge(base, step)
    close((merged.float() - base).sum(-1), step.sum(-1), 0.03)
    assert torch.equal(backend(name).merge(base, 0 * step)[0], base)

    zeros = torch.zeros_like(step)
    scalars = step.new_ones(1), *step.new_zeros(2)
    assert torch.equal(backend(name).fast_update(zeros.bfloat16(), step, zeros, base, *scalars)[2], merged)


@pytest.mark.parametrize("name", BACKENDS)
def test_the_merge_keeps_what_is_not_finite_and_passes_its_gradient_through(name):
    base = random(1, 4).bfloat16()
    # The first is a GPU's NaN.
    delta = torch.tensor([[[0x7FFFFFFF, 0x7F800000, -0x800000, 0]]], dtype=torch.int32, device=DEVICE)
    delta = delta.view(torch.float32).requires_grad_()
    merged = backend(name).merge(base, delta)
    assert merged.isfinite().flatten().tolist() == [False, False, False, True]
    upstream = random(1, 1, 4).bfloat16()
    assert torch.equal(torch.autograd.grad(merged, delta, upstream)[0], upstream.float())


@pytest.mark.parametrize("scheme", [int8.by_columns, int8.by_rows])
@pytest.mark.parametrize("batch", [(1,), (1, 1), (3, 1)])
def test_an_8_bit_product_is_close_even_with_a_huge_input(scheme, batch):
    weight, x = torch.randn(400, 48), torch.randn(*batch, 48)
    product = scheme(weight)
    close(product(x), F.linear(x, weight), 0.02)
    # Inputs are not rounded, so the product is linear in them.
    huge = 1000.0 * F.one_hot(torch.tensor(7), 48).expand_as(x)
    close(product(x + huge) - product(huge), product(x), 1e-3)


@pytest.mark.parametrize("rows", [1, 5, 40])
@pytest.mark.parametrize("biased", [False, True])
def test_a_bf16_product_is_rounded_once(rows, biased):
    x, weight, bias = (torch.randn(shape).bfloat16() for shape in ((rows, 64), (256, 64), (rows, 256)))
    wanted = (F.linear(x.float(), weight.float()) + bias * biased).bfloat16()
    assert (cpu.linear(x, weight, bias if biased else None) == wanted).float().mean() > 0.98
