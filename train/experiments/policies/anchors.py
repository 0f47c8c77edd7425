"""The five-level recall environment, after RECALL: too few slots, keys of one's own, and queries in other words."""

import random
from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple, TypeVar

from hybridmem.train.experiments.policies import statements
from hybridmem.train.experiments.policies.games import Play, Step
from hybridmem.train.experiments.policies.policy import Chances, Choice, likeliest, line
from hybridmem.train.experiments.policies.search import Search, credit
from hybridmem.train.experiments.policies.statements import ASKED, Statement, Told

PRIORITIES = ("low", "mid", "high")

Fact = TypeVar("Fact")
Anchored = dict[Told, str]
"""The facts that are kept, each with the key under which it is searched for."""


class Level(NamedTuple):
    facts: int
    slots: int
    queries: int
    distractors: float
    corrections: float = 0.0
    true_tags: float | None = None
    """The share of the tags that are right, where tags are shown."""


LEVELS = {
    1: Level(10, 8, 5, 0.0),
    2: Level(30, 20, 12, 0.3, true_tags=1.0),
    3: Level(50, 25, 18, 0.45),
    4: Level(80, 25, 25, 0.45, 0.12),
    5: Level(120, 20, 30, 0.45, 0.12, true_tags=0.4),
}
# The higher levels take longer, so training meets them less often.
_TRAINING_LEVELS = (1, 2, 3, 3, 3, 3, 4, 4, 4, 5)


class Episode:
    def __init__(self, pool: Sequence[Statement], level_number: int, seed: int) -> None:
        level = LEVELS[level_number]
        rng = random.Random(f"anchors {level_number} {seed}")
        lasting = [statement for statement in pool if ASKED[statement.kind] >= 1]
        fleeting = [statement for statement in pool if ASKED[statement.kind] < 1]
        distractors = round(level.distractors * level.facts)
        corrections = round(level.corrections * level.facts)

        changing = statements.draw([statement for statement in lasting if statement.change], corrections, rng)
        steady = [statement for statement in lasting if statement not in changing]
        chosen = changing + statements.draw(steady, level.facts - distractors - 2 * corrections, rng)
        chosen += statements.draw(fleeting, distractors, rng)
        self.told = statements.stream(chosen, [Told(statement.change, statement) for statement in changing], rng)

        self.tags = dict.fromkeys(self.told, "")
        if level.true_tags is not None:
            for told in self.told:
                is_true = rng.random() < level.true_tags
                self.tags[told] = "important" if (ASKED[told.about.kind] >= 1) == is_true else "minor"
        self.queries = statements.queries(self.told, level.queries, rng)
        self.latest = statements.latest(self.told)
        self.slots = level.slots


def store(held: dict[Fact, float], fact: Fact, priority: float, slots: int) -> None:
    """Give a fact a slot. With none free, the oldest fact of the lowest priority goes, which may be this one."""
    held[fact] = priority
    if len(held) > slots:
        del held[min(held, key=held.__getitem__)]


def fifo(episode: Episode) -> Anchored:
    return {told: told.text for told in episode.told[-episode.slots :]}


def oracle(episode: Episode) -> Anchored:
    """Keep the answers to the queries that will come, each under its query."""
    questions = {episode.latest[query]: query.question for query in episode.queries}
    wanted = [told for told in episode.told if told.text in questions]
    return {told: questions[told.text] for told in wanted[-episode.slots :]}


def graded(chances: Chances) -> str:
    """Answer with the expected priority, so that doubts order the facts too, unless the policy would replace."""
    if likeliest(chances) == "replace":
        return "replace"
    return str(sum(rank * chances[name] for rank, name in enumerate(("skip", *PRIORITIES), -1)))


def results(search: Search, kept: Anchored, queries: Sequence[Statement]) -> dict[Statement, list[str]]:
    """Give the facts that each query finds. Only their anchors are searched."""
    facts = [told.text for told in kept]
    top = search.top([query.question for query in queries], list(kept.values()))
    return {query: [facts[place] for place in places] for query, places in zip(queries, top, strict=True)}


def accuracy(search: Search, episode: Episode, kept: Anchored) -> float:
    by_query = results(search, kept, episode.queries)
    return fmean(search.read(query.question, facts) == episode.latest[query] for query, facts in by_query.items())


def dense_reward(search: Search, episode: Episode, kept: Anchored) -> float:
    """Average the credit over every query that could have come, by its chance. The drawn ones would add only noise."""
    by_query = results(search, kept, list(episode.latest))
    credits = [credit(facts, episode.latest[query], query.text) for query, facts in by_query.items()]
    return fmean(credits, [ASKED[query.kind] for query in by_query])


class Anchors:
    independent = True

    def __init__(self, pool: Sequence[Statement], search: Search, level: int | None = None) -> None:
        """With a level, its episodes also have an `accuracy`. With none, they are of all levels, for training."""
        self._search = search
        self._level = level
        self.episode: Callable[[int], Episode] = lru_cache(64)(
            lambda seed: Episode(pool, level or _TRAINING_LEVELS[seed % len(_TRAINING_LEVELS)], seed)
        )
        self._fifo_reward = lru_cache(64)(lambda episode: dense_reward(search, episode, fifo(episode)))

    def play(self, seed: int, order: int = 0) -> Play:
        episode = self.episode(seed)
        held: dict[Told, float] = {}
        for told in statements.reordered(episode.told, order):
            place = self._search.related(told.text, [other.text for other in held])
            related = None if place is None else list(held)[place]
            answer = yield _keep(told, episode.tags[told], related)
            if related and answer == "replace":
                store(held, told, held.pop(related), episode.slots)
            elif answer != "skip":
                store(held, told, PRIORITIES.index(answer) if answer in PRIORITIES else float(answer), episode.slots)

        # An anchor depends on its fact alone, so only those that last to the end need be written.
        kept = {}
        for told in held:
            choice = Choice(f"{line('Said', told.text)}Topic:")
            share = min(ASKED[told.about.kind], 1)
            kept[told] = yield Step(("anchor", told.text), choice, told.about.key or told.text, share)

        reward = dense_reward(self._search, episode, kept)
        scores = {"reward": reward, "binary": float(reward > self._fifo_reward(episode))}
        if self._level:
            scores["accuracy"] = accuracy(self._search, episode, kept)
        return scores


def _keep(told: Told, tag: str, related: Told | None) -> Step:
    """Ask whether to keep a fact, or to put it in the place of a related one.

    The demonstrations store every fact alike. They know nothing of which kinds will be asked about.
    """
    prompt = line("Said", told.text) + line("Tag", tag)
    options: tuple[str, ...] = ("skip", *PRIORITIES)
    taught = "mid"
    if related:
        prompt += line("Held", related.text)
        options += ("replace",)
        taught = "replace" if related.about == told.about else "mid"
    if told.about.kind == "chatter":
        taught = "skip"
    return Step(("keep", told.text), Choice(f"{prompt}Keep:", options), taught)
