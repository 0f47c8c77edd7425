"""The search and the reader, which are the same for every system in every environment."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from hybridmem.recall.models import NoteModels
from hybridmem.store import terms

_TOP = 5
_BM25_SHARE = 0.6
# A statement and its later change are mostly closer than this, and two on one topic mostly less so.
_RELATED = 0.42
# What the dense reward pays for each rank. The higher a statement stands, the likelier a reader is to pick it.
_CREDIT = (1.0, 0.85, 0.75, 0.7, 0.65)
_CREDIT_BESIDE_OUTDATED = 0.5
_CACHED = 50_000


class Search:
    def __init__(self, models: NoteModels) -> None:
        self._vector = lru_cache(_CACHED)(lambda text: models.embed([text])[0])
        self._relevance = lru_cache(_CACHED)(lambda question, text: models.rerank(question, [text])[0])

    def top(self, questions: Sequence[str], keys: Sequence[str]) -> list[list[int]]:
        """Give the places of each question's best keys, by BM25, as a share of the highest, and by the cosine."""
        import bm25s

        if not keys or not questions:
            return [[] for _ in questions]
        index = bm25s.BM25()
        index.index([_words(key) or ["-"] for key in keys], show_progress=False)
        bm25 = np.array([index.get_scores(_words(question) or ["?"]) for question in questions])
        bm25 = bm25 / bm25.max(1, keepdims=True).clip(1e-9)
        scores = _BM25_SHARE * bm25 + (1 - _BM25_SHARE) * self._cosines(questions, keys)
        return np.argsort(-scores, kind="stable")[:, :_TOP].tolist()

    def related(self, text: str, held: Sequence[str]) -> int | None:
        """Give the place of the held text that is closest to this one, if any is close."""
        if not held:
            return None
        (cosines,) = self._cosines([text], held)
        return int(cosines.argmax()) if cosines.max() > _RELATED else None

    def read(self, question: str, texts: Sequence[str]) -> str | None:
        """Pick the text that answers best, by the reranker."""
        return max(texts, key=lambda text: self._relevance(question, text), default=None)

    def _cosines(self, rows: Sequence[str], columns: Sequence[str]) -> np.ndarray:
        return np.array(list(map(self._vector, rows))) @ np.array(list(map(self._vector, columns))).T


def credit(results: Sequence[str], latest: str, first: str) -> float:
    """Score a search for the dense reward, which needs no reader. `first` was said first, and may be outdated."""
    if latest not in results:
        return 0.0
    outdated = first != latest and first in results
    return _CREDIT[results.index(latest)] * (_CREDIT_BESIDE_OUTDATED if outdated else 1)


@lru_cache(_CACHED)
def _words(text: str) -> list[str]:
    """Leave out stop words. Among so few keys they look rare, which would favour short anchors over sentences."""
    from bm25s.stopwords import STOPWORDS_EN_PLUS

    return [word for word in terms.words(text) if word not in STOPWORDS_EN_PLUS]
