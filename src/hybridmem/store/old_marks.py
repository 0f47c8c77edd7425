"""Recognises what a memory forgot in format 1 or 2. The words are gone, so their hashes cannot be made anew."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from itertools import product

from hybridmem.records import Episode, Note
from hybridmem.store import cutting, marks, terms
from hybridmem.store.marks import Form, Hits, Marks

PRESENT: Form = ("format 2",)
"""Is kept by a memory that has such marks."""
_NEIGHBOURS = 4


def salted(salt: bytes, *parts: object) -> str:
    """Hash as format 2 did."""
    return hashlib.blake2b(json.dumps(parts).encode(), key=salt, digest_size=16).hexdigest()


def find(kept: Marks, episode: Episode, notes: Sequence[Note]) -> Hits:
    """Do what `marks.find` does, for the marks of older formats."""
    keys = [_key([note]) for note in notes]
    tried: Hits = []
    for index, note in enumerate(notes):
        forms = [("format 1", episode.marks[note.turn]), *_alone([note]), *_in_context(episode.source, keys, index)]
        if episode.code:
            forms += [(_fold(paragraph),) for paragraph in re.split(r"\n\s*\n", note.text)]
        tried += product([note], forms)
    for run in marks.wrapped(notes):
        tried += product(run, _alone(run))
    hashed = [(note, (*PRESENT, salted(kept.salt, *form))) for note, form in tried]
    return [(note, form) for note, form in hashed if kept.has(form)]


def _alone(notes: Sequence[Note]) -> list[Form]:
    bare = _fold(" ".join(map(cutting.body, notes)))
    return [(_key(notes),), ("unlabelled", bare) if bare == _key(notes) else (bare,)]


def _in_context(source: str, keys: Sequence[str], index: int) -> Iterator[Form]:
    """List the forms of a short line, which was kept with its neighbours on either side, up to a long one."""
    for count in range(1, _NEIGHBOURS + 1):
        yield ("after", keys[max(index - count, 0) : index + 1][::-1])
        yield ("before", keys[index : index + count + 1])
    above = keys[index - 1] if index else ""
    below = "".join(keys[index + 1 : index + 2])
    for sides in product({above, ""}, [keys[index]], {below, ""}):
        yield (source, *sides)
    if len(keys) < 2 * _NEIGHBOURS:
        yield ("whole", keys, index)


def _key(notes: Sequence[Note]) -> str:
    return _fold(" ".join([notes[0].label, *map(cutting.body, notes)]))


def _fold(text: str) -> str:
    return " ".join(terms.words(text)) or text.strip()
