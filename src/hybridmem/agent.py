"""The public face: a model joined to a memory."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from hybridmem import init_files, readers, session, weights
from hybridmem.config import resolve
from hybridmem.errors import HybridmemError, InputError
from hybridmem.model import calibration, initialisation, loading
from hybridmem.model.llama import Model
from hybridmem.model.sampling import Sampling
from hybridmem.progress import Progress, silent
from hybridmem.records import Answer, Episode, EpisodeSummary, History, LearnReport, Score, Skipped, SleepReport
from hybridmem.sleep import attribution, gates
from hybridmem.sleep.consolidate import consolidate
from hybridmem.store import blobs
from hybridmem.store.export import write_peft
from hybridmem.store.memory import Identity, Memory
from hybridmem.template import Template
from hybridmem.trace import Trace
from hybridmem.weights import Adapter

PathLike = str | os.PathLike[str]


class Session:
    """A conversation that learns as it goes. Closing it, or leaving its `with` block, stores the episode."""

    def __init__(self, conversation: session.Conversation, store: Callable[[Episode, Trace], EpisodeSummary]) -> None:
        self._conversation: session.Conversation | None = conversation
        self._store = store
        self._stored: EpisodeSummary | None = None

    def stream(
        self, text: str, *, temperature: float = 0.0, top_p: float = 1.0, max_tokens: int = 256
    ) -> Iterator[str]:
        """The reply, piece by piece."""
        if self._conversation is None:
            raise InputError("This session is closed. Open another with agent.session().")
        return self._conversation.reply(text, Sampling(temperature, top_p, max_tokens))

    def say(self, text: str, *, temperature: float = 0.0, top_p: float = 1.0, max_tokens: int = 256) -> str:
        return "".join(self.stream(text, temperature=temperature, top_p=top_p, max_tokens=max_tokens))

    def close(self) -> EpisodeSummary | None:
        """The stored episode, or None if the user said nothing. If storing fails, closing can be tried again."""
        conversation = self._conversation
        if conversation is not None and any(turn.role == "user" for turn in conversation.turns):
            self._stored = self._store(Episode("chat", tuple(conversation.turns)), conversation.close())
        self._conversation = None
        return self._stored

    def discard(self) -> None:
        """End the session and store nothing."""
        self._conversation = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Agent:
    """A base model and the memory in the folder `memory`. With None it has no memory, and can only ask and score.

    A new memory remembers its model and config. On an existing one, the other arguments last for this object only.
    The model is loaded when it is first needed, and the folder is made when something is first learned.
    """

    def __init__(
        self,
        memory: PathLike | None,
        *,
        preset: str | None = None,
        config: PathLike | None = None,
        settings: Mapping[str, Any] | None = None,
        model: PathLike | None = None,
        init: PathLike | None = None,
        device: str = "auto",
        backend: str = "auto",
        progress: Progress = silent,
    ) -> None:
        self._folder = None if memory is None else Memory(Path(memory).expanduser())
        own = self._folder and self._folder.identity()
        self._config = resolve(
            own.config if own else None,
            preset,
            Path(config) if config else None,
            {**(settings or {}), **({"init": os.fspath(init)} if init else {})},
            os.fspath(model) if model else None,
        )
        gates.choose(self._config.sleep.gate)
        self._device, self._backend, self._progress = device, backend, progress
        self._loaded: tuple[str | None, Adapter] = (None, Adapter())

    def learn(self, *paths: PathLike) -> LearnReport:
        """Read each conversation or document as a session, and leave it for the next sleep."""
        episodes, skipped = readers.read_paths(Path(path) for path in paths)
        self._check_base()
        learned = []
        for episode in episodes:
            if known := self._memory.summary(episode.id):
                skipped.append(Skipped(episode.source, f"already learned, from {known.source}"))
                continue
            version, adapter = self._head()
            trace = session.study(self._learner.with_lora(adapter.lora()), self._template, episode, self._progress)
            learned.append(self._store(episode, trace, version))
        return LearnReport(learned, skipped)

    def session(self, *, system: str | None = None, seed: int | None = None) -> Session:
        """Start a conversation from the head. Later sleeps do not change one that is open."""
        version, adapter = self._head()
        model = self._learner.with_lora(adapter.lora())
        seed = self._config.seed if seed is None else seed
        conversation = session.Conversation(model, self._template, self._base.stops, system, seed)
        return Session(conversation, lambda episode, trace: self._store(episode, trace, version))

    def sleep(self, *, gate: str | None = None, rehearse: bool = True) -> SleepReport:
        """Consolidate the pending episodes into a new version. With none, report the head."""
        config = replace(self._config, sleep=replace(self._config.sleep, gate=gate or self._config.sleep.gate))
        gates.choose(config.sleep.gate)
        parent, adapter = self._head()
        pending = [episode.id for episode in self.log().episodes if episode.status == "pending"]
        if not pending:
            return SleepReport(parent, self._loaded[0], [], None)
        outcome = consolidate(
            self._base,
            replace(self._learner, config=config),
            self._template,
            adapter,
            self._memory.facts(),
            map(self._recorded, pending),
            rehearse,
            self._progress,
        )
        digest = blobs.write(self._memory.adapters, outcome.adapter.tensors())
        version = self._memory.commit(parent, digest, config, outcome.audit, outcome.decisions, outcome.facts)
        return SleepReport(version, digest, outcome.decisions, outcome.audit)

    def ask(self, question: str, *, recall: str = "weights", max_tokens: int = 128) -> Answer:
        return self.ask_all([question], recall=recall, max_tokens=max_tokens)[0]

    def ask_all(self, questions: Sequence[str], *, recall: str = "weights", max_tokens: int = 128) -> list[Answer]:
        """Answer each question in an empty context, greedily, and without learning."""
        if recall not in ("weights", "none"):
            raise InputError(f"Recall from {recall!r} is not available. Choose weights or none.")
        if isinstance(questions, str) or not all(question.strip() for question in questions):
            raise InputError("Give a list of questions, none of them empty.")
        sampling = Sampling(max_tokens=max_tokens)
        remembering = recall == "weights" and self._folder is not None
        model = self._reader.with_lora(self._head()[1].lora() if remembering else {})
        facts = self._memory.facts() if remembering else []
        replies = session.answer(model, self._template, self._base.stops, questions, sampling, self._progress)
        sources = [attribution.sources(reply, facts) for reply in replies]
        return [
            Answer(question, reply, bool(found), found)
            for question, reply, found in zip(questions, replies, sources, strict=True)
        ]

    def score(self, text: str, *, mode: str = "hybrid", max_tokens: int | None = None) -> Score:
        """The loss along a text in a fresh session, of which nothing is stored."""
        if mode not in ("hybrid", "window", "full"):
            raise InputError(f"There is no mode {mode!r}. Choose hybrid, window or full.")
        ids = session.tokens_to_score(self._template, text, max_tokens)
        model = self._learner if mode == "hybrid" else self._reader
        if mode == "full":
            # Full attention is the stock model, unless there is a memory, which rests on the initialisation.
            model = model if self._folder else self._base.model
            model = replace(model, config=replace(model.config, window=max(len(ids), model.config.chunk)))
        model = model.with_lora(self._head()[1].lora() if self._folder else {})
        return session.score(model, ids, mode == "hybrid", self._progress)

    def log(self) -> History:
        return self._memory.history()

    def export(self, folder: PathLike) -> Path:
        """Write the head as a PEFT adapter for the stock base."""
        self._check_base()
        version, adapter = self._head()
        if not adapter.lora():
            raise InputError(f"The memory in {self._memory.folder} has nothing to export. Learn something, then sleep.")
        provenance = {"hybridmem_version": str(version), "base_fingerprint": self._base.model.fingerprint}
        lora = weights.add([self._init.delta() if self._init else {}, adapter.lora()])
        write_peft(Path(folder), lora, self._base.location, provenance)
        return Path(folder)

    @property
    def _memory(self) -> Memory:
        if self._folder is None:
            raise InputError("This agent has no memory. Give it a folder, as in Agent('my-memory').")
        return self._folder

    @cached_property
    def _base(self) -> loading.Base:
        self._progress(f"Loading {self._config.model}", 0, 1)
        base = loading.load(self._config, self._device, self._backend)
        if self._folder:
            self._folder.check_base(self._identity(base))
        return base

    @cached_property
    def _init(self) -> initialisation.Init | None:
        if self._config.init == init_files.NONE:
            return None
        own = self._folder and self._folder.identity()
        if not own or own.config.init != self._config.init:
            return initialisation.read(init_files.find(self._config.init))
        kept = initialisation.read(self._memory.init)
        if kept.digest != own.init:
            raise HybridmemError(
                f"{self._memory.init} is damaged: it does not match its digest. Restore it from a backup."
            )
        return kept

    def _identity(self, base: loading.Base) -> Identity:
        return Identity(base.model.fingerprint, self._init.digest if self._init else "", self._config)

    def _initialised(self, model: Model) -> Model:
        return initialisation.load_into(model, self._init) if self._init else model

    @cached_property
    def _reader(self) -> Model:
        """For work without learning, which needs no calibration."""
        return self._initialised(self._base.model)

    def _check_base(self) -> None:
        """For work that may end without needing the model, and so without finding that it is the wrong one."""
        if (own := self._memory.identity()) and (own.config.model, own.config.init) != (
            self._config.model,
            self._config.init,
        ):
            _ = self._base

    @cached_property
    def _template(self) -> Template:
        return Template(self._base.tokenizer)

    @cached_property
    def _learner(self) -> Model:
        return self._initialised(calibration.calibrate(self._base, self._template.first_token, self._progress))

    def _head(self) -> tuple[int | None, Adapter]:
        """Looked up on every use, since another process may have slept."""
        version, digest = self._memory.head()
        if digest != self._loaded[0]:
            self._loaded = digest, Adapter.from_tensors(blobs.read(self._memory.adapters, digest) if digest else {})
        return version, self._loaded[1]

    def _store(self, episode: Episode, trace: Trace, version: int | None) -> EpisodeSummary:
        if known := self._memory.summary(episode.id):
            return known
        name = blobs.write(self._memory.traces, trace.tensors())
        identity, init = self._identity(self._base), self._init.to_bytes if self._init else None
        return self._memory.add_episode(
            identity, init, episode, len(trace.surprise), trace.mean_surprise, name, version
        )

    def _recorded(self, episode_id: str) -> tuple[Episode, Trace]:
        episode, trace = self._memory.episode(episode_id)
        return episode, Trace.from_tensors(blobs.read(self._memory.traces, trace))
