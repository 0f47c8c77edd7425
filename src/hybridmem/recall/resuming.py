"""Which job some words are about, and what to say when it is taken up again."""

from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from hybridmem.notes.models import NoteModels
from hybridmem.notes.tracker import RESUME, SURE, TOPIC
from hybridmem.records import Answer, Turn
from hybridmem.store import vectors
from hybridmem.store.jobs import DEAD_END, DONE, FINISHED, GOAL, NEXT_STEP, OFFER, Job, Part, Step
from hybridmem.store.memory import Memory
from hybridmem.store.passages import LONGEST

# From the development jobs: the least closeness of a job to a message in which the tracker finds a topic, or none.
_NAMED, _UNNAMED = 0.19, 0.25
_RECENT, _LONGEST_MESSAGE, _OFFERED, _KEYED_TURNS, _LIVE_TURNS = 32, 400, 2, 16, 4
_PROGRESS = (NEXT_STEP, DEAD_END, DONE, FINISHED)


def keys(turns: Sequence[Turn], models: NoteModels) -> np.ndarray:
    """Of a part of an episode: one for the whole, and then one for each of the user's first turns."""
    told = [turn.content for turn in turns if turn.role == "user"][:_KEYED_TURNS]
    return models.embed([" ".join(turn.content[:LONGEST] for turn in turns if turn.role != "system"), *told])


def closeness(parts: Sequence[Part], query: np.ndarray) -> dict[int, tuple[float, float]]:
    """For each job, the cosines of its nearest part and of its nearest turn. It reads no stored text."""
    found: dict[int, tuple[float, float]] = {}
    for part in parts:
        whole, *turns = (vectors.unpack({0: part.keys}, len(query)).vectors @ query).tolist()
        before = found.get(part.job, (-1.0, -1.0))
        found[part.job] = max(before[0], whole), max([before[1], *turns])
    return found


def taken_up(memory: Memory, models: NoteModels, message: str, earlier: Sequence[Turn] = ()) -> Job | None:
    """The job that the message goes on with, without its text. If it names none, that is the latest open one.

    In a conversation that is under way, the message must name it, and the user must not have just told of progress.
    """
    if len(message) > _LONGEST_MESSAGE or not (memory.jobs.exist() and models.tracker):
        return None
    (spans,) = models.tracker.mark([("", message)])
    if not (asking := [range(span.start, span.stop) for span in spans if span.kind == RESUME]):
        return None
    rest = "".join(" " if any(at in own for own in asking) else letter for at, letter in enumerate(message))
    near = {job: fmean(own) for job, own in closeness(memory.jobs.parts(), models.embed([rest])[0]).items()}
    named = any(span.kind == TOPIC for span in spans)
    best = [job for job in sorted(near, key=near.__getitem__)[-1:] if near[job] >= (_NAMED if named else _UNNAMED)]
    told = [("", turn.content) for turn in earlier if turn.role == "user"][-_LIVE_TURNS:]
    live = (span.kind for own in models.tracker.mark(told) for span in own if span.chance >= SURE)
    if told and (not named or any(kind in _PROGRESS for kind in live)):
        return None
    if best or named:
        return next(iter(memory.jobs.get(best, with_text=False)), None)
    return next((job for job in memory.jobs.get(memory.jobs.latest(_RECENT), with_text=False) if job.next_steps), None)


def answer(message: str, job: Job, texts: Callable[[Sequence[Step]], list[str]], stored: bool) -> Answer | None:
    """`texts` reads or recites some steps, and gives nothing for one that it lacks."""
    offered, planned = job.next_steps[-_OFFERED:], job.of(NEXT_STEP)[-1:]
    steps = [*job.of(GOAL)[:1], *(offered or planned)]
    said = {step: text for step, text in zip(steps, texts(steps), strict=True) if text}
    # With no plan to go by, the notes may still know of one.
    if not any(step.kind == NEXT_STEP or job.finished for step in said):
        return None
    span = " ... ".join(distinct([text for step, text in said.items() if step in offered]))
    reply = [f'{OFFER}{span}"' if span else "That is over." if job.finished else "No step is open."]
    reply += [f'Goal: "{text}"' for step, text in said.items() if step.kind == GOAL]
    sources = list(dict.fromkeys(step.episode for step in said))
    return Answer(message, "\n".join(reply), True, sources, list(said.values()) if stored else [], [], span)


def distinct(quotes: Sequence[str]) -> list[str]:
    """Two steps in one sentence have one quote, or one that holds the other."""
    return [one for one in dict.fromkeys(quotes) if not any(one in other and one != other for other in quotes)]
