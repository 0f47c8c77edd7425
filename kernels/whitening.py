"""Triton whitening of the keys, with the gradients by which meta-training learns its statistics.

It acts inside the inner step, so its own backward pass is meta-training's second order. All of it is made of four
passes over the keys, [tokens, features], which are widened only in registers. z is `keys / deviation`. A sum that
programs share is finished in PyTorch, since atomic additions would come in any order, and change a digest.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from hybridmem.kernels.launching import launch
from hybridmem.kernels.tiles import INTERPRETED, cdiv, read, refuse_gradient, write

_TOKENS = 64
_FEATURES = 256 if INTERPRETED else 32
_COLUMNS = 32
# A chunk has too few tokens to fill a GPU, so the features are shared out too.
_SPAN = 1024


def project_keys(keys: Tensor, deviation: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
    along, mean_square = _Project.apply(keys.flatten(0, -2).contiguous(), deviation.contiguous(), basis.contiguous())
    return along.unflatten(0, keys.shape[:-1]), mean_square.view(keys.shape[:-1])


def whiten(keys: Tensor, deviation: Tensor, directions: Tensor, along: Tensor, strength: Tensor) -> Tensor:
    inputs = keys.flatten(0, -2), deviation, directions, along.flatten(0, -2), strength.flatten()
    return _Whiten.apply(*(tensor.contiguous() for tensor in inputs)).view(keys.shape)


class _Project(torch.autograd.Function):
    """`along = z basis` and `mean_square = mean(z^2)`"""

    @staticmethod
    def forward(ctx: Any, keys: Tensor, deviation: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(keys, deviation, basis)
        return _project(keys, deviation, basis)

    @staticmethod
    def backward(ctx: Any, grad_along: Tensor, grad_mean_square: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        refuse_gradient()
        keys, deviation, basis = ctx.saved_tensors
        grad_along = grad_along.contiguous()
        # z gets `stretch z + grad_along basis^T`.
        stretch = (grad_mean_square * (2 / len(deviation))).contiguous()
        grad_keys = _move(keys, deviation, basis, grad_along, stretch=stretch)
        grad_basis = _correlate(keys, deviation, grad_along)
        _, squares = _overlap(keys, keys, deviation, stretch)
        return grad_keys, -(squares + (basis * grad_basis).sum(1)) / deviation, grad_basis


class _Whiten(torch.autograd.Function):
    """`(z + along directions^T) / deviation * strength`"""

    @staticmethod
    def forward(
        ctx: Any, keys: Tensor, deviation: Tensor, directions: Tensor, along: Tensor, strength: Tensor
    ) -> Tensor:
        ctx.save_for_backward(keys, deviation, directions, along, strength)
        return _move(keys, deviation, directions, along, strength=strength)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, ...]:
        refuse_gradient()
        keys, deviation, directions, along, strength = ctx.saved_tensors
        grad_output = grad_output.contiguous()
        grad_keys = _move(grad_output, deviation, directions[:, :0], along[:, :0], strength=strength)
        grad_directions = _correlate(grad_output, deviation, along * strength[:, None])
        projected, _ = _project(grad_output, deviation, directions)
        by_token, by_feature = _overlap(grad_output, keys, deviation, strength)
        # The deviation divides a key twice, and its move once.
        grad_deviation = -(2 * by_feature + (directions * grad_directions).sum(1)) / deviation
        grad_strength = by_token + (projected * along).sum(1)
        return grad_keys, grad_deviation, grad_directions, projected * strength[:, None], grad_strength


def _project(keys: Tensor, deviation: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
    """Compute `z @ basis`, and the mean of each token's `z * z`."""
    tokens, features = keys.shape
    rank = basis.shape[1]
    span = min(_SPAN, cdiv(features, _FEATURES) * _FEATURES)
    grid = cdiv(tokens, _TOKENS), max(cdiv(rank, _COLUMNS), 1), cdiv(features, span)
    along = basis.new_empty(grid[2], tokens, rank)
    squares = basis.new_empty(grid[2], tokens)
    sizes = tokens, features, rank, span, _TOKENS, _FEATURES, _COLUMNS
    launch(project_kernel, grid, keys, deviation, basis, along, squares, *sizes, flops=2 * keys.numel() * rank)
    return along.sum(0), squares.sum(0)


def _move(
    keys: Tensor,
    deviation: Tensor,
    directions: Tensor,
    along: Tensor,
    stretch: Tensor | None = None,
    strength: Tensor | None = None,
) -> Tensor:
    """Compute `(stretch * z + along @ directions.T) / deviation * strength`. The two factors are one for each token."""
    tokens, features = keys.shape
    rank = directions.shape[1]
    output = torch.empty_like(keys)
    grid = cdiv(tokens, _TOKENS), cdiv(features, 2 * _FEATURES)
    tensors = keys, deviation, directions, along, stretch, strength, output
    sizes = tokens, features, rank, _TOKENS, 2 * _FEATURES, _COLUMNS
    launch(move_kernel, grid, *tensors, *sizes, flops=2 * keys.numel() * rank)
    return output


def _correlate(keys: Tensor, deviation: Tensor, along: Tensor) -> Tensor:
    """Compute `z.T @ along`."""
    tokens, features = keys.shape
    rank = along.shape[1]
    output = along.new_empty(features, rank)
    grid = cdiv(features, 2 * _FEATURES), cdiv(rank, _COLUMNS)
    sizes = tokens, features, rank, _TOKENS // 2, 2 * _FEATURES, _COLUMNS
    launch(correlate_kernel, grid, keys, deviation, along, output, *sizes, flops=2 * keys.numel() * rank)
    return output


def _overlap(keys: Tensor, others: Tensor, deviation: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Sum `z * others / deviation` for each token, and, with the tokens' `weights`, for each feature."""
    tokens, features = keys.shape
    grid = cdiv(tokens, _TOKENS), cdiv(features, 2 * _FEATURES)
    by_token = weights.new_empty(grid[1], tokens)
    by_feature = weights.new_empty(grid[0], features)
    tensors = keys, others, deviation, weights, by_token, by_feature
    launch(overlap_kernel, grid, *tensors, tokens, features, _TOKENS, 2 * _FEATURES)
    return by_token.sum(0), by_feature.sum(0)


@triton.jit
def _places(rows: tl.tensor, columns: tl.tensor, height: tl.tensor, WIDTH: tl.constexpr) -> tuple:
    inside = (rows[:, None] < height) & (columns[None, :] < WIDTH)
    return rows[:, None].to(tl.int64) * WIDTH + columns[None, :], inside


@triton.jit
def _tile(matrix: tl.tensor, rows: tl.tensor, columns: tl.tensor, height: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    at, inside = _places(rows, columns, height, WIDTH)
    return read(matrix + at, inside)


@triton.jit
def _inverse(deviation: tl.tensor, feature: tl.tensor, FEATURES: tl.constexpr) -> tl.tensor:
    return 1 / tl.load(deviation + feature, mask=feature < FEATURES, other=1.0)


@triton.jit
def _dot(left: tl.tensor, right: tl.tensor, acc: tl.tensor) -> tl.tensor:
    """Whitening cancels the keys' largest components, which would leave plain TF32's error standing."""
    return tl.dot(left, right, acc, input_precision="tf32x3")


@triton.jit(do_not_specialize=["tokens"])
def project_kernel(
    keys: tl.tensor, deviation: tl.tensor, basis: tl.tensor,
    along: tl.tensor, squares: tl.tensor,
    tokens: tl.int32, FEATURES: tl.constexpr, RANK: tl.constexpr, SPAN: tl.constexpr,
    BLOCK_T: tl.constexpr, BLOCK_F: tl.constexpr, BLOCK_R: tl.constexpr,
) -> None:  # fmt: skip
    token = tl.program_id(0) * BLOCK_T + tl.arange(0, BLOCK_T)
    column = tl.program_id(1) * BLOCK_R + tl.arange(0, BLOCK_R)
    acc = tl.zeros([BLOCK_T, BLOCK_R], tl.float32)
    total = tl.zeros([BLOCK_T], tl.float32)
    for first in range(0, SPAN, BLOCK_F):
        feature = tl.program_id(2) * SPAN + first + tl.arange(0, BLOCK_F)
        z = _tile(keys, token, feature, tokens, FEATURES) * _inverse(deviation, feature, FEATURES)[None, :]
        total += tl.sum(z * z, 1)
        acc = _dot(z, _tile(basis, feature, column, FEATURES, RANK), acc)
    share = tl.program_id(2).to(tl.int64) * tokens
    at, inside = _places(token, column, tokens, RANK)
    write(along + share * RANK + at, acc, inside)
    write(squares + share + token, total / FEATURES, token < tl.where(tl.program_id(1) == 0, tokens, 0))


@triton.jit(do_not_specialize=["tokens"])
def move_kernel(
    keys: tl.tensor, deviation: tl.tensor, directions: tl.tensor, along: tl.tensor,
    stretch: tl.tensor, strength: tl.tensor,
    output: tl.tensor,
    tokens: tl.int32, FEATURES: tl.constexpr, RANK: tl.constexpr,
    BLOCK_T: tl.constexpr, BLOCK_F: tl.constexpr, BLOCK_R: tl.constexpr,
) -> None:  # fmt: skip
    token = tl.program_id(0) * BLOCK_T + tl.arange(0, BLOCK_T)
    feature = tl.program_id(1) * BLOCK_F + tl.arange(0, BLOCK_F)
    inverse = _inverse(deviation, feature, FEATURES)[None, :]
    at, inside = _places(token, feature, tokens, FEATURES)
    z = read(keys + at, inside) * inverse
    if stretch is not None:
        z *= read(stretch + token, token < tokens)[:, None]
    for first in range(0, RANK, BLOCK_R):
        column = first + tl.arange(0, BLOCK_R)
        z = _dot(_tile(along, token, column, tokens, RANK), _tile(directions, feature, column, FEATURES, RANK).T, z)
    if strength is not None:
        z *= read(strength + token, token < tokens)[:, None]
    write(output + at, z * inverse, inside)


@triton.jit(do_not_specialize=["tokens"])
def correlate_kernel(
    keys: tl.tensor, deviation: tl.tensor, along: tl.tensor,
    output: tl.tensor,
    tokens: tl.int32, FEATURES: tl.constexpr, RANK: tl.constexpr,
    BLOCK_T: tl.constexpr, BLOCK_F: tl.constexpr, BLOCK_R: tl.constexpr,
) -> None:  # fmt: skip
    feature = tl.program_id(0) * BLOCK_F + tl.arange(0, BLOCK_F)
    column = tl.program_id(1) * BLOCK_R + tl.arange(0, BLOCK_R)
    acc = tl.zeros([BLOCK_F, BLOCK_R], tl.float32)
    for first in range(0, tokens, BLOCK_T):
        token = first + tl.arange(0, BLOCK_T)
        acc = _dot(_tile(keys, token, feature, tokens, FEATURES).T, _tile(along, token, column, tokens, RANK), acc)
    at, inside = _places(feature, column, FEATURES, RANK)
    write(output + at, acc * _inverse(deviation, feature, FEATURES)[:, None], inside)


@triton.jit(do_not_specialize=["tokens"])
def overlap_kernel(
    keys: tl.tensor, others: tl.tensor, deviation: tl.tensor, weights: tl.tensor,
    by_token: tl.tensor, by_feature: tl.tensor,
    tokens: tl.int32, FEATURES: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_F: tl.constexpr,
) -> None:  # fmt: skip
    token = tl.program_id(0) * BLOCK_T + tl.arange(0, BLOCK_T)
    feature = tl.program_id(1) * BLOCK_F + tl.arange(0, BLOCK_F)
    inverse = _inverse(deviation, feature, FEATURES)[None, :]
    at, inside = _places(token, feature, tokens, FEATURES)
    products = read(keys + at, inside) * inverse * read(others + at, inside) * inverse
    weighted = products * read(weights + token, token < tokens)[:, None]
    write(by_token + tl.program_id(1) * tokens + token, tl.sum(products, 1), token < tokens)
    write(by_feature + tl.program_id(0) * FEATURES + feature, tl.sum(weighted, 0), feature < FEATURES)
