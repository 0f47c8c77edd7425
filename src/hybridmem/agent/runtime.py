"""The models that one memory is used with. Each is made when it is first needed."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

from hybridmem import init_files, session
from hybridmem.config import Config
from hybridmem.errors import DamageError, InputError
from hybridmem.model import calibration, initialisation, loading
from hybridmem.model.llama import Model
from hybridmem.progress import Progress
from hybridmem.recall.scope import Scope
from hybridmem.records import Episode
from hybridmem.store import blobs
from hybridmem.store.database import Moment
from hybridmem.store.memory import BASE_READING, Identity, Memory
from hybridmem.template import Template
from hybridmem.trace import Trace
from hybridmem.weights import Adapter


class Runtime:
    def __init__(self, memory: Memory | None, config: Config, device: str, backend: str, progress: Progress) -> None:
        self._memory, self.config, self.progress = memory, config, progress
        self._device, self._backend = device, backend
        self._lender: Runtime | None = None
        self._loaded: tuple[str | None, Adapter] = (None, Adapter())

    def beside(self, memory: Memory | None, config: Config) -> "Runtime":
        """Another memory or config on this one's copy of the base."""
        other = Runtime(memory, config, self._device, self._backend, self.progress)
        other._lender = self
        return other

    @property
    def has_memory(self) -> bool:
        return self._memory is not None

    @property
    def memory(self) -> Memory:
        if self._memory is None:
            raise InputError("This agent has no memory. Give it a folder, as in Agent('my-memory').")
        return self._memory

    @cached_property
    def base(self) -> loading.Base:
        if self._lender:
            base = replace(self._lender.base, model=replace(self._lender.base.model, config=self.config))
        else:
            self.progress(f"Loading {self.config.model}", 0, 1)
            base = loading.load(self.config, self._device, self._backend)
        if self._memory:
            self._memory.check_base(self._identity(base))
        return base

    @cached_property
    def template(self) -> Template:
        return self._lender.template if self._lender else Template(self.base.tokenizer)

    @cached_property
    def init(self) -> initialisation.Init | None:
        if self.config.init == init_files.NONE:
            return None
        own = self._memory and self._memory.identity()
        if not own or own.config.init != self.config.init:
            return initialisation.read(init_files.find(self.config.init))
        with suppress(InputError):
            if (kept := initialisation.read(self.memory.init)).digest == own.init:
                return kept
        raise DamageError(f"{self.memory.init} is missing or damaged.")

    @cached_property
    def reader(self) -> Model:
        """For work without learning, which needs no calibration."""
        return self._initialised(self.base.model)

    @cached_property
    def learner(self) -> Model:
        return self._initialised(calibration.calibrate(self.base, self.template.first_token, self.progress))

    @cached_property
    def scope(self) -> Scope:
        return self._lender.scope if self._lender else Scope(self.base.model, self.template)

    def remembering(self) -> Model:
        """The reader with the head's adapter."""
        return self.reader.with_lora(self.head()[1].lora())

    def check_base(self) -> None:
        """For work that may end without needing the model, and so without finding that it is the wrong one."""
        own = self.memory.identity()
        if own and (own.config.model, own.config.init) != (self.config.model, self.config.init):
            _ = self.base

    def create(self) -> None:
        """Make the memory's folder, if this is the first thing to be stored."""
        self.memory.create(self._identity(self.base), self.init.to_bytes if self.init else None)

    def head(self) -> tuple[Moment, Adapter]:
        """Looked up on every use, since another process may have changed it."""
        moment = self._memory.moment() if self._memory else Moment(None, None, 0)
        try:
            return moment, self.adapter(moment.digest)
        except DamageError:
            # A forget may have removed the file just after it was named.
            if self.memory.moment() == moment:
                raise
            return self.head()

    def adapter(self, digest: str | None) -> Adapter:
        loaded = self._loaded
        if digest != loaded[0]:
            tensors = blobs.read(self.memory.adapter_file(digest), digest) if digest else {}
            self._loaded = loaded = digest, Adapter.from_tensors(tensors)
        return loaded[1]

    def trace(self, episode: Episode, since: Moment, digest: str | None, progress: Progress) -> Trace:
        """What reading the episode with this adapter leaves. It is kept, and read again if it is lost or damaged."""
        path = self._trace_file(episode, digest)
        try:
            trace, fresh = Trace.from_tensors(blobs.read(path)), False
        except DamageError:
            model = self.learner.with_lora(self.adapter(digest).lora())
            trace, fresh = session.study(model, self.template, episode, progress), True
        write = (lambda: blobs.write(path, trace.tensors())) if fresh else None
        self.memory.note_reading(since, episode.id, len(trace.surprise), trace.mean_surprise, write)
        return trace

    def reading(self, digest: str | None) -> str:
        """Stands for all that a reading depends on, besides the text and the memory's base."""
        config = self.config
        recipe = [digest, config.window, config.chunk, config.sinks, config.delta_rank, asdict(config.fast)]
        return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]

    def _trace_file(self, episode: Episode, digest: str | None) -> Path:
        return self.memory.traces / f"{episode.id}-{'' if digest else BASE_READING}{self.reading(digest)}.safetensors"

    def _identity(self, base: loading.Base) -> Identity:
        return Identity(base.model.fingerprint, self.init.digest if self.init else "", self.config)

    def _initialised(self, model: Model) -> Model:
        return initialisation.load_into(model, self.init) if self.init else model
