"""Many sessions of interleaved lives, a sleep, and the loss on what comes next in each life.

A novel, a codebase and a conversation take turns for 24 sessions. Then they end, and three others take their place, so
later counts show what is left of the first. A gain is in nats a token, against the same model with no memory.

With `--option variant=noisy`, three sessions in four are repeats, boilerplate and noise, and the systems are ways to
choose a quarter of them.
"""

import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property, partial
from pathlib import Path
from statistics import fmean

from hybridmem.agent import Agent, sleeping, studying
from hybridmem.agent.traces import read, stored
from hybridmem.config import override
from hybridmem.distill.export import write_peft
from hybridmem.errors import InputError
from hybridmem.eval.protocol import Prediction, System, Task, Unit, document
from hybridmem.eval.tasks import _lives, _session_baselines
from hybridmem.eval.tasks._lives import CLUTTER, KINDS, Life
from hybridmem.eval.tasks._sequels import Sequel
from hybridmem.model.llama import Model
from hybridmem.model.trace import Trace
from hybridmem.records import Episode, timestamp
from hybridmem.sleep import gates, selection, statements, stretches
from hybridmem.sleep.consolidation import Session, consolidate
from hybridmem.store import cutting

_FIRST_ERA = 24
_CLEAN = ("sleep", "replay", "release", "sequential", "joint", "bm25", "peft")
_GATES = ("frequency", "self-report", "amac", "hindsight")
_NOISY = ("surprise", "raw-surprise", "length", "chance", "recency", *_GATES, "everything")
_DRAWS = 3
_SAMPLED_NOTES = 3
_OTHER = "other"
_DAY_ONE = datetime(2026, 1, 1, tzinfo=UTC)


class Sessions(Task):
    systems = ()
    optional = (*_CLEAN, *_NOISY)
    study = True

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        bench = self.bench
        self._split = bench.choice("split", "test", ("test", "dev"))
        self._noisy = bench.choice("variant", "clean", ("clean", "noisy")) == "noisy"
        self._tokens = bench.count("tokens", 768)
        self._pieces = bench.count("pieces", 8)
        self._rate = bench.option("lora.rate", 1.5e-3)
        self._counts = sorted(bench.numbers("sessions", "48" if self._noisy else "8,24,100"))
        self._learning = bench.numbers("learning", "24")
        known = _NOISY if self._noisy else _CLEAN
        if not set(names) <= set(known):
            raise InputError(f"This variant compares {', '.join(known)}.")
        self._source = _lives.Lives(bench.data, self._split, bench.runtime.template)
        self._lives, self._episodes = self._live_noisily() if self._noisy else self._live()
        self._sequel = cache(self._read_sequel)
        self._without_memory = cache(self._score_without_memory)
        for count in self._counts:
            for name in names or known:
                yield f"{count} sessions, {name}", partial(self._measure, name, count)

    def _live(self) -> tuple[list[Life], list[Episode]]:
        lives = []
        episodes: list[Episode] = []
        for era, count in (("first", _FIRST_ERA), ("later", self._counts[-1] - _FIRST_ERA)):
            if count <= 0:
                break
            pieces = self._pieces if era == "first" else -(-self._pieces * 3 // 4)
            for place, kind in enumerate(KINDS):
                lengths = [self._tokens] * len(range(place, count, len(KINDS)))
                lives.append(self._source.life(kind, era, lengths, pieces, self._tokens // 2))
            for number in range(count):
                life = lives[number % len(KINDS) - len(KINDS)]
                episodes.append(_episode(len(episodes), life.name, life.sessions[number // len(KINDS)]))
        return lives, episodes

    def _live_noisily(self) -> tuple[list[Life], list[Episode]]:
        """All kinds of session draw their lengths alike, and come in a random order."""
        rng = random.Random(f"{self._split} {self.bench.runtime.config.seed}")
        length = partial(rng.randint, self._tokens // 2, self._tokens * 5 // 4)
        each = max(self._counts[-1] // (4 * len(KINDS)), 1)
        lives = []
        for kind in KINDS:
            lengths = [length() for _ in range(each)]
            lives.append(self._source.life(kind, "first", lengths, self._pieces, self._tokens // 2))
        sessions = [(life.name, text) for life in lives for text in life.sessions]
        real = [text for _, text in sessions]
        for number in range(self._counts[-1] - len(real)):
            kind = CLUTTER[number % len(CLUTTER)]
            sessions.append((kind, _lives.clutter(kind, real, length(), self.bench.runtime.template, rng)))
        rng.shuffle(sessions)
        return lives, [_episode(number, kind, text) for number, (kind, text) in enumerate(sessions)]

    def _measure(self, name: str, count: int) -> list[Prediction]:
        names = [life.name for life in self._lives[: len(KINDS) * (1 + (count > _FIRST_ERA))]] + [_OTHER]
        if name == "peft":
            return _predictions(name, count, self._gains_in_peft(count, names))
        if name == "bm25":
            gains = {life: self._gains_with_passages(count, life) for life in names}
            return _predictions(name, count, gains)
        models = self._models(name, count)
        gains = {}
        for life in names:
            draws = [self._sequel(life).losses(model) for model in models]
            gains[life] = _gains(self._without_memory(life, False), list(map(fmean, zip(*draws, strict=True))))
        predictions = _predictions(name, count, gains)
        if count in self._learning:
            learning = [
                _gains(self._without_memory(life, True), self._sequel(life).losses_while_learning(models[0]))
                for life in KINDS
            ]
            for pieces in zip(*learning, strict=True):
                predictions.append(Prediction(name, {f"gain_while_learning@{count}": fmean(pieces)}))
        return predictions

    def _read_sequel(self, name: str) -> Sequel:
        self.bench.runtime.progress("Reading what comes next", 0, 1)
        if name == _OTHER:
            return Sequel(self._model, self._source.other_text(self._pieces, self._tokens // 2))
        return Sequel(self._model, next(life.sequel for life in self._lives if life.name == name))

    def _score_without_memory(self, name: str, learning: bool) -> list[float]:
        sequel = self._sequel(name)
        losses = sequel.losses_while_learning(self._model) if learning else sequel.losses(self._model)
        self.figures[f"loss with no memory, {name}{', while learning' * learning}"] = fmean(losses)
        return losses

    @cached_property
    def _model(self) -> Model:
        return self.bench.runtime.learner

    def _models(self, name: str, count: int) -> list[Model]:
        """Give the model that a system has after `count` sessions, or one for each of its random draws."""
        runtime = self.bench.runtime
        if name in ("sequential", "joint"):
            began = time.process_time()
            texts = [episode.turns[0].content for episode in self._episodes[:count]]
            model = _session_baselines.fine_tuned(runtime, texts, self._rate, shuffled=name == "joint")
            self.figures[f"cpu seconds, {name}, {count}"] = time.process_time() - began
            return [model]
        agent = self._slept(count)
        if name == "release":
            traces = [trace for _, _, trace in sorted(_traces(agent), key=lambda one: one[1].summary.digest)]
            return [self._model.with_lora(_session_baselines.longest_summed(runtime, traces))]
        if name in ("sleep", "everything"):
            self.figures[f"decisions, {count}"] = _decisions(agent)
            return [self._model.with_lora(agent.runtime.head()[1].promoted)]
        if name in ("replay", "surprise"):
            with tempfile.TemporaryDirectory() as folder:
                settings = {"sleep.sessions": count // 4} if name == "surprise" else {}
                copy = self._copy(agent, Path(folder), settings)
                copy.rollback(0)
                copy.restore()
                began = time.process_time()
                copy.sleep(rehearse=False, replay=name == "replay")
                self.figures[f"cpu seconds, {name}, {count}"] = time.process_time() - began
                self.figures[f"decisions, {name}, {count}"] = _decisions(copy)
                return [self._model.with_lora(copy.runtime.head()[1].promoted)]
        draws = range(_DRAWS if name == "chance" else 1)
        return [self._chosen_by(name, agent, count // 4, random.Random(draw)) for draw in draws]

    def _chosen_by(self, name: str, agent: Agent, budget: int, rng: random.Random) -> Model:
        sessions = list(_traces(agent))
        scores = _session_scores(name, agent, sessions, rng)
        best = sorted(range(len(sessions)), key=lambda index: -scores[index])[:budget]
        self.figures[f"chosen, {name}"] = sorted(sessions[index][0].title for index in best)
        chosen = {sessions[index][1].key: sessions[index][2] for index in best}
        members = [sessions[index][1] for index in best]
        general = sleeping.general_text(self.bench.runtime)
        verdicts = [selection.Verdict("promote", 1.0, name)] * len(members)
        scaled = consolidate(self._model, members, chosen, general, agent.progress, select=lambda *_: verdicts)
        return self._model.with_lora(scaled.lora)

    def _slept(self, count: int) -> Agent:
        """Give a memory that has slept on the first `count` sessions. It goes on from the one before."""
        folder = self.bench.scratch / f"{count}-sessions"
        earlier = [self.bench.scratch / f"{fewer}-sessions" for fewer in self._counts if fewer < count]
        if earlier and earlier[-1].exists() and not folder.exists():
            shutil.copytree(earlier[-1], folder.with_suffix(".copy"), dirs_exist_ok=True).rename(folder)
        agent = Agent.on(self.bench.runtime).beside(folder, self.bench.runtime.config)
        if self._noisy:
            self._add(agent, count)
            agent.sleep(rehearse=False)
        elif len(agent.log().episodes) < count or agent.log().episodes[-1].status == "pending":
            self._add(agent, count - 1)
            agent.sleep(rehearse=False)
            self._add(agent, count)
            self._time_sleep_and_forget(agent, count)
        return agent

    def _add(self, agent: Agent, count: int) -> None:
        agent.learn_episodes(self._episodes[len(agent.log().episodes) : count])

    def _time_sleep_and_forget(self, agent: Agent, count: int) -> None:
        """Time a sleep on one new session, apart from reading it, and a forget of the first. Nothing is in memory."""
        episodes = agent.log().episodes
        began = time.process_time()
        studying.studies(agent.runtime, [episodes[-1].id], False, agent.progress)
        self.figures[f"cpu seconds, reading a session, {count}"] = time.process_time() - began
        fresh = agent.beside(agent.memory.folder, agent.config)
        began = time.process_time()
        fresh.sleep(rehearse=False)
        self.figures[f"cpu seconds, sleep, {count}"] = time.process_time() - began
        with tempfile.TemporaryDirectory() as folder:
            copy = self._copy(agent, Path(folder), {})
            began = time.process_time()
            copy.forget(episodes[0].id, rebuild=False)
            copy.sleep(rehearse=False)
            self.figures[f"cpu seconds, forget, {count}"] = time.process_time() - began
        files = [path for path in agent.memory.folder.rglob("*") if path.is_file()]
        self.figures[f"megabytes, {count}"] = sum(path.stat().st_size for path in files) / 1e6

    def _copy(self, agent: Agent, folder: Path, settings: dict[str, int]) -> Agent:
        shutil.copytree(agent.memory.folder, folder / "memory")
        return agent.beside(folder / "memory", override(agent.config, settings))

    def _gains_with_passages(self, count: int, name: str) -> list[float]:
        """Search with the piece before the one that is scored, so that the query gives none of it away."""
        runtime = self.bench.runtime
        sequel = self._sequel(name)
        last = next((life.sessions[-1] for life in self._lives if life.name == name), "-")
        queries = [last, *map(runtime.template.decode, sequel.pieces[:-1])]
        texts = [episode.turns[0].content for episode in self._episodes[:count]]
        contexts = _session_baselines.best_passages(runtime, texts, queries)
        return _gains(self._without_memory(name, False), sequel.losses_after(self._model, contexts))

    def _gains_in_peft(self, count: int, names: Sequence[str]) -> dict[str, list[float]]:
        """An export holds the initialisation too, so the comparison is with an export of that alone."""
        runtime = self.bench.runtime
        pieces = [piece for name in names for piece in self._sequel(name).pieces]
        with tempfile.TemporaryDirectory() as folder:
            init = Path(folder, "init") if runtime.init else None
            if init and runtime.init:
                write_peft(init, runtime.init.delta(), runtime.base.location, {})
            exported = self._slept(count).export(Path(folder, "promoted"), promoted=True)
            before, after = (
                _session_baselines.losses_in_peft(runtime.base.location, adapter, pieces)
                for adapter in (init, exported)
            )
        gains = iter(_gains(before, after))
        return {name: [next(gains) for _ in self._sequel(name).pieces] for name in names}


def _episode(number: int, kind: str, text: str) -> Episode:
    date = timestamp(_DAY_ONE + timedelta(days=number))
    return replace(document(f"session {number}", text, date), code=kind.endswith("code"), title=kind)


def _traces(agent: Agent) -> Iterator[tuple[Episode, Session, Trace]]:
    """Give each session of a memory, oldest first."""
    for summary in sorted(agent.log().episodes, key=lambda summary: summary.date):
        episode = stored(agent.memory, summary.id)
        for stretch in stretches.cut(episode):
            trace = read(agent.runtime, episode.id, stretch, agent.progress)
            yield stretch.text, Session(episode.id, selection.summarise(stretch.digest, trace)), trace


def _session_scores(
    name: str, agent: Agent, sessions: Sequence[tuple[Episode, Session, Trace]], rng: random.Random
) -> list[float]:
    """Score each session for a rival of surprise. A gate's score is its mean over a few of the session's notes."""
    if name not in _GATES:
        plain = {
            "raw-surprise": [trace.mean_surprise for _, _, trace in sessions],
            "length": [float(len(trace.ids)) for _, _, trace in sessions],
            "chance": [rng.random() for _ in sessions],
            "recency": list(map(float, range(len(sessions)))),
        }
        return plain[name]
    sampled = []
    for episode, _, trace in sessions:
        notes = cutting.cut(replace(episode, code=False))
        sampled.append(statements.extract(trace, rng.sample(notes, min(_SAMPLED_NOTES, len(notes)))))
    context = gates.Context(agent.runtime.base.model, agent.runtime.template, rng)
    scores = iter(gates.choose(name).score([one for session in sampled for one in session], context))
    return [fmean(next(scores) for _ in session) for session in sampled]


def _decisions(agent: Agent) -> dict[str, dict[str, int]]:
    """Count what the sleeps did with each kind of session."""
    counts: dict[str, dict[str, int]] = {}
    for version in agent.memory.versions.lineage(agent.log().head):
        for decision in agent.memory.versions.record(version).decisions:
            actions = counts.setdefault(stored(agent.memory, decision.episode).title, {})
            actions[decision.action] = actions.get(decision.action, 0) + 1
    return counts


def _gains(before: Sequence[float], after: Sequence[float]) -> list[float]:
    return [old - new for old, new in zip(before, after, strict=True)]


def _predictions(system: str, count: int, gains: dict[str, list[float]]) -> list[Prediction]:
    """Report each piece's gain. `gain` is the mean of the first three lives' pieces that stand at the same place."""
    scores = {name: values for name, values in gains.items() if name in KINDS}
    scores = {"gain": list(map(fmean, zip(*scores.values(), strict=True)))} | scores
    later = [values for name, values in gains.items() if name.startswith("later")]
    if later:
        scores["later_lives"] = list(map(fmean, zip(*later, strict=True)))
    scores["harm"] = [-gain for gain in gains[_OTHER]]
    return [Prediction(system, {f"{name}@{count}": value}) for name, values in scores.items() for value in values]
