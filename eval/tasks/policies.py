"""The memory policies against their baselines. A prediction is one episode, and every system plays the same ones."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from hybridmem.errors import InputError
from hybridmem.eval.protocol import Bench, Prediction, Study, Unit
from hybridmem.train import experiments
from hybridmem.train.experiments.policies import anchors, context, games, statements, writer
from hybridmem.train.experiments.policies.games import Game, Script, Step
from hybridmem.train.experiments.policies.policy import Chances, Choice, Policy, likeliest
from hybridmem.train.experiments.policies.search import Search

# Training draws its seeds from under this.
_FIRST_SEED = 1 << 32

Scores = dict[str, float]


class _PolicyStudy(Study):
    policy: ClassVar[str]
    episodes: ClassVar[int] = 50
    game: Game

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        split = bench.choice("split", "test", ("test", "dev"))
        self.pool = statements.load(Path(bench.data or statements.DATA / split))
        self.search = Search(bench.runtime.note_models)
        self.seeds = range(_FIRST_SEED, _FIRST_SEED + bench.count("episodes", self.episodes))[: bench.limit]
        self._weights = Path(bench.option("weights", "") or experiments.TRAINED)
        self.notes.append("n counts episodes.")

    def units(self, systems: Sequence[str]) -> Iterator[Unit]:
        for name in systems:
            yield name, partial(self._measure, name)

    def baseline(self, name: str) -> list[Scores]:
        raise NotImplementedError

    def decide(self, choice: Choice, chances: Chances) -> str:
        return likeliest(chances)

    def play(self, name: str, script: Script = lambda step: None) -> list[Scores]:
        """Play every episode greedily, by the trained `policy` or by its `supervised` start."""
        file = f"{self.policy}-supervised" if name == "supervised" else self.policy
        policy = Policy.load(self._weights, file, self.bench.arguments.get("device", "auto"))
        known: dict[Choice, Chances] = {}

        def player(steps: Sequence[Step]) -> list[str]:
            known.update(policy.chances(step.choice for step in steps if step.choice not in known))
            return [self.decide(step.choice, known[step.choice]) for step in steps]

        plays = [self.game.play(seed) for seed in self.seeds]
        return [record.scores for record in games.run(plays, player, [script] * len(plays))]

    def _measure(self, name: str) -> list[Prediction]:
        episodes = self.play(name) if name in ("supervised", "policy") else self.baseline(name)
        predictions = []
        for seed, scores in zip(self.seeds, episodes, strict=True):
            shown = {metric: value for metric, value in scores.items() if metric not in ("reward", "binary")}
            predictions.append(Prediction(name, shown, {"seed": seed}))
        return predictions


class Recall(_PolicyStudy):
    """Which facts get one of too few slots, and under which anchors. `verbatim` files the policy's by their text."""

    name = "recall"
    policy = "anchors"
    systems = ("fifo", "verbatim", "supervised", "policy", "oracle")

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        level = bench.option("level", 3)
        if level not in anchors.LEVELS:
            raise InputError("The option level takes 1 to 5.")
        self.game: anchors.Anchors = anchors.Anchors(self.pool, self.search, level)

    def decide(self, choice: Choice, chances: Chances) -> str:
        return anchors.graded(chances) if choice.options else likeliest(chances)

    def baseline(self, name: str) -> list[Scores]:
        if name == "verbatim":
            return self.play("policy", lambda step: step.name[1] if step.name[0] == "anchor" else None)
        keep = anchors.fifo if name == "fifo" else anchors.oracle
        episodes = map(self.game.episode, self.seeds)
        return [{"accuracy": anchors.accuracy(self.search, episode, keep(episode))} for episode in episodes]


class Writing(_PolicyStudy):
    """What to write to a core summary, facts and dated events, under a budget of four words for each statement."""

    name = "writer"
    policy = "writer"
    systems = ("recency", "supervised", "policy")

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        length = max(bench.count("statements", writer.TRAINED_ON), 10)
        self.game: writer.Writer = writer.Writer(self.pool, self.search, length)

    def baseline(self, name: str) -> list[Scores]:
        episodes = map(self.game.episode, self.seeds)
        return [{"accuracy": self.game.accuracy(episode, writer.recency(episode))} for episode in episodes]


class Folding(_PolicyStudy):
    """A long task in a small context, whose last requests need ids from its earlier tool results."""

    name = "context"
    policy = "context"
    systems = ("truncation", "full", "supervised", "policy")
    episodes = 100

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.game: context.Context = context.Context(self.pool, self.search, graded=True)

    def baseline(self, name: str) -> list[Scores]:
        limit = math.inf if name == "full" else context.LIMIT
        plays = [self.game.play(seed, limit=limit, tools=False) for seed in self.seeds]
        return [record.scores for record in games.run(plays, lambda steps: [])]
