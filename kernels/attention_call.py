"""The operands of one call to window attention, and how a tiled kernel is launched on them."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from hybridmem.kernels import launching, tiles, tilings
from hybridmem.kernels.reference import Sinks


@dataclass(frozen=True)
class Call:
    """See `reference.window_attention`."""

    query: Tensor
    key: Tensor
    value: Tensor
    sinks: Sinks | None
    start: Tensor
    window: int

    @property
    def queries(self) -> int:
        return self.query.shape[2]

    @property
    def keys(self) -> int:
        return self.key.shape[2]

    @property
    def sink_count(self) -> int:
        return self.sinks.key.shape[2] if self.sinks else 0

    @property
    def sinks_or_stand_ins(self) -> Sinks:
        """A kernel takes these even if there are no sinks, and then never reads them."""
        return self.sinks if self.sinks and self.sink_count else Sinks(self.query, self.key, self.value)

    def product_flops(self, first_key: int = 0) -> int:
        """Count the FLOPs of one product like Q K^T, over what the queries see of the keys from `first_key` on."""

        def pairs(count: int) -> int:
            filling = min(max(count, 0), self.window)
            return filling * (filling + 1) // 2 + max(count - self.window, 0) * self.window

        batch, heads, _, dim = self.query.shape
        keys = self.keys - first_key
        return 2 * batch * heads * dim * (pairs(keys) - pairs(keys - self.queries))

    def launch(
        self,
        kernel: Any,
        like: str,
        tiled: list[Tensor],
        *arguments: Any,
        flops: int,
        keys: int | None = None,
        name: str = "",
        **constants: Any,
    ) -> None:
        """Run a program for each tile of queries or, given a number of `keys`, for each tile of those.

        The kernel takes two descriptors for each of `tiled`, one for each part of a head, and then `arguments`.
        A tensor's letter in `like` says whether its tiles are as tall as Q's or as K's. A `name` gives a variant of
        the kernel a tiling of its own.
        """
        batch, heads, _, dim = self.query.shape
        kv_heads = self.key.shape[1]
        name = name or launching.kernel_name(kernel)
        tiling = tilings.choose(name, tiles.padded(dim), self.query)
        width, tail = tiles.split(dim)
        descriptors = []
        for letter, tensor in zip(like, tiled, strict=True):
            height = tiling.queries if letter == "Q" else tiling.keys
            descriptors.append(_describe(tensor, height, width))
            descriptors.append(_describe(tensor, height, tail) if tail else None)
        if keys is None:
            grid = tiles.cdiv(self.queries, tiling.queries), batch * heads
        else:
            grid = tiles.cdiv(keys, tiling.keys), batch * kv_heads
        launching.launch(
            kernel,
            grid,
            *descriptors,
            *arguments,
            flops=flops,
            name=name,
            HEADS=heads,
            GROUP=heads // kv_heads,
            WIDTH=width,
            TAIL=tail,
            SCALE=dim**-0.5,
            BLOCK_Q=tiling.queries,
            BLOCK_K=tiling.keys,
            num_warps=tiling.warps,
            num_stages=tiling.stages,
            **constants,
        )


def describable(tensor: Tensor) -> Tensor:
    """Return `tensor` if a descriptor can address it, as it can a run of tokens in a longer buffer, or else a copy."""
    _, heads, tokens, dim = tensor.shape
    head_stride = tensor.stride(1)
    in_buffer = tensor.stride() == (heads * head_stride, head_stride, dim, 1) and head_stride % dim == 0
    return tensor if in_buffer and head_stride >= tokens * dim else tensor.contiguous()


def layout_of(tensor: Tensor) -> tuple[list[int], list[int]]:
    """Give the shape and strides of a `describable` tensor as [heads of all rows, tokens, dim]."""
    batch, heads, tokens, dim = tensor.shape
    # A contiguous tensor with one head may give any stride for it.
    head_stride = tokens * dim if tensor.is_contiguous() else tensor.stride(1)
    return [batch * heads, tokens, dim], [head_stride, dim, 1]


def _describe(tensor: Tensor, height: int, width: int) -> TensorDescriptor:
    return TensorDescriptor(tensor, *layout_of(tensor), [1, height, width])
