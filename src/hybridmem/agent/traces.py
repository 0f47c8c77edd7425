"""A memory's traces on disk, and the running sums of their deltas, by which a sleep pays only for what has changed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from hybridmem import weights
from hybridmem.agent.runtime import Runtime
from hybridmem.engine import session as engine
from hybridmem.errors import DamageError, StaleError
from hybridmem.host.progress import Progress
from hybridmem.model.trace import Trace
from hybridmem.records import Episode
from hybridmem.sleep import stretches
from hybridmem.sleep.consolidation import Session
from hybridmem.sleep.promotion import Sums
from hybridmem.sleep.stretches import Stretch
from hybridmem.store import blobs
from hybridmem.store.memory import SUMS, TRACE, Memory

# A sleep needs each trace once for each matrix. It holds this many bytes of them, and reads any others again.
_HELD_BYTES = 1 << 29


def read(runtime: Runtime, episode: str, stretch: Stretch, progress: Progress) -> Trace:
    """Give what the model is left with when it reads a stretch with no memory. It is read again if that is lost."""
    memory = runtime.memory
    path = _trace_file(memory, runtime.reading(None), f"{episode}-{stretch.digest}")
    with suppress(DamageError):
        return Trace.from_tensors(blobs.read(path))
    trace = engine.study(runtime.learner, runtime.template, stretch.text, progress)
    memory.keep_cache([episode], partial(blobs.write, path, trace.tensors()))
    return trace


def stored(memory: Memory, name: str) -> Episode:
    episode = memory.archive.episode(name)
    if episode is None:
        raise StaleError(f"Episode {name} has just been forgotten. Try again.")
    return episode


def _trace_file(memory: Memory, reading: str, key: str) -> Path:
    episode, digest = key.split("-")
    return memory.traces / f"{episode}-{TRACE}{reading}_{digest}.safetensors"


class StoredTraces(dict[str, Trace]):
    """The traces for one sleep, by `Session.key`. Each is opened when it is first asked for."""

    def __init__(self, runtime: Runtime, progress: Progress) -> None:
        self._runtime = runtime
        self._progress = progress
        self._room = _HELD_BYTES

    def __missing__(self, key: str) -> Trace:
        runtime = self._runtime
        try:
            trace = Trace.from_tensors(blobs.read(_trace_file(runtime.memory, runtime.reading(None), key)))
        except DamageError:
            episode, digest = key.split("-")
            cut = {stretch.digest: stretch for stretch in stretches.cut(stored(runtime.memory, episode))}
            trace = read(runtime, episode, cut[digest], self._progress)
        if self._room > 0:
            self._room -= sum(tensor.nbytes for tensor in trace.tensors().values())
            self[key] = trace
        return trace

    def running_sums(self, name: str, sessions: Sequence[Session]) -> Sums:
        """Bring one matrix's stored sums up to these sessions, and store them again."""
        memory = self._runtime.memory
        model = self._runtime.learner
        path = memory.traces / f"{self._runtime.reading(None)}-{SUMS}{model.fast_names.index(name)}.safetensors"
        wanted = {session.key: session.weight for session in sessions}
        try:
            kept = _Kept.load(path)
            kept.take_out(memory, path, [key for key in kept.terms if kept.terms[key][0] != wanted.get(key)])
        except DamageError:
            kept = _Kept(name, Sums.empty(*model.weights[f"{name}.weight"].shape), {})
        for key, weight in wanted.items():
            if key not in kept.terms:
                kept.put_in(key, weight, self[key])
        kept.save(memory, path)
        return kept.sums


class _Kept(NamedTuple):
    """One matrix's sums, with the weight and the checksum of each term in them."""

    name: str
    sums: Sums
    terms: dict[str, tuple[float, str]]

    def put_in(self, key: str, weight: float, trace: Trace) -> None:
        self.sums.add(trace.delta[self.name], weight)
        self.terms[key] = weight, self._checksum(trace)

    def take_out(self, memory: Memory, path: Path, keys: Sequence[str]) -> None:
        """Raise `DamageError` if a term's trace is lost, or is no longer the very one that was added."""
        for key in keys:
            trace = Trace.from_tensors(blobs.read(_trace_file(memory, path.name.partition("-")[0], key)))
            weight, checksum = self.terms.pop(key)
            if checksum != self._checksum(trace):
                raise DamageError(f"{path} is out of date.")
            self.sums.add(trace.delta[self.name], -weight)

    def _checksum(self, trace: Trace) -> str:
        return weights.digest(trace.delta[self.name]._asdict())[:16]

    def save(self, memory: Memory, path: Path) -> None:
        upper = torch.ones_like(self.sums.keys, dtype=torch.bool).triu()
        tensors = {"delta": self.sums.delta, "keys": self.sums.keys[upper]}
        episodes = sorted({key.partition("-")[0] for key in self.terms})
        header = {"episodes": episodes, "name": self.name, "terms": self.terms}
        memory.keep_cache(episodes, partial(blobs.write, path, tensors, header))

    @classmethod
    def load(cls, path: Path) -> "_Kept":
        header = blobs.header(path)
        tensors = blobs.read(path)
        sums = Sums.empty(*tensors["delta"].shape)
        sums.delta.copy_(tensors["delta"])
        sums.keys.masked_scatter_(torch.ones_like(sums.keys, dtype=torch.bool).triu(), tensors["keys"])
        sums.keys.add_(sums.keys.triu(1).T)
        return cls(header["name"], sums, header["terms"])


def withdraw(memory: Memory, renamed: Mapping[str, str]) -> None:
    """Subtract the erased sessions from the sums, while their traces are still on disk.

    `renamed` gives the new key of each stretch that outlived its episode. Sums that this fails on are swept away.
    """
    alive = {episode.id for episode in memory.archive.summaries()}
    for path in memory.traces.glob(f"*-{SUMS}*.safetensors"):
        with suppress(DamageError):
            if alive.issuperset(blobs.header(path)["episodes"]):
                continue
            kept = _Kept.load(path)
            erased = [key for key in kept.terms if key.partition("-")[0] not in alive and key not in renamed]
            kept.take_out(memory, path, erased)
            terms = {renamed.get(key, key): term for key, term in kept.terms.items()}
            kept._replace(terms=terms).save(memory, path)
