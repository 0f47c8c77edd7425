"""The tracker: a LoRA on the judge's base that marks goals, dead ends and steps in a chat, and what closes a step.

It is also the trigger, which marks a message that takes a job up again.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem.host.progress import Progress
from hybridmem.notes import downloads, span_judge
from hybridmem.notes.encoders import Encoder
from hybridmem.notes.span_judge import fold
from hybridmem.store.jobs import DEAD_END, DONE, FINISHED, GOAL, NEXT_STEP

RESUME, TOPIC = "resume", "topic"
TAGS = ("", GOAL, DEAD_END, NEXT_STEP, DONE, FINISHED, RESUME, TOPIC)
SURE = 0.5
"""The least chance of a span that is believed."""
PROPOSAL = 200
"""How much of the end of an assistant's turn is read with the user's reply to it."""
# In nats, for each change of tag. Without it, one doubtful word would cut a step in two.
_SWITCH = 1.0
# In nats, for each word. It lets doubtful steps through, which their chance then sorts out.
_EAGERNESS = 2.5


class Span(NamedTuple):
    kind: str
    proposed: bool
    """Whether it stands in the assistant's words, which the user accepted."""
    start: int
    stop: int
    chance: float = 1.0


def closing(step: str, later: str) -> tuple[str, str]:
    return fold(f"plan: {step}"), fold(later)


def hidden(encoder: Encoder, inputs: Any) -> Tensor:
    return encoder.model.base_model(**inputs).last_hidden_state.float()


class Tracker:
    def __init__(self, folder: Path, device: str, progress: Progress) -> None:
        lora, tensors = downloads.read_lora(folder, downloads.TRACKER)
        self._encoder = Encoder(downloads.TRACKER, span_judge.KIND, device, progress)
        self._tags, self._closes = (tensors[name].to(self._encoder.device) for name in ("tags", "closes"))
        for name, term in lora.items():
            self._encoder.model.get_submodule(name).register_forward_hook(partial(span_judge.adapt, term))

    @torch.no_grad()
    def mark(self, exchanges: Sequence[tuple[str, str]]) -> list[list[Span]]:
        """For each pair of the assistant's words, which may be empty, and the user's that follow."""
        found = {}
        for batch, inputs in self._encoder.batches([(fold(before), fold(text)) for before, text in exchanges]):
            chances = F.linear(hidden(self._encoder, inputs), self._tags).softmax(-1).cpu()
            for at, row, own in zip(batch, inputs.encodings, chances, strict=True):
                found[at] = list(_spans(row, own))
        return [found[at] for at in range(len(exchanges))]

    @torch.no_grad()
    def closes(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The log-odds that the later words say of each step that it is done, has failed or is dropped."""
        scores = torch.zeros(len(pairs))
        for batch, inputs in self._encoder.batches([closing(*pair) for pair in pairs]):
            scores[batch] = (hidden(self._encoder, inputs)[:, 0] @ self._closes).cpu()
        return scores.tolist()


def _spans(row: Any, chances: Tensor) -> Iterator[Span]:
    """Runs of whole words with one tag."""
    for side in (0, 1):
        tokens = [at for at, own in enumerate(row.sequence_ids) if own == side]
        if not (words := [list(run) for _, run in groupby(tokens, row.word_ids.__getitem__)]):
            continue
        own = torch.stack([chances[word].mean(0) for word in words])
        for tag, run in groupby(enumerate(_smoothed(own)), lambda pair: pair[1]):
            places = [at for at, _ in run]
            if tag and (side or TAGS[tag] == NEXT_STEP):
                start, stop = row.offsets[words[places[0]][0]][0], row.offsets[words[places[-1]][-1]][1]
                yield Span(TAGS[tag], not side, start, stop, float(own[places, tag].mean()))


def _smoothed(chances: Tensor) -> list[int]:
    """The likeliest tags, by Viterbi."""
    costs, logs = _SWITCH * (1 - torch.eye(len(TAGS))), chances.clamp_min(1e-9).log()
    logs[:, TAGS.index(NEXT_STEP)] += _EAGERNESS
    best, sources = logs[0], list[Tensor]()
    for word in logs[1:]:
        best, source = (best - costs).max(1)
        best, sources = best + word, [*sources, source]
    tags = [int(best.argmax())]
    for source in reversed(sources):
        tags.append(int(source[tags[-1]]))
    return tags[::-1]
