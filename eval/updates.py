"""Measures how well sleep tells an update from a fact that only looks like one. It trains nothing."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hybridmem.agent import Agent
from hybridmem.config import from_preset
from hybridmem.eval import harness, records
from hybridmem.model import loading
from hybridmem.records import Fact
from hybridmem.sleep import questions, updates
from hybridmem.template import Template


def measure(flags: argparse.Namespace, _: Callable[..., Agent], __: Path) -> dict[str, Any]:
    pairs = records.own("updates")[flags.pairs]
    base = loading.load(from_preset(flags.preset))
    namer = questions.Namer(base.model, Template(base.tokenizer))

    def joined(pair: list[str]) -> bool:
        first, second = updates.link([], [Fact(text, "", (), namer.topics(text)) for text in pair])
        return first.chain == second.chain

    missed = [pair for pair in pairs["replaces"] if not joined(pair)]
    mistaken = [pair for pair in pairs["beside"] if joined(pair)]
    return {
        "updates": len(pairs["replaces"]),
        "missed": missed,
        "look_alikes": len(pairs["beside"]),
        "mistaken": mistaken,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", choices=["tuning", "test"])
    harness.main(parser, measure)
