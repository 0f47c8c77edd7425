"""The judge: a SQuAD 2 model with our LoRA. Its score is its margin over "no answer"."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hybridmem.host.progress import Progress
from hybridmem.recall import downloads
from hybridmem.recall.encoders import Encoder, pack

KIND = "AutoModelForQuestionAnswering"
_LONGEST_SPAN = 24


class Excerpt(NamedTuple):
    lead: str
    """What the judge reads first, and may not take its answer from."""
    text: str


class Verdict(NamedTuple):
    score: float
    """The log-odds that the text answers the question."""
    span: str
    """The words of the text that come nearest to answering it."""


class Judge:
    def __init__(self, folder: Path, device: str, progress: Progress) -> None:
        lora, _ = downloads.read_lora(folder, downloads.JUDGE)
        self._encoder = Encoder(downloads.JUDGE, KIND, device, progress)
        for name, module in self._encoder.model.named_modules():
            if name in lora:
                module.weight.copy_(module.weight + lora[name].dense().to(module.weight.device))
        pack(self._encoder.model.base_model.encoder)

    @torch.no_grad()
    def answers(self, pairs: Sequence[tuple[str, Excerpt]]) -> list[Verdict]:
        """Judge whether each excerpt answers its question."""
        texts = [lead + text for _, (lead, text) in pairs]
        rows = [(fold(question), fold(text)) for (question, _), text in zip(pairs, texts, strict=True)]
        verdicts = {}
        for batch, inputs in self._encoder.batches(rows):
            scores, starts, ends = margins(self._encoder, inputs, [len(pairs[at][1].lead) for at in batch])
            for row, at in enumerate(batch):
                first, last = _best_span(starts[row], ends[row])
                offsets = inputs.encodings[row].offsets
                verdicts[at] = Verdict(float(scores[row]), texts[at][offsets[first][0] : offsets[last][1]].strip())
        return [verdicts[at] for at in range(len(pairs))]


def fold(text: str) -> str:
    """Lower the case, since people type names in any. Offsets stay as they are."""
    return "".join(letter.lower()[0] for letter in text).replace("\u2019", "'")


def margins(encoder: Encoder, inputs: Any, leads: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """Give each pair's margin, and the logits with which a span starts and ends after its `leads` characters."""
    output = encoder.model(**inputs)
    rows = []
    for encoding, lead in zip(inputs.encodings, leads, strict=True):
        tokens = zip(encoding.sequence_ids, encoding.offsets, strict=True)
        rows.append([part == 1 and stop > lead for part, (_, stop) in tokens])
    outside = ~torch.tensor(rows, device=encoder.device)
    start = output.start_logits.float().masked_fill(outside, -30)
    end = output.end_logits.float().masked_fill(outside, -30)
    nothing = output.start_logits[:, 0].float() + output.end_logits[:, 0].float()
    return (start.logsumexp(1) + end.logsumexp(1) - nothing) / 2, start, end


def _best_span(start: Tensor, end: Tensor) -> tuple[int, int]:
    allowed = torch.ones(len(start), len(end), dtype=torch.bool).triu().tril(_LONGEST_SPAN)
    return divmod(int((start[:, None] + end).cpu().where(allowed, -1e9).argmax()), len(end))
