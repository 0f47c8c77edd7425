"""Teaches SmolLM2-135M to write notes, and to say one back."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem import weights
from hybridmem.host.progress import Progress
from hybridmem.model import llama, loading, packing
from hybridmem.notes import downloads
from hybridmem.notes.scribe import ASSISTANT, Line, format_draft
from hybridmem.notes.small import SAY_BACK, Prompter
from hybridmem.train import fitting
from hybridmem.train.notes import corpus

_RANK, _RATE, _STEP_TOKENS = 16, 1e-3, 400
_LINES, _COMMON, _DRAWN = 12, 3000, 6000
# Many questions would do, so their tokens are noise beside those of the note.
_QUESTION_WEIGHT = 0.3

Row = tuple[list[int], list[float]]
"""Token ids, and the weight of predicting each."""


def train(base: loading.Base, data: Path, out: Path, epochs: float, seed: int, progress: Progress) -> list[float]:
    model, rng = base.model, random.Random(seed)
    groups = list(_groups(Prompter(base), data, epochs, rng))
    matrices = sorted(name for name in model.weights if name.endswith("_proj.weight"))
    shapes = {name.removesuffix(".weight"): model.weights[name].shape for name in matrices}
    lora, head = fitting.fresh_lora(shapes, _RANK, model.device, seed), model.weights[llama.HEAD]
    counts = torch.tensor([token for group in groups for token in group[-1][0]]).bincount(minlength=len(head))
    common = counts.argsort(descending=True, stable=True)[:_COMMON].to(model.device)

    def loss(batch: Sequence[Sequence[Row]]) -> Tensor:
        # A chat's rows share its lines, which a pack holds once.
        rows = [row for group in batch for row in group]
        packed = packing.pack([ids[:-1] for ids, _ in rows], model.device)
        hidden = packing.run_masked(replace(model, lora=weights.move(lora, model.device, model.dtype)), packed)
        taught = [(r, at - 1, ids[at], w) for r, (ids, own) in enumerate(rows) for at, w in enumerate(own) if w]
        row, column, targets, weight = (torch.tensor(part, device=model.device) for part in zip(*taught, strict=True))
        # The whole head would cost a quarter of a step, so it is cut to the common tokens and a sample of the rest.
        drawn = torch.randperm(len(head), generator=torch.Generator().manual_seed(int(targets.sum())))[:_DRAWN]
        vocabulary = torch.cat([common, drawn.to(model.device), packed.ids[0], targets]).unique()
        logits = F.linear(packing.pick(hidden, packed.rows[row, column]), head[vocabulary]).float()
        return (
            F.cross_entropy(logits, torch.searchsorted(vocabulary, targets), reduction="none") @ weight / weight.sum()
        )

    parameters = [part for term in lora.values() for part in term]
    losses = fitting.fit(parameters, _batches(groups), loss, _RATE, out / "scribe.checkpoint", progress)
    downloads.write_lora(out, downloads.SCRIBE, weights.flatten(lora, ""))
    return losses


def _groups(prompter: Prompter, data: Path, epochs: float, rng: random.Random) -> Iterator[list[Row]]:
    chats = [chat for person in corpus.people(data) for chat in person]
    chats = [chat[first : first + _LINES] for chat in chats for first in range(0, len(chat), _LINES)]
    replies, swapper = list(corpus.table(data, "replies.tsv")), corpus.Swapper(chats, rng)
    for epoch in range(int(epochs) + 1):
        groups = [list(_rows(prompter, swapper.swap(chat))) for chat in chats]
        for note, reply in replies:
            prompt, said = prompter.prompt([Line(SAY_BACK, note)]), [*prompter.template.fragment(reply), prompter.end]
            groups.append([(prompt + said, [0.0] * len(prompt) + [1.0] * len(said))])
        yield from filter(None, rng.sample(groups, round(len(groups) * min(epochs - epoch, 1))))


def _rows(prompter: Prompter, chat: corpus.Chat) -> Iterator[Row]:
    for at, step in enumerate(chat):
        if step.line.speaker == ASSISTANT:
            continue
        ids = prompter.prompt([one.line for one in chat[: at + 1]])
        own = [0.0] * len(ids)
        for lesson in step.lessons:
            line = prompter.template.fragment(format_draft(lesson.draft))
            note = len(prompter.template.fragment(format_draft(replace(lesson.draft, questions=())).rstrip()))
            ids, own = ids + line, own + [1.0] * note + [_QUESTION_WEIGHT] * (len(line) - note)
        yield [*ids, prompter.end], [*own, 1.0]


def _batches(groups: Sequence[list[Row]]) -> list[list[list[Row]]]:
    batches, size = list[list[list[Row]]](), _STEP_TOKENS
    for group in groups:
        if size >= _STEP_TOKENS:
            batches.append([])
            size = 0
        batches[-1].append(group)
        size += group[-1][1].count(0.0) + sum(len(own) - own.count(0.0) for _, own in group)
    return batches
