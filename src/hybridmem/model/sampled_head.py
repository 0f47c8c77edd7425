"""The inner loss over part of the vocabulary: the tokens that a chunk makes likely, and a sample of the others."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem.config import Config
from hybridmem.model.llama import HEAD, Model

# One position in this many goes through the whole head, to find the likely tokens.
_PROBED = 16
# Matrix kernels are fastest at a multiple of this.
_PADDING = 16


def in_use(model: Model) -> bool:
    """Meta-training's outer loss is this same loss, so it needs the whole head. A quantised head cannot be cut."""
    if model.order or model.quantised:
        return False
    return _saves_work(model.config, len(model.weights[HEAD]))


def rows_multiplied(config: Config, vocabulary: int) -> float:
    """Count the head's rows that a token is multiplied by, for its inner loss and the gradient of that."""
    if _saves_work(config, vocabulary):
        return 2 * _size(config) + vocabulary / _PROBED
    return 2 * vocabulary


def _saves_work(config: Config, vocabulary: int) -> bool:
    return config.inner_vocabulary > 0 and 2 * _size(config) <= vocabulary


def _size(config: Config) -> int:
    """Count the rows that are kept, with room for a chunk's own targets and more."""
    return max(config.inner_vocabulary, 4 * config.chunk)


def loss_and_error(model: Model, normed: Tensor, targets: Tensor, counts: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Estimate `llama.head_loss` and its gradient, row by row. A partial chunk has too few positions to probe."""
    found = []
    for hidden, wanted, count in zip(normed, targets, counts, strict=True):
        operands = (hidden, model.weights[HEAD], wanted)
        loss, error = model.ops.head_loss(*(_cut(model, *operands) if count == model.config.chunk else operands), True)
        assert error is not None
        found.append((loss, error[:, : hidden.shape[1]]))
    losses, errors = zip(*found, strict=True)
    return torch.stack(losses), torch.stack(errors)


def _cut(model: Model, hidden: Tensor, head: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Cut the head to its likely rows and a sample of the rest. The size is fixed, so no GPU is waited for."""
    sampled = _size(model.config) // 4
    likely = _size(model.config) - sampled
    stride = (len(head) - likely) // sampled
    known = targets.clamp_min(0)
    peaks = model.ops.linear(hidden[::_PROBED], head).float().log_softmax(-1).amax(0)
    order = peaks.nan_to_num(-math.inf).index_fill(0, known, math.inf).argsort(descending=True, stable=True)
    rows = F.pad(head[torch.cat([order[:likely], order[likely + stride // 2 :: stride][:sampled]])], (0, _PADDING))
    # A sampled token stands for `stride` tokens. The log of that is added to its logit through one more feature.
    rows[likely:, -1].fill_(math.log(stride))
    return F.pad(hidden, (0, _PADDING), value=1.0), rows, order.argsort()[known].where(targets == known, targets)
