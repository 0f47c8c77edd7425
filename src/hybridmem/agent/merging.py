"""Distils a version into one adapter that answers with no router."""

import math
from collections.abc import Sequence
from dataclasses import replace

from hybridmem import weights
from hybridmem.agent import studying
from hybridmem.agent.runtime import Runtime
from hybridmem.config import SleepConfig
from hybridmem.distill import merge
from hybridmem.host.progress import Progress
from hybridmem.records import DOCUMENT, Note
from hybridmem.sleep import audit, gates
from hybridmem.store.memory import Memory
from hybridmem.weights import Adapter, Delta

_NOTES_FOR_EACH_RANK = 4


def merged(runtime: Runtime, version: int | None) -> Adapter:
    """Give the version's merged adapter, which is made on first use. Raises `AuditError` if it would do harm."""
    if version is None:
        return Adapter()
    memory = runtime.memory
    record = memory.versions.record(version)
    if record.merged:
        return runtime.adapter(record.merged)
    before = Adapter(runtime.promoted(record.digest))
    notes = current(memory.versions.facts(version))
    if not notes:
        return before

    settings = runtime.config.sleep
    rank = _rank(len(notes), settings)
    progress = _warning(runtime.progress, len(notes), settings)
    model = runtime.learner.with_lora(before.promoted)
    passages = _untaught_passages(memory, version, notes)
    recall = merge.train(runtime.base, model, runtime.template, notes, passages, rank, progress)
    older = _inherited(runtime, version) if gates.choose(record.config.sleep.gate).averages else {}
    if older:
        parts = weights.scale(older, settings.average), weights.scale(recall, 1 - settings.average)
        recall = {name: weights.truncate(term, rank)[0] for name, term in weights.add(parts).items()}

    progress("Auditing the merged adapter", 0, 1)
    after = replace(before, recall=recall)
    remedy = f"Version {version} stays, with no merged adapter. Try a lower sleep.learning_rate, or more sleep.anchors."
    audit.enforce(runtime.general_probe, after.lora(), settings, remedy)

    tensors = after.tensors()
    digest = weights.digest(tensors)
    memory.versions.keep_merged(version, digest, lambda: studying.write_adapters(memory, {digest: tensors}))
    return Adapter.from_tensors(tensors)


def current(facts: Sequence[Note]) -> list[Note]:
    """Keep the notes that are current, oldest first, and each wording once."""
    by_text = dict[str, Note]()
    for fact in reversed(facts):
        if fact.current:
            by_text.setdefault(fact.text, fact)
    return list(by_text.values())[::-1]


def _rank(notes: int, config: SleepConfig) -> int:
    """Choose a rank that grows with the notes, in steps of `sleep.rank`."""
    steps = math.ceil(notes / (_NOTES_FOR_EACH_RANK * config.rank))
    return max(config.rank, min(steps * config.rank, config.max_rank))


def _warning(progress: Progress, notes: int, config: SleepConfig) -> Progress:
    """Add a warning to every stage if the notes outgrow the rank, since a progress bar shows only the latest."""
    room = _NOTES_FOR_EACH_RANK * max(config.rank, config.max_rank)
    if notes <= room:
        return progress
    warning = f"warning: {notes} notes, and sleep.max_rank is sized for {room}"
    return lambda stage, done, total: progress(f"{stage} ({warning})", done, total)


def _inherited(runtime: Runtime, version: int) -> Delta:
    """Find the recall part of the nearest ancestor that has been merged."""
    versions = runtime.memory.versions
    digests = (versions.record(number).merged for number in reversed(versions.lineage(version)[:-1]))
    return runtime.adapter(next(filter(None, digests), None)).recall


def _untaught_passages(memory: Memory, version: int, taught: Sequence[Note]) -> list[str]:
    """Give the sentences of the version's documents that rehearsal does not teach, and should leave alone."""
    texts = {note.text for note in taught}
    passages = []
    for episode in memory.versions.promoted(version):
        passages += [note.text for note in memory.notebook.told(episode) if note.role == DOCUMENT]
    return sorted(set(passages) - texts)
