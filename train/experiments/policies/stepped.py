"""The recall environment one action at a time, for a player from outside, who also answers the queries."""

from collections.abc import Generator, Mapping
from typing import Any

from hybridmem.train.experiments.policies import anchors
from hybridmem.train.experiments.policies.anchors import PRIORITIES
from hybridmem.train.experiments.policies.search import Search

_LONGEST_ANCHOR = 200
_MALFORMED = -1.0
_WRONG = -0.1

Game = Generator[dict[str, Any], Mapping[str, Any], None]


def play(episode: anchors.Episode, search: Search, binary: bool) -> Game:
    """Yield each observation with the last action's reward, and be sent the next action.

    A malformed action costs 1, and its turn. A fact's slot is its place in the stream.
    """
    held: dict[int, float] = {}
    keys: dict[int, str] = {}
    outcome: dict[str, Any] = {}
    for place, told in enumerate(episode.told):
        slots = [{"slot": slot, "anchor": keys[slot], "priority": PRIORITIES[int(held[slot])]} for slot in held]
        seen = {"phase": "store", "slots": episode.slots, "held": slots, "fact": told.text, "tag": episode.tags[told]}
        action = yield seen | outcome
        error = _fault_in_storing(action, held)
        outcome = {"reward": _MALFORMED if error else 0.0, "error": error}
        if not error and action["kind"] != "skip":
            if action["kind"] == "overwrite":
                del held[action["slot"]]
            keys[place] = action["anchor"]
            anchors.store(held, place, PRIORITIES.index(action.get("priority") or "mid"), episode.slots)

    right = 0
    kept = {episode.told[slot]: keys[slot] for slot in held}
    for query, results in anchors.results(search, kept, episode.queries).items():
        action = yield {"phase": "answer", "query": query.question, "results": results} | outcome
        result = action.get("result")
        outcome = {"reward": 0.0, "error": ""}
        if action.get("kind") == "answer" and type(result) is int and 0 <= result < len(results):
            is_right = results[result] == episode.latest[query]
            right += is_right
            if not binary:
                outcome["reward"] = 1.0 if is_right else _WRONG
        elif action.get("kind") != "unknown":
            error = "For a query, kind is unknown, or answer with the number of a result, from 0."
            outcome = {"reward": _MALFORMED, "error": error}

    accuracy = right / len(episode.queries)
    fifo_accuracy = anchors.accuracy(search, episode, anchors.fifo(episode))
    if binary:
        outcome["reward"] += accuracy > fifo_accuracy
    while True:
        yield {"phase": "done", "done": True, "accuracy": accuracy, "fifo_accuracy": fifo_accuracy} | outcome
        outcome = {"reward": 0.0, "error": "The episode is over. Call reset."}


def _fault_in_storing(action: Mapping[str, Any], held: Mapping[int, float]) -> str:
    anchor = action.get("anchor")
    if action.get("kind") == "skip":
        return ""
    if action.get("kind") not in ("store", "overwrite"):
        return "For a fact, kind is store, overwrite or skip."
    if not (isinstance(anchor, str) and anchor.strip() and len(anchor) <= _LONGEST_ANCHOR and anchor.isprintable()):
        return f"An anchor is one line of 1 to {_LONGEST_ANCHOR} characters."
    if action.get("priority") not in (None, *PRIORITIES):
        return f"A priority is one of {', '.join(PRIORITIES)}."
    if action["kind"] == "overwrite" and not (type(action.get("slot")) is int and action["slot"] in held):
        return "To overwrite, give the slot of a fact that is held."
    return ""
