"""Where a job stands. A small reader mixes jobs up, so the user's own last plan is found, and quoted."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hybridmem.recall import index, kinds, prompt
from hybridmem.recall.models import NoteModels
from hybridmem.recall.quoting import Draft
from hybridmem.recall.search import Found
from hybridmem.recall.sources import Archive
from hybridmem.records import CUE, Note

_NEXT = "What am I going to do next?"
# The least cosines of a chat with the message that names its job, and with another chat on that job.
_NAMED = 0.3
_SAME_JOB = 0.48
# A line bears on the job if its log-odds are above the first, and within the second of the best line's.
_RELEVANT = -2.0
_AS_RELEVANT = 1.0
_CHATS = 4
_JUDGED = 6
# The least log-odds that a line is a plan, and the most that one beside it tells of something that is over.
_PLANNED = -2.0
_OPEN = -3.0


class _Chat(NamedTuple):
    notes: list[Note]
    topic: np.ndarray


def next_step(message: str, found: Found, models: NoteModels) -> Draft | None:
    """Quote the plan in the latest chat on the job that a message names. Give None if there is no such plan."""
    source = found.source
    (query,) = models.embed([message])
    chats = _chats(found.scores, source, models)
    if all(chat.topic @ query < _NAMED for chat in chats):
        return None
    named = chats[0]
    alike = source.nearest(source.cosines(named.topic), [])
    later = _chats([note for note in alike if note.order > named.notes[-1].order], source, models)
    on_the_job = [named, *(chat for chat in later if chat.topic @ named.topic >= _SAME_JOB)]
    notes = max(on_the_job, key=lambda chat: chat.notes[-1].order).notes
    # News of the job in a chat about other things may have overtaken the plan.
    least = max(max(found.scores.values()) - _AS_RELEVANT, _RELEVANT)
    if any(note.order > notes[-1].order and score > least for note, score in found.scores.items()):
        return None
    step = _plan(notes, models)
    if step is None:
        return None
    return _quoted(step, [note for note in notes if note.turn == step.turn], source, models)


def _chats(ranked: Iterable[Note], source: Archive, models: NoteModels) -> list[_Chat]:
    """Give the first few stored conversations that these notes are from."""
    first: dict[str, Note] = {}
    for note in ranked:
        if note.role == "user" and note.id:
            first.setdefault(note.episode, note)
    chats = []
    for notes in filter(None, map(source.chat, list(first.values())[:_CHATS])):
        total = index.embed(notes, models)[1].sum(0)
        chats.append(_Chat(notes, total / max(np.linalg.norm(total), 1e-6)))
    return chats


def _plan(notes: Sequence[Note], models: NoteModels) -> Note | None:
    """Choose a line by the sum of two log-odds: our head's that it is a step, and the judge's that it tells one."""
    odds = _odds(kinds.STEP, notes, models)
    likely = sorted(notes, key=odds.__getitem__, reverse=True)[:_JUDGED]
    verdicts = models.judge.answers([(_NEXT, prompt.excerpt(note)) for note in likely])
    scores = {note: odds[note] + verdict.score for note, verdict in zip(likely, verdicts, strict=True)}
    best = max(likely, key=scores.__getitem__)
    return best if scores[best] >= _PLANNED else None


def _quoted(step: Note, turn: Sequence[Note], source: Archive, models: NoteModels) -> Draft:
    """A plan may be no more than "yes, will do that". Add what it leans on, less what is over."""
    over = _odds(kinds.OVER, turn, models)
    shown = [note for note in turn if note == step or (abs(note.number - step.number) == 1 and over[note] < _OPEN)]
    when = f"said on {prompt.day(step)}"
    reply = source.with_reply(turn[0]).before
    if reply.startswith(prompt.ASSISTANT):
        when += f', after I said "{reply.removeprefix(prompt.ASSISTANT)}"'
    return Draft(f"{CUE}{' '.join(note.text for note in shown)} ({when})", shown, step.text, {})


def _odds(move: str, notes: Sequence[Note], models: NoteModels) -> dict[Note, float]:
    texts = [note.text for note in notes]
    return dict(zip(notes, models.heads.odds(move, texts, models.embed(texts)), strict=True))
