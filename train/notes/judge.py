"""Teaches the SQuAD 2 model to judge whether a line of a chat answers a question."""

import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem import weights
from hybridmem.host.progress import Progress
from hybridmem.recall import downloads
from hybridmem.recall.encoders import Encoder, by_length
from hybridmem.recall.judge import fold, margins
from hybridmem.train import fitting
from hybridmem.train.notes import pairs
from hybridmem.train.notes.pairs import Pair

_RANK = 16
_RATE = 5e-4
_PART_TOKENS = 400
_PARTS = 3
_REPLAYED = 0.1
# The lowest third of the layers stays as it is, which spares its backward pass.
_FROZEN = 1 / 3

Part = list[Pair]


def train(encoder: Encoder, data: Path, out: Path, epochs: float, seed: int, progress: Progress) -> list[float]:
    rng = random.Random(seed)
    lora = _attach_lora(encoder, seed)
    parameters = [part for term in lora.values() for part in term]

    def loss(step: Sequence[Part]) -> Tensor:
        return torch.stack([_loss(encoder, part) for part in step]).sum() / sum(map(len, step))

    parts: list[Part] = []
    for epoch in range(int(epochs) + 1):
        own = _parts(encoder, pairs.build(data, rng), rng)
        parts += rng.sample(own, round(len(own) * min(epochs - epoch, 1)))
    losses = fitting.fit(parameters, _steps(parts), loss, _RATE, out / "judge.checkpoint", progress)

    # A second, shorter stage on what is hardest, with some of the rest so that it is not lost.
    earlier = pairs.build(data, rng)
    hard = pairs.tables(data / "hard", rng) + pairs.unrelated(data, rng)
    hard += rng.sample(earlier, int(_REPLAYED * len(earlier)))
    parts = _parts(encoder, hard, rng)
    parts = rng.sample(parts, round(len(parts) * min(epochs, 1)))
    losses += fitting.fit(parameters, _steps(parts), loss, _RATE, out / "judge-2.checkpoint", progress)

    downloads.write_lora(out, downloads.JUDGE, weights.flatten(lora, ""))
    return losses


def _attach_lora(encoder: Encoder, seed: int) -> dict[str, weights.LowRank]:
    first = int(_FROZEN * encoder.model.config.num_hidden_layers)
    modules = {}
    for name, module in encoder.model.named_modules():
        if isinstance(module, torch.nn.Linear) and ".layer." in name and int(name.split(".")[3]) >= first:
            modules[name] = module
    lora = fitting.fresh_lora({name: one.weight.shape for name, one in modules.items()}, _RANK, encoder.device, seed)
    for name, module in modules.items():
        module.register_forward_hook(partial(_adapt, lora[name]))
    return lora


def _adapt(term: weights.LowRank, _: torch.nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    """Add a LoRA, as a forward hook."""
    return output + F.linear(F.linear(inputs[0], term.a.to(output)), term.b.to(output))


def _steps(parts: Sequence[Part]) -> list[Sequence[Part]]:
    """A step has several, so that it is not all of one length, and so of one kind."""
    return [parts[at : at + _PARTS] for at in range(0, len(parts), _PARTS)]


def _parts(encoder: Encoder, examples: Sequence[Pair], rng: random.Random) -> list[Part]:
    found = [Pair(fold(question), fold(text), holds, fold(answer)) for question, text, holds, answer in examples]
    rng.shuffle(found)
    sizes = encoder.encode([pair[:2] for pair in found])["attention_mask"].sum(1).tolist()
    return [[found[at] for at in batch] for batch in by_length(sizes, _PART_TOKENS)]


def _loss(encoder: Encoder, part: Sequence[Pair]) -> Tensor:
    inputs = encoder.encode([pair[:2] for pair in part]).to(encoder.device)
    score, *edges = margins(encoder, inputs, [0] * len(part))
    holds = torch.tensor([float(pair.holds) for pair in part], device=encoder.device)
    loss = F.binary_cross_entropy_with_logits(score, holds, reduction="sum")
    for row, pair in enumerate(part):
        first = pair.text.rfind(pair.answer)
        if not pair.answer or first < 0:
            continue
        for logits, character in zip(edges, (first, first + len(pair.answer) - 1), strict=True):
            token = inputs.char_to_token(row, character, sequence_index=1)
            if token is not None:
                loss = loss - 0.25 * logits[row].log_softmax(0)[token]
    return loss
