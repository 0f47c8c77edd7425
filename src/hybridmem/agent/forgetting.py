"""A forget: show what would go, erase it, and make a new head from the rest."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from hybridmem.agent import sleeping, studying
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import HybridmemError
from hybridmem.host.progress import Progress
from hybridmem.records import ForgetReport
from hybridmem.store import database, erasure
from hybridmem.store.memory import Memory
from hybridmem.store.versions import dump_config


def preview(memory: Memory, ids: Sequence[str]) -> dict[str, Any]:
    """`token` stands for the words and notes that would go. A sleep meanwhile does not change it."""
    losses = [
        replace(loss, notes=memory.notebook.of(loss.id)) if loss.whole else loss
        for loss in erasure.preview(memory, erasure.select(memory, ids, None, None))
    ]
    history, touched, versions = memory.history(), {loss.id for loss in losses}, list[int]()
    for version in history.versions:
        if version.parent in versions or not touched.isdisjoint(version.episodes):
            versions.append(version.id)
    shown = database.to_json([(one.id, one.words, [note.id for note in one.notes]) for one in losses])
    found = {"losses": list(map(asdict, losses)), "versions": versions, "head": history.head}
    return found | {"token": hashlib.sha256(shown.encode()).hexdigest()}


def erase(memory: Memory, ids: Sequence[str], source: str | None, matching: str | None) -> ForgetReport:
    erasure.sweep(memory)
    names = erasure.select(memory, ids, source, matching)
    versions = erasure.erase(memory, names) if names else []
    return ForgetReport(*memory.moment()[:2], names, versions)


def rebuild(runtime: Runtime, erased: ForgetReport, progress: Progress) -> ForgetReport:
    """The erasure is already done, so a failure here is only a warning."""
    try:
        if kept := _already_built(runtime):
            return replace(erased, **asdict(runtime.memory.versions.rollback(kept)))
        report = sleeping.sleep(runtime, runtime.config, progress, anew=True)
    except HybridmemError as error:
        version, digest, _ = runtime.memory.moment()
        state = "The head never held it, and stays." if version else "The head is empty until a sleep succeeds."
        return replace(
            erased, version=version, digest=digest, warning=f"It is erased, but not rebuilt. {error} {state}"
        )
    return replace(erased, version=report.version, digest=report.digest)


def _already_built(runtime: Runtime) -> int | None:
    """A version that is the one sleep on the survivors, as when all that came after a first sleep is forgotten."""
    memory = runtime.memory
    history, wanted = memory.history(), dump_config(runtime.config)
    survivors = [episode.id for episode in sorted(history.episodes, key=lambda episode: episode.date)]
    for version in history.versions:
        if version.parent is None and version.episodes == survivors:
            record, adapters = memory.versions.record(version.id), studying.digests(memory.studies.slots(version.id))
            alike = record.rehearsed and record.format == database.FORMAT and dump_config(record.config) == wanted
            if alike and studying.are_whole(memory, [record.digest, *adapters]):
                return version.id
    return None
