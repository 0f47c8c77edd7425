"""Files and folders, whether on disk or in a zip. Nothing is unpacked to disk."""

import io
import re
import stat
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZipFile

from hybridmem.errors import InputError
from hybridmem.readers import limits
from hybridmem.readers.reading import library
from hybridmem.records import clean_text

_LINK = "a symbolic link"
# Only a Zip64 record can count over 65,535 files. It comes before a locator, the end record and a comment of 64 KiB.
_COUNT = re.compile(b"PK\x06\x06.{28}(.{8}).{16}PK\x06\x07.{16}PK\x05\x06", re.DOTALL)
_TAIL = 66_000


class File(NamedTuple):
    size: int
    open: Callable[[], IO[bytes]]
    packed: int | None = None
    """Its size in the zip that holds it."""

    def load(self, name: str, first: int | None = None) -> bytes:
        """Read its first so many bytes, or all of them. No more is unzipped than the zip declares."""
        limits.check(first or self.size, limits.MAX_BYTES, name)
        with library(name, "a file"), self.open() as file:
            return file.read(first or (-1 if self.packed is None else self.size + 1))


Folder = Callable[[], dict[str, "File | Folder | str"]]
"""Lists what it holds by name. For what is neither a file nor a folder, it gives the reason to skip that."""


def in_memory(content: bytes) -> File:
    return File(len(content), partial(io.BytesIO, content))


def on_disk(path: Path) -> File | Folder:
    return partial(_children, path) if path.is_dir() else File(path.stat().st_size, lambda: path.open("rb"))


def _children(folder: Path) -> dict[str, File | Folder | str]:
    paths = list(folder.iterdir())
    limits.check(len(paths), limits.MAX_FILES, str(folder), "files")
    return {path.name: _reason_to_skip(path) or on_disk(path) for path in paths}


def _reason_to_skip(path: Path) -> str | None:
    if path.is_symlink():
        return _LINK
    return None if path.is_file() or path.is_dir() else "not a plain file"


def open_zip(file: File, stream: IO[bytes], name: str) -> ZipFile:
    """Open a zip, unless it has too many files or unzips to too much."""
    # zipfile can count them only by parsing the whole index, which takes seconds and gigabytes.
    stream.seek(max(0, file.size - _TAIL))
    record = _COUNT.search(stream.read())
    limits.check(int.from_bytes(record[1], "little") if record else 0, limits.MAX_FILES, name, "files")
    try:
        zipped = ZipFile(stream)
    except Exception as error:  # zipfile lets the errors of struct and of codecs through.
        raise InputError(f"{name} is a damaged zip ({error}). Download it again.") from error
    size = sum(member.file_size for member in zipped.infolist())
    # A zip in a zip is measured by what it takes up there, or the two ratios would multiply.
    if size > max(limits.ANY_RATIO_BYTES, limits.MAX_RATIO * (file.packed or file.size)):
        raise InputError(f"{name} unzips to {size >> 20:,} MiB, over the limit of {limits.MAX_RATIO} times its size.")
    return zipped


def unzipped(zipped: ZipFile) -> Folder:
    """Give the folder that a zip would unpack to."""
    folders: dict[tuple[str, ...], dict[str, Any]] = {(): {}}
    for member in zipped.infolist():
        parts = [part for part in clean_text(member.filename).replace("\\", "/").split("/") if part.strip(".")]
        path = tuple(parts[: limits.MAX_DEPTH + 2])
        for depth in range(1, len(path)):
            folders[path[: depth - 1]][path[depth - 1]] = folders.setdefault(path[:depth], {}).copy
        if path and not member.is_dir():
            file = File(member.file_size, partial(zipped.open, member), member.compress_size)
            is_link = stat.S_ISLNK(member.external_attr >> 16)
            locked = "it needs a password. Unzip it first" if member.flag_bits & 1 else None
            folders[path[:-1]].setdefault(path[-1], _LINK if is_link else locked or file)
    return folders[()].copy
