"""Triton RMSNorm, to the second order, alone or fused with the addition to the residual stream before it.

The base's norms are never trained, so the weight has no gradient.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from hybridmem.kernels.launching import launch
from hybridmem.kernels.tiles import ROWS, cdiv, padded, read, refuse_gradient, row_places, row_warps, write


def norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    refuse_gradient(weight)
    return _Norm.apply(x.contiguous(), weight.contiguous(), eps)


def add_norm(x: Tensor, branch: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    refuse_gradient(weight)
    return _AddNorm.apply(x.contiguous(), branch.contiguous(), weight.contiguous(), eps)


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        normed = torch.empty_like(x)
        _launch(norm_kernel, x, weight, None, None, normed, eps=eps)
        ctx.save_for_backward(x, weight)
        ctx.eps = eps
        return normed

    @staticmethod
    def backward(ctx: Any, grad_normed: Tensor) -> tuple[Tensor, None, None]:
        return _Gradient.apply(*ctx.saved_tensors, grad_normed.contiguous(), None, ctx.eps), None, None


class _AddNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, branch: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
        stream = torch.empty_like(x)
        normed = torch.empty_like(x)
        _launch(norm_kernel, x, weight, branch, stream, normed, eps=eps)
        ctx.save_for_backward(stream, weight)
        ctx.eps = eps
        return stream, normed

    @staticmethod
    def backward(ctx: Any, grad_stream: Tensor, grad_normed: Tensor) -> tuple[Tensor, Tensor, None, None]:
        grad_x = _Gradient.apply(*ctx.saved_tensors, grad_normed.contiguous(), grad_stream.contiguous(), ctx.eps)
        return grad_x, grad_x, None, None


class _Gradient(torch.autograd.Function):
    """The gradient of the norm's input, plus any that the stream has already."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, grad_normed: Tensor, grad_stream: Tensor | None, eps: float
    ) -> Tensor:
        grad_x = torch.empty_like(x)
        _launch(norm_gradient_kernel, x, weight, grad_normed, grad_stream, grad_x, eps=eps)
        ctx.save_for_backward(x, weight, grad_normed)
        ctx.eps = eps
        return grad_x

    @staticmethod
    def backward(ctx: Any, tangent: Tensor) -> tuple[Tensor | None, ...]:
        refuse_gradient()
        x, weight, grad_normed = ctx.saved_tensors
        grad_x = torch.empty_like(x)
        normed_tangent = torch.empty_like(x)
        _launch(second_norm_kernel, x, weight, grad_normed, tangent.contiguous(), grad_x, normed_tangent, eps=ctx.eps)
        return grad_x, None, normed_tangent, tangent if ctx.needs_input_grad[3] else None, None


def _launch(kernel: Any, x: Tensor, *tensors: Tensor | None, eps: float) -> None:
    features = x.shape[-1]
    tokens = x.numel() // features
    grid = (cdiv(tokens, ROWS),)
    launch(kernel, grid, x, *tensors, eps, tokens, features, ROWS, padded(features), num_warps=row_warps(features))


@triton.jit
def _mean(x: tl.tensor, FEATURES: tl.constexpr) -> tl.tensor:
    return tl.sum(x, 1)[:, None] / FEATURES


@triton.jit(do_not_specialize=["tokens"])
def norm_kernel(
    inputs: tl.tensor, weight: tl.tensor, branch: tl.tensor,
    stream: tl.tensor, normed: tl.tensor,
    eps: tl.float32, tokens: tl.int32, FEATURES: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    _, columns, at, inside = row_places(tokens, FEATURES, ROWS, BLOCK)
    x = read(inputs + at, inside)
    if branch is not None:
        # The norm is of the rounded sum, so that a block gets the same input whether or not its norm was fused.
        x = (x + read(branch + at, inside)).to(stream.dtype.element_ty).to(tl.float32)
        write(stream + at, x, inside)
    w = read(weight + columns, columns < FEATURES)
    write(normed + at, x * tl.rsqrt(_mean(x * x, FEATURES) + eps) * w, inside)


@triton.jit(do_not_specialize=["tokens"])
def norm_gradient_kernel(
    inputs: tl.tensor, weight: tl.tensor, grad_normed: tl.tensor, grad_stream: tl.tensor,
    grad_x: tl.tensor,
    eps: tl.float32, tokens: tl.int32, FEATURES: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    _, columns, at, inside = row_places(tokens, FEATURES, ROWS, BLOCK)
    x = read(inputs + at, inside)
    d = read(grad_normed + at, inside) * read(weight + columns, columns < FEATURES)
    scale = tl.rsqrt(_mean(x * x, FEATURES) + eps)
    unit = x * scale
    dx = scale * (d - unit * _mean(d * unit, FEATURES))
    if grad_stream is not None:
        dx += read(grad_stream + at, inside)
    write(grad_x + at, dx, inside)


@triton.jit(do_not_specialize=["tokens"])
def second_norm_kernel(
    inputs: tl.tensor, weight: tl.tensor, grad_normed: tl.tensor, tangent: tl.tensor,
    grad_x: tl.tensor, normed_tangent: tl.tensor,
    eps: tl.float32, tokens: tl.int32, FEATURES: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Differentiate <t, dx> by `x` and by `grad_normed`, where `dx` is as in `norm_gradient_kernel`."""
    _, columns, at, inside = row_places(tokens, FEATURES, ROWS, BLOCK)
    x = read(inputs + at, inside)
    w = read(weight + columns, columns < FEATURES)
    d = read(grad_normed + at, inside) * w
    t = read(tangent + at, inside)
    scale = tl.rsqrt(_mean(x * x, FEATURES) + eps)
    unit = x * scale
    d_along = _mean(d * unit, FEATURES)
    t_along = _mean(t * unit, FEATURES)
    radial = 3 * d_along * t_along - _mean(t * d, FEATURES)
    write(grad_x + at, scale * scale * (unit * radial - t * d_along - d * t_along), inside)
    write(normed_tangent + at, w * scale * (t - unit * t_along), inside)
