"""The systems that `bench latency` times, behind one pair of calls."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from hybridmem.model import precision
from hybridmem.model.calibration import with_stand_in_statistics
from hybridmem.model.decode import Row
from hybridmem.model.llama import Model, embed
from hybridmem.model.loading import Base
from hybridmem.model.read import read
from hybridmem.model.state import start

STOCK = "transformers"
CUDNN = "cudnn"
"""Our engine, with cuDNN's attention in prefill."""


class Engine(Protocol):
    """Both calls give the next token's logits, as [1, vocabulary]."""

    def prefill(self, ids: Tensor) -> Tensor:
        """Start a new sequence."""

    def step(self, token: int) -> Tensor: ...


class Own:
    def __init__(self, model: Model, learning: bool) -> None:
        self._model = model
        self._learning = learning
        self._row: Row | None = None

    def prefill(self, ids: Tensor) -> Tensor:
        self._row = None
        _, state = read(self._model, start(self._model, learning=self._learning), ids)
        self._row = Row(self._model, state, self._model.config.chunk)
        return state.logits

    def step(self, token: int) -> Tensor:
        assert self._row is not None
        return self._row.step(token)[None]


class Stock:
    """Unchanged transformers with SDPA, on the same tensors and with the same 8-bit products, if any."""

    def __init__(self, base: Base) -> None:
        from transformers import AutoModelForCausalLM

        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(base.description, attn_implementation="sdpa")
        model.load_state_dict(base.model.weights, assign=True)
        model.model.rotary_emb = type(model.model.rotary_emb)(model.config).to(base.model.device)
        if base.model.quantised or base.model.config.dtype == "fp8":
            for module in model.modules():
                if isinstance(module, torch.nn.Linear):
                    module.forward = partial(base.model.ops.linear, weight=module.weight, bias=module.bias)  # type: ignore[method-assign]
        self._embed = partial(embed, base.model)
        self._model = model.eval()
        self._cache = None
        self._rows = 1
        # Transformers 5.24 renamed it, and a call with the other name would quietly decode with no cache.
        self._name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

    def prefill(self, ids: Tensor) -> Tensor:
        self._cache = None
        self._rows = len(ids)
        return self._forward(ids)

    def step(self, token: int) -> Tensor:
        return self._forward(torch.tensor([[token]] * self._rows))

    @torch.no_grad()
    def _forward(self, ids: Tensor) -> Tensor:
        x = self._embed(ids.to(self._model.device))
        output = self._model(inputs_embeds=x, use_cache=True, logits_to_keep=1, **{self._name: self._cache})
        self._cache = getattr(output, self._name)
        return output.logits[:, -1].float()


def backend(engine: str) -> str:
    """Name the back end to load an engine's base with."""
    return {STOCK: "sdpa", CUDNN: "auto"}.get(engine, engine)


def build(system: str, engine: str, base: Base, longest: int) -> Engine:
    """Make an engine for sequences of up to `longest` tokens. `engine` is `STOCK`, `CUDNN` or a back end."""
    model = base.model
    if system != "hybrid" and model.config.dtype == "fp8":
        # Without learning, the matrices that would have fast weights are frozen too.
        model = precision.with_fp8(model, model.fast_names)
    if engine == STOCK:
        return Stock(replace(base, model=model))
    if system == "full":
        model = replace(model, config=replace(model.config, window=max(longest, model.config.chunk)))
    if engine == CUDNN:
        # PyTorch's causal mask needs as many queries as keys, so the prompt is read as one chunk.
        attend = partial(_causal_attention, model.ops.window_attention)
        config = replace(model.config, chunk=model.config.window)
        model = replace(model, config=config, ops=replace(model.ops, window_attention=attend))
    return Own(with_stand_in_statistics(model), learning=system == "hybrid")


def _causal_attention(
    otherwise: Callable[..., Tensor], query: Tensor, key: Tensor, value: Tensor, *rest: Any
) -> Tensor:
    if query.shape[2] != key.shape[2]:
        return otherwise(query, key, value, *rest)
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if query.is_cuda else SDPBackend.FLASH_ATTENTION):
        return F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
