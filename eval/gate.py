"""Tells facts in one conversation with twice as much small talk, under a budget that holds only the facts."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hybridmem.agent import Agent
from hybridmem.english import words
from hybridmem.eval import harness, metrics
from hybridmem.eval.conversations import load_facts, write


def measure(flags: argparse.Namespace, open_memory: Callable[..., Agent], scratch: Path) -> dict[str, Any]:
    statements = [fact["statement"] for fact in load_facts(flags.facts)["facts"]]
    agent = open_memory("memory", **{"sleep.budget": len(statements)})
    agent.learn(write(scratch, statements, seed=0, remarks_each=2))
    (decision,) = agent.sleep(rehearse=False).decisions
    facts = [
        seen for seen in decision.statements if any(words.key(said) in words.key(seen.text) for said in statements)
    ]
    talk = [seen for seen in decision.statements if seen not in facts]
    return {
        "facts": len(facts),
        "small_talk": len(talk),
        "facts_kept": sum(seen.action == "promote" for seen in facts),
        "auc": metrics.auc([seen.score for seen in [*facts, *talk]], range(len(facts))),
        "fact_scores": sorted(round(seen.score, 2) for seen in facts),
        "small_talk_scores": sorted(round(seen.score, 2) for seen in talk),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("facts", help="sixteen, twenty, tuning_a, _b or _c, or a JSON file of their shape")
    harness.main(parser, measure)
