"""Puts rounded copies of frozen matrices in their place."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem.kernels.reference import NO_TARGET, Ops

Product = Callable[[Tensor], Tensor]
"""From [..., in] to [..., out]."""

# With 128K logits for each, this many tokens take 64 MB.
_HEAD_TOKENS = 128


def straight_through(product: Product, make_transposed: Callable[[], Product]) -> Product:
    """Give a rounded product the gradient of an exact one. Its transpose is made when a gradient first needs it."""
    transposed = cache(make_transposed)

    def backward(grad_output: Tensor) -> Tensor:
        return transposed()(grad_output)

    return lambda x: _StraightThrough.apply(x, product, backward) if x.requires_grad else product(x)


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, product: Product, transposed: Product) -> Tensor:
        ctx.product = product
        ctx.transposed = transposed
        return product(x)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None]:
        return _StraightThrough.apply(grad_output, ctx.transposed, ctx.product), None, None


def substitute(ops: Ops, copies: Iterable[tuple[Tensor, Product]]) -> Ops:
    """Return kernels that use each product wherever they are given the weight beside it."""
    # Holding a weight keeps its address from being used again.
    known = {_identity(weight): (product, weight) for weight, product in copies}

    def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        copy = known.get(_identity(weight))
        if copy is None:
            # Rows picked from a quantised model's head are still in the checkpoint's type.
            return ops.linear(x, weight.to(x.dtype), bias)
        y = copy[0](x)
        return y if bias is None else y + bias

    def head_loss(hidden: Tensor, head: Tensor, targets: Tensor, gradient: bool) -> tuple[Tensor, Tensor | None]:
        copy = known.get(_identity(head))
        if copy is None:
            return ops.head_loss(hidden, head, targets, gradient)
        return _head_loss(hidden, copy[0], targets, gradient)

    return replace(ops, linear=linear, head_loss=head_loss)


def _identity(weight: Tensor) -> tuple[int, torch.Size]:
    return weight.data_ptr(), weight.shape[-2:]


def _head_loss(hidden: Tensor, head: Product, targets: Tensor, gradient: bool) -> tuple[Tensor, Tensor | None]:
    tracked = torch.is_grad_enabled() and hidden.requires_grad
    losses = []
    errors = []
    for block, wanted in zip(hidden.split(_HEAD_TOKENS), targets.split(_HEAD_TOKENS), strict=True):
        with torch.set_grad_enabled(tracked or gradient):
            inputs = block if tracked else block.detach().requires_grad_(gradient)
            loss = F.cross_entropy(head(inputs), wanted, ignore_index=NO_TARGET, reduction="none")
            if gradient:
                errors.append(torch.autograd.grad(loss.sum(), inputs, create_graph=tracked)[0])
        losses.append(loss if tracked else loss.detach())
    return torch.cat(losses), torch.cat(errors) if gradient else None
