"""Files to episodes. Content decides the format; a name only settles what a broken file was meant to be."""

import sys
from collections.abc import Iterable
from pathlib import Path

from hybridmem.errors import InputError
from hybridmem.progress import Progress, silent
from hybridmem.readers import decoding, files, folders, zips
from hybridmem.readers.reading import Reading
from hybridmem.records import Episode, Skipped, clean_text

STANDARD_INPUT = Path("-")


def read_paths(paths: Iterable[Path], progress: Progress = silent) -> tuple[list[Episode], list[Skipped]]:
    """Reads every file before anything is learned, so that one bad file leaves the memory as it was."""
    episodes: dict[str, Episode] = {}
    skipped = []
    for path in paths:
        found = _read_path(path, progress)
        if not found.episodes:
            why = "".join(f" Skipped {item.source}: {item.reason}." for item in found.skipped[:3])
            raise InputError(f"{path} holds nothing to learn.{why}")
        skipped += found.skipped
        for episode in found.episodes:
            if (first := episodes.setdefault(episode.id, episode)) is not episode:
                skipped.append(Skipped(episode.source, f"the same as {first.source}"))
    return list(episodes.values()), skipped


def _read_path(path: Path, progress: Progress) -> Reading:
    name = clean_text(str(path))
    if path == STANDARD_INPUT:
        name, content = "stdin", decoding.read_bytes(sys.stdin.buffer, "stdin")
    elif path.is_dir():
        return folders.read(folders.walk(path), name, progress)
    elif path.is_file() and zips.is_zip(decoding.read_file(path, zips.MAGIC_BYTES)):
        return zips.read(path, name, progress)
    else:
        content = decoding.read_file(path)
    return zips.read(content, name, progress) if zips.is_zip(content) else files.read(content, name, progress)
