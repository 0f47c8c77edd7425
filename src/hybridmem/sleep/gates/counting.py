"""Gates that need no model."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from hybridmem.english import words
from hybridmem.sleep.gates.context import Context
from hybridmem.sleep.statements import Statement


def reservoir(statements: Sequence[Statement], context: Context) -> list[float]:
    """Keeping the highest of random keys is reservoir sampling."""
    return [context.rng.random() for _ in statements]


def recency(statements: Sequence[Statement], _: Context) -> list[float]:
    return [(index + 1) / len(statements) for index in range(len(statements))]


def frequency(statements: Sequence[Statement], context: Context) -> list[float]:
    """In how many statements its words come up, on average."""
    stems = [words.stems(statement.text) for statement in statements]
    counts = Counter(stem for found in (*stems, *map(words.stems, context.known)) for stem in found)
    return [fmean(counts[stem] for stem in found) if found else 0.0 for found in stems]
