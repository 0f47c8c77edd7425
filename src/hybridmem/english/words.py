"""Comparing short texts by their words."""

import re
from functools import cache

from hybridmem import texts


def key(text: str) -> str:
    """Equal for texts that differ only in case, spacing and punctuation."""
    return " ".join(re.findall(r"\w+", text.casefold()))


@cache
def _function_words() -> frozenset[str]:
    return frozenset(texts.load("study")["function_words"].split())


def content(text: str) -> list[str]:
    """The words that say what a text is about, as written."""
    # This idiom has nothing to do with where someone lives.
    text = re.sub(r"\ba living\b(?! \w)", "a job", text)
    return [word for word in re.findall(r"\w+", text) if word.casefold() not in _function_words()]


def stem(word: str) -> str:
    """Crude, but enough to see that "lives" and "living" are about the same thing."""
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|s|e)$", "", word.casefold())[:6] if word.isalpha() else word.casefold()


def stems(text: str) -> set[str]:
    return set(map(stem, content(text)))
