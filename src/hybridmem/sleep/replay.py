"""The deeper sleep: the model rereads its most surprising passages, while general text is held still.

Promotion changes `down_proj`, which says what each neuron writes. Replay changes `gate_proj` and `up_proj`, which say
when it fires. It takes one natural-gradient step on all the passages at once: on so little text, many small steps
memorise it, and do worse on what comes next.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem import weights
from hybridmem.host.progress import Progress
from hybridmem.model import deltas, llama
from hybridmem.model.llama import Model
from hybridmem.model.trace import Trace
from hybridmem.sleep import surprise
from hybridmem.weights import Delta, LowRank

REPLAYED_TOKENS = 16_384
FIRST_SCALE = 0.15
"""A step is scaled to lower the passages' loss by 1 nat a token, to first order. About this much of it is of use."""
_PASSAGE_TOKENS = 384
_GENERAL_PASSAGES = 24
_GENERAL_WEIGHT = 2.0
_DAMPING = 0.3


@dataclass
class _Moments:
    """Sums over tokens, for one matrix."""

    gradient: Tensor | float = 0.0
    keys: Tensor | float = 0.0
    errors: Tensor | float = 0.0
    """The squared error of each output."""


def most_surprising(traces: Iterable[Trace], tokens: int) -> list[list[int]]:
    """Choose about `tokens` tokens of passages. None is from the text that is held out."""
    if not tokens:
        return []
    best = nlargest(math.ceil(tokens / _PASSAGE_TOKENS), _passages(traces))
    return [ids for _, ids in best]


def _passages(traces: Iterable[Trace]) -> Iterator[tuple[float, list[int]]]:
    for trace in traces:
        count = math.ceil(trace.learned / _PASSAGE_TOKENS)
        parts = [part[: trace.learned].tensor_split(count) for part in (trace.ids, trace.surprise, trace.loss)]
        for ids, surprises, loss in zip(*parts, strict=True):
            # The first token is left out, and the last is only a target.
            if len(ids) > 2:
                yield float(surprises.sum()) * surprise.learnable(loss), ids.tolist()


@torch.no_grad()
def replay(
    model: Model, promoted: Delta, passages: Sequence[list[int]], general: Sequence[list[int]], progress: Progress
) -> Delta:
    """Compute a step from `model` with `promoted` on: towards `passages`, and back to what it said on `general`."""
    tapped = replace(model.config, fast=replace(model.config.fast, modules=("gate_proj", "up_proj")))
    slept = replace(model, config=tapped).with_lora(promoted)
    moments = {name: _Moments() for name in slept.fast_names}
    texts = [*general[:_GENERAL_PASSAGES], *passages]
    for number, ids in enumerate(texts):
        progress("Replaying", number, len(texts))
        is_general = number < len(texts) - len(passages)
        for name, (keys, errors) in _keys_and_errors(slept, ids, model if is_general else None).items():
            weight = _GENERAL_WEIGHT if is_general else 1.0
            moments[name].gradient += weight * errors.T @ keys
            moments[name].keys += weight * keys.T @ keys
            moments[name].errors += 0.0 if is_general else errors.square().sum(0)

    step = {}
    gain = 0.0
    for name, sums in moments.items():
        step[name], matrix_gain = _natural_step(sums, model.config.sleep.promoted_rank)
        gain += matrix_gain / sum(map(len, passages))
    return weights.scale(weights.move(step, "cpu"), 1 / gain if gain > 0 else 0.0)


def _keys_and_errors(model: Model, ids: list[int], teacher: Model | None) -> dict[str, tuple[Tensor, Tensor]]:
    """Give each tapped matrix's inputs, and the loss's gradient at its outputs. A teacher's predictions are targets."""
    tokens = torch.tensor([ids], device=model.device)
    span = llama.locate(model, [0], [len(ids) - 1])
    x, _ = llama.blocks(model, model.prefix, llama.embed(model, tokens[:, :-1]), span, [None] * len(model.prefix))

    def logits(reader: Model, taps: llama.Taps | None = None) -> Tensor:
        hidden, _ = llama.blocks(reader, reader.suffix, x, span, [None] * len(reader.suffix), taps=taps)
        return llama.head(reader, hidden)[0]

    targets = logits(teacher).softmax(-1) if teacher else tokens[0, 1:]
    taps: llama.Taps = {}
    with torch.enable_grad():
        loss = F.cross_entropy(logits(model, taps), targets, reduction="sum")
    errors = torch.autograd.grad(loss, [output for _, output in taps.values()])
    # The first token is the attention sink, and unlike any other.
    pairs = {}
    for name, error in zip(taps, errors, strict=True):
        pairs[name] = taps[name][0][0, 1:].float(), error[0, 1:].float()
    return pairs


def _natural_step(moments: _Moments, rank: int) -> tuple[LowRank, float]:
    """Divide the gradient by the keys' covariance and each output's squared error. Also give the first-order gain."""
    covariance = torch.as_tensor(moments.keys)
    errors = torch.as_tensor(moments.errors)
    variances = covariance.diagonal()
    root = torch.linalg.cholesky(covariance + torch.diag(_DAMPING * (variances + variances.median())))
    deviations = (errors + errors.mean()).sqrt().clamp_min(1e-20)[:, None]
    gradient = torch.as_tensor(moments.gradient) / deviations
    # The rank is cut between the two halves of the division, where every direction counts alike.
    a, b = deltas.factorise(torch.linalg.solve_triangular(root.T, gradient, upper=True, left=False), rank)
    gain = float((a.square().sum(1) * b.square().sum(0)).sum())
    return LowRank(torch.linalg.solve_triangular(root, a, upper=False, left=False), -b / deviations), gain
