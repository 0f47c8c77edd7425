"""What `show` and `diff` say of episodes and versions."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from hybridmem.errors import InputError
from hybridmem.records import Note
from hybridmem.store import notebook
from hybridmem.store.memory import Memory
from hybridmem.store.versions import stored_settings


def version_number(memory: Memory, name: int | str) -> int | None:
    """Parse a number, or "head". 0 is the memory before any sleep, which has no version."""
    text = str(name).strip().lower()
    if text == "head":
        return memory.moment().version
    if not (text.isascii() and text.isdecimal() and len(text) < 16):
        raise InputError(f"{name!r} is not a version. Give its number from `hybridmem log`, head, or 0 for none.")
    return int(text) or None


def show(memory: Memory, name: int | str) -> dict[str, Any]:
    """Describe a version, a note, an open session or an episode."""
    text = str(name).strip().lower()
    versions = {str(version.id) for version in memory.history().versions}
    # A few digits could also begin an episode's id.
    if text == "head" or (text.isdecimal() and len(text) < 4) or text in versions:
        return _version(memory, version_number(memory, text))
    if notebook.is_note(text):
        note = asdict(memory.notebook.resolve(text))
        return note | {"kind": "note", "note_kind": note["kind"]}
    resolved = memory.archive.resolve(text)
    if memory.journal.seed(resolved) is not None:
        return {"kind": "session", "id": resolved, "turns": list(map(asdict, memory.journal.turns(resolved)))}
    return _episode(memory, resolved)


def _episode(memory: Memory, name: str) -> dict[str, Any]:
    summary = memory.archive.summary(name)
    episode = memory.archive.episode(name)
    if not (summary and episode):
        raise InputError(f"Episode {name} has just been forgotten.")
    decisions = [{"version": version} | asdict(decision) for version, decision in memory.versions.decisions(name)]
    return {
        "kind": "episode",
        "notes": list(map(asdict, memory.notebook.told(name))),
        **asdict(summary),
        "speakers": list(episode.speakers),
        "turns": list(map(asdict, episode.turns)),
        "decisions": decisions,
    }


def _version(memory: Memory, number: int | None) -> dict[str, Any]:
    if number is None:
        raise InputError("There is no version to show: the memory has no head, or you asked for version 0.")
    record = memory.versions.record(number)
    facts = [
        {"text": note.text, "episode": note.episode, "earlier": earlier} for note, earlier in _facts(memory, number)
    ]
    about = {"kind": "version", "id": number, "episodes": [decision.episode for decision in record.decisions]}
    return about | asdict(record) | {"config": stored_settings(record.config), "facts": facts}


def _facts(memory: Memory, version: int | None) -> list[tuple[Note, list[str]]]:
    """List the notes that a version holds, each with the texts of those in it that it corrects, and less those."""
    notes = {note.id: note for note in memory.versions.facts(version)}
    earlier: dict[str, list[str]] = {name: [] for name in notes}
    query = f"SELECT old.id, new.id FROM {notebook.CORRECTIONS} ORDER BY new.episode, later DESC, earlier"
    for old, new in memory.database.rows(query):
        if old in notes and new in earlier:
            earlier[new].append(notes[old].text)
            earlier.pop(old, None)
    return [(notes[name], texts) for name, texts in earlier.items()]


def diff(memory: Memory, old: int | str, new: int | str) -> dict[str, Any]:
    first = version_number(memory, old)
    second = version_number(memory, new)
    before = {note.text: earlier for note, earlier in _facts(memory, first)}
    after = {note.text: earlier for note, earlier in _facts(memory, second)}
    gone = _without(before, after)
    come = _without(after, before)
    changed = [{"from": was, "to": text} for text in come for was in after[text] if was in gone]
    # Going back in time, the correction is in the first version.
    changed += [{"from": text, "to": was} for text in gone for was in before[text] if was in come]
    settings = {}
    if first and second:
        earlier, later = (_flat(stored_settings(memory.versions.record(number).config)) for number in (first, second))
        settings = {key: [value, later[key]] for key, value in earlier.items() if later.get(key, value) != value}
    return {
        "from": first,
        "to": second,
        "episodes_added": _without(memory.versions.episodes(second), memory.versions.episodes(first)),
        "episodes_removed": _without(memory.versions.episodes(first), memory.versions.episodes(second)),
        "facts_added": _without(come, [pair["to"] for pair in changed]),
        "facts_removed": _without(gone, [pair["from"] for pair in changed]),
        "facts_changed": changed,
        "settings_changed": settings,
    }


def _without(items: Iterable[str], others: Iterable[str]) -> list[str]:
    unwanted = set(others)
    return [item for item in items if item not in unwanted]


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flat(value, f"{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
