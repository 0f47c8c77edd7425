"""Which lines a reply used, and what it claims of them.

A small model cites line numbers almost at random, so we trace its words instead.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from hybridmem.recall import index, prompt
from hybridmem.records import Note
from hybridmem.store import terms

# Words are compared by their first letters, so that "passport" is found in "passports".
_STEM = 5
# A short word that is no name or number says little, and so does a word that the question had already.
_MINOR = 0.25
# A further line must supply at least this share of what one word that no other line has would be worth.
_LEAST_GAIN = 0.6
_BOLD = "**"
_FIRST_PERSON = {"you are": "I am", "you were": "I was", "you're": "I'm", "yours": "mine", "your": "my", "you": "I"}
_SECOND_PERSON = re.compile(rf"\b(?:{'|'.join(_FIRST_PERSON)})\b", re.IGNORECASE | re.ASCII)


def answer_in(question: str, reply: str) -> str:
    """Give the part of a reply that is in bold, or all of it if that part adds nothing to the question."""
    parts = reply.split(_BOLD)
    bold = "".join(parts[1:-1]).strip()
    return bold if len(parts) % 2 and _stems(bold) - _stems(question) else "".join(parts)


def claim(reply: str) -> str:
    """Put a reply in the first person, as the user's own lines are."""
    return _SECOND_PERSON.sub(lambda match: _FIRST_PERSON[match[0].lower()], reply.replace(_BOLD, ""))


def premise(cited: Sequence[Note], evidence: Sequence[Note]) -> str:
    """Write out the cited lines, each with the line before and the next of its turn. More only misleads a verifier."""
    kept = set(cited)
    for first, second in pairwise(evidence):
        if first.episode == second.episode and (second in cited or (first in cited and first.turn == second.turn)):
            kept |= {first, second}
    return prompt.listing([note for note in evidence if note in kept])


def find(question: str, reply: str, notes: Sequence[Note]) -> list[Note]:
    """Choose the fewest notes that supply the reply's words.

    `notes` are best first, which settles a tie. At least one is always chosen.
    """
    own = {note: _stems(f"{note.labelled} {note.name}") for note in notes}
    around = {note: _stems(f"{index.in_context(note)} {prompt.heading(note)}") for note in notes}
    counts = Counter(stem for stems in own.values() for stem in stems)
    worth = _worth(question, reply)
    left = {stem: value * math.log(1 + len(notes) / max(counts[stem], 1)) for stem, value in worth.items()}

    def gain(note: Note) -> float:
        return sum(
            value if stem in own[note] else _MINOR * value for stem, value in left.items() if stem in around[note]
        )

    cited: list[Note] = []
    while len(cited) < len(notes):
        best = max((note for note in notes if note not in cited), key=gain)
        if cited and gain(best) < _LEAST_GAIN * math.log(1 + len(notes)):
            break
        cited.append(best)
        left = {stem: value for stem, value in left.items() if stem not in own[best]}
    return cited


def _worth(question: str, reply: str) -> dict[str, float]:
    asked = _stems(question)
    names = _stems(" ".join(word for word in reply.split()[1:] if not word.islower() and len(word) > 1))
    bold = _stems(" ".join(reply.split(_BOLD)[1::2]))
    worth = {}
    for stem in _stems(reply):
        is_telling = len(stem) >= _STEM or stem in names | bold or not stem.isalpha()
        worth[stem] = 1.0 if is_telling and stem not in asked else _MINOR
    return worth


def _stems(text: str) -> set[str]:
    return {word[:_STEM] if word.isalpha() else word for word in terms.words(text)}
