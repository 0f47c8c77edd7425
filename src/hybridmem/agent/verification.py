"""Checks a memory's files, and computes the derived ones again from the archive."""

from contextlib import suppress
from pathlib import Path

from hybridmem import weights
from hybridmem.agent import sleeping, studying
from hybridmem.agent.runtime import Runtime
from hybridmem.agent.traces import stored
from hybridmem.engine import session
from hybridmem.errors import DamageError, InputError
from hybridmem.host import init_files
from hybridmem.host.files import write_atomically
from hybridmem.model import initialisation
from hybridmem.model.trace import Trace
from hybridmem.records import Verification
from hybridmem.sleep import selection, stretches
from hybridmem.sleep.consolidation import Session, consolidate
from hybridmem.store import blobs, search, sweeping
from hybridmem.store.memory import Identity, Memory
from hybridmem.store.studies import Slot


def verify(runtime: Runtime, rebuild: bool) -> Verification:
    memory = runtime.memory
    identity = memory.identity()
    if identity is None:
        raise InputError(f"There is no memory in {memory.folder}.")
    repairs = []
    if rebuild:
        repairs += _restore_init(memory, identity) + _drop_damaged_caches(memory) + _index_again(runtime)
        repairs += _drop_damaged_merges(memory) + _drop_damaged_studies(memory)
    faults = _archive_faults(memory) + _init_faults(memory, identity)
    if rebuild and not faults:
        _rebuild(runtime, faults, repairs)
    digests = sweeping.adapters_in_use(memory)
    faults += [fault for digest in sorted(digests) for fault in _damage(memory.adapter_file(digest), digest)]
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
    sweeping.sweep(memory)
    damaged = [path for path in _caches(memory) if _damage(path, None)]
    with memory.database.write():
        for path in damaged:
            path.unlink(missing_ok=True)
    return [f"Removed {path}, which is computed again when it is needed." for path in damaged]


def _archive_faults(memory: Memory) -> list[str]:
    path = memory.database.path
    lines = memory.database.column("PRAGMA integrity_check(5)")
    faults = [f"{path} is damaged: {line}" for line in lines if line != "ok"]
    for name, episode in memory.archive.contents():
        if isinstance(episode, str):
            faults.append(f"Episode {name} in {path} is damaged.")
    return faults + ([] if search.is_whole(memory.database) else [f"The search index in {path} is damaged."])


def _index_again(runtime: Runtime) -> list[str]:
    if search.is_whole(runtime.memory.database):
        return []
    search.rebuild(runtime.memory.database)
    runtime.index.complete(runtime.progress)
    return ["Made the search index again."]


def _drop_damaged_merges(memory: Memory) -> list[str]:
    with memory.database.write():
        merged = memory.database.rows("SELECT id, merged FROM versions WHERE merged != digest")
        damaged = [number for number, digest in merged if _damage(memory.adapter_file(digest), digest)]
        memory.database.change_each("UPDATE versions SET merged = NULL WHERE id = ?", zip(damaged))
    return [f"Dropped the merged adapter of version {number}, which is made again when needed." for number in damaged]


def _drop_damaged_studies(memory: Memory) -> list[str]:
    dropped = memory.studies.drop_unused(lambda digest: _damage(memory.adapter_file(digest), digest))
    return [f"Dropped the damaged adapters of episode {name}, which the next sleep makes again." for name in dropped]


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


def _rebuild(runtime: Runtime, faults: list[str], repairs: list[str]) -> None:
    """Make the head's adapters again, from the archive and its notes alone."""
    memory = runtime.memory
    progress = runtime.progress
    since = memory.moment()
    if memory.versions.is_outdated(since.version):
        repairs.append("The head is of an older format, so it was checked but not computed again. A sleep replaces it.")
        return
    slots: list[Slot] = []
    sessions: list[Session] = []
    traces: dict[str, Trace] = {}
    for version in memory.versions.lineage(since.version):
        record = memory.versions.record(version)
        then = runtime.beside(memory, record.config)
        files: studying.Files = {}
        for decision in record.decisions:
            episode = stored(memory, decision.episode)
            cut = stretches.cut(episode)
            read = [session.study(then.learner, then.template, stretch.text, progress) for stretch in cut]
            for stretch, trace in zip(cut, read, strict=True):
                sessions.append(Session(episode.id, selection.summarise(stretch.digest, trace)))
                traces[sessions[-1].key] = trace
            for _, notes in studying.gate(then, episode, stretches.join(cut, read))[1] if record.rehearsed else ():
                trained, adapters = studying.train_adapters(then, notes, progress)
                slots += trained
                files |= adapters
        lora = consolidate(then.learner, sessions, traces, sleeping.general_text(then), progress).lora
        files[record.digest] = studying.version_tensors(lora, slots)
        if weights.digest(files[record.digest]) != record.digest:
            faults.append(
                f"Version {version} does not come out the same from the archive. Other hardware, threads or releases "
                "round differently. `rollback 0` and a sleep make any damaged adapter again."
            )
            return
        for digest, tensors in files.items():
            path = memory.adapter_file(digest)
            if _damage(path, digest):
                with memory.database.write():
                    memory.database.require(since)
                    blobs.write(path, tensors)
                repairs.append(f"Rebuilt {path} from the archive.")
