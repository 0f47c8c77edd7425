"""The writer's environment, after Mem-alpha: a core summary, facts and dated events, under one budget of words."""

import random
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from hybridmem.train.experiments.policies import statements
from hybridmem.train.experiments.policies.games import Play, Step
from hybridmem.train.experiments.policies.policy import Choice, line
from hybridmem.train.experiments.policies.search import Search, credit
from hybridmem.train.experiments.policies.statements import ASKED, Statement, Told

STORES = ("core", "fact", "event")
CALLS = ("skip", *STORES, "update", "delete")
TRAINED_ON = 40

_WORDS_A_STATEMENT = 4
_QUERIES_A_STATEMENT = 0.4
_FOLLOWED_UP = 0.7
_CORE_SHARE = 0.35
_DATE_WORDS = 2
_COMPRESSION_REWARD = 0.05
_TAUGHT = {"profile": "core", "reference": "fact", "passing": "fact", "event": "event", "chatter": "skip"}


class Entry(NamedTuple):
    told: Told
    store: str

    @property
    def words(self) -> int:
        return len(self.told.text.split()) + (_DATE_WORDS if self.store == "event" else 0)


class Stores:
    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.entries: list[Entry] = []

    def call(self, call: str, told: Told, target: Entry | None = None) -> bool:
        """Make a call, and say whether it was valid. `target` is the entry to update or delete."""
        if target and call in ("update", "delete"):
            self.entries.remove(target)
            call = target.store if call == "update" else "skip"
        if call in STORES:
            self.entries.append(Entry(told, call))
            # The oldest entries make room.
            while self.words("core") > _CORE_SHARE * self.budget:
                self.entries.remove(self.of("core")[0])
            while self.words(*STORES) > self.budget:
                self.entries.remove(self.of("fact", "event")[0])
        return call in ("skip", *STORES)

    def of(self, *stores: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.store in stores]

    def words(self, *stores: str) -> int:
        return sum(entry.words for entry in self.of(*stores))


class Episode:
    """A stream of `length` statements, with the changes and endings of some."""

    def __init__(self, pool: Sequence[Statement], length: int, seed: int) -> None:
        rng = random.Random(f"writer {length} {seed}")
        chosen = statements.draw(pool, length, rng)
        later = []
        for statement in chosen:
            if (statement.change or statement.ending) and rng.random() < _FOLLOWED_UP:
                later.append(Told(statement.change or statement.ending, statement))
        self.told = statements.stream(chosen, later, rng)
        self.queries = statements.queries(self.told, round(_QUERIES_A_STATEMENT * length), rng)
        self.latest = statements.latest(self.told)
        self.budget = _WORDS_A_STATEMENT * length


def recency(episode: Episode) -> list[Entry]:
    """Keep the latest statements that fit, each with its date, and the very latest also in the core at no cost."""
    dated = Stores(episode.budget)
    core = Stores(episode.budget)
    for told in episode.told:
        dated.call("event", told)
        core.call("core", told)
    return dated.entries + core.entries


class Writer:
    independent = True

    def __init__(self, pool: Sequence[Statement], search: Search, length: int | None = None) -> None:
        """With a length, its episodes also have an `accuracy`."""
        self._pool = pool
        self._search = search
        self._length = length

    def episode(self, seed: int) -> Episode:
        return Episode(self._pool, self._length or TRAINED_ON, seed)

    def play(self, seed: int, order: int = 0) -> Play:
        episode = self.episode(seed)
        stores = Stores(episode.budget)
        valid = []
        for told in statements.reordered(episode.told, order):
            place = self._search.related(told.text, [entry.told.text for entry in stores.entries])
            target = None if place is None else stores.entries[place]
            call = yield _write(told, target.told if target else None)
            valid.append(stores.call(call, told, target))

        # As in `anchors`, the reward is over every query that could have come, and needs no reader.
        credits = self._grades(episode, stores.entries, list(episode.latest), dense=True)
        recall = fmean(credits, [ASKED[query.kind] for query in episode.latest]) if credits else 0.0
        compression = 1 - stores.words(*STORES) / sum(len(told.text.split()) for told in episode.told)
        scores = {"valid_calls": fmean(valid), "compression": compression}
        scores["reward"] = recall + fmean(valid) + _COMPRESSION_REWARD * compression
        if self._length:
            scores["accuracy"] = self.accuracy(episode, stores.entries)
        return scores

    def accuracy(self, episode: Episode, entries: Sequence[Entry]) -> float:
        return fmean(self._grades(episode, entries, episode.queries, dense=False))

    def _grades(
        self, episode: Episode, entries: Sequence[Entry], queries: Sequence[Statement], dense: bool
    ) -> list[float]:
        """Grade each query. Who the user is must be known unprompted, so it counts only in the core."""
        core = [entry.told.text for entry in entries if entry.store == "core"]
        searched = list({entry.told: entry for entry in reversed(entries)}.values())
        top = self._search.top([query.question for query in queries], [entry.told.text for entry in searched])
        grades = []
        for query, places in zip(queries, top, strict=True):
            latest = episode.latest[query]
            # A date needs an event.
            hits = [searched[place] for place in places]
            shown = [entry.told.text for entry in hits if query.kind != "event" or entry.store == "event"]
            if query.kind == "profile":
                shown = core
            elif not dense:
                shown = [self._search.read(query.question, shown) or ""]

            if latest == query.ending:
                grades.append(float(query.text not in shown))
            elif query.kind == "profile":
                grades.append(float(latest in shown and (latest == query.text or query.text not in shown)))
            else:
                grades.append(credit(shown, latest, query.text))
        return grades


def _write(told: Told, related: Told | None) -> Step:
    """Ask for a call. The demonstrations file each fact by its kind, and know nothing of the budget or the queries."""
    follows_up = related is not None and related.about == told.about
    if told.text == told.about.ending:
        taught = "delete" if follows_up else "skip"
    else:
        taught = "update" if follows_up else _TAUGHT[told.about.kind]
    prompt = line("Said", told.text) + line("Held", related.text if related else None)
    return Step(("call", told.text), Choice(f"{prompt}Call:", CALLS), taught)
