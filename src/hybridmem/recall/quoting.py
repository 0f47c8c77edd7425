"""Answers for a model that cannot read: the user's own lines."""

from collections.abc import Sequence
from typing import NamedTuple

from hybridmem.recall import fits, prompt
from hybridmem.recall.evidence import Question, oldest_first
from hybridmem.recall.judge import Excerpt
from hybridmem.recall.models import NoteModels
from hybridmem.records import CUE, DOCUMENT, Note

# A line with lower log-odds of answering is not worth a second reading, and a doubtful one must pass both tests.
_HOPELESS = -5.0
_DOUBTFUL = -3.0
# A claim that was put together from two unrelated lines is nonsense, and the verifier is often unsure of that.
_ENTAILED = 2.0
_ENTAILED_IN_TURN = 1.0
_ITEM_WORDS = 3


class Draft(NamedTuple):
    """A reply that has not been checked, with the signals of whether it was really said."""

    text: str
    cited: Sequence[Note]
    span: str
    signals: dict[str, float]


def drafts(question: Question, models: NoteModels) -> list[Draft]:
    """Make a draft of each likely line."""
    verdicts = question.verdicts(question.likely, models)
    found = []
    for note, verdict in zip(question.likely, verdicts, strict=True):
        signals = {"judge": verdict.score, "relevance": question.relevance(note)}
        found.append(Draft(note.text, [note], verdict.span, signals))
    return found


def replacement(question: Question, best: Draft, lines: Sequence[Draft], models: NoteModels) -> Draft | None:
    """Find the latest line that replaces the best one."""
    later = reversed(lines[lines.index(best) + 1 :])
    return next((line for line in later if _replaces(question, best, line, models)), None)


def _replaces(question: Question, old: Draft, new: Draft, models: NoteModels) -> bool:
    """Tell whether the new line says of its own answer what the old one said, or else ends what the old one said.

    "Upped my pills to 88" entails "I take 88 of levothyroxine", but "production uses 9270" does not entail "staging
    uses 9270". Another item of a list passes that test too, so a list loses only a line that is no longer true.
    """
    score = models.fits[fits.QUOTE].score(new.signals)
    if score <= _HOPELESS:
        return False
    if question.restates(old.cited[0], new.cited[0]):
        return True
    ends = f"{old.text} Update: {new.text}", f"It is no longer true that {old.text}"
    if question.has_many:
        return score > _DOUBTFUL and models.verify(*ends) > _ENTAILED
    claim = old.text.replace(old.span, new.span)
    tests = [(f"{new.cited[0].before} {new.text}", claim), ends]
    if score <= _DOUBTFUL:
        return all(models.verify(*test) > 0 for test in tests)
    if any(models.verify(*test) > _ENTAILED for test in tests):
        return True
    # "Sorry, I meant Thursday" says nothing without the old line.
    in_turn = f'I first said "{old.text}". Then I said "{new.text}"'
    return old.cited[0].episode == new.cited[0].episode and models.verify(in_turn, claim) > _ENTAILED_IN_TURN


def best_line(question: Question, models: NoteModels) -> Draft | None:
    """Find the line that answers best by itself. The judge cannot read code."""
    if any(note.kind == "code" for note in question.likely):
        return None
    return max(drafts(question, models), key=lambda line: models.fits[fits.QUOTE].score(line.signals), default=None)


def latest(question: Question, models: NoteModels) -> Note | None:
    """Find the line that holds, if the fact has changed. Unless it is pointed out, a reader keeps to the old one."""
    best = best_line(question, models)
    if best is None:
        return None
    tellings = [note for note in question.evidence if question.restates(best.cited[0], note)]
    if len(tellings) > 1:
        return tellings[-1]
    line = replacement(question, best, drafts(question, models), models)
    return line.cited[0] if line else None


def reply(question: Question, best: Draft, lines: Sequence[Draft], models: NoteModels) -> Draft:
    """Quote the best line or the latest that replaces it, or for a list all that answer."""
    passed = [line for line in lines if models.fits[fits.QUOTE].passes(line.signals)]
    shown = [replacement(question, line, lines, models) or line for line in (passed if question.has_many else [best])]
    notes = oldest_first([item for line in shown for item in _items(line.cited[0], question.evidence)])
    text = quotes(notes) if len(notes) > 1 else _quote(notes[0], _asks_its_day(question.text, notes[0], models))
    return Draft(text, notes, shown[-1].span, {})


def quotes(notes: Sequence[Note]) -> str:
    is_one_day = len({prompt.day(note) for note in notes}) == 1
    return "\n".join(_quote(note, dated=not is_one_day) for note in notes)


def _items(note: Note, evidence: Sequence[Note]) -> list[Note]:
    """Give a note, and if it is an item of a list in a message, the other items that were found."""
    message = [other for other in evidence if (other.episode, other.turn) == (note.episode, note.turn)]
    items = [other for other in message if len(other.text.split()) <= _ITEM_WORDS and other.text[-1].isalnum()]
    return items if note in items and note.role != DOCUMENT else [note]


def _asks_its_day(question: str, note: Note, models: NoteModels) -> bool:
    """The day on which a line was said may be all that tells when it happened."""
    lead, text = prompt.excerpt(note)
    (verdict,) = models.judge.answers([(question, Excerpt(lead, f"{text} (said on {prompt.day(note)})"))])
    return verdict.span == prompt.day(note)


def _quote(note: Note, dated: bool) -> str:
    opening = "I read: " if note.role == DOCUMENT else CUE
    opening = f"{note.speaker} said: " if note.speaker else opening
    return f"{opening}{note.text} (said on {prompt.day(note)})" if dated else f"{opening}{note.text}"
