"""What a question is answered from: as many of the best notes as are worth their reading time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from hybridmem.recall import context, fits, index, prompt
from hybridmem.recall.judge import Excerpt, Verdict
from hybridmem.recall.models import NoteModels
from hybridmem.recall.reader import Reader
from hybridmem.recall.search import Found, sequels
from hybridmem.recall.sources import Archive
from hybridmem.records import Note, Turn
from hybridmem.store import terms

# A small memory is read whole, up to this many budgets, since the reader then keeps its state for the next question.
_WHOLE = 4
_LIKELY = 6
# A note whose log-odds are this far below the best one's is not read.
_NEGLIGIBLE = 4.0
_REMARK_WORDS = 3
_LEAD_CHARACTERS = 120
_UNRANKED = -6.0
# An exact identifier ranks a note first, but is no proof that it answers.
_MOST_RELEVANT = 2.0


@dataclass(frozen=True)
class Question:
    text: str
    evidence: Sequence[Note]
    """Oldest first."""
    scores: dict[Note, float]
    source: Archive | None = None
    has_many: bool = False
    likely: Sequence[Note] = ()
    """The few of the evidence that may hold the answer, or news that it has changed. Oldest first."""
    history: Sequence[Turn] = ()
    _judged: dict[Note, Verdict] = field(default_factory=dict)

    def relevance(self, note: Note) -> float:
        return min(max(self.scores.get(note, _UNRANKED), _UNRANKED), _MOST_RELEVANT)

    def restates(self, old: Note, new: Note) -> bool:
        """Tell whether two lines open alike, and go on differently only after all that the question names."""
        first = terms.words(old.text)
        second = terms.words(new.text)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))
        asked = set(terms.words(self.text)) - set(first[:shared])
        is_alike = shared >= max(_REMARK_WORDS, min(len(first), len(second)) / 2) and old.speaker == new.speaker
        return is_alike and not self.has_many and asked.isdisjoint(first[shared:] + second[shared:])

    def verdicts(self, notes: Sequence[Note], models: NoteModels) -> list[Verdict]:
        """Have the judge say whether each note answers, in whichever of its excerpts it does so best."""
        excerpts = [(note, excerpt) for note in notes if note not in self._judged for excerpt in self._excerpts(note)]
        verdicts = models.judge.answers([(self.text, excerpt) for _, excerpt in excerpts])
        for (note, _), verdict in zip(excerpts, verdicts, strict=True):
            self._judged[note] = max(verdict, self._judged.get(note, verdict))
        return [self._judged[note] for note in notes]

    def _excerpts(self, note: Note) -> list[Excerpt]:
        """Lead with one more of the user's lines, since "she" or "it" often goes back that far."""
        plain = prompt.excerpt(note)
        if self.source is None or note.corrects or note.kind == "code":
            return [plain]
        for other, _ in self.source.neighbours(note):
            if other.number < note.number and not note.before.endswith(other.text[-_LEAD_CHARACTERS:]):
                lead = f"{prompt.speaker(other)}: {other.text[:_LEAD_CHARACTERS]}\n{plain.lead}"
                # A reply to a question may need that question alone, and the line before may mislead.
                return [Excerpt(lead, plain.text), plain] if note.before.endswith("?") else [Excerpt(lead, plain.text)]
        return [plain]


def given(text: str, notes: Sequence[Note], models: NoteModels) -> Question:
    """Take evidence that did not come from our search."""
    cosines = index.embed(notes, models)[1] @ models.embed([text])[0] if notes else []
    reranked = models.rerank(text, [index.in_context(note) for note in notes])
    scores = {}
    for note, reranker, cosine in zip(notes, reranked, cosines, strict=True):
        scores[note] = models.fits[fits.SEARCH].score({"reranker": reranker, "cosine": float(cosine)})
    likely = sorted(notes, key=scores.__getitem__, reverse=True)[:_LIKELY]
    return Question(text, oldest_first(notes), scores, likely=oldest_first(likely))


def choose(text: str, found: Found, models: NoteModels, reader: Reader | None, is_personal: bool = True) -> Question:
    """Choose the evidence from what the search found."""
    is_local = reader is None or reader.is_local
    # A reworded question may look unrelated to its answer. But only what is relevant may leave this machine.
    ranked = list(found.scores) if is_personal and is_local else found.relevant
    subject = set(terms.words(text)) - set(terms.words(" ".join(note.speaker for note in ranked)))
    ranked = [note for note in ranked if found.scope.holds(note) and not _is_remark(note, subject)]
    question = Question(text, [], found.scores, found.source, found.has_many)
    if not ranked:
        return question

    later = sequels(ranked[0], found.source, models) if is_local else []
    # Where the search has a note too, that is the copy with a score and with its reply.
    scored = {note.number: note for note in [*ranked, *found.everything]}
    later = [scored.get(note.number, note) for note in later if found.scope.holds(note)]
    later = [note for note in later if note.text not in (text, ranked[0].text)]
    likely = oldest_first(ranked[:_LIKELY] + later)
    budget = models.config.reader_tokens
    if reader is None:
        notes = likely
    elif is_local and 0 < _tokens(found.everything) <= _WHOLE * budget:
        notes = list(found.everything)
    else:
        least = min(found.scores[ranked[0]], _MOST_RELEVANT) - _NEGLIGIBLE
        ranked = [note for note in ranked if question.has_many or found.scores[note] >= least]
        notes = _within([*ranked[:2], *later, *ranked[2:]], budget)
    return replace(question, evidence=oldest_first(notes), likely=[note for note in likely if note in notes])


def oldest_first(notes: Sequence[Note]) -> list[Note]:
    return sorted(dict.fromkeys(notes), key=lambda note: note.order)


def _is_remark(note: Note, subject: set[str]) -> bool:
    """In a transcript, "Wow, Jon!" matches every question about Jon, and has no word of what is asked about him."""
    words = terms.words(note.text)
    is_short = len(words) <= _REMARK_WORDS and not prompt.is_reply(note)
    return bool(note.speaker) and is_short and subject.isdisjoint(words)


def _within(ranked: Sequence[Note], budget: int) -> list[Note]:
    notes = [ranked[0]]
    for note in ranked[1:]:
        if _tokens([*notes, note]) <= budget:
            notes.append(note)
    return notes


def _tokens(notes: Sequence[Note]) -> int:
    return context.tokens(prompt.listing(oldest_first(notes)))
