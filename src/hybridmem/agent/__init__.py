"""The public face: a model joined to a memory."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from hybridmem import readers, records, weights
from hybridmem.agent import asking, forgetting, inspection, merging, sleeping, verification
from hybridmem.agent.runtime import Runtime
from hybridmem.agent.sessions import Session
from hybridmem.config import Config, resolve
from hybridmem.distill.export import write_peft
from hybridmem.engine import session
from hybridmem.engine.loop import MOST_ROWS
from hybridmem.errors import InputError
from hybridmem.host.progress import Progress, silent
from hybridmem.model.loading import choose_device
from hybridmem.recall import modes, rarity
from hybridmem.records import LONGEST_FACT, Episode, Note, Turn, clean_text, offset, timestamp
from hybridmem.sleep import gates
from hybridmem.sleep.replay import REPLAYED_TOKENS
from hybridmem.store import erasure, marks, search, sources, views
from hybridmem.store.memory import Memory

PathLike = str | os.PathLike[str]
_MATCHES = 10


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
        reader: PathLike | None = None,
        dtype: str | None = None,
    ) -> None:
        store = None if memory is None else Memory(Path(memory).expanduser())
        own = store and store.identity()
        given = {"init": init, "notes.reader": reader, "dtype": dtype}
        settings = {**(settings or {}), **{key: os.fspath(value) for key, value in given.items() if value}}
        file = Path(config) if config else None
        resolved = resolve(own.config if own else None, preset, file, settings, os.fspath(model) if model else None)
        gates.choose(resolved.sleep.gate)
        if settings.get("dtype", "bf16") not in ("bf16", "fp8") and choose_device(device)[0].type == "cuda":
            raise InputError(f"A GPU runs in bf16 or fp8, and {resolved.dtype} is for a CPU. Leave dtype out.")
        self.runtime = Runtime(store, resolved, device, backend, progress)
        """The loaded models, for the server and for experiments. It is no stable interface."""

    @classmethod
    def on(cls, runtime: Runtime) -> Self:
        """Make the agent of a runtime whose config is already resolved."""
        agent = cls.__new__(cls)
        agent.runtime = runtime
        return agent

    @classmethod
    def without_memory(cls, config: Config, device: str, backend: str, progress: Progress) -> Self:
        return cls.on(Runtime(None, config, device, backend, progress))

    def beside(self, memory: PathLike, config: Config | None = None) -> Self:
        """Open another memory on this agent's copy of the base. A new memory takes this agent's config."""
        store = Memory(Path(memory).expanduser())
        if config is None:
            identity = store.identity()
            config = identity.config if identity else self.config
        return self.on(self.runtime.beside(store, config))

    @property
    def config(self) -> Config:
        return self.runtime.config

    @property
    def memory(self) -> Memory:
        return self.runtime.memory

    @property
    def progress(self) -> Progress:
        return self.runtime.progress

    def learn(self, *paths: PathLike, relearn: bool = False, encoding: str | None = None) -> records.LearnReport:
        """Store and index each conversation or document. It can be asked about at once, and the next sleep reads it.

        What is already stored is skipped, and so is what was forgotten, unless `relearn`.
        """
        files = list(map(Path, paths))
        warnings: list[str] = []
        episodes, skipped = readers.read_paths(files, self.progress, encoding, warnings.append)
        report = self._store(episodes, relearn, sources.roots_of(files))
        return replace(report, skipped=skipped + report.skipped, warnings=warnings + report.warnings)

    def learn_episodes(
        self, episodes: Sequence[Episode], relearn: bool = False, upload: str = ""
    ) -> records.LearnReport:
        """Learn what has already been read. Sent again under the same `upload` name, it counts as edited."""
        return self._store(episodes, relearn, {upload: sources.UPLOAD + upload} if upload else {})

    def _store(self, episodes: Sequence[Episode], relearn: bool, roots: Mapping[str, str]) -> records.LearnReport:
        """Store the episodes one at a time, so that an import that is interrupted keeps what it has done."""
        db = self.memory.database
        report = records.LearnReport([], [])
        if not episodes:
            return report
        self.runtime.create()
        with db.write():
            for root in roots.values():
                for old, new in sources.locate(db, root).items():
                    sources.move(db, old, new)
            kept = relearn and marks.of(db)
            if kept and kept.give_up_other_keys():
                report.warnings.append("What this memory forgot with another key can be learned again from now on.")
        for done, (episode, place) in enumerate(zip(episodes, sources.places_of(episodes, roots), strict=True)):
            self.progress("Storing", done, len(episodes))
            stored = self.memory.archive.add(episode, "again" if relearn else "file", place, report.warnings.append)
            if isinstance(stored, Episode):
                report.episodes.extend(filter(None, [self.memory.archive.summary(stored.id)]))
            else:
                report.skipped.append(stored)
        self.runtime.index.complete(self.progress)
        return replace(report, warnings=list(dict.fromkeys(report.warnings)))

    def session(
        self,
        *,
        system: str | None = None,
        seed: int | None = None,
        recall: str = modes.DEFAULT,
        resume: str | None = None,
    ) -> Session:
        """Start a conversation from the head, or resume an open one. A later sleep does not change it."""
        if resume is not None:
            if system is not None or seed is not None:
                raise InputError("A resumed session keeps its own system prompt and seed.")
            return Session.resume(self.runtime, modes.check(recall), resume)
        turns = [Turn("system", clean_text(system).strip())] if system and system.strip() else []
        seed = self.runtime.config.seed if seed is None else seed % (1 << 32)
        return Session(self.runtime, modes.check(recall), seed, turns)

    def say_all(
        self,
        sessions: Sequence[Session],
        texts: Sequence[str],
        *,
        temperature: float = 0.0,
        top_p: float = 1.0,
        max_tokens: int = 256,
    ) -> list[str]:
        """Say each text in its session, and write the replies in one batch.

        The sessions may be of this agent or of any `beside` it.
        """
        if isinstance(texts, str) or len(texts) != len(sessions) or len(set(sessions)) < len(sessions):
            raise InputError("Give a list of different sessions, and a list with one text for each.")
        replies = []
        for chat, text in zip(sessions, texts, strict=True):
            replies.append(chat.stream(text, temperature=temperature, top_p=top_p, max_tokens=max_tokens))
        with self.runtime.engine.running(), ThreadPoolExecutor(MOST_ROWS) as pool:
            return list(pool.map("".join, replies))

    def sleep(
        self,
        *,
        gate: str | None = None,
        rehearse: bool = True,
        limit: int | None = None,
        merge: bool = False,
        replay: bool = False,
    ) -> records.SleepReport:
        """Consolidate the pending episodes, or the oldest `limit` of them. With none, report the head.

        With `merge`, also distil the head into one adapter that answers with no router. With `replay`, also rehearse
        the most surprising passages, even if nothing is pending.
        """
        runtime = self.runtime
        settings = replace(runtime.config.sleep, gate=gate or runtime.config.sleep.gate)
        if replay:
            settings = replace(settings, replay_tokens=settings.replay_tokens or REPLAYED_TOKENS)
        config = replace(runtime.config, sleep=settings)
        gates.choose(config.sleep.gate)
        if limit is not None and limit < 1:
            raise InputError("The limit must be at least 1 episode.")
        runtime.memory.journal.recover()
        report = sleeping.sleep(runtime.beside(self.memory, config), rehearse, limit)
        if merge:
            merging.merged(runtime, report.version)
        return report

    def remember(self, text: str, *, date: str | None = None, replaces: str | None = None) -> records.NoteList:
        """Store one fact, which can be asked about at once. `replaces` is the id of a note that it corrects."""
        if len(text) > LONGEST_FACT or not text.strip():
            raise InputError(f"A fact has 1 to {LONGEST_FACT:,} characters. For a longer text, use learn.")
        turn = Turn("user", clean_text(text).strip())
        try:
            said = datetime.now() if date is None else datetime.fromisoformat(date.strip())
            said = said if said.tzinfo else said.astimezone()
            fact = Episode("remember", (turn,), timestamp(said), offsets=(offset(said),))
        except (ValueError, OverflowError, OSError) as error:
            raise InputError(f"{date!r} is not a date. Write it as 2026-03-09, or 2026-03-09T20:30-07:00.") from error
        if replaces is not None:
            # A wrong id must not make a new memory.
            self.memory.notebook.resolve(replaces)
        self.runtime.create()
        self.memory.archive.remember(fact, replaces)
        self.runtime.index.complete(self.progress)
        return records.NoteList(self.memory.notebook.of(fact.id))

    def notes(self, text: str | None = None, *, all: bool = False) -> records.NoteList:
        """List what it remembers, oldest first, or the best matches for `text`. `all` adds what has been replaced."""
        if text is None:
            return records.NoteList(self.memory.notebook.listed(all))
        if not text.strip():
            raise InputError("Give some text to match, or none to list every note.")
        replaced = [hit.number for hit in self.search(text, limit=_MATCHES) if not hit.current] if all else []
        return records.NoteList(self.relevant(text)[:_MATCHES] + self.memory.notebook.numbered(replaced))

    def context(self, text: str, *, max_tokens: int | None = None) -> records.Context:
        """Give the standing instructions and notes to put in another model's prompt, for its reply to `text`."""
        return asking.context_for(self.runtime, text, max_tokens)

    def marked_context(self, text: str, shown: Sequence[str], max_tokens: int) -> records.Context:
        """Give the context as a marked block, less what the messages in `shown` already say."""
        return asking.marked_context(self.runtime, text, shown, max_tokens)

    def relevant(self, text: str) -> list[Note]:
        """Find the current notes that bear on a text, best first."""
        return asking.relevant(self.runtime, text)

    def ask(self, question: str, *, recall: str = modes.DEFAULT, max_tokens: int = 128) -> records.Answer:
        return self.ask_all([question], recall=recall, max_tokens=max_tokens)[0]

    def ask_all(
        self, questions: Sequence[str], *, recall: str = modes.DEFAULT, max_tokens: int = 128
    ) -> list[records.Answer]:
        """Answer each question in an empty context, greedily, and without learning."""
        if isinstance(questions, str) or not all(question.strip() for question in questions):
            raise InputError("Give a list of questions, none of them empty.")
        return asking.ask(self.runtime, questions, modes.check(recall), max_tokens)

    def score(self, text: str, *, mode: str = "hybrid", max_tokens: int | None = None) -> records.Score:
        """Measure the loss along a text in a fresh session, of which nothing is stored."""
        if mode not in ("hybrid", "window", "full"):
            raise InputError(f"There is no mode {mode!r}. Choose hybrid, window or full.")
        runtime = self.runtime
        ids = session.tokens_to_score(runtime.template, text, max_tokens)
        model = runtime.learner if mode == "hybrid" else runtime.reader
        if mode == "full":
            # Full attention is the stock model, unless there is a memory, which rests on the initialisation.
            model = model if runtime.has_memory else runtime.base.model
            model = replace(model, config=replace(model.config, window=max(len(ids), model.config.chunk)))
        return session.score(model.with_lora(runtime.head()[1].promoted), ids, mode == "hybrid", runtime.progress)

    def log(self) -> records.History:
        return self.memory.history()

    def show(self, name: int | str) -> dict[str, Any]:
        """Describe a version by its number, or a note, an episode or an open session by its id."""
        return views.show(self.memory, name)

    def diff(self, old: int | str, new: int | str = "head") -> dict[str, Any]:
        return views.diff(self.memory, old, new)

    def search(self, text: str, *, limit: int = 10) -> list[records.Hit]:
        return search.find(self.memory.database, text, limit)

    def rollback(self, version: int | str, *, head: int | None = None) -> records.Head:
        """Move the head to any version, also a later one. 0 is the memory before its first sleep.

        With `head`, it moves only if that is still the head.
        """
        memory = self.runtime.memory
        number = views.version_number(memory, version)
        if number is not None:
            # Read now, so that the head never moves to a damaged file.
            self.runtime.adapter(memory.versions.record(number).digest)
        return memory.versions.rollback(number, head) if memory.identity() else records.Head(None, None)

    def restore(self, *ids: str) -> list[str]:
        """Take back these rolled-back episodes, or all of them, for answers and for the next sleep. Give their ids."""
        memory = self.runtime.memory
        return memory.versions.restore(ids) if memory.identity() else []

    def plan_forget(self, *ids: str, source: PathLike | None = None, matching: str | None = None) -> records.ForgetPlan:
        """List every place from which `forget` would erase something. Nothing is changed."""
        return erasure.plan(self.memory, erasure.Request(ids, source, matching, rarity.choose(self.config.notes)))

    def forget(
        self,
        *ids: str,
        source: PathLike | None = None,
        matching: str | None = None,
        rebuild: bool = True,
        token: str | None = None,
    ) -> records.ForgetReport:
        """Erase notes or whole episodes, and make a new head from the rest. This cannot be undone.

        With the `token` of a plan, it erases nothing if the plan would now be another.
        """
        request = erasure.Request(ids, source, matching, rarity.choose(self.config.notes))
        report = forgetting.erase(self.memory, request, token)
        return self.rebuild(report) if rebuild else report

    def rebuild(self, erased: records.ForgetReport) -> records.ForgetReport:
        """Make the new head, after a `forget` with `rebuild=False`."""
        return forgetting.rebuild(self.runtime, erased)

    def verify(self, *, rebuild: bool = False) -> records.Verification:
        """Check every file. With `rebuild`, also compute the head again from the archive, and mend what is derived."""
        return verification.verify(self.runtime, rebuild)

    def inspect(
        self,
        folder: PathLike,
        version: int | str = "head",
        *,
        questions: Sequence[str] = (),
        sae: PathLike | None = None,
        sae_layer: int | None = None,
    ) -> dict[str, Any]:
        """Write `index.html` on what a sleep changed inside the model, and give its figures."""
        return inspection.inspect(self.runtime, Path(folder), version, questions, Path(sae) if sae else None, sae_layer)

    def export(self, folder: PathLike, *, promoted: bool = False) -> Path:
        """Write a PEFT adapter for the stock base: the head's merged adapter, which is made if it is missing.

        With `promoted`, write the promoted LoRA alone, which takes no training.
        """
        runtime = self.runtime
        runtime.check_base()
        moment, head = runtime.head()
        adapter = weights.Adapter(head.promoted) if promoted else merging.merged(runtime, moment.version)
        if not adapter.lora():
            raise InputError(f"The memory in {self.memory.folder} has nothing to export. Learn something, then sleep.")
        provenance = {"hybridmem_version": str(moment.version), "base_fingerprint": runtime.base.model.fingerprint}
        lora = weights.add([runtime.init.delta() if runtime.init else {}, adapter.lora()])
        write_peft(Path(folder), lora, runtime.base.location, provenance)
        return Path(folder)

    def to_transformers(self) -> tuple[Any, Any]:
        """Convert the model and its head to a transformers model that learns as it reads. Give its tokenizer too."""
        from hybridmem.hf.modeling import convert

        runtime = self.runtime
        model = runtime.learner.with_lora(merging.merged(runtime, runtime.head()[0].version).lora())
        return convert(runtime.base, model, runtime.init), runtime.base.tokenizer
