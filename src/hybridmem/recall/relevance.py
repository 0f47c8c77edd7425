"""Whether a fact is what a question asks about. The weights are as sure of a neighbour's fact as of the right one."""

import re
from collections.abc import Set

from hybridmem.english import kinds, words

ASKING = words.stems("tell remind give recall said say told mentioned need want remembered forgot question")
_QUALIFIED = re.compile(r"\b(?:my|our|the) (?=(\w+) (\w+))|\b(\w+) (?:for|to) (?:my|our|the) (?=(\w+))")
_FAVOURITE = re.compile(r"\bfavou?rite (\w+)")
_LIKING = re.compile(r"\b(?:favou?rite|lov|lik|ador|admir|prefer|enjoy|fan|fond|best|beats|most|obsess|top)")
_FOCUS = re.compile(r"\b(?:which|what) (?:(?:kind|type|sort|brand) of )?(\w+) (?:do|did|am|are|is|was|have|will)\b")


def _qualified(text: str) -> set[tuple[str, str]]:
    """Each noun with the word that says which: "the mail server", "the code for the safe"."""
    pairs = (
        (head, which) if head else (noun, owner) for which, head, noun, owner in _QUALIFIED.findall(words.key(text))
    )
    return {
        (words.stem(head), words.stem(which)) for head, which in pairs if len(words.content(f"{head} {which}")) == 2
    }


def is_about_another(question: str, said: str, related: Set[str]) -> bool:
    """`related` holds the stems of the fact's topics."""
    explained, nouns = words.stems(said) | related, {head for head, _ in _qualified(said)}
    favourite = _FAVOURITE.search(question.lower()) if _FAVOURITE.search(said.lower()) else None
    return (
        kinds.clash(question, said)
        or any(head in nouns and which not in explained for head, which in _qualified(question))
        or bool(
            favourite
            and not words.stems(favourite[1]) & explained
            and not kinds.named(favourite[1]).keys() & kinds.named(said).keys()
        )
    )


def is_doubtful(question: str, said: str, topics: str) -> bool:
    """Whether nothing ties the question to the fact, or it names someone or something that the fact does not."""
    explained, asked = words.stems(f"{said} {topics}"), words.stems(question) - ASKING
    things, known = kinds.named(question), kinds.named(f"{said} {topics}")
    names = {word for word in re.findall(r"(?<=[\w,] )[A-Z][a-z]+", question) if not question.istitle()}
    if not words.stems(" ".join(names)) <= explained or any(
        own.isdisjoint(known.get(kind, ())) for kind, own in things.items()
    ):
        return True
    if _FAVOURITE.search(question.lower()) and not _LIKING.search(said.lower()):
        return True
    # "Which floor do I work on?" shares its verb with any fact about work.
    focus = words.stems(" ".join(_FOCUS.findall(question.lower())))
    if not things and not focus <= explained and asked.isdisjoint(words.stems(said)):
        return True
    return bool(asked) and not things and asked.isdisjoint(explained)
