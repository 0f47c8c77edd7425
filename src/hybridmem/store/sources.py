"""Which notes each file and conversation holds, and where each file is.

A file's place is its full path, with `#` or `/` and a part's name where it has several. A place that is no path begins
with a scheme: `label:` for standard input and the like, `upload:` for a file that was sent, and `block:` for a folded
block. Formats 1 and 2 kept a path only as it was typed, and at most a hash of the full one. Such a place is
`old:HASH:PATH`.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from hybridmem.records import Episode, clean_text
from hybridmem.store.database import AMONG, Database
from hybridmem.store.old_marks import salted

LABEL = "label:"
UPLOAD = "upload:"
BLOCK = "block:"
_LIKELIEST = 8
_MOST_KEYS = 256
_HELD = "holdings JOIN notes ON note = notes.number"


class Held(NamedTuple):
    note: int
    key: int
    said: str


def held(db: Database, holder: str | None) -> list[Held]:
    """List what a holder has, in order. A holder is a place, a family of forks or a random name."""
    rows = db.rows(f"SELECT note, key, said FROM {_HELD} WHERE holder = ? ORDER BY holdings.number", holder)
    return [Held(*row) for row in rows]


def hold(db: Database, holder: str, notes: Sequence[int]) -> None:
    db.change("INSERT INTO holdings SELECT NULL, ?, value FROM json_each(?)", holder, notes)


def likeliest(db: Database, keys: Sequence[int], times: Sequence[str]) -> list[str]:
    """List the holders that have most of these keys, said at these times if there are any, and of those the latest."""
    # Of a long text, its ends and a sample tell as much.
    sample = [*keys[:_LIKELIEST], *keys[:: 1 + len(keys) // _MOST_KEYS], *keys[-_LIKELIEST:]]
    query = f"""SELECT holder FROM {_HELD} WHERE key {AMONG} AND (said = '' OR ? OR said {AMONG})
        GROUP BY holder ORDER BY count(DISTINCT key) DESC, min(holdings.number) DESC LIMIT {_LIKELIEST}"""
    return db.column(query, sample, "" in times, list(set(times)))


def retire(db: Database, dropped: Sequence[int], edit: int) -> int:
    """Mark as deleted those of these notes that nothing holds any more, and count them.

    `edit` is the number of the episode that came with the deletion, or 0. Rolling that back undoes it.
    """
    is_held = "EXISTS (SELECT 1 FROM holdings WHERE note = notes.number)"
    return db.change(f"UPDATE notes SET deleted = ? WHERE number {AMONG} AND NOT {is_held}", edit, dropped)


def has_left(place: str) -> bool:
    """Tell whether a place was a file on disk that is no longer there."""
    return PurePath(place).is_absolute() and not any(map(os.path.isfile, _containers(place)))


def move(db: Database, old: str, new: str) -> None:
    with db.write():
        db.change("UPDATE holdings SET holder = ? WHERE holder = ?", new, old)
        db.change("UPDATE episodes SET place = ? WHERE place = ?", new, old)


def roots_of(paths: Sequence[Path]) -> dict[str, str]:
    """Map each file and folder, as it was typed, to its full path."""
    roots = {}
    for path in paths:
        with suppress(OSError):
            if str(path) != "-" and (path.is_file() or path.is_dir()):
                roots[clean_text(str(path))] = clean_text(str(path.resolve()))
    return roots


def places_of(episodes: Sequence[Episode], roots: Mapping[str, str]) -> Iterator[str | None]:
    """Give each episode's place, if its source is or is in one of the `roots`. Any other source is a label."""
    seen = Counter[str]()
    for source in (episode.source for episode in episodes):
        root = next((name for name in _containers(source) if name in roots), None)
        if root:
            place = roots[root] + source.removeprefix(root)
        else:
            place = str(Path(roots["."], source)) if "." in roots and source != "stdin" else ""
        # Two parts of a file with one name are not edits of each other.
        yield f"{place}#{seen[place]}" if place and seen[place] else place or None
        seen[place] += 1


def _containers(place: str) -> list[str]:
    """List a place, and each file or folder that it may be a part of, innermost first."""
    return [place[: match.start()] for match in re.finditer(r"[#/\\]|$", place)][::-1]


def named_remotely(source: str) -> str:
    """Take what is no full path for a label. A client knows nothing of the server's working folder."""
    is_place = source.startswith((LABEL, UPLOAD)) or PurePath(source).is_absolute()
    return source if is_place or not source.strip() else LABEL + source


def resolve(db: Database, source: str) -> list[str]:
    """List the places that a user means by a path or a label. A label must be given whole, and a file comes first."""
    places = db.column("SELECT place FROM episodes WHERE place IS NOT NULL UNION SELECT holder FROM holdings")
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
    """Say whether a path takes in a place, as a folder or an archive does its files, and a file its conversations."""
    return place == path or (place.startswith(path) and (path[-1] in "/\\" or place[len(path)] in "/\\#"))


def locate(db: Database, path: str) -> dict[str, str]:
    """Find the files of older formats that are at or under `path`. Map each one's old place to its true one."""
    salt = db.value("SELECT salt FROM store")
    located = {}
    for place in db.column("SELECT DISTINCT place FROM episodes WHERE place BETWEEN 'old:' AND 'old;'"):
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
