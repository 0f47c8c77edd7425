"""Sleeping on a memory: as usual, or from nothing once something has been forgotten."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from hybridmem import weights
from hybridmem.agent.runtime import Runtime
from hybridmem.config import Config
from hybridmem.errors import DamageError, HybridmemError, StaleError
from hybridmem.interp import snapshot
from hybridmem.progress import Progress
from hybridmem.records import Episode, EpisodeSummary, ForgetReport, SleepReport
from hybridmem.sleep import questions
from hybridmem.sleep.consolidate import Past, consolidate
from hybridmem.store import blobs, database, erasure
from hybridmem.store.database import Moment
from hybridmem.store.memory import Memory
from hybridmem.store.versions import Night, dump_config
from hybridmem.trace import Trace

_TRIES = 5


def sleep(
    runtime: Runtime,
    config: Config,
    progress: Progress,
    rehearse: bool = True,
    limit: int | None = None,
    anew: bool = False,
    redo: bool = True,
) -> SleepReport:
    """`anew` starts from no adapter, with every episode. Without `redo`, those that were rolled back are left.

    No lock is held meanwhile. If the head moves or something is forgotten, the work begins again.
    """
    memory = runtime.memory
    for tries_left in reversed(range(_TRIES)):
        erasure.sweep(memory)
        since, episodes = memory.moment(), sorted(memory.archive.summaries(), key=lambda episode: episode.date)
        due = [one for one in episodes if anew or (one.status == "pending" and (redo or not one.rolled_back))]
        if not due:
            return SleepReport(since.version, since.digest, [], None)
        try:
            return _sleep(runtime, config, _watching(memory, since, progress), rehearse, since, due[:limit], anew)
        except HybridmemError:
            # What was forgotten meanwhile may have gone missing in any number of ways.
            if memory.moment() == since or not tries_left:
                raise
    raise AssertionError


def _watching(memory: Memory, since: Moment, progress: Progress) -> Progress:
    def report(stage: str, done: int, total: int) -> None:
        with memory.database.read() as db:
            database.require(db, since)
        progress(stage, done, total)

    return report


def _sleep(
    runtime: Runtime,
    config: Config,
    progress: Progress,
    rehearse: bool,
    since: Moment,
    due: Sequence[EpisodeSummary],
    anew: bool,
) -> SleepReport:
    memory, recipe = runtime.memory, questions.recipe(config)
    parent, digest = (None, None) if anew else since[:2]
    past = Past(runtime.adapter(digest), memory.versions.facts(parent), memory.versions.study_material(recipe))

    def pending() -> Iterator[tuple[Episode, Trace]]:
        for done, summary in enumerate(due):
            progress("Gating", done, len(due))
            episode = dated(memory, summary)
            yield episode, runtime.trace(episode, since, digest, progress)

    model = replace(runtime.learner, config=config)
    outcome = consolidate(runtime.base, model, runtime.template, past, pending(), rehearse, progress)
    tensors, reused = outcome.adapter.tensors(), {fact.text for fact in past.facts} - past.written.keys()
    changed = snapshot.take(model, past.adapter, outcome.adapter)
    night = Night(parent, weights.digest(tensors), rehearse, config, outcome.audit, outcome.decisions, changed)
    facts = [(fact, "" if fact.text in reused else recipe) for fact in outcome.facts]
    version = memory.versions.commit(
        since, night, facts, lambda: blobs.write(memory.adapter_file(night.digest), tensors)
    )
    erasure.sweep(memory)
    return SleepReport(version, night.digest, outcome.decisions, outcome.audit)


def dated(memory: Memory, summary: EpisodeSummary) -> Episode:
    if (episode := memory.archive.episode(summary.id)) is None:
        raise StaleError(f"Episode {summary.id} has just been forgotten. Try again.")
    return replace(episode, stored=summary.created)


def _already_built(runtime: Runtime) -> int | None:
    """A version that is the one sleep on the survivors, as when all that came after a first sleep is forgotten."""
    memory = runtime.memory
    history, wanted = memory.history(), dump_config(runtime.config)
    survivors = [episode.id for episode in sorted(history.episodes, key=lambda episode: episode.date)]
    for version in history.versions:
        if version.parent is None and version.episodes == survivors:
            night = memory.versions.night(version.id)
            with suppress(DamageError):
                if night.rehearsed and dump_config(night.config) == wanted:
                    runtime.adapter(night.digest)
                    return version.id
    return None


def rebuild(runtime: Runtime, erased: ForgetReport, progress: Progress) -> ForgetReport:
    """The erasure is already done, so a failure here is only a warning."""
    try:
        if kept := _already_built(runtime):
            return replace(erased, **asdict(runtime.memory.versions.rollback(kept)))
        report = sleep(runtime, runtime.config, progress, anew=True)
    except HybridmemError as error:
        version, digest, _ = runtime.memory.moment()
        state = "The head never held it, and stays." if version else "The head is empty until a sleep succeeds."
        return replace(
            erased, version=version, digest=digest, warning=f"It is erased, but not rebuilt. {error} {state}"
        )
    return replace(erased, version=report.version, digest=report.digest)
