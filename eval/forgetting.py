"""Times a forget against making the same memory from nothing, and checks that the two agree."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hybridmem.agent import Agent
from hybridmem.eval import harness, recall
from hybridmem.eval.conversations import load_facts, write

_PLANTED = "Zyxwombat"


def measure(flags: argparse.Namespace, open_memory: Callable[..., Agent], scratch: Path) -> dict[str, Any]:
    facts = load_facts("hundred")["facts"][: min(flags.facts, flags.episodes - 1)]
    paths = [write(scratch, [facts[seed % len(facts)]["statement"]], seed, 0) for seed in range(flags.episodes - 1)]
    secret, wanted = write(scratch, [f"My password is {_PLANTED}."], len(paths), 0), recall.wanted_of(facts)
    agent, fresh = open_memory("memory"), open_memory("fresh")

    def recalled() -> int:
        return sum(recall.right(wanted, agent.ask_all([*wanted], recall="weights", max_tokens=recall.ANSWER_TOKENS)))

    agent.learn(secret, *paths)
    agent.sleep()
    before = recalled()
    seconds = {
        "forget": harness.timed(scratch, "forget", lambda: agent.forget(matching=_PLANTED)),
        "from_nothing": harness.timed(scratch, "from nothing", lambda: (fresh.learn(*paths), fresh.sleep())),
    }
    files = [path for path in (scratch / "memory").rglob("*") if path.is_file()]
    return {
        "episodes": len(agent.log().episodes) + 1,
        "seconds": seconds,
        "same_digest": agent.show("head")["digest"] == fresh.show("head")["digest"],
        "files_with_the_word": sum(_PLANTED.lower().encode() in path.read_bytes().lower() for path in files),
        "survivors": {"questions": len(wanted), "recall_before": before, "recall_after": recalled()},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=10, help="each tells one fact")
    parser.add_argument("--facts", type=int, default=100, help="with fewer than the episodes, they are told again")
    harness.main(parser, measure)
