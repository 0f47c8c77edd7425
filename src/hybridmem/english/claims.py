"""Whether a statement gives a new value to what an earlier one said, by a shallow parse of both."""

import math
import re
from dataclasses import dataclass
from functools import cache, lru_cache

from hybridmem import texts
from hybridmem.english import words

# How alike two statements' topics must be for them to be about one thing: with a word of change, and without.
_ALIKE_IF_CHANGED, _ALIKE = 0.2, 0.55
_PREAMBLE = re.compile(r"^(?:[\w']+ ){0,3}[\w']+[:,]\s+")
_DENIED = re.compile(r", (?:and )?not [\w ]+(?=[.!]?$)")
_LINKS = ("in", "at", "on", "as", "for", "with", "by", "from")
_DATES = re.compile(r"(?:mon|tues|wednes|thurs|fri|satur|sun)days?|noon|midnight|tomorrow|(?:janu|febru)ary|march|april"
                    r"|may|june|july|august|(?:septem|octo|novem|decem)ber")  # fmt: skip
_NUMBERS = re.compile(
    r".*\d.*|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif)ty"
)


@cache
def _listed(name: str) -> frozenset[str]:
    return frozenset(texts.load("changes")[name].split())


@dataclass(frozen=True)
class Claim:
    subject: tuple[str, ...]
    """Its words as written. The speaker has none."""
    verb: str
    """A stem, or empty for "is", "is called" and the verbs of change."""
    link: str
    """The preposition after the verb."""
    rest: tuple[str, ...]
    changed: bool
    ended: bool
    single: bool
    """Whether the verb takes one value at a time."""

    @property
    def stems(self) -> set[str]:
        return set(map(words.stem, (*self.subject, *self.rest))) | ({self.verb} - {""})


@lru_cache(maxsize=1 << 14)
def parse(text: str) -> Claim | None:
    """None for a statement that neither replaces another nor is replaced: its subject or its time is unclear."""
    said = set(words.key(text).split())
    plain = re.sub(rf"\b(?:{'|'.join(texts.load('changes')['phrases'])})\b", "now", text, flags=re.IGNORECASE)
    plain = _DENIED.sub(" now", re.sub(r"\b(?:went|gone) (?:up|down)\b", "changed", plain))
    changed = plain != text or bool(said & (_listed("asides") | _listed("changes")))
    if (opening := _PREAMBLE.match(plain)) and not re.match(r"(?:I|My|We|Our|The)\b", plain):
        plain = plain[opening.end() :]
    tokens = [word for word in re.findall(r"\d[\d:.,]*\d|\w+", plain) if word.lower() not in _listed("asides")]
    lower = [word.lower() for word in tokens]
    past = bool({word for word in tokens if word.islower()} & _listed("elsewhen")) or "used to" in " ".join(lower)
    if not tokens or (past and not changed) or (lower[0] != "we" and lower[0] in _listed("vague")):
        return None
    speaker = lower[0] in ("i", "we")
    at = 1 if speaker else _subject_end(tokens)
    subject = (
        () if speaker else tuple(word for word in tokens[:at] if word.lower() not in _listed("determiners") | {"s"})
    )
    if len(subject) > 2 and subject[1] in ("for", "of", "to"):
        # "The code for my locker" is "my locker code".
        subject = (*subject[2:], subject[0])
    while at < len(tokens) - 1 and lower[at] in _listed("copulas") | _listed("auxiliaries"):
        at += 1
    if at >= len(tokens) or not (speaker or subject):
        return None
    before = lower[at - 1]
    verb = lower[at]
    if len(subject) == at - 1 and before in ("is", "are") and verb in ("my", "our") and tokens[at + 1 :]:
        # "Tomasz is my manager" says what "My manager is Tomasz" does.
        return Claim(tuple(tokens[at + 1 :]), "", "", subject, changed, False, not said & _listed("additions"))
    if before in ("has", "have", "got") and not (verb.endswith(("ed", "en")) or verb in _listed("changes")):
        verb, at = "have", at - 1
    elif before in _listed("copulas") and not (
        (verb.endswith(("ing", "ed")) or verb == "born") and tokens[at].islower() and lower[at + 1 :]
    ):
        verb, at = "", at - 1
    link = next((word for word in lower[at + 1 : at + 2] if word in _LINKS), "")
    rest = tuple(word for word in tokens[at + 1 :] if words.content(word) and word.lower() not in _listed("changes"))
    happened = verb.endswith("ed") or verb in _listed("pasts")
    event = happened and before not in _listed("copulas") and verb not in _listed("changes")
    single = words.stem(verb) not in set(map(words.stem, _listed("many"))) and not event
    # One reads many books, but "am now reading" is said of one.
    single = single or (changed and verb.endswith("ing"))
    verb = "" if verb in _listed("changes") else words.stem(verb)
    ended = bool(said & _listed("endings"))
    return Claim(subject, verb, link, rest, changed, ended, single and not (said & _listed("additions") and not ended))


def _subject_end(tokens: list[str]) -> int:
    """Before the first word that looks like a verb and follows a noun."""
    verbs = _listed("copulas") - {"s"} | _listed("auxiliaries") | _listed("changes")
    first = 2 if tokens[0].lower() in _listed("determiners") else 1
    for at in range(first, len(tokens)):
        word, following = tokens[at], "".join(tokens[at + 1 : at + 2])
        inflected = len(word) > 3 and re.search(r"[^su]s$|ed$", word) and following not in verbs | {"s"}
        if word.islower() and (word in verbs or (inflected and tokens[at - 1].lower() not in _listed("determiners"))):
            return at
    # After a plural, a verb has no ending to know it by.
    plurals = (at for at in range(first, len(tokens) - 1) if re.search(r"[^su]s$", tokens[at - 1]))
    return next((at for at in plurals if tokens[at].islower()), len(tokens))


def replaces(old: str, new: str, alike: float) -> bool:
    """`alike`, from 0 to 1, is how far the topics that a model names for the two overlap."""
    before, after = parse(old), parse(new)
    if not (before and after) or not _same_subject(before, after, alike):
        return False
    lost, gained = _own(before, after), _own(after, before)
    if after.ended and before.rest and after.rest and not (lost and gained):
        return True
    if not (lost and gained) or not (after.single or after.ended):
        return False
    kinds = _kinds(lost) & _kinds(gained)
    changed = after.changed or before.changed
    if not before.verb and before.link == "from" != after.link:
        return False
    # "I go to the gym on Mondays" and "I go to church on Sundays" are two habits.
    if before.verb and not changed and _is_split(lost, old) and _is_split(gained, new):
        return False
    if before.verb == after.verb and (before.link == after.link or not before.verb) and (before.subject or before.verb):
        # "The red key is in the shed" and "The blue key is in the car" differ in two places.
        if not changed and not (_is_one_run(lost, before.rest) and _is_one_run(gained, after.rest)):
            return False
        attribute = not before.verb and any(word.lower().startswith("favo") for word in before.subject)
        if kinds - {"word"} or attribute or (kinds and before.verb and (changed or before.link)):
            return True
        # A thing that is said to have changed twice has most likely changed in the same respect.
        if before.subject and before.changed and after.changed and (kinds or not before.verb):
            return True
        # All that is said of one named thing has much the same topics, so they tell nothing there.
        return bool(kinds) and alike >= (_ALIKE_IF_CHANGED if changed else math.inf if before.subject else _ALIKE)
    if before.verb and after.verb and before.verb != after.verb and not changed:
        # Where one works and where one lives have much the same topics.
        return False
    shares = bool(before.stems & after.stems - set(map(words.stem, before.subject if after.subject else ())))
    if shares and kinds - {"word"} and after.changed:
        return True
    return bool(kinds) and (before.single or after.ended) and alike >= (_ALIKE_IF_CHANGED if changed else _ALIKE)


def _same_subject(old: Claim, new: Claim, alike: float) -> bool:
    one, other = ({words.stem(word): word for word in claim.subject} for claim in (old, new))
    if one.keys() == other.keys():
        return True
    if not (one and other):
        # "I changed my code to 12" is about the code.
        named, spoken = (old, new) if one else (new, old)
        mentioned = words.stems(" ".join(named.subject)) <= spoken.stems
        return not named.verb and (mentioned or (new.changed and alike >= _ALIKE))
    short, long = sorted((one, other), key=len)
    if not short.keys() <= long.keys():
        return False
    # "Ada" and "my sister" are both "my sister Ada". After a change, "the code" is "the locker code".
    last = list(long)[-1]
    is_name = long[last][0].isupper() and all(long[stem][0].isupper() for stem in long.keys() - short.keys())
    return is_name or (last in short and (long[last][0].isupper() or (new.changed and short is other)))


def _own(claim: Claim, other: Claim) -> list[str]:
    shared = other.stems
    return [word for word in claim.rest if words.stem(word) not in shared]


def _is_one_run(own: list[str], rest: tuple[str, ...]) -> bool:
    first = rest.index(own[0])
    return list(rest[first : first + len(own)]) == own


def _is_split(own: list[str], text: str) -> bool:
    """Whether a preposition stands between the words, and they are more than a day and an hour."""
    between = text.partition(own[0])[2].rpartition(own[-1])[0].split()
    return not set(between).isdisjoint(_LINKS) and any(_kinds([word]) <= {"word", "name"} for word in own)


def _kinds(values: list[str]) -> set[str]:
    def kind(word: str) -> str:
        if _DATES.fullmatch(word.lower()):
            return "date"
        return "number" if _NUMBERS.fullmatch(word.lower()) else "word" if word == word.lower() else "name"

    found = set(map(kind, values))
    return found - {"word"} or found
