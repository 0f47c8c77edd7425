"""Finds the episodes behind an answer. It looks at a finished answer, so no stored text reaches the model."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from hybridmem.records import Fact
from hybridmem.sleep import words
from hybridmem.sleep.curriculum import CUE


def sources(answer: str, facts: Sequence[Fact]) -> list[str]:
    """The episodes of the facts that the answer recalls. A memory with a word that was never said has none."""
    if not answer.startswith(CUE):
        return []
    recalled = words.key(answer.removeprefix(CUE)).split()
    found = (fact.episode for fact in facts if _supports(words.key(fact.text).split(), recalled))
    return list(dict.fromkeys(found))


def _supports(said: list[str], recalled: list[str]) -> bool:
    """The answer says most of the statement, in order, and adds nothing of substance."""
    if words.content(" ".join(set(recalled) - set(said))):
        return False
    return SequenceMatcher(None, said, recalled, autojunk=False).ratio() >= 0.8
