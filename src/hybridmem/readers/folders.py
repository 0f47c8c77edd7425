"""A folder or a source tree: which of its files are read, and in what order."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from hybridmem import texts
from hybridmem.errors import InputError
from hybridmem.progress import Progress
from hybridmem.readers import decoding, files
from hybridmem.readers.reading import Reading, Unusable
from hybridmem.records import Skipped, clean_text

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_FILES = 500_000
MAX_BYTES = 4 << 30
MAX_DEPTH = 64
_MAX_CODE_BYTES = 1 << 20
_IGNORE_FILES = (".gitignore", ".ignore", ".hybridmemignore")
_BESIDE_AN_EXPORT = {"user.json", "users.json", "chat.html", "projects.json", "export_manifest.json"}
_SECRET = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY|\b(?:AKIA[0-9A-Z]{16}\b|gh[pousr]_\w{36}|github_pat_\w{40}|hf_[A-Za-z]{34}"
    r"|sk-[\w-]{32}|[sr]k_live_\w{20}|xox[abprs]-[\w-]{20}|AIza[\w-]{35})"
)


@dataclass(frozen=True)
class Entry:
    """A file, on disk or in a zip."""

    path: PurePosixPath
    size: int
    load: Callable[[int | None], bytes]
    """Its first so many bytes, or all of them."""


Listing = Callable[[PurePosixPath], Iterable[tuple[str, Entry | str | None]]]
"""A folder's names, each with its file, or the reason to skip it, or None for a folder."""


def walk(root: Path) -> Listing:
    def listing(folder: PurePosixPath) -> Iterator[tuple[str, Entry | str | None]]:
        try:
            for found in list(os.scandir(root / folder)):
                if found.is_symlink():
                    yield found.name, "a symbolic link"
                elif found.is_file():
                    load = partial(decoding.read_file, Path(found.path))
                    yield found.name, Entry(folder / found.name, found.stat().st_size, load)
                else:
                    yield found.name, None if found.is_dir() else "not a plain file"
        except OSError as error:
            raise InputError(f"Cannot read {root / folder}: {error.strerror}.") from error

    return listing


def read(listing: Listing, name: str, progress: Progress) -> Reading:
    from natsort import natsort_keygen, ns

    def source(path: PurePosixPath) -> str:
        return clean_text(str(Path(name, path)))

    result, entries = Reading(), list[Entry]()
    for path, found in _choose(listing, PurePosixPath(), [], name):
        entries.append(found) if isinstance(found, Entry) else result.add(Skipped(source(path), found))
        if len(entries) + len(result.skipped) > MAX_FILES:
            raise InputError(f"{name} is over the limit of {MAX_FILES:,} files. Name the folders in it that matter.")
    tree = _is_tree(entries)
    # A tree's capitals come first, as its README is meant to. Elsewhere "Ep2" belongs between "ep1" and "ep3".
    order = natsort_keygen(alg=ns.DEFAULT if tree else ns.IGNORECASE)
    entries.sort(key=lambda entry: [(order(part), part) for part in (*entry.path.parts[:-1], entry.path.name)])
    readings: dict[PurePosixPath, Reading] = {}
    for entry in _texts(entries, tree, name, lambda path, reason: result.add(Skipped(source(path), reason))):
        progress(f"Reading the files of {name}", len(readings), len(entries))
        readings[entry.path] = _read_file(entry, source(entry.path), progress, tree)
    beside = {entry.path.parent for entry in entries if entry.path.name.lower() in _BESIDE_AN_EXPORT}
    exports = {path.parent for path, reading in readings.items() if reading.export} & beside
    for path, reading in readings.items():
        stray = not reading.export and not exports.isdisjoint(path.parents)
        result.add(Skipped(source(path), "part of an export, but not its conversations") if stray else reading)
    result.oldest_first()
    return result


def _texts(entries: list[Entry], tree: bool, name: str, skip: Callable[[PurePosixPath, str], None]) -> list[Entry]:
    """Pictures and films may be of any size, so they are told apart by their openings before sizes are added up."""
    kept = []
    for entry in entries:
        if tree and entry.size > _MAX_CODE_BYTES:
            skip(entry.path, f"over {_MAX_CODE_BYTES >> 20} MiB, so it is data and not source")
        elif entry.size > decoding.SNIFFED and decoding.is_binary(entry.load(decoding.SNIFFED)):
            skip(entry.path, decoding.NOT_TEXT)
        else:
            kept.append(entry)
    if sum(entry.size for entry in kept) > MAX_BYTES:
        raise InputError(f"{name} holds over the limit of {MAX_BYTES >> 30} GiB of text. Learn it in parts.")
    return kept


def _read_file(entry: Entry, source: str, progress: Progress, tree: bool) -> Reading:
    if not tree and entry.path.suffix.lower() in (".html", ".htm") and entry.path.name.lower() in _BESIDE_AN_EXPORT:
        return Reading(skipped=[Skipped(source, "a copy of an export, for a browser")])
    try:
        found = files.read(entry.load(None), source, progress, tree)
    except Unusable as error:
        return Reading(skipped=[Skipped(source, error.reason)])
    if any(episode.is_document and _SECRET.search(episode.turns[0].content) for episode in found.episodes):
        return Reading(skipped=[Skipped(source, "it seems to hold a key or a token")])
    return found


def _is_tree(entries: list[Entry]) -> bool:
    projects = texts.load("trees")["projects"].split()
    # A zip often has everything in one folder.
    top = len(Path(os.path.commonpath([entry.path.parent for entry in entries] or [PurePosixPath()])).parts)
    at_top = any(len(entry.path.parts) == top + 1 and entry.path.name.lower() in projects for entry in entries)
    return at_top or 2 * sum(files.is_code(entry.path.name) for entry in entries) > len(entries)


@cache
def _rules() -> dict[str, "GitIgnoreSpec"]:
    return {reason: _spec(patterns.split()) for reason, patterns in texts.load("trees")["skipped"].items()}


def _spec(lines: Iterable[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            return GitIgnoreSpec.from_lines([line]) is not None
        except (ValueError, re.error):
            return False

    # Git passes over a line that it cannot parse.
    return GitIgnoreSpec.from_lines(filter(is_valid, lines))


def _choose(
    listing: Listing, folder: PurePosixPath, ignores: list[tuple[PurePosixPath, "GitIgnoreSpec"]], name: str
) -> Iterator[tuple[PurePosixPath, Entry | str]]:
    if len(folder.parts) > MAX_DEPTH:
        raise InputError(f"{name} has folders nested over the limit of {MAX_DEPTH} deep.")
    found = dict(listing(folder))
    for entry in map(found.get, _IGNORE_FILES):
        if isinstance(entry, Entry):
            lines = decoding.decode(entry.load(None), f"{name}/{entry.path}").split("\n")
            ignores = [(folder, _spec(lines)), *ignores]
    for child in sorted(found):
        path, entry, slash = folder / child, found[child], "/" if found[child] is None else ""
        verdicts = (spec.check_file(f"{path.relative_to(top)}{slash}").include for top, spec in ignores)
        reason = next((why for why, spec in _rules().items() if spec.match_file(child.lower() + slash)), None)
        if reason or next((verdict for verdict in verdicts if verdict is not None), False):
            yield path, reason or "listed in an ignore file"
        elif entry is None:
            yield from _choose(listing, path, ignores, name)
        else:
            yield path, entry
