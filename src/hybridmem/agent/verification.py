"""Checks a memory's files, and computes the derived ones again from the archive."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from hybridmem import init_files, session, weights
from hybridmem.agent.nights import dated
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import AuditError, DamageError, InputError
from hybridmem.files import write_atomically
from hybridmem.model import initialisation
from hybridmem.records import Fact, Verification
from hybridmem.sleep.consolidate import Past, consolidate
from hybridmem.store import archive, blobs, database, erasure, search
from hybridmem.store.memory import Identity, Memory
from hybridmem.weights import Adapter


def verify(runtime: Runtime, rebuild: bool) -> Verification:
    memory = runtime.memory
    if (identity := memory.identity()) is None:
        raise InputError(f"There is no memory in {memory.folder}.")
    repairs, faults = list[str](), list[str]()
    if rebuild:
        repairs += _restore_init(memory, identity) + _drop_damaged_caches(memory) + _index_again(memory)
    faults += _archive_faults(memory) + _init_faults(memory, identity)
    if rebuild and not faults:
        _replay(runtime, faults, repairs)
    for version in memory.history().versions:
        faults += _damage(memory.adapter_file(version.digest), version.digest)
    faults += [fault for path in _caches(memory) for fault in _damage(path, None)]
    return Verification(not faults, list(dict.fromkeys(faults)), repairs)


def _damage(path: Path, digest: str | None) -> list[str]:
    try:
        blobs.read(path, digest)
    except DamageError as error:
        return [error.fault]
    return []


def _caches(memory: Memory) -> list[Path]:
    return sorted([*memory.traces.glob("*.safetensors"), *memory.journal.folder.glob("*.safetensors")])


def _drop_damaged_caches(memory: Memory) -> list[str]:
    erasure.sweep(memory)
    damaged = [path for path in _caches(memory) if _damage(path, None)]
    with memory.database.write():
        for path in damaged:
            path.unlink(missing_ok=True)
    return [f"Removed {path}, which is computed again when it is needed." for path in damaged]


def _archive_faults(memory: Memory) -> list[str]:
    path = memory.database.path
    with memory.database.read() as db:
        faults = [f"{path} is damaged: {line}" for (line,) in db.execute("PRAGMA integrity_check(5)") if line != "ok"]
        faults += [f"Episode {row[0]} in {path} is damaged." for row in archive.contents(db) if not archive.decode(row)]
    return faults + ([] if _index_is_whole(memory) else [f"The search index in {path} is damaged."])


def _index_is_whole(memory: Memory) -> bool:
    with memory.database.write() as db:
        try:
            db.execute("INSERT INTO passages (passages) VALUES ('integrity-check')")
            return not db.execute("SELECT id FROM episodes EXCEPT SELECT episode FROM passages").fetchone()
        except sqlite3.DatabaseError:
            return False
        finally:
            db.rollback()


def _index_again(memory: Memory) -> list[str]:
    if _index_is_whole(memory):
        return []
    with memory.database.write() as db:
        db.execute("DROP TABLE IF EXISTS passages")
        db.execute(database.INDEX)
        for episode in filter(None, map(archive.decode, archive.contents(db))):
            search.index(db, episode)
    return ["Made the search index again."]


def _init_faults(memory: Memory, identity: Identity) -> list[str]:
    with suppress(InputError):
        if not identity.init or initialisation.read(memory.init).digest == identity.init:
            return []
    return [f"{memory.init} is missing or damaged."]


def _restore_init(memory: Memory, identity: Identity) -> list[str]:
    with suppress(InputError):
        if _init_faults(memory, identity):
            original = initialisation.read(init_files.find(identity.config.init))
            if original.digest == identity.init:
                with memory.database.write():
                    write_atomically(memory.init, original.to_bytes())
                return [f"Restored {memory.init} from {identity.config.init}."]
    return []


def _replay(runtime: Runtime, faults: list[str], repairs: list[str]) -> None:
    """Sleep each of the head's nights again, from the archive alone."""
    memory, progress, since = runtime.memory, runtime.progress, runtime.memory.moment()
    summaries = {summary.id: summary for summary in memory.archive.summaries()}
    adapter, facts = Adapter(), list[Fact]()
    for version in memory.versions.lineage(since.version):
        night = memory.versions.night(version)
        then = runtime.beside(memory, night.config)
        reader = then.learner.with_lora(adapter.lora())
        episodes = [dated(memory, summaries[decision.episode]) for decision in night.decisions]
        pending = ((episode, session.study(reader, then.template, episode, progress)) for episode in episodes)
        digest = None
        with suppress(AuditError):
            past = Past(adapter, facts, {})
            outcome = consolidate(then.base, then.learner, then.template, past, pending, night.rehearsed, progress)
            adapter, facts = outcome.adapter, facts + outcome.facts
            digest = weights.digest(adapter.tensors())
        if digest != night.digest:
            faults.append(
                f"Version {version} does not come out the same from the archive. Other hardware, threads or releases "
                "round differently. `rollback 0` and a sleep make a new head."
            )
            return
        if _damage(path := memory.adapter_file(digest), digest):
            with memory.database.write() as db:
                database.require(db, since)
                blobs.write(path, adapter.tensors())
            repairs.append(f"Rebuilt {path} from the archive.")
