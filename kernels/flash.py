"""Window attention through flash-attn 2 or 4. Neither has sink tokens, so those are merged in by log-sum-exp."""

import importlib
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor

from hybridmem.errors import InputError
from hybridmem.kernels import reference
from hybridmem.kernels.reference import Sinks


@dataclass(frozen=True)
class Library:
    module: ModuleType
    version: int

    @classmethod
    def find(cls, device: torch.device, dtype: torch.dtype) -> "Library":
        if device.type != "cuda" or dtype.itemsize != 2:
            raise InputError("The flash back end needs a GPU and 16-bit weights. Use the sdpa back end.")
        for name, version in (("flash_attn.cute", 4), ("flash_attn", 2)):
            try:
                module = importlib.import_module(name)
            except ImportError:
                continue
            if hasattr(module, "flash_attn_func"):
                return cls(module, version)
        raise InputError("flash-attn is not installed. Install hybridmem's `flash` or `flash4` extra.")

    def window_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        start: Tensor,
        window: int,
        sinks: Sinks | None = None,
        constant: int = 0,
    ) -> Tensor:
        key, value = reference.hold_constant(key, constant), reference.hold_constant(value, constant)
        # flash-attn takes no padding mask, so padded rows go alone. Finding them waits for the GPU.
        padding = (key.shape[2] - query.shape[2] - start).clamp_min(0).tolist()
        parts = (
            [(slice(row, row + 1), skip) for row, skip in enumerate(padding)] if any(padding) else [(slice(None), 0)]
        )
        results = [
            self._attend(query[rows], key[rows, :, skip:], value[rows, :, skip:], window, sinks is not None)
            for rows, skip in parts
        ]
        output, log_total = (torch.cat(part) for part in zip(*results, strict=True))
        return _with_sinks(output, log_total, sinks, start, window)

    def ring_attention(
        self, query: Tensor, key: Tensor, value: Tensor, position: Tensor, window: int, sinks: Sinks | None = None
    ) -> Tensor:
        operands = [tensor.transpose(1, 2) for tensor in (query, key, value)]
        lengths = (position + 1).clamp_max(key.shape[2]).int()
        if self.version == 4:
            found = self.module.flash_attn_varlen_func(*operands, seqused_k=lengths, return_lse=True)
        else:
            found = self.module.flash_attn_with_kvcache(*operands, cache_seqlens=lengths, return_softmax_lse=True)
        return _with_sinks(found[0].transpose(1, 2), found[1], sinks, position, window)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, window: int, merged: bool) -> tuple[Tensor, Tensor]:
        output, log_total = self._call(query, key, value, window)
        if merged and self.version == 2 and output.requires_grad:
            # Version 2 gives the log total no gradient. A query times its mean key has the one that is missing.
            mean_key, _ = self._call(query.detach(), key.detach(), key, window)
            stand_in = (reference.widen(query) * mean_key).sum(-1) * query.shape[-1] ** -0.5
            log_total = log_total.detach() + (stand_in - stand_in.detach())
        return output, log_total

    def _call(self, query: Tensor, key: Tensor, value: Tensor, window: int) -> tuple[Tensor, Tensor]:
        operands = [tensor.transpose(1, 2) for tensor in (query, key, value)]
        option = {"return_lse" if self.version == 4 else "return_attn_probs": True}
        # Its window is inclusive at both ends.
        found = self.module.flash_attn_func(*operands, causal=True, window_size=(window - 1, 0), **option)
        return found[0].transpose(1, 2), found[1]


def _with_sinks(output: Tensor, log_total: Tensor, sinks: Sinks | None, start: Tensor, window: int) -> Tensor:
    if sinks is None:
        return output
    scores = torch.cat([log_total[..., None], reference.sink_scores(sinks, start, window)], dim=-1)
    shares = scores.softmax(-1).to(output.dtype)
    return shares[..., :1] * output + reference.grouped_product(shares[..., 1:], sinks.value)
