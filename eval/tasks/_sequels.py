"""Scores a model on the text that comes after a life's sessions."""

from collections.abc import Sequence
from statistics import fmean

import torch

from hybridmem.distill.examples import Example, at_targets
from hybridmem.engine import session
from hybridmem.host.progress import silent
from hybridmem.model import llama, packing
from hybridmem.model.llama import Model
from hybridmem.model.state import start


class Sequel:
    """Pieces of text. The frozen prefix reads each once, however many LoRAs are scored."""

    @torch.no_grad()
    def __init__(self, model: Model, pieces: Sequence[list[int]]) -> None:
        self.pieces = pieces
        self._packs = [packing.pack([ids[:-1]], model.device) for ids in pieces]
        self._inputs = [packing.run_prefix(model, packed) for packed in self._packs]

    @torch.no_grad()
    def losses(self, model: Model) -> list[float]:
        """Give each piece's mean loss in a fresh session, with learning off."""
        losses = []
        for ids, packed, x in zip(self.pieces, self._packs, self._inputs, strict=True):
            hidden, targets = at_targets(model, x, packed, [Example((), tuple(ids[:-1]), tuple(ids[1:]))])
            loss, _ = llama.head_loss(model, hidden[None], targets[None])
            losses.append(float(loss.mean()))
        return losses

    def losses_while_learning(self, model: Model) -> list[float]:
        """Give the mean loss of each piece of the first half, read as one session that learns."""
        pieces = self.pieces[: -(-len(self.pieces) // 2)]
        ids = [token for piece in pieces for token in piece]
        _, loss, _ = session.read_long(model, start(model), ids, silent, "")
        parts = torch.tensor(loss).split([len(piece) for piece in pieces])
        return [float(part[1:].mean()) for part in parts]

    def losses_after(self, model: Model, contexts: Sequence[list[int]]) -> list[float]:
        """Give each piece's mean loss with its own context before it in the window, and learning off."""
        losses = []
        for ids, context in zip(self.pieces, contexts, strict=True):
            _, loss, _ = session.read_long(model, start(model, learning=False), context + ids, silent, "")
            losses.append(fmean(loss[len(context) + 1 :]))
        return losses
