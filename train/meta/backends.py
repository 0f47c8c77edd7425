"""The kernels that meta-training runs on: Triton's, or else plain PyTorch. No others have a second-order gradient.

In plain PyTorch a second-order graph holds each layer's attention scores three times over, which is most of a large
model's chunk. There the largest kernels keep only their inputs, and every order of gradient computes them again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from hybridmem.errors import InputError
from hybridmem.kernels import ops
from hybridmem.model.llama import Model

# In one layer, for one chunk of each row.
_MOST_SCORES = 1 << 25
_LARGEST = ("window_attention", "head_loss", "fast_update")

Function = Callable[..., Sequence[Tensor]]


def for_training(model: Model) -> Model:
    """Give the model kernels that can be differentiated twice. On a GPU, check Triton's against the reference."""
    config = model.config
    if config.dtype == "fp8" or model.quantised:
        raise InputError(f"{config.dtype} is for inference. Train in bf16 or fp32, and use the result in any type.")
    if model.ops.name == "triton":
        if model.device.type == "cuda":
            ops.verify(model.ops, model.device, model.dtype, model.architecture.head_dim, training=True)
        return model
    plain = model.ops if model.ops.name in ops.SECOND_ORDER else ops.select("sdpa", model.device, model.dtype)
    if config.train.batch * model.architecture.heads * config.chunk * config.window > _MOST_SCORES:
        kernels: dict[str, Any] = {name: partial(_recomputed, getattr(plain, name)) for name in _LARGEST}
        plain = replace(plain, **kernels)
    return replace(model, ops=plain)


def _recomputed(kernel: Callable[..., Any], *arguments: Any) -> Any:
    """Call `kernel` through `_Recomputed`, which takes and returns only flat lists of tensors."""
    leaves, structure = tree_flatten(arguments)
    constants = _without_tensors(leaves)
    output_layout: list[Any] = []

    def function(*tensors: Tensor) -> list[Tensor]:
        outputs, output_structure = tree_flatten(kernel(*tree_unflatten(_with_tensors(constants, tensors), structure)))
        output_layout[:] = [_without_tensors(outputs), output_structure]
        return [leaf for leaf in outputs if isinstance(leaf, Tensor)]

    outputs = _Recomputed.apply(function, *(leaf for leaf in leaves if isinstance(leaf, Tensor)))
    return tree_unflatten(_with_tensors(output_layout[0], outputs), output_layout[1])


def _without_tensors(leaves: Sequence[Any]) -> list[Any]:
    """Put `...` in the place of each tensor, so that none is kept alive."""
    return [... if isinstance(leaf, Tensor) else leaf for leaf in leaves]


def _with_tensors(leaves: Sequence[Any], tensors: Sequence[Tensor]) -> list[Any]:
    remaining = iter(tensors)
    return [next(remaining) if leaf is ... else leaf for leaf in leaves]


class _Recomputed(torch.autograd.Function):
    """Its backward pass is one of these too, so it has gradients of any order."""

    @staticmethod
    def forward(ctx: Any, function: Function, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.function = function
        ctx.save_for_backward(*tensors)
        return tuple(function(*tensors))

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        backward = partial(_gradients, ctx.function, needed)
        gradients = iter(_Recomputed.apply(backward, *ctx.saved_tensors, *grad_outputs))
        return None, *(next(gradients) if need else None for need in needed)


def _gradients(function: Function, needed: Sequence[bool], *tensors: Tensor) -> Sequence[Tensor]:
    """Differentiate `function`. `tensors` are its inputs, and then the gradients of its outputs."""
    inputs = tensors[: len(needed)]
    # With gradients on, a higher order is differentiating this call, and has made the inputs its leaves.
    higher_order = torch.is_grad_enabled()
    if not higher_order:
        inputs = tuple(tensor.detach().requires_grad_(need) for tensor, need in zip(inputs, needed, strict=True))
    wanted = [tensor for tensor, need in zip(inputs, needed, strict=True) if need]
    with torch.enable_grad():
        pairs = [pair for pair in zip(function(*inputs), tensors[len(needed) :], strict=True) if pair[0].requires_grad]
    outputs, grad_outputs = zip(*pairs, strict=True)
    return torch.autograd.grad(outputs, wanted, grad_outputs, create_graph=higher_order, materialize_grads=True)
