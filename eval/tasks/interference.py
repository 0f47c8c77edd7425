"""Proactive interference: each key is updated again and again, and only its last value is right.

With several keys this is PI-LLM's protocol (Wang and Sun, 2025), and with `keys=1` it is SleepGate's. The questions
come in the same session or after sleeps, and the last update is inside the window or has been pushed outside it.
"""

import math
import random
from collections.abc import Iterator
from itertools import product
from statistics import fmean, pvariance

from hybridmem.errors import InputError
from hybridmem.eval import metrics, records
from hybridmem.eval.protocol import Bench, Case, Question, Reply, Task, told

_SETTINGS = ("session_inside", "session_outside", "sleeps_inside", "sleeps_outside")
_REPLY_TOKENS = 24


class Interference(Task):
    systems = ("full", "window", "ttt", "titans", "bm25", "archive")

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._depths = bench.numbers("depths", "1,2,5,10,15,20,30")
        self._keys = bench.count("keys", 4)
        self._sleeps = bench.count("sleeps", 2)

    def cases(self) -> Iterator[Case]:
        settings = self.bench.choices("settings", ",".join(_SETTINGS), _SETTINGS)
        trials = self.bench.count("trials", 1)
        dictionary = self._dictionary()
        for trial, setting, depth in product(range(trials), settings, self._depths):
            yield self._case(dictionary, trial, setting, depth)

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        accuracy = metrics.accuracy(reply.text, question.answers, question.rivals)
        stale = float(not reply.refuses and metrics.gives_rival(reply.text, question.answers, question.rivals))
        setting, depth = question.kind.split()
        scores = {
            f"{setting}/accuracy": accuracy,
            f"{setting}/stale": stale,
            f"{setting}/accuracy@{depth}": accuracy,
        }
        logs = [math.log(each) for each in self._depths]
        if len(set(logs)) > 1:
            # Every depth is asked equally often, so the mean of these terms is the least-squares slope.
            scores[f"{setting}/slope"] = (accuracy - 0.5) * (math.log(int(depth)) - fmean(logs)) / pvariance(logs)
        return scores

    def _dictionary(self) -> dict[str, list[str]]:
        """Read the keys that have enough values, from PI-LLM's file or from our own."""
        data = self.bench.data
        usable = {}
        with records.schema(data, 0):
            listed = records.load(data)[0] if data else records.own("interference")
            for key, values in listed.items():
                distinct = list(dict.fromkeys(map(str, values)))
                if len(distinct) >= max(self._depths):
                    usable[key] = distinct
        if len(usable) < self._keys:
            raise InputError(f"Only {len(usable)} keys have {max(self._depths)} values.")
        return usable

    def _case(self, dictionary: dict[str, list[str]], trial: int, setting: str, depth: int) -> Case:
        rng = random.Random(f"{self.bench.runtime.config.seed} {trial} {depth}")
        keys = rng.sample(list(dictionary), self._keys)
        values = {key: rng.sample(dictionary[key], depth) for key in keys}

        # Each turn updates every key once, in a new order.
        awake = setting.startswith("session")
        nights: list[list[str]] = [[] for _ in range(1 if awake else min(self._sleeps, depth))]
        for turn in range(depth):
            updates = [_update(key, values[key][turn]) for key in rng.sample(keys, len(keys))]
            nights[turn * len(nights) // depth].append(" ".join(updates))
        if setting.endswith("outside"):
            nights[-1] += self._window_of_small_talk(rng)

        questions = []
        for key, (*stale, latest) in values.items():
            kind = f"{setting} {depth}"
            questions.append(Question(f"What is the {key} now?", [latest], kind, [_update(key, latest)], stale))
        episodes = [[told(f"night {number}", turns)] for number, turns in enumerate(nights)]
        return Case(f"{setting}, depth {depth}, trial {trial}", episodes, questions, _REPLY_TOKENS, awake)

    def _window_of_small_talk(self, rng: random.Random) -> list[str]:
        runtime = self.bench.runtime
        remarks = records.own("small_talk")["remarks"]
        turns = []
        tokens = 0
        while tokens < runtime.config.window:
            turns.append(" ".join(rng.sample(remarks, 4)))
            tokens += len(runtime.template.fragment(turns[-1]))
        return turns


def _update(key: str, value: str) -> str:
    return f"The {key} is now {value}."
