"""The algorithm of a sleep. Its result depends on the set of sessions, and not on their order."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hybridmem.config import SleepConfig
from hybridmem.host.progress import Progress
from hybridmem.model.llama import Model
from hybridmem.model.trace import Trace, held_out
from hybridmem.records import TraceSummary
from hybridmem.sleep import audit, promotion, replay, selection
from hybridmem.sleep.promotion import Sums
from hybridmem.sleep.selection import Verdict
from hybridmem.weights import Delta

_HELD_OUT_SESSIONS = 8
# The share of `sleep.max_harm` that promotion may cost on general text, and promotion with replay.
_ROOM = 0.1
_ROOM_WITH_REPLAY = 0.16


class Session(NamedTuple):
    """A stretch of an episode, which the model has read."""

    episode: str
    summary: TraceSummary
    weight: float = 1.0

    @property
    def key(self) -> str:
        return f"{self.episode}-{self.summary.digest}"


class GeneralText(NamedTuple):
    """Ordinary text, on which a sleep must do no harm."""

    probe: audit.Probe
    opening: list[int]
    """The tokens with which a document begins."""
    samples: Sequence[list[int]]
    """The base's own writing, which replay holds still."""


class Consolidation(NamedTuple):
    verdicts: list[Verdict]
    lora: Delta
    scale: float
    """On the merged deltas or, if that is 0, on replay's step. 0 means that the LoRA is empty."""


RunningSums = Callable[[str, Sequence[Session]], Sums]
"""Gives one matrix's sums over these sessions, from those of an earlier sleep."""


def consolidate(
    model: Model,
    sessions: Sequence[Session],
    traces: Mapping[str, Trace],
    general: GeneralText,
    progress: Progress,
    running_sums: RunningSums | None = None,
    select: Callable[[Sequence[TraceSummary], SleepConfig], list[Verdict]] = selection.select,
) -> Consolidation:
    """Make the LoRA of all of a memory's sessions, for a calibrated `model`. `traces` are by `Session.key`."""
    config = model.config.sleep

    # Surprise gives each session a weight.
    verdicts = select([session.summary for session in sessions], config)
    chosen = []
    for session, verdict in zip(sessions, verdicts, strict=True):
        if verdict.weight:
            chosen.append(session._replace(weight=verdict.weight))
    chosen.sort(key=lambda session: session.summary.digest)
    if not chosen or not config.promote:
        return Consolidation(verdicts, {}, 0.0)

    # Their deltas become one, a matrix at a time, since a large model's sums do not all fit in memory.
    rank = sum(session.weight * session.summary.rank for session in chosen)
    merged = {}
    for number, name in enumerate(model.fast_names):
        progress("Merging deltas", number, len(model.fast_names))
        merged[name] = promotion.to_lora(model, name, _sums(model, name, chosen, traces, running_sums), rank)

    # It is scaled to the best loss on text that no delta has learned, as far as general text allows.
    held_out_probe = _held_out_probe(model, chosen, traces, general.opening)
    search = promotion.ScaleSearch(held_out_probe.loss if held_out_probe else None, general.probe.loss, progress)
    lora, scale = search.add({}, merged, config.promote, _ROOM * config.max_harm)

    # A deeper sleep adds a step on the most surprising passages.
    passages = replay.most_surprising((traces[session.key] for session in chosen), config.replay_tokens)
    if passages:
        step = replay.replay(model, lora, passages, general.samples, progress)
        lora, step_scale = search.add(lora, step, replay.FIRST_SCALE, _ROOM_WITH_REPLAY * config.max_harm)
        scale = scale or step_scale

    progress("Auditing", 0, 1)
    audit.enforce(general.probe, lora, config, "The memory is unchanged. Try a lower sleep.promote.")
    return Consolidation(verdicts, lora, scale)


def _sums(
    model: Model, name: str, sessions: Sequence[Session], traces: Mapping[str, Trace], running_sums: RunningSums | None
) -> Sums:
    """Sum one matrix's deltas. Until their ranks fill its width, the deltas are smaller than dense sums would be."""
    outputs, inputs = model.weights[f"{name}.weight"].shape
    deltas = ((traces[session.key].delta[name], session.weight) for session in sessions)
    if sum(session.summary.rank for session in sessions) < inputs:
        return Sums.stacked(deltas)
    if running_sums:
        return running_sums(name, sessions)
    sums = Sums.empty(outputs, inputs)
    for delta, weight in deltas:
        sums.add(delta, weight)
    return sums


def _held_out_probe(
    model: Model, sessions: Sequence[Session], traces: Mapping[str, Trace], opening: list[int]
) -> audit.Probe | None:
    """Make a probe of the ends of a few sessions, which their deltas did not learn."""
    # A repeat's last words may have been learned from the session that it repeats.
    whole = [session for session in sessions if session.weight == 1 and held_out(session.summary.tokens)]
    passages = []
    for session in whole[:_HELD_OUT_SESSIONS]:
        trace = traces[session.key]
        passages.append(opening + trace.ids[trace.learned :].tolist())
    return audit.Probe(model, passages) if passages else None
