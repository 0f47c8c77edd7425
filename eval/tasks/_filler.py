"""Small talk that puts a distance between a fact and its question."""

import random

from hybridmem.eval import records
from hybridmem.eval.protocol import Bench


def filler(bench: Bench, tokens: int, rng: random.Random) -> list[str]:
    """Paragraphs of at least this many tokens in all."""
    remarks, paragraphs = records.own("small_talk")["remarks"], []
    while tokens > 0:
        paragraphs.append(" ".join(rng.sample(remarks, 4)))
        tokens -= len(bench.runtime.template.fragment(paragraphs[-1]))
    return paragraphs
