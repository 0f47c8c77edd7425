"""Trains a LoRA of the suffix on examples. The prefix is frozen, so it runs once for each example."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, groupby

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hybridmem import weights
from hybridmem.distill.examples import HOLD, Example, at_targets
from hybridmem.distill.muon import Muon
from hybridmem.host.progress import Progress
from hybridmem.kernels import cpu
from hybridmem.model import llama, packing
from hybridmem.model.cache import send
from hybridmem.model.llama import Model
from hybridmem.weights import Delta, LowRank

STEP_TOKENS = 400
_PREPARED_TOKENS = 1536
_RIVALS = 4
_SPREAD = 0.3
_COMMON_TOKENS = 1500


@dataclass(frozen=True)
class _Material:
    inputs: dict[Example, Tensor]
    """The prefix's output for each example's own tokens."""
    contexts: dict[tuple[int, ...], Tensor]
    held: dict[Example, Tensor]
    """The final hidden state without the recall part, at each `HOLD`."""
    vocabulary: Tensor
    """The whole output head costs as much as the suffix, so it is cut to the targets and their likely rivals."""
    head: Tensor


def plan(
    examples: Sequence[Example], backgrounds: Sequence[Sequence[Example]], epochs: int, seed: int
) -> list[list[Example]]:
    """Deal the examples into steps.

    Every step has a passage of each background. Muon's steps are all the same size, so a few steps of general text
    cannot undo what hundreds without it have done.
    """
    rng = random.Random(seed)
    steps = [step for _ in range(epochs) for step in _epoch(examples, rng)]
    passages = [cycle(background) for background in backgrounds]
    return [[*step, *map(next, passages)] for step in steps]


def _ramp(done: int, steps: int) -> float:
    """Give the share of the learning rate at this step."""
    return min((done + 1) / math.ceil(steps / 12), 1.0, 1.5 * (1 - done / steps))


def rehearse(model: Model, steps: Sequence[Sequence[Example]], rank: int, seed: int, progress: Progress) -> Delta:
    """Train a LoRA on top of `model`, whose own LoRA stays as it is."""
    model = _for_speed(model)
    examples = list(dict.fromkeys(chain(*steps)))
    material = _prepare(model, examples, progress)
    lora = trainable(model, rank, torch.Generator().manual_seed(seed))
    parameters = list(chain(*lora.values()))
    # Facts differ in faint directions of their hidden states. Muon fits those as fast as the strong ones; AdamW,
    # in as many steps, had not yet learned to tell an untaught question from a taught one.
    # Its steps do not shrink as the loss does, so without decay the adapter keeps growing, and so does its harm.
    optimiser = Muon(parameters, model.config.sleep.weight_decay)
    for done, step in enumerate(steps):
        progress("Rehearsing", done, len(steps))
        with torch.enable_grad():
            _loss(model.with_lora(lora), material, step).backward()
        if torch.nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
            optimiser.step(model.config.sleep.learning_rate * _ramp(done, len(steps)))
        for parameter in parameters:
            parameter.grad = None
    return weights.move({name: LowRank(term.a.detach(), term.b.detach()) for name, term in lora.items()}, "cpu")


def _for_speed(model: Model) -> Model:
    """Narrow the matrices to bf16 where that is faster, or else add the LoRA into them, which bf16 would round away."""
    if model.dtype != torch.float32 or model.quantised:
        return model
    if model.device.type == "cpu" and cpu.HAS_BF16 and model.ops.name == "sdpa":
        narrow = {name: weight.bfloat16() for name, weight in model.weights.items() if name.endswith("_proj.weight")}
        return replace(model, weights={**model.weights, **narrow})
    merged = {f"{name}.weight": model.weights[f"{name}.weight"] + term.dense() for name, term in model.lora.items()}
    return replace(model, weights={**model.weights, **merged}, lora={})


@torch.no_grad()
def _prepare(model: Model, examples: Sequence[Example], progress: Progress) -> _Material:
    inputs: dict[Example, Tensor] = {}
    contexts: dict[tuple[int, ...], Tensor] = {}
    held: dict[Example, Tensor] = {}
    tokens = set(model.rarity.argsort(stable=True)[:_COMMON_TOKENS].tolist())
    # Taught answers repeat, and so do their rivals, so only some of them go through the suffix.
    predicted: list[Example] = []
    rest: list[Example] = []
    for number, example in enumerate(examples):
        tokens.update(target for target in example.targets if target >= 0)
        (predicted if HOLD in example.targets or number % 8 == 0 else rest).append(example)

    for group in (predicted, rest):
        for batch in _fill(sorted(group, key=lambda example: example.sequence), _PREPARED_TOKENS):
            progress("Preparing rehearsal", len(inputs), len(examples))
            packed = packing.pack([example.sequence for example in batch], model.device)
            x = packing.run_prefix(model, packed)
            for example, row in zip(batch, packed.rows, strict=True):
                contexts.setdefault(example.context, x[0, row[: len(example.context)]])
                inputs[example] = x[0, row[len(example.context) : len(example.sequence)]]
            if group is predicted:
                hidden, targets = at_targets(model, x, packed, batch)
                logits = model.ops.linear(hidden, model.weights[llama.HEAD])
                tokens.update(logits.topk(_RIVALS).indices.flatten().tolist())
                counts = [example.targets.count(HOLD) for example in batch]
                held.update(zip(batch, hidden[targets == HOLD].split(counts), strict=True))
    vocabulary = torch.tensor(sorted(tokens), device=model.device)
    return _Material(inputs, contexts, held, vocabulary, model.weights[llama.HEAD][vocabulary].to(model.dtype))


def trainable(model: Model, rank: int, generator: torch.Generator) -> Delta:
    """Make a LoRA of the suffix that has no effect as yet."""
    terms = {}
    for name in model.suffix_matrices():
        rows, columns = model.weights[f"{name}.weight"].shape
        a = torch.randn(rank, columns, generator=generator) / math.sqrt(3 * columns)
        b = torch.zeros(rows, rank)
        terms[name] = LowRank(a.to(model.device).requires_grad_(), b.to(model.device).requires_grad_())
    return terms


def _epoch(examples: Sequence[Example], rng: random.Random) -> list[list[Example]]:
    """Shuffle the examples into steps that each share a context.

    They are not sorted by length, which would give steps of only facts or only refusals, each undoing the last.
    """
    shuffled = sorted(rng.sample(examples, len(examples)), key=lambda example: example.context)
    groups = groupby(shuffled, key=lambda example: example.context)
    steps = [step for _, rows in groups for step in _fill(list(rows), STEP_TOKENS)]
    return rng.sample(steps, len(steps))


def _fill(rows: list[Example], tokens: int) -> list[list[Example]]:
    """Cut the rows into even batches of at most about `tokens`, in order."""
    count = min(len(rows), math.ceil(sum(len(row.ids) for row in rows) / tokens))
    return [rows[index * len(rows) // count : (index + 1) * len(rows) // count] for index in range(count)]


def _loss(model: Model, material: _Material, step: Sequence[Example]) -> Tensor:
    packed = packing.pack([example.sequence for example in step], model.device)
    rows = [torch.cat([material.contexts[example.context], material.inputs[example]]) for example in step]
    x = pad_sequence(rows, batch_first=True).flatten(0, 1)[packed.owners][None]
    hidden, targets = at_targets(model, x, packed, step)
    log_probs = F.linear(hidden, material.head).float().log_softmax(-1)
    taught = targets >= 0
    loss = F.nll_loss(log_probs[taught], torch.searchsorted(material.vocabulary, targets[taught]), reduction="sum")
    holding = [example for example in step if HOLD in example.targets]
    held = torch.cat([material.held[example] for example in holding])
    wanted = F.linear(held, material.head).float().log_softmax(-1)
    return (loss + _drift(log_probs[targets == HOLD], wanted, step)) / STEP_TOKENS


def _drift(log_probs: Tensor, wanted: Tensor, step: Sequence[Example]) -> Tensor:
    """Compute what it costs that the log-probabilities at a step's `HOLD`s have moved."""
    by_token = [example.hold_weight for example in step for target in example.targets if target == HOLD]
    hold_weight = send(by_token, log_probs.device)
    divergence = F.kl_div(log_probs, wanted, log_target=True, reduction="none").sum(-1)
    # The divergence sees only the tokens that are likely here. Other texts make others likely, so all are held.
    spread = (log_probs - wanted).var(-1)
    return torch.where(hold_weight > 0, hold_weight * (divergence + _SPREAD * spread), divergence).sum()
