"""The systems that `bench latency` times, behind one pair of calls."""

import inspect
from dataclasses import replace
from typing import Protocol

import torch
from torch import Tensor

from hybridmem.model.calibration import with_stand_in_statistics
from hybridmem.model.decode import Decoder
from hybridmem.model.llama import Model
from hybridmem.model.loading import Base
from hybridmem.model.read import read
from hybridmem.model.state import start

STOCK = "transformers"


class Engine(Protocol):
    """Both calls give the next token's logits, as [1, vocabulary]."""

    def prefill(self, ids: Tensor) -> Tensor:
        """Start a new sequence."""

    def step(self, token: int) -> Tensor: ...


class Own:
    def __init__(self, model: Model, learning: bool) -> None:
        self._model, self._learning = model, learning
        self._decoder: Decoder | None = None

    def prefill(self, ids: Tensor) -> Tensor:
        self._decoder = None
        _, state = read(self._model, start(self._model, learning=self._learning), ids)
        self._decoder = Decoder(self._model, state, self._model.config.chunk)
        return state.logits

    def step(self, token: int) -> Tensor:
        assert self._decoder is not None
        self._decoder.step([token])
        return self._decoder.logits


class Stock:
    """Unchanged transformers with SDPA, on the same tensors."""

    def __init__(self, base: Base) -> None:
        from transformers import AutoModelForCausalLM

        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(base.description, attn_implementation="sdpa")
        model.load_state_dict(base.model.weights, assign=True)
        model.model.rotary_emb = type(model.model.rotary_emb)(model.config).to(base.model.device)
        self._model, self._cache = model.eval(), None
        # Transformers 5.24 renamed it, and a call with the other name would quietly decode with no cache.
        self._name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

    def prefill(self, ids: Tensor) -> Tensor:
        self._cache = None
        return self._forward(ids)

    def step(self, token: int) -> Tensor:
        return self._forward(torch.tensor([[token]]))

    @torch.no_grad()
    def _forward(self, ids: Tensor) -> Tensor:
        output = self._model(ids.to(self._model.device), use_cache=True, logits_to_keep=1, **{self._name: self._cache})
        self._cache = getattr(output, self._name)
        return output.logits[:, -1]


def build(system: str, engine: str, base: Base, longest: int) -> Engine:
    """`engine` is `STOCK`, or the back end that `base` was loaded with."""
    model = base.model
    if engine == STOCK:
        return Stock(base)
    if system == "full":
        model = replace(model, config=replace(model.config, window=max(longest, model.config.chunk)))
    return Own(with_stand_in_statistics(model), learning=system == "hybrid")
