"""Files to episodes. Content decides the format; a name only settles what a broken file was meant to be."""

from collections.abc import Iterable
from pathlib import Path

from hybridmem.errors import InputError
from hybridmem.readers import json_values, openai
from hybridmem.readers.decoding import read_text
from hybridmem.records import DOCUMENT, Episode, Skipped, Turn, clean_text


def read_paths(paths: Iterable[Path]) -> tuple[list[Episode], list[Skipped]]:
    """Reads every file before anything is learned, so that one bad file leaves the memory as it was."""
    episodes: dict[str, Episode] = {}
    skipped = []
    for path in paths:
        found, empty = _read_path(path)
        skipped += empty
        for episode in found:
            if (first := episodes.setdefault(episode.id, episode)) is not episode:
                skipped.append(Skipped(episode.source, f"the same as {first.source}"))
    return list(episodes.values()), skipped


def _read_path(path: Path) -> tuple[list[Episode], list[Skipped]]:
    text, source = read_text(path), clean_text(str(path))
    if not text.strip():
        raise InputError(f"{path} is empty, so there is nothing to learn.")
    if json_values.is_meant_as_json(text, path):
        return openai.read(json_values.parse(text, source), source)
    return [Episode(source, (Turn(DOCUMENT, text.strip()),))], []
