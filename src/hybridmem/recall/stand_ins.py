"""For the `tiny` preset and the tests. They go by spelling alone, need no download, and understand nothing."""

import zlib
from collections.abc import Sequence

import numpy as np

from hybridmem.recall import fits
from hybridmem.recall.fits import Fit
from hybridmem.recall.judge import Excerpt, Verdict
from hybridmem.recall.kinds import CHAT, FACT, INTENTS, PERSONAL
from hybridmem.store import terms

_FEATURES = 384
_SHORT = 4
_SURE = 20.0

# A note is relevant if it has any of the message's longer words, and answers if it has over half of them.
SEARCH_FITS = {
    fits.SEARCH: Fit({"reranker": 20.0, "cosine": 0.1}, -20.0, -19.8),
    fits.WORLD: Fit({"personal": -1.0}, 0.0),
}
JUDGE_FITS = {
    fits.QUOTE: Fit({"judge": 1.0}, 0.0),
    fits.ANY_READER: Fit({"entailed": 1.0}, 0.0),
}


class OverlapJudge:
    def answers(self, pairs: Sequence[tuple[str, Excerpt]]) -> list[Verdict]:
        verdicts = []
        for question, excerpt in pairs:
            # A bare value is about whatever came before it.
            text = excerpt.lead + excerpt.text if excerpt.text.isalnum() else excerpt.text
            share = 0.0 if text.endswith("?") else overlap(question, text)
            verdicts.append(Verdict(_SURE * (share - 0.55), excerpt.text.rpartition(" ")[2]))
        return verdicts


class PlainHeads:
    def kinds(self, texts: Sequence[str], vectors: np.ndarray) -> list[str]:
        return [FACT] * len(vectors)

    def odds(self, move: str, texts: Sequence[str], vectors: np.ndarray) -> list[float]:
        return [-1.0] * len(texts)

    def intents(self, message: str, vector: np.ndarray) -> dict[str, float]:
        chosen = PERSONAL if message.endswith("?") else CHAT
        return {intent: float(intent == chosen) for intent in INTENTS}


def overlap(question: str, text: str) -> float:
    asked = _longer(question)
    return len(asked & set(terms.words(text))) / max(len(asked), 1)


def hashed(texts: Sequence[str]) -> np.ndarray:
    vectors = np.zeros((len(texts), _FEATURES), np.float32)
    for row, text in enumerate(texts):
        vectors[row, [zlib.crc32(word.encode()) % _FEATURES for word in _longer(text)]] = 1
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)


def rerank(query: str, texts: Sequence[str]) -> list[float]:
    return [overlap(query, text) for text in texts]


def verify(premise: str, claim: str) -> float:
    # Spelling cannot tell which of two sayings holds, so only the later counts.
    premise = premise.rpartition("Then I said")[2].rpartition("Update:")[2]
    words = {word for word in terms.words(claim) if len(word) > 2} - {"and"}
    return _SURE * (len(words & set(terms.words(premise))) / max(len(words), 1) - 0.76)


def _longer(text: str) -> set[str]:
    words = terms.words(text)
    return {word for word in words if len(word) > _SHORT} or set(words)
