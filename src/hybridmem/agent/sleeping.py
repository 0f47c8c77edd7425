"""A memory's sleep: study each new episode alone, consolidate all the sessions, and commit that as a version."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from statistics import fmean

from hybridmem import weights
from hybridmem.agent import studying
from hybridmem.agent.runtime import Runtime
from hybridmem.agent.traces import StoredTraces
from hybridmem.errors import HybridmemError
from hybridmem.interp import snapshot
from hybridmem.model import calibration
from hybridmem.records import Audit, Decision, SleepReport
from hybridmem.sleep.consolidation import GeneralText, Session, consolidate
from hybridmem.sleep.selection import Verdict
from hybridmem.store import sweeping
from hybridmem.store.database import Moment
from hybridmem.store.studies import Study
from hybridmem.store.versions import VersionRecord
from hybridmem.weights import Delta

_TRIES = 5


def sleep(
    runtime: Runtime, rehearse: bool = True, limit: int | None = None, later: Collection[str] = ()
) -> SleepReport:
    """Consolidate the pending episodes, less those that were rolled back or are left for `later`.

    No lock is held meanwhile. If the head moves or something is forgotten, the work begins again.
    """
    memory = runtime.memory
    tries = 0
    while True:
        tries += 1
        sweeping.sweep(memory)
        since = memory.moment()
        parent, episodes = _due(runtime, since.version, limit, later)
        if not episodes and not _wants_replay(runtime, parent):
            return SleepReport(since.version, since.digest, [], None)
        try:
            return _sleep(runtime, rehearse, since, parent, episodes)
        except HybridmemError:
            # What was forgotten meanwhile may have gone missing in any number of ways.
            if memory.moment() == since or tries == _TRIES:
                raise


def _sleep(runtime: Runtime, rehearse: bool, since: Moment, parent: int | None, episodes: Sequence[str]) -> SleepReport:
    def progress(stage: str, done: int, total: int) -> None:
        memory.database.require(since)
        runtime.progress(stage, done, total)

    memory = runtime.memory
    studies = studying.studies(runtime, episodes, rehearse, progress)
    summaries = memory.studies.readings(parent) | {study.episode: study.readings for study in studies}
    sessions = [Session(episode, summary) for episode in summaries for summary in summaries[episode]]
    traces = StoredTraces(runtime, progress)
    verdicts, lora, scale = consolidate(
        runtime.learner, sessions, traces, general_text(runtime), progress, traces.running_sums
    )

    by_episode = defaultdict(list)
    for session, verdict in zip(sessions, verdicts, strict=True):
        by_episode[session.episode].append(verdict)
    decisions = [decide(study, by_episode[study.episode], scale) for study in studies]
    before = runtime.promoted(since.digest if parent else None)
    slots = memory.studies.slots(parent) + [slot for study in studies for slot in study.slots if slot.adapter]
    audit = _audit(runtime, before, lora, studies, len(slots))

    tensors = studying.version_tensors(lora, slots)
    digest = weights.digest(tensors)
    changed = snapshot.take(runtime.reader, before, lora)
    record = VersionRecord(parent, digest, rehearse, runtime.config, audit, decisions, changed)
    write = partial(studying.write_adapters, memory, {digest: tensors})
    version = memory.versions.commit(since, record, studying.recipe(runtime, rehearse), write)
    sweeping.sweep(memory)
    return SleepReport(version, digest, decisions, audit)


def general_text(runtime: Runtime) -> GeneralText:
    samples = calibration.generic_samples(runtime.base).tolist() if runtime.config.sleep.replay_tokens else []
    return GeneralText(runtime.general_probe, runtime.template.document("").ids, samples)


def decide(studied: Study, verdicts: Sequence[Verdict], scale: float | None = None) -> Decision:
    """Record what became of an episode. A long one goes by the stretch that was given most weight."""
    best = max(verdicts, key=lambda verdict: (verdict.weight, verdict.action == "merge"))
    reasons = [best.reason]
    if len(verdicts) > 1:
        reasons.append(f"{sum(verdict.weight > 0 for verdict in verdicts)} of its {len(verdicts)} stretches count")
    if best.weight and scale is not None:
        reasons.append(f"scale {scale:.2f}" if scale else "the deltas helped at no scale, or promotion is off")
    if studied.statements:
        counts = Counter(statement.action for statement in studied.statements)
        reasons.append(f"notes: {counts['promote']} new, {counts['merge']} repeated, {counts['drop']} dropped")
    worth = max(summary.worth for summary in studied.readings)
    return Decision(studied.episode, best.action, worth, "; ".join(reasons), studied.statements)


def _due(runtime: Runtime, head: int | None, limit: int | None, later: Collection[str]) -> tuple[int | None, list[str]]:
    """Give the new version's parent, and the episodes to sleep on, oldest first."""
    memory = runtime.memory
    episodes = sorted(memory.archive.summaries(), key=lambda episode: episode.date)
    due = [episode for episode in episodes if episode.status == "pending" and not episode.rolled_back]
    due = [episode for episode in due if episode.id not in later][:limit]
    # Nothing can be added to a version of an older format, or one that read in another way. All of it sleeps again.
    anew = memory.versions.is_outdated(head)
    if head and not anew and (due or _wants_replay(runtime, head)):
        anew = runtime.beside(memory, memory.versions.record(head).config).reading(None) != runtime.reading(None)
    if anew:
        return None, [episode.id for episode in episodes if episode.status != "pending" or episode in due]
    return head, [episode.id for episode in due]


def _wants_replay(runtime: Runtime, head: int | None) -> bool:
    """Tell whether the head has yet to be replayed as the config asks."""
    tokens = runtime.config.sleep.replay_tokens
    return bool(head and tokens and runtime.memory.versions.record(head).config.sleep.replay_tokens != tokens)


def _audit(runtime: Runtime, before: Delta, after: Delta, studies: Sequence[Study], facts: int) -> Audit:
    base, old, new = map(runtime.general_probe.loss, ({}, before, after))
    learned = [slot.adapter is not None for study in studies for slot in study.slots]
    rank = max((term.rank for term in after.values()), default=0)
    return Audit(fmean(learned) if learned else None, base, old, new, facts, rank)
