"""Teaches the SQuAD 2 model to mark goals, dead ends and steps, and to tell whether later words close a step."""

import random
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem import weights
from hybridmem.host.progress import Progress
from hybridmem.kernels.reference import NO_TARGET
from hybridmem.notes import downloads, tracker
from hybridmem.notes.encoders import Encoder, by_length
from hybridmem.notes.scribe import USER
from hybridmem.notes.span_judge import fold
from hybridmem.store.jobs import DEAD_END, DONE, NEXT_STEP, QUOTED
from hybridmem.train import fitting
from hybridmem.train.latent import corpus as jobs
from hybridmem.train.latent.corpus import Job, Mark
from hybridmem.train.notes import corpus, judge

_RATE, _PART_TOKENS, _PARTS = 1.2e-3, 256, 2
# Of the scribe's data, in each epoch: chat that is about no job, and messages that take none up.
_ORDINARY = 150
# A pair is one decision, and a text has one for each token.
_PAIR_WEIGHT = 0.5


class Text(NamedTuple):
    before: str
    text: str
    proposals: Sequence[Mark] = ()
    marks: Sequence[Mark] = ()


class Pair(NamedTuple):
    step: str
    later: str
    closes: bool


def train(encoder: Encoder, data: Path, out: Path, epochs: float, seed: int, progress: Progress) -> list[float]:
    rng, known, features = random.Random(seed), jobs.load(data), encoder.model.config.hidden_size
    lora = judge.attach(judge.upper_layers(encoder), encoder.device, seed)
    heads = {"tags": torch.zeros(len(tracker.TAGS), features), "closes": torch.zeros(features)}
    heads = {name: head.to(encoder.device).requires_grad_() for name, head in heads.items()}

    def loss(step: Sequence[Any]) -> Tensor:
        found = [(_tags if isinstance(part[0], Text) else _closes)(encoder, heads, part) for part in step]
        return torch.stack(found).sum() / sum(map(len, step))

    parts = list[Any]()
    for epoch in range(int(epochs) + 1):
        own = _parts([*_texts(known), *_ordinary(rng)], rng) + _parts(list(_pairs(known, rng)), rng)
        parts += rng.sample(own, round(len(own) * min(epochs - epoch, 1)))
    steps = [parts[at : at + _PARTS] for at in range(0, len(parts), _PARTS)]
    parameters = [*heads.values(), *(part for term in lora.values() for part in term)]
    losses = fitting.fit(parameters, steps, loss, _RATE, out / "tracker.checkpoint", progress)
    downloads.write_lora(out, downloads.TRACKER, weights.flatten(lora, "") | {k: v.cpu() for k, v in heads.items()})
    return losses


def _texts(known: Sequence[Job]) -> Iterator[Text]:
    for job in known:
        yield from (Text("", line.turn.content, (), line.marks) for line in job.resuming + job.other)
        for before, line in (pair for chat in job.chats for pair in pairwise([None, *chat])):
            if line and line.turn.role == "user":
                said, marks = (before.turn.content, before.marks) if before and before.turn.role != "user" else ("", [])
                shift = max(len(said) - tracker.PROPOSAL, 0)
                marks = [mark._replace(start=mark.start - shift) for mark in marks]
                yield Text(said[shift:], line.turn.content, marks, line.marks)


def _ordinary(rng: random.Random) -> list[Text]:
    chats = [chat for person in corpus.people(corpus.DATA) for chat in person]
    chats = [chat for chat in chats if not any(one.draft.kind in QUOTED for step in chat for one in step.lessons)]
    said = [step.line.text for chat in chats for step in chat if step.line.speaker == USER and step.lessons]
    asked = [text for _, text in corpus.table(corpus.DATA, "intents*.tsv")]
    return [Text("", text[: tracker.PROPOSAL]) for own in (said, asked) for text in rng.sample(own, _ORDINARY)]


def _pairs(known: Sequence[Job], rng: random.Random) -> Iterator[Pair]:
    """Every step with every outcome in its job, that came after it, and some that came before."""
    marks = [[mark for chat in job.chats for line in chat for mark in line.marks] for job in known]
    for own in marks:
        outcomes = [mark for mark in own if mark.kind in (DEAD_END, DONE)]
        for at, step in ((at, mark) for at, mark in enumerate(own) if mark.kind == NEXT_STEP):
            # An outcome that came before a step may say only "that", which would have closed it had it come after.
            later = [one for one in outcomes if one in own[at:] or (not one.step and rng.random() < 0.3)]
            yield from (Pair(step.text, one.text, one.step == step.step) for one in later)


def _parts(examples: list[Any], rng: random.Random) -> list[list[Any]]:
    rng.shuffle(examples)
    sizes = [(len(one[0]) + len(one[1])) // 4 + 4 for one in examples]
    return [[examples[at] for at in batch] for batch in by_length(sizes, _PART_TOKENS)]


def _tags(encoder: Encoder, heads: dict[str, Tensor], part: Sequence[Text]) -> Tensor:
    inputs = encoder.encode([(fold(one.before), fold(one.text)) for one in part]).to(encoder.device)
    targets = torch.tensor([list(_targets(*pair)) for pair in zip(part, inputs.encodings, strict=True)])
    logits = F.linear(tracker.hidden(encoder, inputs), heads["tags"])
    return len(part) * F.cross_entropy(logits.flatten(0, 1), targets.flatten().to(encoder.device))


def _targets(example: Text, row: Any) -> Iterator[int]:
    for side, (start, stop) in zip(row.sequence_ids, row.offsets, strict=True):
        marks = example.marks if side else example.proposals
        kind = next((one.kind for one in marks if one.start < stop and start < one.start + len(one.text)), "")
        yield NO_TARGET if side is None else tracker.TAGS.index(kind)


def _closes(encoder: Encoder, heads: dict[str, Tensor], part: Sequence[Pair]) -> Tensor:
    inputs = encoder.encode([tracker.closing(pair.step, pair.later) for pair in part]).to(encoder.device)
    wanted = torch.tensor([float(pair.closes) for pair in part], device=encoder.device)
    scores = tracker.hidden(encoder, inputs)[:, 0] @ heads["closes"]
    return _PAIR_WEIGHT * F.binary_cross_entropy_with_logits(scores, wanted, reduction="sum")
