from collections.abc import Iterable, Sequence
from pathlib import Path

from hybridmem.agent import asking
from hybridmem.eval import metrics
from hybridmem.eval.protocol import Bench
from hybridmem.eval.systems.archive import Archive
from hybridmem.recall import context, prompt
from hybridmem.records import Answer, Episode, Note


class Retrieval(Archive):
    about = "our reader, on the best lines by BM25, within the same tokens as our evidence"

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._most = bench.count("bm25.passages", 10)
        self._budget = bench.count("bm25.tokens", bench.runtime.config.notes.reader_tokens)

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        import bm25s

        super().learn(nights, awake, folder)
        self._notes = sorted(self.agent.memory.notebook.listed(), key=lambda note: note.order)
        self._index = bm25s.BM25()
        self._index.index([_terms(note.labelled) for note in self._notes], show_progress=False)

    def ask(self, questions: Sequence[str], max_tokens: int) -> Iterable[Answer]:
        return asking.answer_from(
            self.agent.runtime, questions, [self._search(question) for question in questions], max_tokens
        )

    def _search(self, question: str) -> list[Note]:
        scores = self._index.get_scores(_terms(question))
        # The later of two equals comes first, which is the baseline's best chance on updates.
        ranked = sorted(range(len(scores)), key=lambda at: (scores[at], at), reverse=True)
        chosen: list[Note] = []
        for at in ranked[: self._most]:
            more = sorted([*chosen, self._notes[at]], key=lambda note: note.order)
            if not chosen or context.tokens(prompt.listing(more)) <= self._budget:
                chosen = more
        return chosen


def _terms(text: str) -> list[str]:
    import bm25s

    (words,) = bm25s.tokenize(text, stopwords="en", return_ids=False, show_progress=False)
    return metrics.stems(" ".join(words)) or ["-"]
