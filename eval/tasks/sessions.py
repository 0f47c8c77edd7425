"""Many sessions of interleaved lives, a sleep, and the loss on what comes next in each life.

A novel, a codebase and a conversation take turns for 24 sessions. Then they end, and three others take their place, so
later counts show what is left of the first. A gain is in nats a token, against the same model with no memory.

With `--option variant=noisy`, three sessions in four are repeats, boilerplate and noise, and the systems are ways to
choose a quarter of them.
"""

import math
import random
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hybridmem.agent import Agent, studying
from hybridmem.config import override
from hybridmem.distill.export import write_peft
from hybridmem.engine import session
from hybridmem.errors import InputError
from hybridmem.eval.protocol import Prediction, Study, Unit, document
from hybridmem.eval.systems.hybrid import load_in_peft
from hybridmem.eval.tasks import _lives, _rivals, _tuning
from hybridmem.eval.tasks._lives import CLUTTER, KINDS
from hybridmem.host.progress import silent
from hybridmem.model.llama import Model
from hybridmem.model.state import start
from hybridmem.records import Episode, timestamp

_FIRST_ERA = 24
_CLEAN = ("sleep", "replay", "release", "sequential", "peft")
_NOISY = ("surprise", *_rivals.CHOOSERS, "everything")
_OTHER = "other"
_DAY_ONE = datetime(2026, 1, 1, tzinfo=UTC)


class Sessions(Study):
    systems = ()
    optional = (*_CLEAN, *_NOISY)

    def units(self, systems: Sequence[str]) -> Iterator[Unit]:
        bench = self.bench
        split = bench.choice("split", "test", ("test", "dev"))
        self._noisy = bench.choice("variant", "clean", ("clean", "noisy")) == "noisy"
        self._tokens = bench.count("tokens", 768)
        self._pieces = bench.count("pieces", 8)
        self._rate = bench.option("lora.rate", 1.5e-3)
        self._counts = sorted(bench.numbers("sessions", "48" if self._noisy else "8,24,100"))
        self._learning = bench.numbers("learning", "24")
        known = _NOISY if self._noisy else _CLEAN
        if not set(systems) <= set(known):
            raise InputError(f"This variant compares {', '.join(known)}.")

        self._source = _lives.Lives(bench.data, split, bench.runtime.template)
        self._sequels: dict[str, list[list[int]]] = {}
        sessions = self._noisy_sessions(split) if self._noisy else self._clean_sessions()
        self._episodes = [_episode(number, kind, text) for number, (kind, text) in enumerate(sessions)]
        self._sequels[_OTHER] = self._source.other_text(self._pieces, self._tokens // 2)
        self._without_memory: dict[tuple[str, bool], np.ndarray] = {}
        for count in self._counts:
            for name in systems or known:
                yield f"{count} sessions, {name}", partial(self._measure, name, count)

    def _live(self, kind: str, era: str, lengths: list[int]) -> list[tuple[str, str]]:
        """Cut a life into sessions of these lengths, each with the life's name. Keep the pieces that come next."""
        pieces = self._pieces if era == "first" else math.ceil(self._pieces * 3 / 4)
        life = self._source.life(kind, era, lengths, pieces, self._tokens // 2)
        self._sequels[life.name] = life.sequel
        return [(life.name, text) for text in life.sessions]

    def _clean_sessions(self) -> list[tuple[str, str]]:
        sessions = []
        for era, count in (("first", _FIRST_ERA), ("later", self._counts[-1] - _FIRST_ERA)):
            if count > 0:
                turns = [KINDS[number % len(KINDS)] for number in range(count)]
                lives = {kind: iter(self._live(kind, era, [self._tokens] * turns.count(kind))) for kind in KINDS}
                sessions += [next(lives[kind]) for kind in turns]
        return sessions

    def _noisy_sessions(self, split: str) -> list[tuple[str, str]]:
        """Mix real sessions with clutter, in a random order. All kinds draw their lengths alike."""
        rng = random.Random(f"{split} {self.bench.runtime.config.seed}")
        length = partial(rng.randint, self._tokens // 2, self._tokens * 5 // 4)
        each = max(self._counts[-1] // (4 * len(KINDS)), 1)
        sessions = []
        for kind in KINDS:
            sessions += self._live(kind, "first", [length() for _ in range(each)])
        real = [text for _, text in sessions]
        for number in range(self._counts[-1] - len(real)):
            kind = CLUTTER[number % len(CLUTTER)]
            sessions.append((kind, _lives.clutter(kind, real, length(), self.bench.runtime.template, rng)))
        rng.shuffle(sessions)
        return sessions

    def _measure(self, name: str, count: int) -> list[Prediction]:
        """Report each piece's gain. `gain` is the mean of the first three lives' pieces at the same place."""
        later = [life for life in self._sequels if life.startswith("later") and count > _FIRST_ERA]
        lives = [*KINDS, *later, _OTHER]
        scores = {}
        if name == "peft":
            gains = self._gains_in_peft(count, lives)
        else:
            models = self._models(name, count)
            gains = {life: np.mean([self._gains(model, life) for model in models], 0) for life in lives}
            if count in self._learning:
                scores["gain_while_learning"] = np.mean([self._gains(models[0], life, True) for life in KINDS], 0)

        scores["gain"] = np.mean([gains[life] for life in KINDS], 0)
        scores |= {life: gains[life] for life in KINDS}
        if later:
            scores["later_lives"] = np.mean([gains[life] for life in later], 0)
        scores["harm"] = -gains[_OTHER]
        return [Prediction(name, {f"{metric}@{count}": float(value)}) for metric in scores for value in scores[metric]]

    def _gains(self, model: Model, life: str, learning: bool = False) -> np.ndarray:
        if (life, learning) not in self._without_memory:
            self._without_memory[life, learning] = self._losses(self.bench.runtime.learner, life, learning)
        return self._without_memory[life, learning] - self._losses(model, life, learning)

    @torch.no_grad()
    def _losses(self, model: Model, life: str, learning: bool) -> np.ndarray:
        """Score each piece in a fresh session or, with `learning`, the first half of them in one that learns."""
        self.bench.runtime.progress(f"Scoring what comes next in {life}", 0, 1)
        pieces = self._sequels[life]
        if not learning:
            return np.array([float(self._token_losses(model, _tuning.next_tokens(ids)).mean()) for ids in pieces])
        pieces = pieces[: math.ceil(len(pieces) / 2)]
        _, losses, _ = session.read_long(model, start(model), [token for ids in pieces for token in ids], silent, "")
        return np.array([float(part[1:].mean()) for part in torch.tensor(losses).split(list(map(len, pieces)))])

    @cached_property
    def _token_losses(self) -> _tuning.Losses:
        return _tuning.Losses(self.bench.runtime.learner)

    @torch.no_grad()
    def _gains_in_peft(self, count: int, lives: Sequence[str]) -> dict[str, np.ndarray]:
        """Compare an export with one of the initialisation alone, since an export holds that too."""
        runtime = self.bench.runtime

        def losses(adapter: Path | None) -> dict[str, np.ndarray]:
            model = load_in_peft(runtime.base.location, adapter)
            by_life = {}
            for life in lives:
                batches = [torch.tensor([ids]) for ids in self._sequels[life]]
                by_life[life] = np.array([float(model(ids, labels=ids).loss) for ids in batches])
            return by_life

        with tempfile.TemporaryDirectory() as folder:
            if runtime.init:
                write_peft(Path(folder, "init"), runtime.init.delta(), runtime.base.location, {})
            before = losses(Path(folder, "init") if runtime.init else None)
            after = losses(self._slept(count).export(Path(folder, "promoted"), promoted=True))
        return {life: before[life] - after[life] for life in lives}

    def _models(self, name: str, count: int) -> list[Model]:
        """Give the model that a system has after `count` sessions, or one for each of its random draws."""
        runtime = self.bench.runtime
        if name == "sequential":
            with self._timed(f"{name}, {count}"):
                return [_rivals.fine_tuned(runtime, self._episodes[:count], self._rate)]
        agent = self._slept(count)
        if name == "release":
            return [runtime.learner.with_lora(_rivals.longest_summed(agent))]
        if name in _rivals.CHOOSERS:
            seeds = range(3 if name == "chance" else 1)
            draws = [_rivals.promote_best(agent, name, count // 4, seed) for seed in seeds]
            self.figures[f"chosen, {name}"] = draws[-1][1]
            return [runtime.learner.with_lora(lora) for lora, _ in draws]
        if name in ("sleep", "everything"):
            return [runtime.learner.with_lora(agent.runtime.head()[1].promoted)]
        with _copy(agent, {"sleep.sessions": count // 4} if name == "surprise" else {}) as copy:
            copy.rollback(0)
            copy.restore()
            with self._timed(f"{name}, {count}"):
                copy.sleep(rehearse=False, replay=name == "replay")
            return [runtime.learner.with_lora(copy.runtime.head()[1].promoted)]

    def _slept(self, count: int) -> Agent:
        """Give a memory that has slept on the first `count` sessions. It goes on from the one before."""
        folder = self.bench.scratch / f"{count}-sessions"
        earlier = [self.bench.scratch / f"{fewer}-sessions" for fewer in self._counts if fewer < count]
        if earlier and earlier[-1].exists() and not folder.exists():
            shutil.copytree(earlier[-1], folder.with_suffix(".copy"), dirs_exist_ok=True).rename(folder)
        agent = Agent.on(self.bench.runtime).beside(folder)
        stored = agent.log().episodes
        if len(stored) < count or stored[-1].status == "pending":
            # The last session is left for a sleep of its own, which is timed.
            agent.learn_episodes(self._episodes[len(stored) : count if self._noisy else count - 1])
            agent.sleep(rehearse=False)
            if not self._noisy:
                self._time_sleep_and_forget(agent, count)
        return agent

    def _time_sleep_and_forget(self, agent: Agent, count: int) -> None:
        """Time a sleep on one new session, apart from reading it, and a forget of the first. Nothing is in memory."""
        agent.learn_episodes(self._episodes[len(agent.log().episodes) : count])
        episodes = agent.log().episodes
        with self._timed(f"reading a session, {count}"):
            studying.studies(agent.runtime, [episodes[-1].id], False, agent.progress)
        with self._timed(f"sleep, {count}"):
            agent.beside(agent.memory.folder).sleep(rehearse=False)
        with _copy(agent, {}) as copy, self._timed(f"forget, {count}"):
            copy.forget(episodes[0].id, rebuild=False)
            copy.sleep(rehearse=False)
        files = [path for path in agent.memory.folder.rglob("*") if path.is_file()]
        self.figures[f"megabytes, {count}"] = sum(path.stat().st_size for path in files) / 1e6

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        began = time.process_time()
        yield
        self.figures[f"cpu seconds, {name}"] = time.process_time() - began


def _episode(number: int, kind: str, text: str) -> Episode:
    date = timestamp(_DAY_ONE + timedelta(days=number))
    return replace(document(f"session {number}", text, date), code=kind.endswith("code"), title=kind)


@contextmanager
def _copy(agent: Agent, settings: dict[str, Any]) -> Iterator[Agent]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(agent.memory.folder, Path(folder, "memory"))
        yield agent.beside(Path(folder, "memory"), override(agent.config, settings))
