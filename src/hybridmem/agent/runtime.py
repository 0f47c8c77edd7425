"""The models that one memory is used with. Each is made when it is first needed."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import torch

from hybridmem import texts, weights
from hybridmem.config import Config
from hybridmem.engine.loop import Engine
from hybridmem.engine.template import Template
from hybridmem.errors import DamageError, InputError
from hybridmem.host import init_files
from hybridmem.host.progress import Progress
from hybridmem.model import calibration, initialisation, loading, precision
from hybridmem.model.llama import Model
from hybridmem.recall.index import Index
from hybridmem.recall.models import NoteModels
from hybridmem.recall.reciting import Reciter
from hybridmem.sleep import audit
from hybridmem.store import blobs
from hybridmem.store.database import Moment
from hybridmem.store.memory import Identity, Memory
from hybridmem.store.studies import Slot
from hybridmem.weights import Adapter, Delta

_RECITED_AT_ONCE = 32


class Runtime:
    def __init__(self, memory: Memory | None, config: Config, device: str, backend: str, progress: Progress) -> None:
        self._memory = memory
        self.config = config
        self.progress = progress
        self._device = device
        self._backend = backend
        self.engine = Engine()
        self._lender: Runtime | None = None
        self._initial: dict[tuple[int, str], Model] = {}
        self._bases: dict[str, loading.Base] = {}
        self._loaded: tuple[str | None, Adapter] = (None, Adapter())
        self._recited: dict[Moment, dict[Slot, str]] = {}

    def beside(self, memory: Memory | None, config: Config) -> "Runtime":
        """Make the runtime of another memory or config, on this one's copy of the base."""
        if memory is self._memory and config == self.config:
            return self
        other = Runtime(memory, config, self._device, self._backend, self.progress)
        other.engine = self.engine
        other._lender = self
        other._initial = self._initial
        return other

    @property
    def has_memory(self) -> bool:
        return self._memory is not None

    @property
    def memory(self) -> Memory:
        if self._memory is None:
            raise InputError("This agent has no memory. Give it a folder, as in Agent('my-memory').")
        return self._memory

    @property
    def device(self) -> torch.device:
        """Where the base is, or would be once it is loaded."""
        return loading.choose_device(self._device, self.config.dtype)[0]

    @cached_property
    def base(self) -> loading.Base:
        base = self._loaded_for(self.config)
        base = replace(base, model=replace(base.model, config=self.config))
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
        kept = read_init(self.memory.init, own.init)
        if kept is None:
            raise DamageError(f"{self.memory.init} is missing or damaged.")
        return kept

    @cached_property
    def reader(self) -> Model:
        """The model for work without learning, which needs no calibration."""
        return self._initialised(self.base.model)

    @cached_property
    def learner(self) -> Model:
        return self._initialised(calibration.calibrate(self.base, self.template.first_token, self.progress))

    @cached_property
    def note_models(self) -> NoteModels:
        """The helper models. Memories that name the same ones share them."""
        if self._lender and self._lender.config.notes == self.config.notes:
            return self._lender.note_models
        return NoteModels(self.config.notes, self._device, lambda *stage: self.progress(*stage))

    @cached_property
    def index(self) -> Index:
        return Index(self.memory, self.note_models)

    @cached_property
    def reciter(self) -> Reciter:
        return Reciter(self.reader, self.template)

    @cached_property
    def general_probe(self) -> audit.Probe:
        return audit.Probe(self.learner, [self.template.document(text).ids for text in texts.load("generic")["audit"]])

    def recite(self, moment: Moment, slots: Sequence[Slot]) -> list[str]:
        """Have each slot's adapter recite. It always says the same, so it is asked once until the head moves."""
        recited = self._recited.get(moment, {})
        self._recited = {moment: recited}
        missing = list(dict.fromkeys(slot for slot in slots if slot not in recited))
        for first in range(0, len(missing), _RECITED_AT_ONCE):
            self.progress("Reciting", first, len(missing))
            batch = missing[first : first + _RECITED_AT_ONCE]
            adapters = {digest: self.slot_adapter(digest) for digest in {slot.adapter for slot in batch} if digest}
            said = self.reciter.recite([(adapters[slot.adapter or ""], slot.number) for slot in batch])
            recited.update(zip(batch, said, strict=True))
        return [recited[slot] for slot in slots]

    def slot_adapter(self, digest: str) -> Delta:
        return weights.unflatten(blobs.read(self.memory.adapter_file(digest), digest), "")

    def promoted(self, digest: str | None) -> Delta:
        return self.adapter(digest).promoted

    def check_base(self) -> None:
        """Refuse a wrong base, for work that may end without loading it."""
        own = self.memory.identity()
        if own and (own.config.model, own.config.init) != (self.config.model, self.config.init):
            _ = self.base

    def create(self) -> None:
        """Make the memory's folder, if this is the first thing to be stored."""
        # It remembers its config for good, so the helper models' names are checked first.
        _ = self.note_models
        self.check_base()
        # No base is loaded for this. Its fingerprint is recorded when it is first needed.
        self.memory.create(self._identity(vars(self).get("base")), self.init.to_bytes if self.init else None)

    def head(self) -> tuple[Moment, Adapter]:
        """Look up the head and its adapter, on every use, since another process may have changed it."""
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

    def reading(self, digest: str | None) -> str:
        """Hash all that a reading depends on, besides the text and the memory's base."""
        config = self.config
        recipe = [digest, config.window, config.chunk, config.sinks, config.delta_rank, asdict(config.fast)]
        recipe += [config.inner_vocabulary, config.dtype == "bf16"]
        if config.dtype in ("w8a8", "fp8"):
            recipe.append(config.dtype)
        return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]

    def _loaded_for(self, config: Config) -> loading.Base:
        """Load the base. There is one copy for each type that is worked in, which fp32 and int8 share."""
        if self._lender:
            return self._lender._loaded_for(config)
        device, _ = loading.choose_device(self._device, config.dtype)
        dtype = precision.arithmetic(config.dtype, device)
        if dtype not in self._bases:
            wanted = replace(self.config, dtype=config.dtype)
            self._bases[dtype] = loading.load(wanted, self._device, self._backend, progress=self.progress)
        return self._bases[dtype]

    def _identity(self, base: loading.Base | None) -> Identity:
        init = self.init.digest if self.init else ""
        if base is None:
            return Identity("", init, self.config)
        return Identity(base.model.fingerprint, init, replace(self.config, revision=base.revision))

    def _initialised(self, model: Model) -> Model:
        if self.init is None:
            return model
        initialised = initialisation.load_into(model, self.init)
        # Memories with one initialisation must hold the very same tensors, or they could not share a batch.
        first = self._initial.setdefault((id(model.weights), self.init.digest), initialised)
        return replace(initialised, weights=first.weights, lora=first.lora)


def read_init(where: Path | str, digest: str) -> initialisation.Init | None:
    """Read an initialisation from a file or by its name, unless it is missing or does not have this digest."""
    with suppress(InputError):
        init = initialisation.read(init_files.find(where) if isinstance(where, str) else where)
        return init if init.digest == digest else None
    return None
