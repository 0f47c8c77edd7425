"""Files to episodes. Content decides the format; a name only settles what a broken file was meant to be.

Training imports this package on machines that have no parsers, so each library is imported where it is used.
"""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from hybridmem.errors import InputError
from hybridmem.host.progress import Progress, silent
from hybridmem.readers import decoding, entries, files, folders, limits
from hybridmem.readers.reading import Reading, Unusable
from hybridmem.records import Episode, Skipped, clean_text

STANDARD_INPUT = Path("-")


def read_paths(
    paths: Iterable[Path],
    progress: Progress = silent,
    encoding: str | None = None,
    warn: Callable[[str], None] = lambda warning: None,
) -> tuple[list[Episode], list[Skipped]]:
    """Read every file before anything is learned, so that a broken one among `paths` leaves the memory as it was.

    `warn` is told of each guess, such as a code page or the order of day and month.
    """
    context = files.Context(None if encoding is None else decoding.codec(encoding))
    total = Reading()
    errors = []
    for path in paths:
        name = "stdin" if path == STANDARD_INPUT else clean_text(str(path))
        try:
            reading = _read_path(path, name, progress, context)
        except Unusable as error:
            errors.append(InputError(str(error)))
            reading = Reading(skipped=[Skipped(name, error.reason)])
        if not reading.episodes:
            errors.append(_nothing_to_learn(name, reading))
            reading.skipped = reading.skipped or [Skipped(name, "it holds nothing to learn")]
        total.add(reading)
    if errors and not total.episodes:
        raise errors[0]
    for warning in total.warnings:
        warn(warning)
    return total.episodes, total.skipped


def read_content(content: bytes, name: str, progress: Progress = silent) -> Reading:
    """Read a file that is already in memory, such as an upload."""
    reading = folders.read_entry(entries.in_memory(content), name, progress, files.Context())
    if not reading.episodes:
        raise _nothing_to_learn(name, reading)
    return reading


def _read_path(path: Path, name: str, progress: Progress, context: files.Context) -> Reading:
    try:
        if path == STANDARD_INPUT:
            entry = _piped(sys.stdin.buffer, name)
        elif path.is_dir():
            return folders.read(entries.Disk(path), name, progress, context)
        elif path.is_file():
            entry = entries.on_disk(path, path.stat().st_size)
        else:
            with path.open("rb") as file:
                entry = _piped(file, name)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    return folders.read_entry(entry, name, progress, context)


def _piped(file: BinaryIO, name: str) -> entries.Entry:
    opening = file.read(decoding.SNIFFED)
    limit = limits.MAX_BYTES if entries.is_zip(opening) else files.size_limit(opening, name)
    return entries.in_memory(decoding.read_bytes(file, name, limit, opening))


def _nothing_to_learn(name: str, reading: Reading) -> InputError:
    reasons = "".join(f" Skipped {item.source}: {item.reason}." for item in reading.skipped[:3])
    return InputError(f"{name} holds nothing to learn.{reasons}")
