"""The dry run: a run's memory and time, from its shapes alone.

One chunk of the real objective runs on tensors that have no values, while its allocations, FLOPs and memory traffic are
counted, those of the Triton kernels included. What waits between chunks, and what the optimiser holds, is then added.
"""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from hybridmem.config import Config
from hybridmem.kernels import launching, ops
from hybridmem.model import calibration, loading
from hybridmem.model.llama import Model
from hybridmem.train.meta import backends, objective, parameters, remat
from hybridmem.train.meta.data import sequence_length
from hybridmem.train.meta.remat import Tensors

# Assumed, not measured: a share of an H100's dense bf16 peak, three quarters of its HBM's bytes a second, and what
# CUDA, NCCL and fragmentation take.
_H100_FLOPS = 989e12
_UTILISATION = 0.3
_HBM_RATE = 2.5e12
_RUNTIME_BYTES = 4e9
_FRAGMENTATION = 0.1
H100_BYTES = 80e9


class Allocations(TorchDispatchMode):
    """Counts the bytes of the tensors that are made under it and still alive, and the bytes read and written."""

    def __init__(self) -> None:
        super().__init__()
        self.live = 0
        self.peak = 0
        self.moved = 0
        self._seen: weakref.WeakSet[Any] = weakref.WeakSet()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        self._seen.update(tensor.untyped_storage() for tensor in inputs)
        result = func(*args, **(kwargs or {}))
        outputs = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        fresh = {tensor.untyped_storage() for tensor in outputs if tensor.untyped_storage() not in self._seen}
        # A view moves nothing, nor does `empty`. An expanded tensor is read once.
        if (fresh or func._schema.is_mutable) and "empty" not in func.__name__:
            self.moved += sum(min(tensor.nbytes, tensor.untyped_storage().nbytes()) for tensor in inputs + outputs)
        for storage in fresh:
            self._seen.add(storage)
            self.live += storage.nbytes()
            weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self.live)
        return result

    def _free(self, size: int) -> None:
        self.live -= size


@dataclass
class _Cost:
    flops: float = 0
    moved: float = 0
    """Bytes read and written in the GPU's memory."""
    peak: int = 0
    retained: int = 0
    """Bytes that were made and are still alive."""

    def seconds(self) -> float:
        return max(self.flops / (_H100_FLOPS * _UTILISATION), self.moved / _HBM_RATE)


@contextmanager
def _counting() -> Iterator[_Cost]:
    """Yield a cost that is filled in when the block ends."""
    cost = _Cost()
    with launching.counted() as kernels, Allocations() as memory, FlopCounterMode(display=False) as products:
        yield cost
    cost.flops = products.get_total_flops() + kernels.flops
    cost.moved = memory.moved + kernels.bytes
    cost.peak = memory.peak
    cost.retained = memory.live


def estimate(config: Config, steps: int, ranks: int, dtype: torch.dtype, backend: str) -> dict[str, Any]:
    """Compute the memory on each GPU, and the GPU-hours, of `steps` steps on `ranks` H100s."""
    settings = config.train
    model = loading.without_values(config, ops.select(backend, torch.device("meta"), dtype), dtype)
    model = backends.for_training(calibration.with_stand_in_statistics(model))
    length = sequence_length(config)
    chunks = length // config.chunk
    tensors = parameters.untrained(model)
    inputs = torch.empty(1, length, model.weights["model.norm.weight"].numel(), dtype=dtype, device="meta")
    session = objective.Session(inputs.new_empty(1, length + 1, dtype=torch.long), inputs)
    forward, backward, carry_bytes = _trace_chunk(model, tensors, session)

    # Each pass, and how often a batch takes it.
    passes = [(_prefix_cost(model), chunks), (backward, chunks)]
    carries = 0
    if settings.rematerialise:
        kept = len(remat.checkpointed_steps(chunks, settings.rematerialise))
        passes.append((forward, 2 * chunks - kept))
        # The first is empty, and the one in use counts towards its chunk.
        carries = kept - 2
    memory = {
        "base": weight_bytes(model),
        "parameters": _parameter_bytes(config, tensors, ranks),
        "prefix_outputs": inputs.nbytes * (settings.batch + math.ceil(settings.validation / ranks)),
        "carries": carries * carry_bytes,
        "one_chunk": backward.peak + (0 if settings.rematerialise else (chunks - 1) * backward.retained),
    }
    tensor_bytes = sum(memory.values())
    total_bytes = round(tensor_bytes * (1 + _FRAGMENTATION) + _RUNTIME_BYTES)
    batches = steps * ranks * settings.accumulation
    return {
        "computed": True,
        "backend": model.ops.name,
        "sequence_tokens": length,
        "trained_parameters": sum(tensor.numel() for tensor in tensors.values()),
        "tokens": batches * settings.batch * length,
        "flops_per_token": sum(cost.flops * count for cost, count in passes) / (settings.batch * length),
        "gpu_hours": batches * sum(cost.seconds() * count for cost, count in passes) / 3600,
        "assumed_utilisation": _UTILISATION,
        "assumed_bytes_per_s": _HBM_RATE,
        "bytes_moved_per_sequence": round(sum(cost.moved * count for cost, count in passes) / settings.batch),
        "bytes": memory,
        "tensor_bytes": tensor_bytes,
        "bytes_per_gpu": total_bytes,
        "fits_h100": total_bytes <= H100_BYTES,
    }


@torch.no_grad()
def _trace_chunk(model: Model, tensors: Tensors, session: objective.Session) -> tuple[_Cost, _Cost, int]:
    """Count a chunk whose window is full: without a graph, then with one and back. Also size a waiting carry."""
    config = model.config
    chunks = objective.split_into_chunks([session], config.chunk)
    rows = [chunks] * config.train.batch
    step = partial(objective.read_chunk, model, rows)
    index = math.ceil(config.window / config.chunk) + 1
    with launching.counted():
        carry, loss = step(tensors, {}, 0)
    # Reading on until the caches are full would take ten times as long.
    for name, tensor in carry.items():
        if name.endswith((".key", ".value")):
            carry[name] = tensor.new_empty(*tensor.shape[:2], config.window - 1 + config.chunk, tensor.shape[3])
    with _counting() as waiting:
        remat.Checkpoint(carry, model.dtype)
    with _counting() as forward:
        step(tensors, carry, index)
    forward.moved += waiting.moved

    leaves = {name: tensor.detach().requires_grad_(name != "rarity") for name, tensor in tensors.items()}
    for leaf in leaves.values():
        leaf.grad = leaf.new_empty(leaf.shape)

    def count_backward(step: remat.Step) -> _Cost:
        with _counting() as cost:
            restored = {name: torch.empty_like(tensor) for name, tensor in carry.items()}
            grad_carry = {name: torch.empty_like(tensor) for name, tensor in carry.items()}
            remat.backward_step(step, leaves, restored, index, loss, grad_carry)
        cost.moved += waiting.moved
        return cost

    backward = count_backward(step)
    if config.train.boundaries and config.train.inner:
        # A sleep takes little time, but its chunk may need the most memory.
        sleeping = [chunk._replace(sleeps=True) for chunk in chunks]
        cost = count_backward(partial(objective.read_chunk, model, [sleeping, *rows[1:]]))
        backward.peak = max(backward.peak, cost.peak)
    if not config.train.rematerialise:
        with torch.enable_grad(), _counting() as graph:
            alive = step(leaves, {name: tensor.requires_grad_() for name, tensor in carry.items()}, index)
        backward.retained = graph.retained
        del alive
    return forward, backward, waiting.peak


def weight_bytes(model: Model) -> int:
    """Add up the base's weights, and count tied ones once."""
    return sum({id(tensor): tensor.nbytes for tensor in model.weights.values()}.values())


def _prefix_cost(model: Model) -> _Cost:
    """Compute the FLOPs of one chunk of each row in the frozen layers, which are far from bound by memory."""
    config = model.config
    layers = tuple(f"model.layers.{layer}." for layer in model.prefix)
    weights = sum(tensor.numel() for name, tensor in model.weights.items() if name.startswith(layers))
    attention = len(layers) * model.architecture.heads * model.architecture.head_dim * config.window
    return _Cost(flops=config.train.batch * config.chunk * (2 * weights + 4 * attention))


def _parameter_bytes(config: Config, tensors: Tensors, ranks: int) -> int:
    """Add up what a rank holds for the trained parameters. ZeRO 1 shares out Adam's state, and 2 the gradients too."""
    settings = config.train
    zero = settings.zero if ranks > 1 else 0
    offset = 2 if settings.bf16 else 4
    gradient = offset / ranks if zero == 2 else offset
    # The running sum of the gradient. A LoRA also has an origin and its sum with the offset; whole matrices start at 0.
    value = 3 * 4 if settings.rank else offset
    # Two moments and, under DeepSpeed, a master copy.
    optimiser = (12 if settings.bf16 or ranks > 1 else 8) / (ranks if zero else 1)
    return round(sum(tensor.numel() for tensor in tensors.values()) * (offset + gradient + value + optimiser))
