"""Which notes each file and conversation holds, and where each file is.

A file's place is its full path, with `#` or `/` and a part's name where it has several. A place that is no path begins
with a scheme: `label:` for standard input and the like, `upload:` for a file that was sent, and `block:` for a folded
block. One that begins with `old:` was stored by format 1 or 2, which kept the path only as it was typed.
"""

import os
import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from hybridmem.records import clean_text
from hybridmem.store.database import to_json
from hybridmem.store.old_marks import salted

LABEL = "label:"
UPLOAD = "upload:"
BLOCK = "block:"
_LIKELIEST = 8
_MOST_KEYS = 256
_HELD = "holdings JOIN holders ON holder = holders.number"


class Held(NamedTuple):
    note: int
    key: int
    said: str


def held(db: sqlite3.Connection, holder: str) -> list[Held]:
    """List what a holder has, in order. A holder is a place, a family of forks or a random name."""
    query = f"""SELECT note, key, said FROM {_HELD} JOIN notes ON note = notes.number
        WHERE holders.name = ? ORDER BY holdings.number"""
    return [Held(*row) for row in db.execute(query, (holder,))]


def hold(db: sqlite3.Connection, holder: str, notes: Iterable[int], replace: bool = False) -> None:
    """Add notes to a holder, or with `replace`, make them all that it has."""
    db.execute("INSERT OR IGNORE INTO holders (name) VALUES (?)", (holder,))
    (number,) = db.execute("SELECT number FROM holders WHERE name = ?", (holder,)).fetchone()
    if replace:
        db.execute("DELETE FROM holdings WHERE holder = ?", (number,))
    db.executemany("INSERT INTO holdings VALUES (NULL, ?, ?)", [(number, note) for note in notes])
    if not db.execute("SELECT 1 FROM holdings WHERE holder = ?", (number,)).fetchone():
        db.execute("DELETE FROM holders WHERE number = ?", (number,))


def holder_of(db: sqlite3.Connection, note: int) -> str | None:
    row = db.execute(f"SELECT name FROM {_HELD} WHERE note = ? ORDER BY holdings.number", (note,)).fetchone()
    return row[0] if row else None


def likeliest(db: sqlite3.Connection, keys: Sequence[int], times: Sequence[str]) -> list[str]:
    """List the holders that have most of these keys, said at these times if there are any, and of those the latest."""
    # Of a long text, its ends and a sample tell as much.
    sample = [*keys[:_LIKELIEST], *keys[:: 1 + len(keys) // _MOST_KEYS], *keys[-_LIKELIEST:]]
    query = f"""SELECT holders.name FROM {_HELD} JOIN notes ON note = notes.number
        WHERE notes.key IN (SELECT value FROM json_each(?1))
        AND (said = '' OR '' IN (SELECT value FROM json_each(?2)) OR said IN (SELECT value FROM json_each(?2)))
        GROUP BY holder ORDER BY count(DISTINCT notes.key) DESC, holder DESC LIMIT {_LIKELIEST}"""
    return [name for (name,) in db.execute(query, (to_json(sample), to_json(list(set(times)))))]


def retire(db: sqlite3.Connection, dropped: Iterable[int], edit: int) -> int:
    """Mark as deleted those of these notes that nothing holds any more, and count them.

    `edit` is the number of the episode that came with the deletion, or 0. Rolling that back undoes it.
    """
    query = "UPDATE notes SET deleted = ?2 WHERE number = ?1 AND NOT EXISTS (SELECT 1 FROM holdings WHERE note = ?1)"
    return db.executemany(query, [(note, edit) for note in dropped]).rowcount


def has_left(place: str) -> bool:
    """Tell whether a place was a file on disk that is no longer there."""
    if not PurePath(place).is_absolute():
        return False
    ends = [match.start() for match in re.finditer(r"[#/\\]|$", place)]
    return not any(os.path.isfile(place[:end]) for end in ends)  # noqa: PTH113


def move(db: sqlite3.Connection, old: str, new: str) -> None:
    db.execute("UPDATE OR IGNORE holders SET name = ?2 WHERE name = ?1", (old, new))
    db.execute("UPDATE episodes SET place = ?2 WHERE place = ?1", (old, new))


def named_remotely(source: str) -> str:
    """Take what is no full path for a label. A client knows nothing of the server's working folder."""
    is_place = source.startswith((LABEL, UPLOAD)) or PurePath(source).is_absolute()
    return source if is_place or not source.strip() else LABEL + source


def resolve(db: sqlite3.Connection, source: str) -> list[str]:
    """List the places that a user means by a path or a label. A label must be given whole, and a file comes first."""
    places = [place for (place,) in db.execute("SELECT place FROM episodes UNION SELECT name FROM holders") if place]
    if source.startswith(UPLOAD):
        return [place for place in places if is_within(place, source)]
    path = None if source.startswith(LABEL) else full_path(source)
    located = locate(db, path) if path else {}
    label = clean_text(source.removeprefix(LABEL))
    files = [place for place in places if path and is_within(located.get(place, place), path)]
    labelled = [place for place in places if f"{place}#".startswith(f"{LABEL}{label}#")]
    labelled += [place for place in places if is_within(place, UPLOAD + label)]
    if files or labelled or (path and os.path.lexists(path)):
        return files or labelled
    return [place for place in places if place.startswith("old:") and place.split(":", 2)[2] == label]


def full_path(source: str) -> str | None:
    # Not every name is a path that this system could have.
    with suppress(RuntimeError, ValueError, OSError):
        path = Path(source)
        return clean_text(str((path if os.path.lexists(source) else Path(os.path.expanduser(source))).resolve()))  # noqa: PTH111
    return None


def is_within(place: str, path: str) -> bool:
    """A folder or an archive takes in its files, and a file its conversations."""
    return place == path or (place.startswith(path) and (path[-1] in "/\\" or place[len(path)] in "/\\#"))


def old_place(source: str, holder: str) -> str:
    """Name the place of a file that an older format knew by a hash of its full path, which is `holder`, or by none."""
    return f"old:{holder}:{source}"


def locate(db: sqlite3.Connection, path: str) -> dict[str, str]:
    """Find the files of older formats that are at or under `path`. Map each one's old place to its true one."""
    places = db.execute("SELECT DISTINCT place FROM episodes WHERE place BETWEEN 'old:' AND 'old;'").fetchall()
    (salt,) = db.execute("SELECT salt FROM store").fetchone()
    located = {}
    for (place,) in places:
        _, proof, source = place.split(":", 2)
        # With no hash to prove it, a bare name could be that of a file in any folder.
        searched = proof or re.search(r"[#/\\]", source)
        folders = [Path.cwd(), Path(path), *Path(path).parents] if searched else [Path.cwd()]
        for folder in folders:
            guess = full_path(str(folder / source))
            if not guess or not is_within(guess, path):
                continue
            if proof == salted(salt, "place", guess) or (not proof and (folder == Path.cwd() or not has_left(guess))):
                located[place] = guess
                break
    return located
