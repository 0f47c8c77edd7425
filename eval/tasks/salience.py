"""Which gate keeps what will be asked about? The systems are the gates, and an oracle that knows the questions.

With `--data`, the streams are LoCoMo's sessions, and its evidence marks what mattered. With `sleep=1`, each gate's
choice is also slept on and asked about, which costs a sleep for each gate and stream.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

import torch

from hybridmem import texts
from hybridmem.agent import replies
from hybridmem.config import override
from hybridmem.eval import metrics, records, streams
from hybridmem.eval.protocol import Prediction, Question, System, Task, Unit, told
from hybridmem.eval.streams import Stream
from hybridmem.eval.systems.hybrid import remember
from hybridmem.eval.tasks import locomo
from hybridmem.interp import runs
from hybridmem.records import Turn
from hybridmem.sleep import gates
from hybridmem.sleep.gates import self_report, surprise
from hybridmem.sleep.statements import Statement

_ORACLE, _PARTINGS = "oracle", 3


class Salience(Task):
    systems, study = (*gates.GATES, _ORACLE), True

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        bench = self.bench
        self._share, self._sleeps = bench.option("share", 0.25), bench.option("sleep", 0)
        self._wordings = min(bench.option("wordings", 1), len(texts.load("gates")["wordings"]))
        facts, size, seed = bench.option("facts", "hundred"), bench.option("size", 12), bench.runtime.config.seed
        found = (
            list(self._sessions())
            if bench.data
            else [streams.invented(facts, seed + at, size) for at in range(bench.limit or 5)]
        )
        for number, stream in enumerate(found[: bench.limit]):
            yield f"stream {number}, {' '.join(names)}", partial(self._stream, stream, number, names)

    def _sessions(self) -> Iterator[Stream]:
        for number, record in enumerate(records.load(self.bench.data)):
            with records.schema(self.bench.data, number):
                episodes, said = locomo.sessions(record)
                asked = [
                    Question(qa["question"], [str(qa["answer"])], "", locomo.evidence(qa, said))
                    for qa in record["qa"]
                    if qa["category"] != 5
                ]
            for episode in episodes:
                text = episode.turns[0].content
                if own := [one for one in asked if one.evidence and all(piece in text for piece in one.evidence)]:
                    yield Stream(episode, own)

    def _stream(self, stream: Stream, number: int, names: Sequence[str]) -> list[Prediction]:
        runtime, predictions = self.bench.runtime, list[Prediction]()
        found = streams.read(runtime, stream)
        needed, budget = streams.needs(stream, found), max(1, round(self._share * len(found)))
        if not needed:
            return []
        best = streams.oracle(needed, len(found), budget)
        context = gates.Context(runtime.base.model, runtime.template, [], random.Random(number))

        def keep(gate: str, scores: Sequence[float]) -> set[int]:
            decided = gates.decide(found, scores, set(), replace(runtime.config.sleep, gate=gate, budget=budget))
            return {at for at, decision in enumerate(decided) if decision.action == "promote"}

        def of_oracle(kept: set[int]) -> float:
            return sum(streams.covered(needed, kept)) / max(1, sum(streams.covered(needed, best)))

        for name in names:
            kept = best if name == _ORACLE else keep(name, gates.choose(name).score(found, context))
            scores = {"questions_covered": fmean(streams.covered(needed, kept)), "share_of_oracle": of_oracle(kept)}
            details: dict[str, object] = {
                "stream": number,
                "budget": budget,
                "kept": [found[at].text for at in sorted(kept)],
            }
            if name == "self-report":
                peaks = surprise.peak(found, context)
                for wording in range(self._wordings):
                    reports = self_report.score(found, context, wording)
                    scores[f"share_of_oracle@{wording + 1}"] = of_oracle(keep(name, reports))
                    scores[f"rank_correlation_with_surprise@{wording + 1}"] = _spearman(peaks, reports)
                details |= _partings(found, peaks, self_report.score(found, context))
            if self._sleeps:
                scores |= self._sleep(stream, [found[at] for at in sorted(kept)], found, context)
            predictions.append(
                Prediction(name, {key: value for key, value in scores.items() if math.isfinite(value)}, details)
            )
        return predictions

    def _sleep(
        self, stream: Stream, kept: Sequence[Statement], found: Sequence[Statement], context: gates.Context
    ) -> dict[str, float]:
        """On the kept statements alone, so that the oracle is treated as the gates are."""
        lender = self.bench.runtime
        lender = lender.beside(None, override(lender.config, {"sleep.min_surprise": 0, "sleep.budget": len(found)}))
        episode = told("kept", [statement.text for statement in kept] or ["Hello."])
        runtime = remember(lender, self.bench.scratch / episode.id, [[episode]])
        answers = replies.ask(runtime, [question.text for question in stream.questions], "weights", 40)
        right = (
            metrics.substring(answer.answer, one.answers) for answer, one in zip(answers, stream.questions, strict=True)
        )
        slept, changes = runtime.remembering(), []
        with torch.no_grad():
            for statement in kept:
                x = runs.prefix(slept, runtime.template.conversation([Turn("user", statement.text)]).ids)
                new, old = (
                    runs.suffix(model, x)[0][-len(statement.surprise) - 2 :] for model in (slept, runtime.reader)
                )
                changes.append(float((new - old).norm() / old.norm()))
        return {
            "recall_after_sleep": fmean(right),
            "inner_change_against_surprise": _spearman(changes, surprise.peak(kept, context)),
            "inner_change_against_self_report": _spearman(changes, self_report.score(kept, context)),
        }


def _spearman(one: Sequence[float], other: Sequence[float]) -> float:
    from scipy.stats import spearmanr

    return float(spearmanr(one, other).statistic) if min(len(set(one)), len(set(other))) > 1 else math.nan


def _partings(found: Sequence[Statement], peaks: Sequence[float], reports: Sequence[float]) -> dict[str, list[str]]:
    from scipy.stats import rankdata

    said = [found[at].text for at in (rankdata(peaks) - rankdata(reports)).argsort()]
    return {"self_report_prefers": said[:_PARTINGS], "surprise_prefers": said[-_PARTINGS:]}
