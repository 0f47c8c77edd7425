"""Finds the other places where the words of some notes stand, or their value.

A value is told by its shape and its rarity, with no list of words. A code such as 4482, or a word that is rare in the
language, is the same value wherever it stands. A common name or word is that only in a reply or a question that goes
on about it, since "Friday" or "Lyon" may be part of any number of other facts.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence

from hybridmem.records import TELLERS, Note
from hybridmem.store import cutting, marks, terms

Words = tuple[str, ...]
IsRare = Callable[[str], bool]
"""Tells whether a word is rare in the language at large."""

# Years, days, times, round numbers and measures are shared by all sorts of facts.
_ORDINARY_NUMBER = re.compile(
    r"(?:19|20)\d\d(?:s|-\d\d-\d\d)?|\d\d?[:./-]\d\d?(?:[:./-]\d+)?[a-z]*|-?[\d,]*00|\d{1,3}[a-z]{1,3}"
)
_SHORTEST_CODE = 4
_SHORTEST_TOPIC = 4
# A word that so many other statements have is what they are about, and no value of this one.
_COMMON = 8
# In words. A quotation is looked up by its opening, and a shorter sentence is too short to be one.
_OPENING = 3


class Echoes:
    """Tells which of the `others` repeat the `targets`, which are notes that the user has picked one by one.

    If they are `whole` episodes, it takes only the replies that repeat what no other episode tells.
    """

    def __init__(self, targets: Sequence[Note], others: Sequence[Note], whole: bool, is_rare: IsRare) -> None:
        self._whole = whole
        self._is_rare = is_rare
        self._sentences: set[Words] = set()
        self._lengths: dict[Words, set[int]] = defaultdict(set)
        self._topics: dict[str, set[str]] = defaultdict(set)
        """The other words of the sentence that each name stands in."""
        self._first_told: dict[tuple[str, str], int] = {}
        """The turn of each episode in which only a target has told some word."""
        self.values: dict[str, Note] = {}
        """The codes and rare words, each with a target that has it."""

        told = [note for note in others if note.role in TELLERS]
        still_told = {note.text for note in told} if whole else set()
        for note in targets:
            if note.text not in still_told:
                self._add(note)
        sayings = {note.text for note in _mentioning(told, self.values)}
        counts = Counter(word for text in sayings for word in _parts(text))
        for value in list(self.values):
            if (whole and counts[value]) or (counts[value] > _COMMON and not value.isdigit()):
                del self.values[value]
        episodes = {episode for episode, _ in self._first_told}
        in_same_episode = [note for note in told if note.episode in episodes]
        for note in in_same_episode if self._first_told else ():
            for word in _parts(note.text):
                self._first_told.pop((note.episode, word), None)

    def among(self, notes: Sequence[Note]) -> list[Note]:
        anchors = {*self.values, *self._topics, *(word for _, word in self._first_told)}
        anchors.update(max(words, key=len) for words in self._sentences)
        wanted = [note for note in notes if not (self._whole and note.role in TELLERS)]
        return [note for note in _mentioning(wanted, anchors) if self._repeats(note)]

    def _add(self, note: Note) -> None:
        body = cutting.body(note)
        words = terms.spelling(body)
        if len(words) < _OPENING:
            words = terms.spelling(note.text)
        if marks.is_distinctive(note) and (len(words) >= _OPENING or not self._whole):
            self._sentences.add(words)
            self._lengths[words[:_OPENING]].add(len(words))
        if note.kind == "code" and self._whole:
            return
        self.values |= dict.fromkeys(self._values_in(body), note)
        if self._whole:
            return
        names = _names(body)
        topics = {word for word in terms.spelling(note.text) if len(word) >= _SHORTEST_TOPIC}
        for name in names:
            self._topics[name] |= topics - {name}
        # A document has no replies.
        for word in names | topics if note.role == "user" else ():
            self._first_told.setdefault((note.episode, word), note.turn)

    def _values_in(self, text: str) -> list[str]:
        """Find a sentence's long numbers and its last other code. With no code, find its last rare word."""
        words = terms.spelling(text)
        codes = [word for word in words if _is_code(word)]
        if codes:
            # An earlier one, such as "db-7" or "sha256", is more often what the sentence is about.
            return [*(code for code in codes if not any(map(str.isalpha, code))), codes[-1]]
        rare = [word for word in words if word.isalpha() and word.isascii() and self._is_rare(word)]
        # In another language most words are rare, and none stands out.
        return rare[-1:] if len(rare) <= 1 + len(words) // 5 else []

    def _repeats(self, note: Note) -> bool:
        parts = _parts(note.text)
        if not parts.isdisjoint(self.values) or self._has_sentence(note):
            return True
        is_reply = note.role not in TELLERS
        if is_reply and any(self._first_told.get((note.episode, word), note.turn) < note.turn for word in parts):
            return True
        on_topic = any(not parts.isdisjoint(self._topics.get(word, ())) for word in parts)
        return on_topic and (is_reply or note.text.endswith("?"))

    def _has_sentence(self, note: Note) -> bool:
        """Find a target's sentence in a note. A reply may quote it anywhere, but a statement must end with it."""
        words = terms.spelling(note.text)
        if words in self._sentences:
            return True
        for start in range(len(words) - _OPENING + 1):
            for length in self._lengths.get(words[start : start + _OPENING], ()):
                closes = start + length == len(words)
                if words[start : start + length] in self._sentences and (closes or note.role not in TELLERS):
                    return True
        return False


def _mentioning(notes: Sequence[Note], words: Collection[str]) -> Sequence[Note]:
    """Pass over most notes quickly, where there are few words to look for."""
    if len(words) > 64:
        return notes
    pattern = re.compile("|".join(map(re.escape, words)) or "(?!)")
    return [note for note in notes if not note.text.isascii() or pattern.search(note.text.lower())]


def _parts(text: str) -> set[str]:
    """Give a text's words, and the parts of those that are joined, as in "PIN-4482"."""
    return {*terms.spelling(text), *terms.words(text)}


def _names(text: str) -> set[str]:
    """Find the words that may be what a sentence tells: those with a capital or a digit, and else its last."""
    words = text.split()
    marked = [word for word in words[1:] if word[0].isupper() and not re.match(r"I\b", word)]
    marked += [word for word in words if any(map(str.isdigit, word))]
    if marked:
        return {word for word in terms.spelling(" ".join(marked)) if len(word) > 1}
    return {word for word in terms.spelling(text)[-1:] if len(word) > 2}


def _is_code(word: str) -> bool:
    if len(word) < _SHORTEST_CODE or _ORDINARY_NUMBER.fullmatch(word):
        return False
    return "@" in word or word.count("-") > 1 or any(map(str.isdigit, word))
