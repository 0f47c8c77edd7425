"""Tells a thing from its look-alikes: a sister from a brother, a cat from a dog."""

from functools import cache

from hybridmem import texts
from hybridmem.english import words


@cache
def _things() -> dict[str, list[list[str]]]:
    return {kind: [line.split() for line in lines] for kind, lines in texts.load("kinds").items()}


@cache
def _index() -> dict[str, dict[str, set[int]]]:
    found: dict[str, dict[str, set[int]]] = {}
    for kind, things in _things().items():
        for number, names in enumerate(things):
            for form in (*names, *(name + "s" for name in names)):
                found.setdefault(form, {}).setdefault(kind, set()).add(number)
    return found


def named(text: str) -> dict[str, set[int]]:
    """For each kind, the things of it that the text may be naming."""
    found: dict[str, set[int]] = {}
    for word in words.key(text).split():
        for kind, things in _index().get(word, {}).items():
            found[kind] = found.get(kind, set()) | things
    return found


def clash(one: str, other: str) -> bool:
    """Whether both name things of one kind, but not the same one."""
    first, second = named(one), named(other)
    return any(first[kind].isdisjoint(second[kind]) for kind in first.keys() & second.keys())


def rivals(word: str) -> list[str]:
    own = named(word)
    return [names[0] for kind in own for number, names in enumerate(_things()[kind]) if number not in own[kind]]
