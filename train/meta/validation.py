"""The loss on held-out sequences. Each rank scores its share of them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from hybridmem.config import override
from hybridmem.model.llama import Model
from hybridmem.train.meta import objective
from hybridmem.train.meta.engine import Engine
from hybridmem.train.meta.remat import Tensors
from hybridmem.train.meta.stopping import StoppedError

_RATE_FACTOR = 1.4
_MOST_RAISES = 4


class Validation:
    def __init__(self, model: Model, sequences: Sequence[Sequence[int]], engine: Engine) -> None:
        self._model = model
        self._engine = engine
        chunk = model.config.chunk
        self._tokens = torch.zeros(max(map(len, sequences)) // chunk + 1, dtype=torch.float64)
        for ids in sequences:
            self._tokens[: (len(ids) - 1) // chunk] += chunk
        self._tokens = self._tokens[self._tokens > 0]
        # Nothing predicts a sequence's first token.
        self._tokens[0] -= len(sequences)

        self._batches = []
        share = sequences[engine.rank :: engine.ranks]
        size = model.config.train.batch
        for first in range(0, len(share), size):
            self._batches.append(objective.open_batch(model, [[ids] for ids in share[first : first + size]]))

    def measure(self, tensors: Tensors) -> dict[str, Any]:
        """Return the mean loss, the loss by position, and the mean loss without inner steps."""
        chunk = self._model.config.chunk
        sums = self._sums(self._model, tensors)
        by_position = []
        for index, loss in enumerate((sums / self._tokens.clamp_min(1)).tolist()):
            by_position.append({"start": index * chunk, "end": (index + 1) * chunk, "loss": loss})
        sums_without_learning = sums
        # A run that is stopping must start no second pass.
        if self._model.config.train.inner and not sums.isnan().all():
            frozen = replace(self._model, config=override(self._model.config, {"train.inner": False}))
            sums_without_learning = self._sums(frozen, tensors)
        return {
            "validation_loss": float(sums.sum() / self._tokens.sum()),
            "validation_loss_learning_off": float(sums_without_learning.sum() / self._tokens.sum()),
            "validation_by_position": by_position,
        }

    def tune_rate(self, tensors: Tensors) -> tuple[Tensors, float]:
        """Raise every inner rate while the loss falls, since a short run leaves them low. Also return the factor."""
        best = self._sums(self._model, tensors).sum()
        factor = 1.0
        for _ in range(_MOST_RAISES):
            raised = dict(tensors)
            for name in self._model.fast_names:
                raised[f"{name}.rate"] = tensors[f"{name}.rate"] + math.log(_RATE_FACTOR)
            loss = self._sums(self._model, raised).sum()
            if not loss < best:
                break
            best = loss
            tensors = raised
            factor *= _RATE_FACTOR
        return tensors, factor

    @torch.no_grad()
    def _sums(self, model: Model, tensors: Tensors) -> torch.Tensor:
        """Sum each chunk's loss over the sequences of all ranks. A rank that was stopped makes every sum NaN."""
        sums = torch.zeros_like(self._tokens)
        try:
            for batch in self._batches:
                losses = objective.losses(model, tensors, batch).sum(0).cpu()
                sums[: len(losses)] += losses
        except StoppedError:
            sums.fill_(math.nan)
        return torch.tensor(self._engine.total(sums.tolist()), dtype=torch.float64)
