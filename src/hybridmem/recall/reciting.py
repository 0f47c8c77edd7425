"""An episode's own adapters. Each recites a few notes word for word, given the cue of a note's slot.

An adapter is a LoRA on the last block's `down_proj`, so all before it is frozen and runs once. `a` is solved for, as
the dual basis of the keys at the notes' tokens. Each column of `b` then moves one token's prediction and no other,
and is trained until that token wins by a margin. A token that the base already expects needs no column, so the rank
follows what is surprising.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hybridmem import weights
from hybridmem.engine.template import Template
from hybridmem.model import llama, packing
from hybridmem.model.llama import Model
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import start
from hybridmem.records import TELLERS, Note
from hybridmem.weights import Delta, LowRank

UNLEARNED = "its adapter could not learn to recite it"
BEFORE = " >> "
"""In a slot, it parts a note from the assistant's line that the note replies to."""
_BEFORE_CHARACTERS = 120
_PART_TOKENS = 192
_LONGEST = 256
_MARGIN = 4.0
_RIVALS = 8
_STEPS = 120
_RATE = 0.05
_RIDGE = 1e-8


def told(notes: Sequence[Note]) -> list[Note]:
    """Keep the notes of an episode that an adapter may recite: what the user or a document says, but not code.

    A short reply means nothing without its question, so `before` becomes the assistant's line that a note follows.
    That line must be the episode's own, or forgetting it would leave it in another episode's adapter.
    """
    kept = []
    for previous, note in zip([None, *notes], notes, strict=False):
        if note.role in TELLERS and note.kind != "code":
            before = ""
            if previous and previous.role == "assistant":
                before = f"Assistant: {previous.text[-_BEFORE_CHARACTERS:]}"
            kept.append(replace(note, before=before))
    return kept


def as_recited(note: Note) -> str:
    """Give what the slot of a note from `told` recites."""
    if note.before or BEFORE in note.text:
        return f"{note.before.replace(BEFORE, ' ')}{BEFORE}{note.text}"
    return note.text


class Part(NamedTuple):
    adapter: Delta
    slots: dict[int, int]
    """The slot of each note that it recites, by the note's place among the episode's."""


class Reciter:
    def __init__(self, model: Model, template: Template) -> None:
        self._model = model
        self._template = template
        self._last = model.architecture.layers - 1
        self._matrix = f"model.layers.{self._last}.mlp.down_proj"
        # It stands only at the start of a sequence, and decodes to nothing.
        self._end = template.first_token

    def train(self, notes: Sequence[str]) -> Iterator[Part]:
        """Train adapters on these notes. Each has fewer tokens than a key has features, to tell them all apart."""
        room = min(_PART_TOKENS, self._model.weights[f"{self._matrix}.weight"].shape[1] * 3 // 4)
        parts: list[dict[int, list[int]]] = []
        for at, note in enumerate(notes):
            ids = [*self._template.fragment(f" {note}"), self._end]
            if len(ids) <= _LONGEST:
                if not parts or sum(map(len, parts[-1].values())) + len(ids) > room:
                    parts.append({})
                parts[-1][at] = ids
        for part in parts:
            term, learned = self._train(list(part.values()))
            yield Part({self._matrix: term}, {at: slot for slot, at in enumerate(part) if learned[slot]})

    def recite(self, slots: Sequence[tuple[Delta, int]]) -> list[str]:
        """Decode these slots in one batch, each row with its own adapter."""
        model = self._model
        terms = [adapter[self._matrix] for adapter, _ in slots]
        a = pad_sequence([term.a for term in terms], batch_first=True).to(model.device, torch.float32)
        b = pad_sequence([term.b.T for term in terms], batch_first=True).to(model.device, torch.float32).mT
        model = replace(model, row_lora={self._matrix: LowRank(a, b)})
        cues = [self._cue(slot) for _, slot in slots]
        state = start(model, len(slots), learning=False)
        recited = complete(model, state, cues, Sampling(max_tokens=_LONGEST), [self._end], torch.Generator())
        return [self._template.decode(ids[:-1]).strip() if ids[-1] == self._end else "" for ids in recited]

    def _cue(self, slot: int) -> list[int]:
        return [self._template.first_token, *self._template.fragment(f"Note {slot + 1}:")]

    @torch.no_grad()
    def _train(self, notes: Sequence[list[int]]) -> tuple[LowRank, list[bool]]:
        keys, hidden = self._read(notes)
        targets = torch.tensor([token for ids in notes for token in ids], device=keys.device)
        moves = self._moves(hidden, targets)
        gram = keys.double() @ keys.double().T
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean())
        used = moves.any(1)
        used[0] = True
        term = weights.halve(LowRank(torch.linalg.solve(gram, keys.double())[used].float(), moves[used].T))
        moved = hidden + keys @ term.a.float().T @ term.b.float().T
        right = llama.head(self._model, moved.to(self._model.dtype)).argmax(-1) == targets
        return LowRank(term.a.cpu(), term.b.cpu()), [bool(note.all()) for note in right.split(list(map(len, notes)))]

    def _read(self, notes: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """Give the matrix's input and the last block's output, wherever a note's token is predicted."""
        seen: dict[str, Tensor] = {}

        def watch(layer: int, site: str, value: Tensor) -> Tensor:
            return seen.setdefault(site, value) if layer == self._last else value

        model = replace(self._model, edit=watch)
        cues = list(map(self._cue, range(len(notes))))
        packed = packing.pack([cue + ids[:-1] for cue, ids in zip(cues, notes, strict=True)], model.device)
        hidden = packing.run(model, range(self._last + 1), llama.embed(model, packed.ids), packed)
        places = torch.cat(
            [row[len(cue) - 1 :][: len(ids)] for row, cue, ids in zip(packed.rows, cues, notes, strict=True)]
        )
        return seen["neurons"][0, places].float(), hidden[0, places].float()

    def _moves(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Find what to add to each hidden state, by normalised gradient steps that stop when it has learned."""
        model = self._model
        moves = torch.zeros_like(hidden)
        rows = torch.arange(len(hidden), device=hidden.device)
        sizes = hidden.norm(dim=1, keepdim=True)
        for step in range(_STEPS):
            wanted = targets[rows, None]
            if step % 4 == 0:
                # The whole head is costly, so between looks at it only the likeliest rivals are pushed down.
                logits = llama.head(model, (hidden + moves)[rows].to(model.dtype))
                best, rivals = logits.scatter(1, wanted, -torch.inf).topk(_RIVALS)
                behind = (logits.gather(1, wanted) < best[:, :1] + _MARGIN)[:, 0]
                if not behind.any():
                    break
                rows = rows[behind]
                heads = model.weights[llama.HEAD][torch.cat([wanted, rivals], 1)[behind]].float()
            with torch.enable_grad():
                x = (hidden + moves)[rows].requires_grad_()
                near = (heads @ llama.final_norm(model, x.to(model.dtype)).float()[..., None])[..., 0]
                gap = near[:, 1:].logsumexp(1) - near[:, 0]
                (gradient,) = torch.autograd.grad(gap.sum(), x)
            stride = _RATE * sizes[rows] * (gap > -_MARGIN - 1)[:, None]
            moves[rows] -= stride * torch.nn.functional.normalize(gradient)
        return moves
