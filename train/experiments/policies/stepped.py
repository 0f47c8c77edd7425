"""The recall environment one action at a time, for a player from outside, who also answers the queries."""

from collections.abc import Mapping
from typing import Any

from hybridmem.train.experiments.policies import anchors
from hybridmem.train.experiments.policies.anchors import PRIORITIES
from hybridmem.train.experiments.policies.search import Search
from hybridmem.train.experiments.policies.statements import Statement, Told

_LONGEST_ANCHOR = 200
_MALFORMED = -1.0
_WRONG = -0.1


class Stepped:
    def __init__(self, episode: anchors.Episode, search: Search, binary: bool) -> None:
        self._episode = episode
        self._search = search
        self._binary = binary
        self._held: dict[Told, float] = {}
        self._anchors: anchors.Anchored = {}
        self._right = 0
        self.steps = 0

    def observe(self) -> dict[str, Any]:
        episode = self._episode
        if self.steps < len(episode.told):
            held = []
            for told, priority in self._held.items():
                slot = episode.told.index(told)
                held.append({"slot": slot, "anchor": self._anchors[told], "priority": PRIORITIES[int(priority)]})
            told = episode.told[self.steps]
            fact = {"fact": told.text, "tag": episode.tags[told]}
            return {"phase": "store", "slots": episode.slots, "held": held} | fact
        if not self._done:
            query, results = self._query()
            return {"phase": "answer", "query": query.question, "results": results}
        fifo = anchors.accuracy(self._search, episode, anchors.fifo(episode))
        return {"phase": "done", "done": True, "accuracy": self._right / len(episode.queries), "fifo_accuracy": fifo}

    def step(self, action: Mapping[str, Any]) -> dict[str, Any]:
        """Take an action, and give the next observation with its reward. A malformed one costs 1, and its turn."""
        if self._done:
            return self.observe() | {"reward": 0.0, "error": "The episode is over. Call reset."}
        error = ""
        try:
            reward = self._store(action) if self.steps < len(self._episode.told) else self._answer(action)
        except ValueError as malformed:
            reward = _MALFORMED
            error = str(malformed)
        self.steps += 1
        observation = self.observe()
        if self._binary:
            beat_fifo = self._done and observation["accuracy"] > observation["fifo_accuracy"]
            reward = _MALFORMED * bool(error) + beat_fifo
        return observation | {"reward": reward, "error": error}

    @property
    def _done(self) -> bool:
        return self.steps == len(self._episode.told) + len(self._episode.queries)

    def _query(self) -> tuple[Statement, list[str]]:
        query = self._episode.queries[self.steps - len(self._episode.told)]
        kept = {told: self._anchors[told] for told in self._held}
        return query, anchors.results(self._search, kept, [query])[query]

    def _store(self, action: Mapping[str, Any]) -> float:
        stream = self._episode.told
        anchor = action.get("anchor")
        if action.get("kind") == "skip":
            return 0.0
        if action.get("kind") not in ("store", "overwrite"):
            raise ValueError("For a fact, kind is store, overwrite or skip.")
        if not (isinstance(anchor, str) and anchor.strip() and len(anchor) <= _LONGEST_ANCHOR and anchor.isprintable()):
            raise ValueError(f"An anchor is one line of 1 to {_LONGEST_ANCHOR} characters.")
        if action.get("priority") not in (None, *PRIORITIES):
            raise ValueError(f"A priority is one of {', '.join(PRIORITIES)}.")
        if action["kind"] == "overwrite":
            slot = action.get("slot")
            if type(slot) is not int or not 0 <= slot < len(stream) or stream[slot] not in self._held:
                raise ValueError("To overwrite, give the slot of a fact that is held.")
            del self._held[stream[slot]]
        self._anchors[stream[self.steps]] = anchor
        priority = PRIORITIES.index(action.get("priority") or "mid")
        anchors.store(self._held, stream[self.steps], priority, self._episode.slots)
        return 0.0

    def _answer(self, action: Mapping[str, Any]) -> float:
        query, results = self._query()
        result = action.get("result")
        if action.get("kind") == "unknown":
            return 0.0
        if action.get("kind") != "answer" or type(result) is not int or not 0 <= result < len(results):
            raise ValueError("For a query, kind is unknown, or answer with the number of a result, from 0.")
        if results[result] != self._episode.latest[query]:
            return _WRONG
        self._right += 1
        return 1.0
