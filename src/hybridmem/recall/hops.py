"""Restates a question about "my uncle" as one about the name that the weights have just recalled for him."""

import re
from itertools import takewhile
from typing import NamedTuple

from hybridmem.english import words
from hybridmem.recall import relevance

_DESCRIPTION = re.compile(r"\b(?:[Mm]y|[Oo]ur|[Tt]he)(?=((?: \w+){1,4}))")
_NAME = re.compile(r"\b[A-Z]\w+(?: [A-Z]\w+)*")


class Hop(NamedTuple):
    description: str
    name: str
    question: str
    rest: set[str]
    """The stems of the question that the first fact left open."""


def find(question: str, said: str) -> list[Hop]:
    """One for each name in `said`, if that describes what the question does and leaves some of the question open."""
    offered, asked = words.stems(said), words.stems(question)
    names = (" ".join(words.content(run)) for run in _NAME.findall(said))
    fresh = [name for name in names if name and words.stems(name).isdisjoint(asked)]
    rest = asked - offered - relevance.ASKING
    for match in _DESCRIPTION.finditer(question) if rest else ():
        if own := list(takewhile(lambda word: words.stem(word) in offered and words.content(word), match[1].split())):
            description = " ".join([match[0], *own])
            before, after = question[: match.start()], question[match.start() + len(description) :]
            return [Hop(description, name, before + name + after, rest) for name in fresh]
    return []
