"""Window attention through flash-attn 2, 3 or 4. None has sink tokens, so those are merged in by log-sum-exp."""

import importlib
import inspect
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor

from hybridmem.errors import InputError
from hybridmem.kernels import reference
from hybridmem.kernels.reference import Sinks

_MODULES = {
    2: ("flash_attn",),
    3: ("flash_attn_3.flash_attn_interface", "flash_attn_interface"),
    4: ("flash_attn.cute",),
}
# How each is asked for the log-sum-exp. The `cute` folder in 2.8.3, and version 3 up to then, have no such option.
_RETURN_LSE = {2: "return_attn_probs", 3: "return_attn_probs", 4: "return_lse"}
# The versions to try, by major compute capability. On others, version 4 has no deterministic backward.
_PREFERRED = {8: (2, 3), 9: (3, 4, 2), 10: (4, 2), 11: (4, 2)}


@dataclass(frozen=True)
class Library:
    module: ModuleType
    version: int

    @classmethod
    def find(cls, device: torch.device, dtype: torch.dtype) -> "Library":
        if device.type != "cuda" or dtype.itemsize != 2:
            raise InputError("The flash back end needs a GPU and 16-bit weights. Use the sdpa back end.")
        versions = _PREFERRED.get(torch.cuda.get_device_capability(device)[0], (2,))
        unusable = []
        for version, name in [(one, name) for one in versions for name in _MODULES[one]]:
            try:
                module = importlib.import_module(name)
            except Exception as error:  # Built for another torch or CUTLASS, it raises many kinds.
                if not (isinstance(error, ModuleNotFoundError) and name.startswith(error.name or name)):
                    unusable.append(f" {name} fails to load: {error}.")
                continue
            # Version 4 alone leaves `flash_attn` an empty package.
            function = getattr(module, "flash_attn_func", None)
            if function:
                if {"deterministic", _RETURN_LSE[version]} <= set(inspect.signature(function).parameters):
                    return cls(module, version)
                unusable.append(f" {name} is too old.")
        raise InputError(
            f"No flash-attn that suits this GPU is installed.{''.join(unusable)} "
            "Install hybridmem's `flash` or `flash4` extra."
        )

    def window_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        start: Tensor,
        window: int,
        sinks: Sinks | None = None,
        constant: int = 0,
        earlier: int = 0,
    ) -> Tensor:
        key = reference.hold_constant(key, constant)
        value = reference.hold_constant(value, constant)
        # flash-attn takes no padding mask, so padded rows go alone. Finding them waits for the GPU.
        padding = (key.shape[2] - query.shape[2] - start).clamp_min(0).tolist()
        parts = [(slice(None), 0)]
        if any(padding):
            parts = [(slice(row, row + 1), skip) for row, skip in enumerate(padding)]
        results = [
            self._attend(query[rows], key[rows, :, skip:], value[rows, :, skip:], window, sinks is not None)
            for rows, skip in parts
        ]
        output, lse = (torch.cat(part) for part in zip(*results, strict=True))
        return _with_sinks(output, lse, sinks, start, window)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, window: int, merged: bool) -> tuple[Tensor, Tensor]:
        output, lse = self._call(query, key, value, window)
        if merged and self.version < 4 and output.requires_grad:
            # Before version 4 the log-sum-exp has no gradient. A query times its mean key has the one that is missing.
            mean_key, _ = self._call(query.detach(), key.detach(), key, window)
            stand_in = (reference.widen(query) * mean_key).sum(-1) * query.shape[-1] ** -0.5
            lse = lse.detach() + (stand_in - stand_in.detach())
        return output, lse

    def _call(self, query: Tensor, key: Tensor, value: Tensor, window: int) -> tuple[Tensor, Tensor]:
        operands = [tensor.transpose(1, 2) for tensor in (query, key, value)]
        # Its window is inclusive at both ends. Forgetting is exact only if each gradient is the same every time.
        options = {"causal": True, "window_size": (window - 1, 0), "deterministic": True}
        with torch.cuda.device_of(query):
            output, lse, *_ = self.module.flash_attn_func(*operands, **options, **{_RETURN_LSE[self.version]: True})
        return output.transpose(1, 2), lse


def _with_sinks(output: Tensor, lse: Tensor, sinks: Sinks | None, start: Tensor, window: int) -> Tensor:
    if sinks is None:
        return output
    scores = torch.cat([lse[..., None], reference.sink_scores(sinks, start, window)], dim=-1)
    shares = scores.softmax(-1).to(output.dtype)
    return shares[..., :1] * output + reference.grouped_product(shares[..., 1:], sinks.value)
