"""Files to episodes. Content decides the format; a name only settles what a broken file was meant to be.

Training imports this package on machines that have no parsers, so each library is imported where it is used.
"""

import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path

from hybridmem.errors import InputError
from hybridmem.host.progress import Progress, silent
from hybridmem.readers import decoding, files, folders, trees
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
    context = files.Context(progress, None if encoding is None else decoding.codec(encoding))
    total = Reading()
    errors: list[InputError] = []
    for path in paths:
        name = "stdin" if path == STANDARD_INPUT else clean_text(str(path))
        try:
            reading = folders.read(_open(path, name), name, context)
        except Unusable as error:
            errors.append(error)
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
    reading = folders.read(trees.in_memory(content), name, files.Context(progress))
    if not reading.episodes:
        raise _nothing_to_learn(name, reading)
    return reading


def _open(path: Path, name: str) -> trees.File | trees.Folder:
    """Open a file or a folder. A pipe has no size to ask for, so it is read at once, up to the limit of its kind."""
    try:
        if path != STANDARD_INPUT and (path.is_dir() or path.is_file()):
            return trees.on_disk(path)
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as pipe:
            opening = pipe.read(decoding.SNIFFED)
            return trees.in_memory(decoding.read_bytes(pipe, name, files.size_limit(opening, name), opening))
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error


def _nothing_to_learn(name: str, reading: Reading) -> InputError:
    reasons = "".join(f" Skipped {item.source}: {item.reason}." for item in reading.skipped[:3])
    return InputError(f"{name} holds nothing to learn.{reasons}")
