"""Whether a fact is what a question asks about. The weights are as sure of a neighbour's fact as of the right one."""

import re
from collections import Counter
from collections.abc import Set

from hybridmem.english import kinds, words

ASKING = words.stems("tell remind give recall said say told mentioned need want remembered forgot question")
_QUALIFIED = re.compile(r"\b(?:my|our|the) (?=(\w+) (\w+))|\b(\w+) (?:for|to) (?:my|our|the) (?=(\w+))")
_FAVOURITE = re.compile(r"\bfavou?rite (\w+)")
_LIKING = r"(?i)\b(?:favou?rite|lov|lik|ador|admir|prefer|enjoy|fan|fond|best|beats|most|obsess|top)"
_FOCUS = re.compile(r"\b(?:which|what) (?:(?:kind|type|sort|brand) of )?(\w+) (?:do|did|am|are|is|was|have|will)\b")
_OWNED = re.compile(r"\b(?:my|our) (.+)")
_NUMBER = r"\d|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+ty|hundred|thousand)\b"
_TIME = (
    r"day|morning|noon|evening|night|dawn|dusk|week|month|year|hour|spring|summer|autumn|fall|winter|easter|christmas"
    r"|\b(?:when|after|before|during|tomorrow|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)
_NAME = r"""^(?!(?:I|My|We|Our|The|An?)\b)|[^.!?] ["']?(?!I\b)[A-Z\d]|\b(?:call|name|known as)"""
_PLACE = (
    r"\b(?:in|at|on|to|from|under|near|by|behind|beside|inside|outside|above|below|opposite|for|with|visit\w*)\b"
    r"|\d|\b(?:is|was|are) (?:the )?[A-Z]"
)
# What a question asks for, and what a fact must have to give it.
_FORMS = [
    (re.compile(asks, re.IGNORECASE), re.compile(gives))
    for asks, gives in (
        (r"^(?:when|what time|(?:which|what) (?:day|month|year))\b", f"(?i){_NUMBER}|{_TIME}"),
        (r"^how (?:old|tall|many|heavy)\b|\b(?:phone|mobile|account|seat|room|house) number\b", f"(?i){_NUMBER}"),
        (r"\b(?:called|named?)\b", _NAME),
        (_FAVOURITE.pattern, _LIKING),
        (r"^where\b", _PLACE),
    )
]


def strong(topics: str) -> set[str]:
    """The stems of the topics that the base ranked high, which it lists more than once."""
    return {stem for stem, count in Counter(map(words.stem, topics.split())).items() if count > 1}


def _qualified(text: str) -> set[tuple[str, str]]:
    """Each noun with the word that says which: "the mail server", "the code for the safe"."""
    pairs = (
        (head, which) if head else (noun, owner) for which, head, noun, owner in _QUALIFIED.findall(words.key(text))
    )
    return {
        (words.stem(head), words.stem(which)) for head, which in pairs if len(words.content(f"{head} {which}")) == 2
    }


def has_form(question: str, said: str) -> bool:
    """Whether it has a time for "when", a place for "where", and so on."""
    return all(gives.search(said) for asks, gives in _FORMS if asks.search(question))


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
    best = strong(topics)
    likely = " ".join(word for word in topics.split() if words.stem(word) in best)
    things, known = kinds.named(question), kinds.named(f"{said} {likely}")
    names = {word for word in re.findall(r"(?<=[\w,] )[A-Z][a-z]+", question) if not question.istitle()}
    if not words.stems(" ".join(names)) <= explained or any(
        own.isdisjoint(known.get(kind, ())) for kind, own in things.items()
    ):
        return True
    if not has_form(question, said):
        return True
    owned = words.stems(" ".join(_OWNED.findall(question.lower())))
    if owned and not things and owned.isdisjoint(words.stems(f"{said} {likely}")):
        return True
    # "Which floor do I work on?" shares its verb with any fact about work.
    focus = words.stems(" ".join(_FOCUS.findall(question.lower())))
    if not things and not focus <= explained and asked.isdisjoint(words.stems(said)):
        return True
    return bool(asked) and not things and asked.isdisjoint(explained)
