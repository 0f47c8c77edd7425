"""Which gate keeps what will be asked about, and which signal predicts what a sleep changes?

The systems are the gates, and an oracle that knows the questions. With `--data`, the streams are LoCoMo's sessions,
and its evidence marks what mattered.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from statistics import fmean
from typing import Any

from hybridmem import texts
from hybridmem.agent import Agent
from hybridmem.errors import InputError
from hybridmem.eval import metrics, streams
from hybridmem.eval.protocol import Prediction, System, Task, Unit
from hybridmem.eval.streams import Stream
from hybridmem.eval.tasks import _sleep_effects, locomo
from hybridmem.eval.tasks._conversations import ANSWER_TOKENS, quotes
from hybridmem.records import Note
from hybridmem.sleep import gates
from hybridmem.sleep.gates import signals
from hybridmem.sleep.statements import Statement

_ORACLE = "oracle"
_REPORT = "self-report"
_SURPRISE = "surprise"
_SIGNALS = (_SURPRISE, "claim-surprise", _REPORT)
_EXAMPLES = 3


class Salience(Task):
    systems, study = (*gates.GATES, _ORACLE), True

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        bench = self.bench
        self.share, self.sleeps, wordings = (
            bench.option("share", 0.25),
            bench.option("sleep", 0),
            bench.count("wordings", 1),
        )
        self.parts = bench.choices("change", "adapter,promoted", _sleep_effects.PARTS)
        if not 0 < self.share <= 1:
            raise InputError("The option share takes a number above 0, up to 1.")
        if wordings > (most := len(texts.load("gates")["wordings"])):
            raise InputError(f"The option wordings takes a number from 1 to {most}.")
        for number, stream in enumerate(self._streams()):
            trial = _Trial(self, stream, number)
            for name in names:
                yield f"stream {number} {name}", partial(trial.measure, name, 0)
                for wording in range(1, wordings if name == _REPORT else 0):
                    yield f"stream {number} {name} {wording + 1}", partial(trial.measure, name, wording)

    def _streams(self) -> list[Stream]:
        bench = self.bench
        if not bench.data:
            facts, size, seed = bench.option("facts", "hundred"), bench.count("size", 12), bench.runtime.config.seed
            return [streams.invented(facts, seed + at, size) for at in range(bench.limit or 5)]
        found = []
        for case in locomo.Locomo(bench).cases():
            asked = [question for question in case.questions if question.answers and question.evidence]
            for episode in case.nights[0]:
                text = episode.turns[0].content
                if own := [one for one in asked if all(piece in text for piece in one.evidence)]:
                    found.append(Stream(episode, own))
        return found[: bench.limit]


class _Trial:
    """One stream, which is read once for all the gates."""

    def __init__(self, task: Salience, stream: Stream, number: int) -> None:
        self._task, self._stream, self._number, self._runtime = task, stream, number, task.bench.runtime
        self._changes, self._ask = cache(self._measure_changes), cache(self._sleep_and_ask)

    @cached_property
    def _notes(self) -> list[Note]:
        return streams.candidates(self._runtime, self._stream)

    @cached_property
    def _found(self) -> list[Statement]:
        return streams.read(self._runtime, self._stream, self._notes)[0]

    @cached_property
    def _context(self) -> gates.Context:
        runtime, rng = self._runtime, random.Random(self._number)
        return gates.Context(runtime.base.model, runtime.template, rng)

    def measure(self, name: str, wording: int) -> list[Prediction]:
        found, budget = self._found, max(1, round(self._task.share * len(self._found)))
        if not (needed := streams.needs(self._stream, found, [note.quote for note in self._notes])):
            return []
        kept = best = streams.oracle(needed, len(found), budget)
        scores, details = dict[str, float](), dict[str, Any](stream=self._number, budget=budget)
        if name != _ORACLE:
            kept = self._keep(name, values := self._score(name, wording), budget)
            scores["auc"] = metrics.auc(values, {at for pieces in needed for piece in pieces for at in piece})
            scores |= self._by_kind(values) | (self._predictive(name, values) if name in _SIGNALS else {})
        if name == _REPORT:
            peaks = self._score(_SURPRISE)
            scores["rank_correlation_with_surprise"] = metrics.spearman(peaks, values)
            scores["also_kept_by_surprise"] = _ratio(len(kept & self._keep(_SURPRISE, peaks, budget)), len(kept))
            details |= self._disagreements(peaks, values, first_wording=not wording)
        covered = streams.covered(needed, kept)
        scores["questions_covered"] = fmean(covered)
        scores["share_of_oracle"] = _ratio(sum(covered), sum(streams.covered(needed, best)))
        details["kept"] = [found[at].text for at in sorted(kept)]
        if self._task.sleeps and not wording:
            recall, details["replies"], changes = self._ask(tuple(sorted(kept)))
            scores["recall_after_sleep"] = recall
            scores["share_of_oracle_recall"] = _ratio(recall, self._ask(tuple(sorted(best)))[0])
            scores |= {f"inner_change_against_{one}": _predicts(self._score(one), changes) for one in _SIGNALS}
        finite = {key: value for key, value in scores.items() if math.isfinite(value)}
        return [Prediction(f"{name} {wording + 1}" if wording else name, finite, details)]

    def _score(self, gate: str, wording: int = 0) -> list[float]:
        if wording:
            return signals.self_report(self._found, self._context, wording)
        return gates.choose(gate).score(self._found, self._context)

    def _keep(self, name: str, values: Sequence[float], budget: int) -> set[int]:
        settings = replace(self._runtime.config.sleep, budget=budget)
        floor = settings.min_surprise if gates.choose(name).floored else -math.inf
        decided = gates.decide(self._found, values, settings, floor=floor)
        return {at for at, decision in enumerate(decided) if decision.action == "promote"}

    def _by_kind(self, values: Sequence[float]) -> dict[str, float]:
        """How high each kind of sentence ranks against the rest: 0.5 is chance."""
        return {
            f"auc_of_{kind}": metrics.auc(
                values, [at for at, note in enumerate(self._notes) if any(quotes(note.quote, one) for one in said)]
            )
            for kind, said in self._stream.distractors.items()
        }

    def _disagreements(self, peaks: Sequence[float], reports: Sequence[float], first_wording: bool) -> dict[str, Any]:
        from scipy.stats import rankdata

        said = list(dict.fromkeys(self._found[at].text for at in (rankdata(peaks) - rankdata(reports)).argsort()))
        each = min(_EXAMPLES, len(said) // 2)
        found = {"self_report_prefers": said[:each], "surprise_prefers": said[::-1][:each]}
        if first_wording:
            self._task.figures[f"stream {self._number}"] = found
            self._task.notes.append(
                f'Stream {self._number}: self-report prefers "{said[0]}", and surprise "{said[-1]}"'
            )
        return found

    def _predictive(self, name: str, values: Sequence[float]) -> dict[str, float]:
        """The difference from surprise is taken within a stream, so that its interval says which predicts better."""
        scores = {}
        for part in self._task.parts:
            scores[f"predicts_{part}_change"] = own = _predicts(values, self._changes(part))
            if name != _SURPRISE:
                scores[f"predicts_{part}_change_less_surprise"] = own - _predicts(
                    self._score(_SURPRISE), self._changes(part)
                )
        return scores

    def _sleep(self, kept: Sequence[int]) -> tuple[Agent, list[Note]]:
        notes, episode = [self._notes[at] for at in kept], self._stream.episode
        folder = self._task.bench.scratch / metrics.digest(f"{episode.digest} {list(kept)}")
        return _sleep_effects.sleep_on(self._runtime, folder, episode, notes)

    def _measure_changes(self, part: str) -> dict[int, float]:
        """The sleep keeps every statement. Among those that one gate chose, its own score would barely vary."""
        return _sleep_effects.changes(*self._sleep(range(len(self._notes))), part)

    def _sleep_and_ask(self, kept: tuple[int, ...]) -> tuple[float, list[str], dict[int, float]]:
        """The recall from the weights, the replies, and the adapter's change along each statement that was kept."""
        (agent, notes), questions = self._sleep(kept), self._stream.questions
        # What the base says by itself is never a memory, so it is cut to one token.
        answers = agent.ask_all([question.text for question in questions], recall="weights", max_tokens=ANSWER_TOKENS)
        pairs = zip(answers, questions, strict=True)
        recall = fmean(answer.remembered * metrics.substring(answer.answer, one.answers) for answer, one in pairs)
        changes = {kept[at]: change for at, change in _sleep_effects.changes(agent, notes, "adapter").items()}
        return recall, [answer.answer for answer in answers], changes


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def _predicts(values: Sequence[float], changes: dict[int, float]) -> float:
    return metrics.spearman([values[at] for at in changes], list(changes.values()))
