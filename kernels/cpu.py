"""Matrix products and single tokens on a CPU, where PyTorch's default is often not the fastest that it has."""

import math
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem.kernels import reference

_FEW_ROWS = 64
_FEW_OUTPUTS = 128
# From this many rows, widening a bf16 weight costs less than emulating its products.
_WORTH_WIDENING = 12
# Under this many multiplications, a call to oneDNN costs more than it saves.
_LEAST_WORK = 1 << 21

_ZERO = torch.zeros((), device="cpu")

_WIDE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_INTEL = hasattr(torch.cpu, "get_capabilities") and "Intel" in torch.cpu.get_capabilities().get("cpu_name", "")
# MKL leaves AVX-512 unused on AMD's processors, and oneDNN does not. On Intel's, MKL is mostly the faster.
_ONEDNN = _WIDE and not _INTEL and hasattr(torch.ops.mkldnn, "_linear_pointwise")
HAS_BF16 = _WIDE and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors
        grad_weight = None if x is None else grad_output.reshape(-1, len(weight)).T @ x.reshape(-1, x.shape[-1])
        return linear(grad_output, weight.T) if ctx.needs_input_grad[0] else None, grad_weight


def _one_token(x: Tensor, tokens: int) -> bool:
    """Tell whether this is one token on a CPU, where an operation costs only its call, and fewer calls are faster."""
    return tokens == 1 and x.is_cpu and x.dtype == torch.float32 and not torch.is_grad_enabled()


def add_norm(x: Tensor, branch: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    if not _one_token(x, x.numel() // x.shape[-1]):
        return reference.add_norm(x, branch, weight, eps)
    x = x + branch
    scale = (torch.linalg.vector_norm(x).item() ** 2 / x.shape[-1] + eps) ** -0.5
    return x, torch.addcmul(_ZERO, x, weight, value=scale)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    if not _one_token(x, x.shape[0] * x.shape[2]):
        return reference.rotate(x, cos, sin)
    return x.reshape(-1, x.shape[3]).mm(_rotation(cos, sin)).view(x.shape)


@lru_cache(maxsize=4)
def _rotation(cos: Tensor, sin: Tensor) -> Tensor:
    """Make one position's rotation a matrix. Tensors hash by identity, and every layer of a step passes the same."""
    return reference.rotate(torch.eye(cos.shape[-1]), cos, sin)[0, 0]


def emulated(x: Tensor) -> bool:
    """Tell whether this is bf16 on a CPU that has no units for it."""
    return x.dtype == torch.bfloat16 and x.is_cpu and not HAS_BF16


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = x.numel() // x.shape[-1]
    if not x.is_cpu or len(weight) < _FEW_OUTPUTS or torch.is_autocast_enabled("cpu"):
        return F.linear(x, weight, bias)
    if emulated(x) and rows >= _WORTH_WIDENING:
        return linear(x.float(), weight.float(), bias).to(x.dtype)
    if bias is not None and x.dtype.itemsize < 4:
        return F.linear(x, weight, bias)
    if emulated(x) and rows == 1:
        return torch.mv(weight, x.flatten()).view(*x.shape[:-1], -1)
    product = _product(x, weight, rows)
    return product if bias is None else product + bias


def _product(x: Tensor, weight: Tensor, rows: int) -> Tensor:
    # oneDNN has a slow path for any weight that is neither dense by rows nor by columns.
    dense = weight.is_contiguous() or weight.T.is_contiguous()
    if _ONEDNN and dense and x.dtype == torch.float32 and rows > 3 and rows * weight.numel() >= _LEAST_WORK:
        return _Product.apply(x, weight)
    if not 0 < rows <= _FEW_ROWS or x.requires_grad or not weight.is_contiguous():
        return F.linear(x, weight)
    # For a few rows, BLAS copies the whole weight or uses one thread. Slices on the left avoid both.
    slices = math.gcd(len(weight), torch.get_num_threads())
    product = weight.view(slices, -1, x.shape[-1]).bmm(x.reshape(1, rows, -1).mT.expand(slices, -1, -1))
    return product.view(-1, rows).T.contiguous().view(*x.shape[:-1], -1)
