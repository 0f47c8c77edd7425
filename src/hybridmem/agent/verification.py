"""Checks a memory's files, and computes the derived ones again from the archive."""

from collections.abc import Iterator
from pathlib import Path

from hybridmem import weights
from hybridmem.agent import sleeping, studying
from hybridmem.agent.runtime import Runtime, read_init
from hybridmem.agent.traces import stored
from hybridmem.engine import session
from hybridmem.errors import DamageError, InputError
from hybridmem.host.files import write_atomically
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
    repairs = list(_mend(runtime, identity)) if rebuild else []
    db = memory.database
    faults = [f"{db.path} is damaged: {line}" for line in db.column("PRAGMA integrity_check(5)") if line != "ok"]
    for name, episode in memory.archive.contents():
        if isinstance(episode, str):
            faults.append(f"Episode {name} in {db.path} is damaged.")
    if not search.is_whole(db):
        faults.append(f"The search index in {db.path} is damaged.")
    if identity.init and not read_init(memory.init, identity.init):
        faults.append(f"{memory.init} is missing or damaged.")
    if rebuild and not faults:
        _rebuild(runtime, faults, repairs)
    adapters = sorted(sweeping.adapters_in_use(memory))
    faults += filter(None, (_damage(memory.adapter_file(digest), digest) for digest in adapters))
    faults += filter(None, map(_damage, _caches(memory)))
    return Verification(not faults, faults, repairs)


def _damage(path: Path, digest: str | None = None) -> str | None:
    try:
        blobs.read(path, digest)
    except DamageError as error:
        return error.fault
    return None


def _caches(memory: Memory) -> list[Path]:
    return sorted([*memory.traces.glob("*.safetensors"), *memory.journal.folder.glob("*.safetensors")])


def _mend(runtime: Runtime, identity: Identity) -> Iterator[str]:
    """Restore or drop whatever is damaged and needs no sleep to make again, and say what was done."""
    memory = runtime.memory
    db = memory.database
    if identity.init and not read_init(memory.init, identity.init):
        original = read_init(identity.config.init, identity.init)
        if original:
            with db.write():
                write_atomically(memory.init, original.to_bytes())
            yield f"Restored {memory.init} from {identity.config.init}."
    sweeping.sweep(memory)
    for path in filter(_damage, _caches(memory)):
        with db.write():
            path.unlink(missing_ok=True)
        yield f"Removed {path}, which is computed again when it is needed."
    if not search.is_whole(db):
        search.rebuild(db)
        runtime.index.complete(runtime.progress)
        yield "Made the search index again."
    for version, digest in db.rows("SELECT id, merged FROM versions WHERE merged != digest"):
        if _damage(memory.adapter_file(digest), digest):
            db.update("versions", version, merged=None)
            yield f"Dropped the merged adapter of version {version}, which is made again when needed."
    for name in memory.studies.drop_unused(lambda digest: _damage(memory.adapter_file(digest), digest)):
        yield f"Dropped the damaged adapters of episode {name}, which the next sleep makes again."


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
