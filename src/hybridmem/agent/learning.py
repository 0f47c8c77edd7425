"""Stores episodes and indexes their notes. The base reads them only when it sleeps."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hybridmem.agent.runtime import Runtime
from hybridmem.records import Episode, LearnReport, Skipped, clean_text
from hybridmem.store.novelty import Origin


def learn(
    runtime: Runtime, episodes: Sequence[Episode], origin: Origin, roots: Mapping[str, str] | None = None
) -> LearnReport:
    """Store the episodes one at a time, so that an import that is interrupted keeps what it has done.

    `roots` gives the place of each file or folder that they were read from, by its name as typed. Only a source with a
    place can have been edited: any other is a label.
    """
    memory = runtime.memory
    report = LearnReport([], [])
    if not episodes:
        return report
    places = _places(episodes, roots or {})
    runtime.create()
    memory.archive.locate(list((roots or {}).values()))
    if origin == "again" and memory.archive.give_up_other_keys():
        report.warnings.append("What this memory forgot with another key can be learned again from now on.")
    seen = Counter[str]()
    for done, episode in enumerate(episodes):
        runtime.progress("Storing", done, len(episodes))
        place = places.get(episode.source)
        if place and seen[place]:
            # Two parts of a file with one name are not edits of each other.
            place = f"{place}#{seen[place]}"
        seen[places.get(episode.source, "")] += 1
        stored = memory.archive.add(episode, origin, place, report.warnings.append)
        if isinstance(stored, Skipped):
            report.skipped.append(stored)
        else:
            report.episodes.extend(filter(None, [memory.archive.summary(stored.id)]))
    runtime.index.complete(runtime.progress)
    return replace(report, warnings=list(dict.fromkeys(report.warnings)))


def roots_of(paths: Sequence[Path]) -> dict[str, str]:
    """Map each file and folder, as it was typed, to its full path."""
    roots = {}
    for path in paths:
        with suppress(OSError):
            if str(path) != "-" and (path.is_file() or path.is_dir()):
                roots[clean_text(str(path))] = clean_text(str(path.resolve()))
    return roots


def _places(episodes: Sequence[Episode], roots: Mapping[str, str]) -> dict[str, str]:
    """Find the place of each source that is, or is in, one of the roots."""
    places = {}
    for source in {episode.source for episode in episodes}:
        ends = [match.start() for match in re.finditer(r"[#/\\]|$", source) if source[: match.start()] in roots]
        if ends:
            places[source] = roots[source[: ends[-1]]] + source[ends[-1] :]
        elif "." in roots and source != "stdin":
            places[source] = str(Path(roots["."], source))
    return places
