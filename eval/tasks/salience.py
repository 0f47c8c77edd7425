"""Which gate keeps what will be asked about, and does the model's own report agree with its surprise?

A stream is a chat in which a quarter of the statements are facts. The rest repeat them, or are noise or small talk. A
gate may keep as many statements as there are facts, so one that knew the future would keep every fact.
"""

import math
import random
import string
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from statistics import fmean
from typing import Any

import torch

from hybridmem import texts
from hybridmem.agent.runtime import Runtime
from hybridmem.engine import session
from hybridmem.errors import InputError
from hybridmem.eval import records
from hybridmem.eval.protocol import Prediction, Study, Unit
from hybridmem.eval.systems.hybrid import remember
from hybridmem.interp import runs
from hybridmem.records import Episode, Turn
from hybridmem.sleep import gates, statements
from hybridmem.sleep.gates import signals
from hybridmem.store import cutting
from hybridmem.train import hindsight

_SELF_REPORT = "self-report"


class Stream:
    """A chat of `size` facts among other statements. The model reads it once, when a gate first needs it."""

    def __init__(self, runtime: Runtime, split: str, seed: int, size: int) -> None:
        rng = random.Random(f"{split} {seed}")
        pool = [fact["text"] for fact in records.own(f"facts/{split}")["facts"]]
        if size > len(pool):
            raise InputError(f"The option size takes at most {len(pool)}.")
        talk = records.own("small_talk")
        self.facts = rng.sample(pool, size)
        self.noise = [_noise(rng) for _ in range(size - size // 4)]
        self.small_talk = rng.choices([remark for remark in talk["remarks"] if not remark.endswith("?")], k=2 * size)

        sentences = self.facts + rng.sample(self.facts, size // 4) + self.noise + self.small_talk
        rng.shuffle(sentences)
        turns = []
        for first in range(0, len(sentences), 2):
            turns.append(Turn("user", "\n\n".join(sentences[first : first + 2])))
            turns.append(Turn("assistant", rng.choice(talk["replies"])))
        self.episode = Episode(f"stream {seed}", tuple(turns))
        self._runtime = runtime

    @cached_property
    def statements(self) -> list[statements.Statement]:
        runtime = self._runtime
        notes = [note for note in cutting.cut(self.episode) if note.role == "user"]
        return statements.extract(session.study(runtime.learner, runtime.template, self.episode), notes)

    def places(self, sentences: Sequence[str]) -> list[int]:
        """Find the statements that are one of these sentences, or a part of one."""
        joined = "\n".join(sentences)
        return [place for place, statement in enumerate(self.statements) if statement.text in joined]


class Salience(Study):
    systems = tuple(gates.GATES)

    def units(self, systems: Sequence[str]) -> Iterator[Unit]:
        bench = self.bench
        split = bench.choice("split", "test", ("test", "dev"))
        size = bench.count("size", 12)
        self._sleeps = bench.option("sleep", 0)
        wordings = bench.count("wordings", 1)
        most = len(texts.load("gates")["wordings"])
        if wordings > most:
            raise InputError(f"The option wordings takes a number from 1 to {most}.")
        for number in range(bench.limit or 5):
            stream = Stream(bench.runtime, split, bench.runtime.config.seed + number, size)
            for gate in systems:
                for wording in range(wordings if gate == _SELF_REPORT else 1):
                    name = f"{gate} {wording + 1}" if wording else gate
                    yield f"stream {number} {name}", partial(self._measure, stream, name, gate, wording)

    @cached_property
    def _context(self) -> gates.Context:
        """Give the gates' context. All streams share it, so the model is asked about each remark only once."""
        return _context(self.bench.runtime)

    def _measure(self, stream: Stream, name: str, gate: str, wording: int) -> list[Prediction]:
        """Give a prediction for each fact, and one for the stream as a whole."""
        context = replace(self._context, rng=random.Random(stream.episode.source))
        if wording:
            scores = signals.self_report(stream.statements, context, wording)
        else:
            scores = gates.choose(gate).score(stream.statements, context)
        settings = replace(self.bench.runtime.config.sleep, gate=gate, budget=len(stream.facts))
        decisions = gates.decide(stream.statements, scores, settings)

        predictions = []
        for fact in stream.facts:
            places = stream.places([fact])
            best = max(scores[place] for place in places)
            figures = {"facts_kept": float(any(decisions[place].action == "promote" for place in places))}
            for kind, others in (("noise", stream.noise), ("small_talk", stream.small_talk)):
                rivals = [scores[place] for place in stream.places(others)]
                figures[f"ranked_above_{kind}"] = fmean((best > rival) + (best == rival) / 2 for rival in rivals)
            predictions.append(Prediction(name, figures, {"fact": fact}))

        figures = {}
        if gate == _SELF_REPORT:
            figures["spearman_with_surprise"] = _spearman(scores, signals.peak_surprise(stream.statements, context))
        if self._sleeps:
            figures["spearman_with_change"] = _spearman(scores, self._changes(stream))
        finite = {metric: value for metric, value in figures.items() if math.isfinite(value)}
        by_text = {statement.text: score for statement, score in zip(stream.statements, scores, strict=True)}
        return [*predictions, Prediction(name, finite, {"scores": by_text})]

    @torch.no_grad()
    def _changes(self, stream: Stream) -> list[float]:
        """Sleep on a stream, and give the share by which that moves the last block's output along each statement."""
        runtime = self.bench.runtime
        agent = remember(runtime, self.bench.scratch / stream.episode.source, [[stream.episode]], sleep=False)
        agent.sleep(rehearse=False)
        slept = runtime.reader.with_lora(agent.runtime.head()[1].promoted)
        changes = []
        for statement in stream.statements:
            tokens = runtime.template.conversation([Turn("user", statement.text)])
            places = [place for place, (turn, _) in enumerate(tokens.places) if turn == 0]
            x = runs.prefix(runtime.reader, tokens.ids)
            before = runs.suffix(runtime.reader, x)[0][places].float()
            after = runs.suffix(slept, x)[0][places].float()
            changes.append(float((after - before).norm() / before.norm()))
        return changes


def fit_hindsight(runtime: Runtime, streams: int = 3, size: int = 16) -> dict[str, Any]:
    """Fit the `hindsight` gate's weights, on streams of the development facts."""
    rows: list[torch.Tensor] = []
    groups = []
    for seed in range(streams):
        runtime.progress("Reading the streams", seed, streams)
        stream = Stream(runtime, "dev", seed, size)
        for fact in stream.facts:
            groups.append({len(rows) + place for place in stream.places([fact])})
        rows += signals.features(stream.statements, _context(runtime))
    fitted = hindsight.fit(torch.stack(rows), groups)
    return {"statements": len(rows), "weights": [round(weight, 2) for weight in fitted.tolist()]}


def _context(runtime: Runtime) -> gates.Context:
    return gates.Context(runtime.base.model, runtime.template, random.Random(0))


def _noise(rng: random.Random) -> str:
    """Write mashed keys, a pasted hash, or real words in no order."""
    kind = rng.choice(["keys", "hash", "words"])
    if kind == "keys":
        words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 7))) for _ in range(4)]
    elif kind == "hash":
        words = [f"{rng.getrandbits(64):x}"]
    else:
        words = rng.sample([word for values in records.own("interference").values() for word in values], 6)
    return " ".join(words).capitalize() + "."


def _spearman(first: Sequence[float], second: Sequence[float]) -> float:
    from scipy.stats import spearmanr

    if len(set(first)) == 1 or len(set(second)) == 1:
        return math.nan
    return float(spearmanr(first, second).statistic)
