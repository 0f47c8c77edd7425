"""One call of each kernel at each order, for any shape. The self-check, the build and the benchmarks all run these."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from hybridmem.kernels import fp8, reference
from hybridmem.kernels.reference import NO_TARGET, Ops, Rings, Rotation, RowTerms, Sinks, Term

Random = Callable[..., Tensor]
"""Makes a tensor of normal values of these sizes, on the device and in the type under test."""
Work = Callable[[], Sequence[Tensor]]


class Shape(NamedTuple):
    heads: int
    kv_heads: int
    dim: int
    hidden: int
    inner: int
    vocabulary: int
    window: int = 8192
    chunk: int = 1024
    block: int = 4096
    """The tokens that the prefix reads at a time."""
    sinks: int = 4
    rank: int = 64
    starts: tuple[int, ...] = (1 << 20,)
    """The position of each row of the batch."""


@dataclass(frozen=True)
class Case:
    name: str
    kernel: str
    """A field of `Ops`."""
    arguments: tuple[Any, ...]
    amount: int
    """The useful bytes or FLOPs of one call."""
    unit: Literal["GB/s", "TFLOP/s"] = "GB/s"
    use: Literal["serving", "training", "fp8"] = "serving"
    derivatives: Sequence[Sequence[Tensor]] = ()
    """The tensors to differentiate by, for each order in turn."""
    written: Sequence[Tensor] = ()
    """Arguments that the kernel changes in place."""
    exact: bool = False
    """Whether it must match the reference bit for bit."""

    def prepare(self, ops: Ops, random: Random) -> Work:
        """Run all that comes before this case's order, and return the work of that order alone."""

        def call() -> list[Tensor]:
            outputs = getattr(ops, self.kernel)(*self.arguments)
            return [outputs] if isinstance(outputs, Tensor) else [part for part in outputs if part is not None]

        def like(tensors: Sequence[Tensor]) -> list[Tensor]:
            return [random(*tensor.shape).to(tensor.dtype) for tensor in tensors]

        if not self.derivatives:
            return torch.no_grad()(lambda: [*call(), *self.written])
        outputs: Sequence[Tensor] = call()
        *inner, outer = self.derivatives
        for leaves in inner:
            upstream = _leaves(*like(outputs))
            outputs = torch.autograd.grad(outputs, leaves, upstream, create_graph=True)
            outer = [*outer, *upstream]
        return partial(torch.autograd.grad, outputs, outer, like(outputs), retain_graph=True, materialize_grads=True)


def attention(shape: Shape, random: Random) -> Iterator[Case]:
    """Give attention's cases, with a full window: a block of the prefix going forward, and a chunk going back."""
    start = _starts(shape, random)
    cached = shape.window - 1
    product = 2 * len(start) * shape.heads * shape.dim * shape.window

    query, key, value = _heads(shape, random, shape.block, cached + shape.block)
    sinks = Sinks(*_heads(shape, random, shape.block, shape.sinks))
    arguments = query, key, value, start, shape.window, sinks
    yield Case("attention forward", "window_attention", arguments, 2 * product * shape.block, "TFLOP/s")

    own = _leaves(*_heads(shape, random, shape.chunk, shape.chunk), *_heads(shape, random, shape.chunk, shape.sinks))
    cache = _leaves(*_heads(shape, random, 0, cached)[1:])
    key = torch.cat([cache[0], own[1]], dim=2)
    value = torch.cat([cache[1], own[2]], dim=2)
    arguments = own[0], key, value, start, shape.window, Sinks(*own[3:])
    backward = partial(Case, kernel="window_attention", unit="TFLOP/s")
    # The products that an algorithm with no repeated work would need: 3 for the queries, 5 with the keys, and so on.
    product *= shape.chunk
    yield backward("attention backward", arguments=(*arguments, cached), amount=3 * product, derivatives=[own])
    training = partial(backward, arguments=(*arguments, 0, cached), use="training")
    yield training("attention outer backward", amount=5 * product, derivatives=[own + cache])
    yield training("attention second order", amount=8 * product, derivatives=[own, own + cache])


def decoding(shape: Shape, random: Random) -> Iterator[Case]:
    """Give the cases of what one layer does for one token in each row."""
    rows = len(shape.starts)
    slots = shape.window + shape.sinks
    token = _heads(shape, random, 1, 1)
    device = token[0].device
    places = [(start % slots, min(start + 1, slots)) for start in shape.starts]
    for variant, rotation in {"": _rotation(shape, random, 1), ", no rotation": None}.items():
        buffers = [random(2, 2, shape.kv_heads, filled, shape.dim) for _, filled in places]
        entries = [reference.ring_entry(buffer, *place) for buffer, place in zip(buffers, places, strict=True)]
        arguments = *token, Rings(buffers, places, torch.tensor(entries, device=device)), 1, rotation
        amount = sum(buffer[1].nbytes for buffer in buffers)
        yield Case(f"attention decode{variant}", "decode_attention", arguments, amount, written=buffers)

    # Every row has an adapter. The first has a dense delta too, and the others have a chunk's factors.
    def factors(rank: int) -> Term:
        return Term.of(random(rank, shape.inner) * shape.inner**-0.5, random(shape.hidden, rank))

    fast = [Term(None, random(shape.hidden, shape.inner) / 8), *(factors(shape.chunk) for _ in range(rows - 1))]
    terms = [[factors(shape.rank), term] for term in fast]
    table = torch.tensor([reference.term_entries(row) for row in terms], device=device)
    amount = sum(part.nbytes for row in terms for term in row for part in term.parts)
    x = random(rows, 1, shape.inner)
    yield Case("each row's weights", "row_terms", (x, RowTerms(terms, table, shape.hidden)), amount)

    weight = reference.quantise(random(shape.inner, shape.hidden))
    x = random(rows, 1, shape.hidden)
    yield Case("FP8 product, decoding", "fp8_product", (x, weight), weight.values.nbytes, use="fp8")


def blocks(shape: Shape, random: Random) -> Iterator[Case]:
    """Give the cases of the rest of a layer, on a chunk."""
    rows = len(shape.starts), shape.chunk
    x = random(*rows, shape.heads, shape.dim).transpose(1, 2).requires_grad_()
    yield from _orders("rotary", "rotate", [x], _rotation(shape, random, shape.chunk), passes=(2, 2, 2))
    gate_up = _leaves(random(*rows, shape.inner), random(*rows, shape.inner))
    yield from _orders("SwiGLU", "swiglu", gate_up, (), passes=(3, 5, 8))
    stream = _leaves(random(*rows, shape.hidden), random(*rows, shape.hidden))
    settings = random(shape.hidden), 1e-5
    yield from _orders("RMSNorm", "norm", stream[:1], settings, passes=(2, 3, 5))
    yield from _orders("residual and RMSNorm", "add_norm", stream, settings, passes=(4, 4, 5))

    weight = reference.quantise(random(shape.inner, shape.hidden))
    flops = 2 * gate_up[0].numel() * shape.hidden
    yield Case("FP8 product forward", "fp8_product", (stream[0], weight), flops, "TFLOP/s", "fp8")
    yield Case("FP8 product backward", "fp8_product", (gate_up[0], fp8.transpose(weight)), flops, "TFLOP/s", "fp8")


def inner_step(shape: Shape, random: Random) -> Iterator[Case]:
    """Give the cases that make or use the inner gradient. Their backward pass is meta-training's second order."""
    rows = len(shape.starts), shape.chunk
    keys = random(*rows, shape.inner)
    errors = random(*rows, shape.hidden)
    yield Case("surprise", "surprise", (keys, errors), keys.nbytes + errors.nbytes)

    def wide(*sizes: int) -> Tensor:
        return reference.widen(random(*sizes))

    deviation = (wide(shape.inner) / 2).exp()
    # Meta-training adds a column to the directions, for its probe.
    basis = wide(shape.inner, shape.rank + 1) * shape.inner**-0.5
    leaves = _leaves(keys, deviation, basis)
    yield from _with_outer(Case("whitening: projection", "project_keys", (*leaves,), keys.nbytes), leaves, 2)
    leaves = _leaves(keys, deviation, basis[:, 1:].contiguous(), wide(*rows, shape.rank), wide(*rows))
    yield from _with_outer(Case("whitening: writing the keys", "whiten", (*leaves,), 2 * keys.nbytes), leaves, 1.5)

    hidden = (errors.flatten(0, 1) / 8).requires_grad_()
    head = random(shape.vocabulary, shape.hidden)
    targets = torch.linspace(0, len(head) - 1, len(hidden), device=head.device).long()
    targets[1] = NO_TARGET
    flops = 4 * len(hidden) * head.numel()
    yield Case("head and cross-entropy", "head_loss", (hidden, head, targets, False), flops // 2, "TFLOP/s")
    case = Case("head, cross-entropy and gradient", "head_loss", (hidden, head, targets, True), flops, "TFLOP/s")
    yield from _with_outer(case, [hidden], 1.5)

    size = len(shape.starts), shape.hidden, shape.inner
    base = random(*size[1:])
    matrices = _leaves(random(*size), wide(*size), wide(*size))
    # Any row but the first is idle.
    steps = [0.5] + [-1.0] * (len(shape.starts) - 1)
    scalars = _leaves(*(deviation.new_tensor(value) for value in (steps, 0.9, 0.01)))
    amount = 3 * matrices[0].nbytes + 4 * matrices[1].nbytes
    case = Case("fast-weight update", "fast_update", (*matrices, base, *scalars), amount)
    yield from _with_outer(case, matrices + scalars, 1.4)
    # A change of a fraction of bf16's spacing, which only the dither keeps.
    arguments = base.bfloat16(), wide(*size) / 1024
    yield Case("dithered merge", "merge", arguments, 2 * arguments[1].nbytes, exact=True)


def _orders(
    name: str, kernel: str, leaves: list[Tensor], others: Sequence[Any], passes: tuple[int, int, int]
) -> Iterator[Case]:
    """Give a kernel's three orders. Each reads and writes `passes` tensors like the first leaf."""
    for order, title in enumerate(("forward", "backward", "second order")):
        case = Case(f"{name} {title}", kernel, (*leaves, *others), passes[order] * leaves[0].nbytes)
        yield replace(case, use="training" if order == 2 else "serving", derivatives=[leaves] * order)


def _with_outer(case: Case, leaves: list[Tensor], cost: float) -> Iterator[Case]:
    """Follow a case with its backward pass, which has `cost` times its work."""
    yield case
    name = f"{case.name}, second order"
    yield replace(case, name=name, amount=round(cost * case.amount), use="training", derivatives=[leaves])


def _leaves(*tensors: Tensor) -> list[Tensor]:
    return [tensor.detach().requires_grad_() for tensor in tensors]


def _starts(shape: Shape, random: Random) -> Tensor:
    return torch.tensor(shape.starts, device=random(0).device)


def _heads(shape: Shape, random: Random, queries: int, keys: int) -> list[Tensor]:
    sizes = (shape.heads, queries), (shape.kv_heads, keys), (shape.kv_heads, keys)
    return [random(len(shape.starts), *size, shape.dim) for size in sizes]


def _rotation(shape: Shape, random: Random, tokens: int) -> Rotation:
    cos, sin = random(2, len(shape.starts), 1, tokens, shape.dim // 2)
    return torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)
