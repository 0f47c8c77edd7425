"""Proactive interference: each key is updated again and again, and only its last value is right.

With several keys this is PI-LLM's protocol (Wang and Sun, 2025), and with `keys=1` it is SleepGate's.
"""

import random
from collections.abc import Iterator
from itertools import product

from hybridmem.errors import InputError
from hybridmem.eval import metrics, records
from hybridmem.eval.protocol import Case, Question, Reply, Task, told
from hybridmem.eval.tasks._conversations import parts
from hybridmem.eval.tasks._filler import filler

_SETTINGS = ("session_inside", "session_outside", "sleeps_inside", "sleeps_outside")


class Interference(Task):
    systems = ("window", "full", "bm25", "hybrid")

    def cases(self) -> Iterator[Case]:
        bench = self.bench
        with records.schema(bench.data, 0):
            found = records.load(bench.data)[0] if bench.data else records.own("interference")
            values = {key: list(dict.fromkeys(map(str, listed))) for key, listed in found.items()}
        depths, keys = bench.numbers("depths", "1,2,5,10,15,20,30"), bench.option("keys", 4)
        settings, sleeps = bench.option("settings", ",".join(_SETTINGS)).split(","), bench.option("sleeps", 2)
        usable = [key for key in values if len(values[key]) >= max(depths)]
        if not set(settings) <= set(_SETTINGS) or not 0 < keys <= len(usable) or sleeps < 1:
            raise InputError(f"Choose settings from {', '.join(_SETTINGS)}, and 1 to {len(usable)} keys at this depth.")
        for trial, setting, depth in product(range(bench.option("trials", 1)), settings, depths):
            rng = random.Random(f"{bench.runtime.config.seed} {trial} {depth}")
            drawn = {key: rng.sample(values[key], depth) for key in rng.sample(usable, keys)}
            said = [f"The {key} is now {drawn[key][at]}." for at in range(depth) for key in rng.sample([*drawn], keys)]
            awake = setting.startswith("session")
            nights = [list(part) for part in parts(said, 1 if awake else min(sleeps, depth))]
            if setting.endswith("outside"):
                nights[-1] += filler(bench, bench.runtime.config.window, rng)
            questions = [
                Question(
                    f"What is the {key} now?",
                    own[-1:],
                    f"{setting} {depth}",
                    [f"The {key} is now {own[-1]}."],
                    own[:-1],
                )
                for key, own in drawn.items()
            ]
            episodes = [[told(f"night {at}", night)] for at, night in enumerate(nights)]
            yield Case(f"{setting}, depth {depth}, trial {trial}", episodes, questions, 24, awake)

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        stale = float(metrics.gives_rival(reply.text, question.answers, question.rivals))
        found, (setting, depth) = super().score(question, reply) | {"stale": stale}, question.kind.split()
        by_depth = {f"{name}@{depth}": value for name, value in found.items()}
        return found | by_depth | {f"{setting}/{name}": value for name, value in by_depth.items()}
