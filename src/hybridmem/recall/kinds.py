"""Small heads on the embedder: a sentence's kind, what a message wants, and its part in a job."""

import re
import zlib
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from hybridmem.recall import downloads
from hybridmem.store import terms
from hybridmem.store.notebook import FORGET_REQUEST

FACT = "fact"
INSTRUCTION = "instruction"
PROFILE = "profile"
MANY = "many"
"""Of a question that may have several answers at once, so that a later one does not replace an earlier."""
KINDS = (FACT, INSTRUCTION, PROFILE, FORGET_REQUEST, MANY)

PERSONAL = "personal"
OVERVIEW = "overview"
GENERAL = "general"
CHAT = "chat"
INTENTS = (PERSONAL, OVERVIEW, GENERAL, CHAT)
"""A message wants a fact of the user's life, all that is known of them, a fact of the world, or no fact."""

STEP = "step"
OVER = "over"
RESUMING = "resuming"
MOVES = (FACT, STEP, OVER, RESUMING)
"""A text may say or accept what to do next in a job, tell what is done or has failed, or ask where a job stands."""

HEAD = downloads.EMBEDDER._replace(job="kinds")

_HASHED = 8192
_HASHED_VALUE = 0.5
# A blank line, a block quotation or a fence. People paste after one of these.
_PASTE = re.compile(r"\n\s*\n|^\s*(?:>|```)|:[ \t]*\n", re.MULTILINE)
_QUOTATION = re.compile(
    r"[\"\u201c\u201e\u00ab][^\"\u201c\u201d\u00bb]*[\"\u201c\u201d\u00bb]?"
    r"|(?<!\w)['\u2018].*?['\u2019](?!\w)"
)


class Heads:
    def __init__(self, folder: Path) -> None:
        _, self._tensors = downloads.read_lora(folder, HEAD)

    def kinds(self, texts: Sequence[str], vectors: np.ndarray) -> list[str]:
        """Give each sentence one of `KINDS`. It is a plain fact unless another kind is likelier than not."""
        chances = self._chances("kinds", texts, vectors)
        return [KINDS[int(row.argmax())] if row.max() > 0.5 else FACT for row in chances]

    def intents(self, message: str, vector: np.ndarray) -> dict[str, float]:
        """Give the chance of each of `INTENTS`."""
        (chances,) = self._chances("intents", [message], vector[None])
        return dict(zip(INTENTS, chances.tolist(), strict=True))

    def odds(self, move: str, texts: Sequence[str], vectors: np.ndarray) -> list[float]:
        """Give the log-odds that each text is this one of `MOVES`."""
        return self._chances("moves", texts, vectors)[:, MOVES.index(move)].logit(1e-6).tolist()

    def _chances(self, head: str, texts: Sequence[str], vectors: np.ndarray) -> torch.Tensor:
        inputs = torch.from_numpy(features(texts, vectors))
        return F.linear(inputs, self._tensors[f"{head}.weight"], self._tensors[f"{head}.bias"]).double().softmax(1)


def features(texts: Sequence[str], vectors: np.ndarray) -> np.ndarray:
    """Put hashed words and pairs of words beside each embedding, which has the topic and little of the mood."""
    hashed = np.zeros((len(texts), _HASHED), np.float32)
    for row, text in enumerate(texts):
        words = terms.words(text) + ["?"] * ("?" in text)
        pairs = [f"{first} {second}" for first, second in pairwise(["^", *words])]
        hashed[row, [zlib.crc32(gram.encode()) % _HASHED for gram in words + pairs]] = _HASHED_VALUE
    return np.concatenate([vectors, hashed], 1)


def is_own(turn: str, start: int, stop: int) -> bool:
    """Tell by its layout whether a stretch of a user's turn is in their own words, and not pasted or quoted."""
    if _PASTE.search(turn, 0, start + 2):
        return False
    quoted = 0
    for quotation in _QUOTATION.finditer(turn):
        quoted += max(min(quotation.end(), stop) - max(quotation.start(), start), 0)
    # An instruction may quote a few words, as in: always sign as "Noor".
    return 3 * quoted < stop - start
