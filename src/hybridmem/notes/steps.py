"""From an episode to the steps of its jobs, part by part. They depend on this episode alone."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from hybridmem.host.progress import Progress
from hybridmem.notes.tracker import PROPOSAL, RESUME, SURE, TOPIC, Span, Tracker
from hybridmem.records import Episode
from hybridmem.store import passages
from hybridmem.store.jobs import DEAD_END, DONE, FINISHED, GOAL, NEXT_STEP, OFFER, Step, step_id

_MARKED_AT_ONCE = 64
# From the development jobs: the least chance of a next step, as a share of its part's likeliest.
_RIVAL = 0.8
_LEAD_IN = 140


def parts(episode: Episode, number: int, tracker: Tracker, progress: Progress) -> Iterator[tuple[range, list[Step]]]:
    """The turns that are about one job, and their steps. `number` is the episode's in the archive."""
    marked = list(_marked(episode, number, tracker, progress))
    sure = [step for step, chance in marked if chance >= SURE]
    for first, end in pairwise([*_firsts(sure), len(episode.turns)]):
        own = [(step._replace(part=first), chance) for step, chance in marked if first <= step.turn < end]
        kinds = {step.kind for step, chance in own if chance >= SURE}
        best = max((chance for step, chance in own if step.kind == NEXT_STEP), default=0.0)
        # Someone who tells of a problem or a result has mostly planned something too, however obliquely.
        expected = FINISHED not in kinds and not kinds.isdisjoint((GOAL, DEAD_END, DONE))
        least = max(_RIVAL * best, 0 if expected else SURE)
        kept = [step for step, chance in own if chance >= (least if step.kind == NEXT_STEP else SURE)]
        yield range(first, end), kept


def _marked(episode: Episode, number: int, tracker: Tracker, progress: Progress) -> Iterator[tuple[Step, float]]:
    # A step that the memory itself quoted must not become this episode's, or it would outlive a forget of its own.
    proposing = {at for at, turn in enumerate(episode.turns) if turn.role == "assistant" and OFFER not in turn.content}
    told = [
        (before if before and before.turn in proposing else None, passage)
        for before, passage in pairwise([None, *passages.cut(episode)])
        if passage and passage.role == "user"
    ]
    for first in range(0, len(told), _MARKED_AT_ONCE):
        progress("Tracking jobs", first, len(told))
        batch = told[first : first + _MARKED_AT_ONCE]
        marked = tracker.mark([(before.text[-PROPOSAL:] if before else "", own.text) for before, own in batch])
        for (before, own), spans in zip(batch, marked, strict=True):
            for span in (one for one in spans if one.kind not in (RESUME, TOPIC)):
                passage = before if span.proposed and before else own
                said = passage.text[-PROPOSAL:] if span.proposed else passage.text
                start = passage.start + len(passage.text) - len(said) + span.start
                if text := said[span.start : span.stop].strip():
                    place = step_id(episode.id, passage.turn, start), episode.id, 0, passage.turn, start
                    quote = _quote(said, span, spans) if span.kind in (GOAL, NEXT_STEP) else text
                    yield Step(*place, span.kind, text, quote, episode.time(own.turn), number), span.chance


def _quote(text: str, span: Span, spans: Sequence[Span]) -> str:
    """Its whole sentence, short of any other kind of span. A step's "it" is often named just before."""
    others = [one for one in spans if one.proposed == span.proposed and one.kind != span.kind and one.chance >= SURE]
    low = max((one.stop for one in others if one.stop <= span.start), default=0)
    high = min((one.start for one in others if one.start >= span.stop), default=len(text))
    sentences = passages.sentences(text)
    starts = [start for start, _ in sentences if low <= start <= span.start] or [span.start]
    lead_in = _LEAD_IN * (span.kind == NEXT_STEP and not span.proposed)
    stop = next((stop for _, stop in sentences if span.stop <= stop <= high), span.stop)
    return text[next(start for start in starts if starts[-1] - start <= lead_in) : stop].strip()


def _firsts(steps: Sequence[Step]) -> list[int]:
    """The first turn of each part. A goal that comes after a plan begins another."""
    firsts, planned = [0] if steps else [], None
    for step in steps:
        if step.kind == GOAL and planned is not None and step.turn > planned:
            firsts, planned = [*firsts, step.turn], None
        planned = step.turn if step.kind == NEXT_STEP else planned
    return firsts
