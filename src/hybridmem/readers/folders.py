"""A folder, a source tree or a zip: which of its files are read, and in what order. A bad one is named and skipped."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from hybridmem import texts
from hybridmem.errors import InputError
from hybridmem.readers import decoding, documents, files, limits, messengers, trees
from hybridmem.readers.files import Context
from hybridmem.readers.reading import Reading, Unusable
from hybridmem.readers.trees import File, Folder
from hybridmem.records import Skipped, clean_text

Members = dict[PurePosixPath, File]
Ignores = list[tuple[PurePosixPath, Any]]
"""Each ignore file's folder and patterns. The first that has a verdict wins."""

_IGNORE_FILES = (".gitignore", ".ignore", ".hybridmemignore")
_MAX_ZIPS_DEEP = 2
_BESIDE_AN_EXPORT = {"user.json", "users.json", "chat.html", "projects.json", "export_manifest.json"}


def read(file: File | Folder, name: str, context: Context) -> Reading:
    """Read a folder or a file, which may be a zip of more."""
    if not isinstance(file, File):
        return _read_folder(file, name, context)
    opening = file.load(name, decoding.SNIFFED)
    if not files.is_zip(opening):
        limits.check(file.size, files.size_limit(opening, name), name)
        return files.read(file.load(name), name, context)
    # A zip on disk may be of any size, so it is not loaded. One in another zip cannot be read out of order.
    with file.open() if file.packed is None else io.BytesIO(file.load(name)) as stream:
        zipped = trees.open_zip(file, stream, name)
        if documents.is_package(zipped):
            return documents.read_package(zipped, name)
        if context.in_tree or context.zips >= _MAX_ZIPS_DEEP:
            raise Unusable(name, "a zip in a source tree" if context.in_tree else "a zip within two other zips")
        return _read_folder(trees.unzipped(zipped), name, replace(context, zips=context.zips + 1))


def _read_folder(folder: Folder, name: str, context: Context) -> Reading:
    def source(path: PurePosixPath) -> str:
        return clean_text(str(Path(name, path)))

    total = Reading()
    members: Members = {}
    for path, file in _walk(folder, PurePosixPath(), [], name):
        if isinstance(file, File):
            members[path] = file
            limits.check(len(members), limits.MAX_FILES, name, "files")
        else:
            total.add(Skipped(source(path), file))
    context = replace(context, in_tree=_is_source_tree(members), people=_people(members))

    wanted = []
    for path in _in_order(members, context.in_tree):
        with total.skipping(source(path)):
            _check_member(members[path], source(path), context)
            wanted.append(path)
    size = sum(members[path].size for path in wanted if path.suffix.lower() != ".zip")
    limits.check(size, limits.MAX_FOLDER_BYTES, name)

    readings: dict[PurePosixPath, Reading] = {}
    characters = 0
    for done, path in enumerate(wanted):
        context.progress(f"Reading the files of {name}", done, len(wanted))
        with total.skipping(source(path)):
            readings[path] = read(members[path], source(path), replace(context, path=str(path)))
            characters += sum(len(turn.content) for episode in readings[path].episodes for turn in episode.turns)
        # What the zips among them hold is only known now.
        limits.check(characters, limits.MAX_FOLDER_BYTES, name)

    exports = {path.parent for path in readings if readings[path].export}
    exports &= {path.parent for path in members if path.name.lower() in _BESIDE_AN_EXPORT}
    for path, reading in readings.items():
        is_aside = not reading.export and not exports.isdisjoint(path.parents)
        total.add(Skipped(source(path), "part of an export, but not its conversations") if is_aside else reading)
    total.oldest_first()
    return total


def _walk(
    folder: Folder, parent: PurePosixPath, ignores: Ignores, name: str
) -> Iterator[tuple[PurePosixPath, File | str]]:
    """Yield each file under a folder, or the reason to skip it."""
    if len(parent.parts) > limits.MAX_DEPTH:
        raise InputError(f"{name} has folders nested over the limit of {limits.MAX_DEPTH} deep.")
    try:
        children = folder()
    except OSError as error:
        yield parent, f"it cannot be read: {error.strerror}"
        return
    for child in _IGNORE_FILES:
        file = children.get(child)
        # One that cannot be read is an error, since it may be all that keeps a secret out.
        if isinstance(file, File):
            source = f"{name}/{parent / child}"
            limits.check(file.size, limits.MAX_CODE_BYTES, source)
            ignores = [(parent, _patterns(decoding.decode(file.load(source), source).splitlines())), *ignores]
    for child in sorted(children):
        inner = children[child]
        inner = _reason_to_ignore(parent / child, "/" if callable(inner) else "", ignores) or inner
        if callable(inner):
            yield from _walk(inner, parent / child, ignores, name)
        else:
            yield parent / child, inner


def _reason_to_ignore(path: PurePosixPath, slash: str, ignores: Ignores) -> str | None:
    for reason, patterns in _never_read().items():
        if patterns.match_file(path.name.lower() + slash):
            return reason
    for top, patterns in ignores:
        ignored = patterns.check_file(f"{path.relative_to(top)}{slash}").include
        if ignored is not None:
            return "listed in an ignore file" if ignored else None
    return None


@cache
def _never_read() -> dict[str, Any]:
    return {reason: _patterns(patterns.split()) for reason, patterns in texts.load("trees")["skipped"].items()}


def _patterns(lines: Iterable[str]) -> Any:
    from pathspec import GitIgnoreSpec

    patterns = GitIgnoreSpec([])
    for line in lines:
        # Git passes over a line that it cannot parse.
        with suppress(ValueError, re.error):
            patterns += GitIgnoreSpec.from_lines([line])
    return patterns


def _check_member(file: File, source: str, context: Context) -> None:
    """Refuse what will not be read. Pictures and films may be of any size, so they go before sizes are added up."""
    if context.in_tree and file.size > limits.MAX_CODE_BYTES:
        raise Unusable(source, f"over {limits.MAX_CODE_BYTES >> 20} MiB, so it is data and not source")
    if not context.in_tree and Path(source).name.lower() == "chat.html":
        raise Unusable(source, "a copy of an export, for a browser")
    opening = file.load(source, decoding.SNIFFED) if file.size > decoding.SNIFFED else b""
    if opening and not files.is_zip(opening):
        files.check_is_text(opening, source, context)
        limits.check(file.size, files.size_limit(opening, source), source)


def _in_order(members: Members, in_tree: bool) -> list[PurePosixPath]:
    from natsort import natsort_keygen, ns

    # A tree's capitals come first, as its README is meant to. Elsewhere "Ep2" belongs between "ep1" and "ep3".
    order = natsort_keygen(alg=ns.DEFAULT if in_tree else ns.IGNORECASE)
    return sorted(members, key=lambda path: [(order(part), part) for part in path.parts])


def _people(members: Members) -> dict[str, str]:
    people: dict[str, str] = {}
    for path, file in members.items():
        if path.name.lower() in ("users.json", "org_users.json"):
            # If it is broken, it is named with the other files, and speakers keep their ids.
            with suppress(InputError):
                people |= messengers.slack_members(decoding.decode(file.load(path.name), path.name))
    return people


def _is_source_tree(members: Members) -> bool:
    # A zip often has everything in one folder.
    top = PurePosixPath(os.path.commonpath([path.parent for path in members] or [PurePosixPath()]))
    projects = texts.load("trees")["projects"].split()
    has_project = any(path.parent == top and path.name.lower() in projects for path in members)
    return has_project or 2 * sum(files.is_code(path.name) for path in members) > len(members)
