"""A layer's keys and values. Rows are aligned at their newest token, so short rows are padded on the left."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

_SPARE_BLOCKS = 8
_ROOM: WeakKeyDictionary[torch.UntypedStorage, dict[tuple[int, ...], int]] = WeakKeyDictionary()
"""For each buffer: where its tokens end, and how many more it has room for."""


class Cache(NamedTuple):
    """Each is [batch, kv_heads, tokens, dim]. Keys are stored rotated."""

    key: Tensor
    value: Tensor
    sink_key: Tensor
    sink_value: Tensor


def send(values: Sequence[object] | Tensor, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued there, as a plain copy would."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def take(tensor: Tensor, firsts: Sequence[int], length: int, dim: int) -> Tensor:
    """Take `length` entries along `dim`, from each row's own first index. Indices out of range give filler."""
    size = tensor.shape[dim]
    if min(firsts) == max(firsts) and 0 <= firsts[0] <= size - length:
        return tensor.narrow(dim, firsts[0], length)
    index = send((torch.tensor(firsts)[:, None] + torch.arange(length)).clamp(0, size - 1), tensor.device)
    rows = torch.arange(len(firsts), device=tensor.device)[:, None]
    return tensor.movedim(dim, 1)[rows, index].movedim(1, dim)


def extend(cache: Cache | None, key: Tensor, value: Tensor, starts: Sequence[int], sinks: int) -> Cache:
    """Append a block, padding included, and note any of its tokens that are sinks."""
    if cache is None:
        blank = key.new_zeros(*key.shape[:2], sinks, key.shape[3])
        cache = Cache(key[:, :, :0], value[:, :, :0], blank, blank)
    sink_key = cache.sink_key
    sink_value = cache.sink_value
    if min(starts) < sinks:
        fresh = send(torch.arange(sinks) >= torch.tensor(starts)[:, None], key.device)[:, None, :, None]
        firsts = [-start for start in starts]
        sink_key = torch.where(fresh, take(key, firsts, sinks, 2), sink_key)
        sink_value = torch.where(fresh, take(value, firsts, sinks, 2), sink_value)
    return Cache(_append(cache.key, key), _append(cache.value, value), sink_key, sink_value)


def _append(old: Tensor, new: Tensor) -> Tensor:
    """Join two runs of tokens, without copying `old` if it ends where the free part of its buffer begins.

    Nothing that a view covers is ever written again, so older states stay usable. Of two that continue from one, the
    second finds the place taken, and copies.
    """
    if old.requires_grad or not old.shape[2]:
        return torch.cat([old, new], dim=2)
    rows, heads, held, dim = old.shape
    count = new.shape[2]
    # Popping claims the place, even among threads.
    room = _ROOM.get(old.untyped_storage(), {}).pop(_end(old), 0)
    if room >= count:
        whole = old.as_strided((rows, heads, held + count, dim), old.stride())
        room -= count
    else:
        room = min(_SPARE_BLOCKS * count, (held + count) // 2)
        whole = old.new_empty(rows, heads, held + count + room, dim)[:, :, : held + count]
        whole[:, :, :held] = old
    # Through `data`, since autograd would take this for a change to the older tokens that it has saved.
    whole.data[:, :, held:] = new.detach()
    _ROOM[whole.untyped_storage()] = {_end(whole): room}
    return _Appended.apply(whole, new) if new.requires_grad else whole


def _end(view: Tensor) -> tuple[int, ...]:
    return *view.shape[:2], *view.stride(), int(view.storage_offset()) + view.shape[2] * view.stride(2)


class _Appended(torch.autograd.Function):
    """Tells autograd that `whole` ends with `new`."""

    @staticmethod
    def forward(ctx: Any, whole: Tensor, new: Tensor) -> Tensor:
        ctx.count = new.shape[2]
        return whole.detach()

    @staticmethod
    def backward(ctx: Any, grad_whole: Tensor) -> tuple[None, Tensor]:
        return None, grad_whole[:, :, -ctx.count :]


def trim(cache: Cache, starts: Sequence[int], counts: Sequence[int], keep: int) -> Cache:
    """Drop the padding of the block just appended, and all but the newest `keep` tokens."""
    longest = max(start + count for start, count in zip(starts, counts, strict=True))
    widest = max(counts)
    kept = rewind(cache, [widest - count for count in counts], min(keep, longest))
    # A view would keep the whole block alive, which is only worth it after a short one.
    return kept._replace(key=kept.key.clone(), value=kept.value.clone()) if widest > keep else kept


def rewind(cache: Cache, drops: Sequence[int], keep: int) -> Cache:
    """Cut a cache back to the `keep` tokens that come before each row's last `drops`."""
    firsts = [cache.key.shape[2] - drop - keep for drop in drops]
    return cache._replace(key=take(cache.key, firsts, keep, 2), value=take(cache.value, firsts, keep, 2))
