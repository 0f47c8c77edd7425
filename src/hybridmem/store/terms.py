"""What the word index holds of a text. SQLite stems the plain words."""

import unicodedata
from itertools import pairwise

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\u30fc"
_RUN = regex.compile(f"[{_UNSPACED}]+")
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_WORD = regex.compile(f"{_LETTER}+", regex.V1)
# IT-204, 3.10.2, a mail address, C++ and C#.
_IDENTIFIER = regex.compile(rf"(?<!{_LETTER}){_LETTER}++(?:(?:[-_.@/:]{_LETTER}++)++[+#]*+|[+#]++)", regex.V1)
# A word with its sign and what joins its parts, a character of a script without spaces, or a symbol.
_SPELLED = regex.compile(
    rf"(?:-(?=\d))?{_LETTER}++(?:(?:[-_@/]|(?<=\d)[.,:](?=\d)){_LETTER}++)*+[-+#%]*+"
    rf"|[{_UNSPACED}]|[\p{{Sm}}\p{{Sc}}\p{{So}}]",
    regex.V1,
)


def words(text: str) -> list[str]:
    """List a text's words. In a script without spaces, each character and each pair of them counts as one."""
    text = fold(text)
    pieces = _WORD.findall(text)
    for run in _RUN.findall(text):
        pieces += [*run, *map("".join, pairwise(run))]
    return pieces


def numbers(text: str) -> list[str]:
    return regex.findall(r"\d+", text)


def matches(query: str, text: str) -> int:
    """Count the query's identifiers, and its runs of a script without spaces, that the text has exactly."""
    query = fold(query)
    text = fold(text)
    identifiers = set(_IDENTIFIER.findall(query)) & set(_IDENTIFIER.findall(text))
    return len(identifiers) + sum(run in text for run in set(_RUN.findall(query)))


def indexed(text: str) -> list[str]:
    """List a text's terms. An identifier is also kept whole, spelled so that SQLite neither splits nor stems it."""
    return words(text) + [f"0{name.encode().hex()}0" for name in _IDENTIFIER.findall(fold(text))]


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def spelling(text: str) -> tuple[str, ...]:
    """List a text's words in order, whatever its case, spacing and punctuation. "A+" is not "A-", nor "-5" "5"."""
    return tuple(_SPELLED.findall(fold(text))) or tuple(text.split())


def size(text: str) -> int:
    """Count a text's words. In a script without spaces, a word has about two characters."""
    unspaced = 0 if text.isascii() else sum(map(len, _RUN.findall(text)))
    return max(len(text.split()), unspaced // 2)
