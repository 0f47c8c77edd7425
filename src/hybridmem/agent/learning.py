"""Stores episodes and single facts, and lists their notes. The base reads them only when it sleeps."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from hybridmem.agent import asking
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import InputError
from hybridmem.records import LONGEST_FACT, Episode, LearnReport, Note, Skipped, Turn, clean_text, offset, timestamp
from hybridmem.store import marks, search, sources
from hybridmem.store.novelty import Origin

_MATCHES = 10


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
    roots = roots or {}
    places = _places(episodes, roots)
    runtime.create()
    for root in roots.values():
        for old, new in sources.locate(memory.database, root).items():
            sources.move(memory.database, old, new)
    kept = marks.of(memory.database)
    if origin == "again" and kept and kept.give_up_other_keys():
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


def remember(runtime: Runtime, text: str, date: str | None, replaces: str | None) -> list[Note]:
    """Store a fact as it was typed, and give its notes."""
    if len(text) > LONGEST_FACT or not text.strip():
        raise InputError(f"A fact has 1 to {LONGEST_FACT:,} characters. For a longer text, use learn.")
    memory = runtime.memory
    said = _parse_date(date)
    if replaces is not None:
        # A wrong id must not make a new memory.
        memory.notebook.resolve(replaces)
    episode = Episode("remember", (Turn("user", clean_text(text).strip()),), timestamp(said), offsets=(offset(said),))
    runtime.create()
    memory.archive.remember(episode, replaces)
    runtime.index.complete(runtime.progress)
    return memory.notebook.of(episode.id)


def notes(runtime: Runtime, text: str | None, everything: bool) -> list[Note]:
    """List the notes, or the best matches for `text`. With `everything`, add those that are no longer current."""
    if text is not None and not text.strip():
        raise InputError("Give some text to match, or none to list every note.")
    if text is None:
        return runtime.memory.notebook.listed(everything)
    matches = asking.relevant(runtime, text)[:_MATCHES]
    if everything:
        hits = search.find(runtime.memory.database, text, _MATCHES)
        matches += runtime.memory.notebook.numbered([hit.number for hit in hits if not hit.current])
    return matches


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


def _parse_date(date: str | None) -> datetime:
    """Parse a date. With no time zone, it is in this machine's."""
    try:
        moment = datetime.now() if date is None else datetime.fromisoformat(date.strip())
        moment = moment if moment.tzinfo else moment.astimezone()
        timestamp(moment)
    except (ValueError, OverflowError, OSError) as error:
        raise InputError(f"{date!r} is not a date. Write it as 2026-03-09, or as 2026-03-09T20:30-07:00.") from error
    return moment
