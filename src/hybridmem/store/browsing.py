"""A memory as the web page shows it, a screenful at a time. Nothing here needs a model."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from itertools import count
from pathlib import PurePath
from typing import Any

from hybridmem.records import Episode, clean_text
from hybridmem.store import sources, terms, views
from hybridmem.store.database import AMONG, HEAD_LINEAGE, Database, to_json
from hybridmem.store.memory import Memory
from hybridmem.store.notebook import NOTES

_MOST_WORDS = 32
_LISTED = 200
_DECISIONS_LISTED = 10
# Each edit of a file is another episode in the same place.
_SOURCE = f"iif(place IS NULL OR place LIKE '{sources.LABEL}%', episodes.id, place)"
_EARLIER = """SELECT text, date, local AS clock FROM notes JOIN corrections ON earlier = number
    WHERE later = ? ORDER BY number DESC LIMIT 20"""
_RECITED = f"""{HEAD_LINEAGE} SELECT 1 FROM decisions JOIN slots USING (episode, recipe)
    WHERE episode = ? AND note = ? AND adapter IS NOT NULL AND +version IN lineage"""
_DECIDED = f"{HEAD_LINEAGE} SELECT action, reason FROM decisions WHERE episode = ? AND +version IN lineage"
# What a person knows an episode by.
_NAMED = """SELECT episodes.id, source, title, substr(text, 1, 160) AS opening, coalesce(date, created) AS date,
    local AS clock FROM episodes LEFT JOIN notes ON notes.episode = episodes.number WHERE episodes.id = ?
    ORDER BY deleted IS NOT NULL, turn, start LIMIT 1"""
_HAS_WORDS = "(notes.number IN (SELECT rowid FROM words WHERE words MATCH ?1) OR instr(lower(text), lower(?2)))"


def counts(memory: Memory) -> dict[str, Any]:
    """Count what the memory holds. `stamp` changes whenever what the page shows does."""
    history = memory.history()
    waiting = [episode for episode in history.episodes if episode.status == "pending"]
    rolled_back = sum(episode.rolled_back for episode in waiting)
    totals = {
        "head": history.head,
        "episodes": len(history.episodes),
        "versions": len(history.versions),
        "pending": len(waiting) - rolled_back,
        "rolled_back": rolled_back,
    }
    changes = memory.database.row("SELECT max(number), count(deleted) FROM notes")
    return totals | {"stamp": to_json([*totals.values(), *changes, memory.moment().erasures])}


def notes(memory: Memory, text: str, everything: bool, offset: int, limit: int) -> dict[str, Any]:
    """List the notes that have these words, newest first. `everything` takes in replies and what no longer holds."""
    table = "notes" if everything else "usable"
    query = f"SELECT id FROM {table} AS notes WHERE (?3 OR role != 'assistant') AND {_HAS_WORDS}"
    ids = memory.database.column(f"{query} ORDER BY date DESC, number DESC", *_searched(text), everything)
    return {"total": len(ids), "notes": described(memory, ids[offset : offset + limit])}


def _searched(text: str) -> tuple[str, str]:
    """Give the values by which a note has every word, of which the last may be unfinished, or the very letters."""
    text = clean_text(text).strip()
    # Quoted, a word is never an operator.
    return '"' + '" "'.join(terms.words(text)[:_MOST_WORDS]) + '"*', text


def described(memory: Memory, ids: Sequence[str]) -> list[dict[str, Any]]:
    """Give each note with the values that it replaced, and whether the head's weights recite it."""
    db = memory.database
    cards = []
    with db.read():
        for note in filter(None, map(memory.notebook.get(ids).get, ids)):
            card = {"earlier": db.records(_EARLIER, note.number), "clock": note.local}
            cards.append(vars(note) | card | {"in_weights": bool(db.rows(_RECITED, note.episode, note.id))})
    return cards


def stored_of(memory: Memory, message: str) -> list[dict[str, Any]]:
    """List the lines of this message that are among the latest that the user said."""
    query = """SELECT id FROM (SELECT id, number, text FROM notes WHERE role = 'user' ORDER BY number DESC LIMIT ?)
        WHERE instr(?, text) ORDER BY number"""
    return described(memory, memory.database.column(query, _LISTED, clean_text(message)))


def sources_having(memory: Memory, text: str, only_rolled_back: bool, offset: int, limit: int) -> dict[str, Any]:
    """List the sources that have these words in their name, title or text, last stored first."""
    query = f"""SELECT {_SOURCE} FROM episodes WHERE {"rolled_back" if only_rolled_back else "1"} AND (
        instr(lower(source || ' ' || title), lower(?2)) OR number IN (SELECT episode FROM notes WHERE {_HAS_WORDS}))
        GROUP BY 1 ORDER BY max(number) DESC"""
    db = memory.database
    with db.read():
        keys = db.column(query, *_searched(text))
        return {"total": len(keys), "sources": [_source(db, key) for key in keys[offset : offset + limit]]}


def source(memory: Memory, ids: Sequence[str], offset: int, limit: int) -> dict[str, Any]:
    """Give the source that has any of these episodes or notes, with its lines in order."""
    db = memory.database
    query = f"SELECT {_SOURCE} FROM episodes WHERE id {AMONG} OR number IN (SELECT episode FROM notes WHERE id {AMONG})"
    with db.read():
        key = db.value(query, ids, ids)
        query = f"SELECT notes.id FROM {NOTES} WHERE episodes.id = ?1 OR place = ?1 ORDER BY episode, turn, start"
        lines = db.column(query, key)
        page = described(memory, lines[offset : offset + limit])
        return {"source": key and _source(db, key), "total": len(lines), "notes": page}


def _source(db: Database, key: str) -> dict[str, Any]:
    """Describe the episode with this id, or all those in this place, with what the head's sleeps decided."""
    told = "SELECT count(*) FROM notes WHERE episode = episodes.number AND role != 'assistant' AND deleted IS NULL"
    query = f"SELECT id, rolled_back, ({told}) AS notes FROM episodes WHERE id = ?1 OR place = ?1 ORDER BY number"
    episodes = db.records(query, key)
    for episode in episodes:
        decision = next(iter(db.records(_DECIDED, episode["id"])), None)
        episode |= {"rolled_back": bool(episode["rolled_back"]), "decision": decision}
    first = max(episodes, key=lambda episode: episode["notes"] > 0)
    about = {"episodes": episodes, "notes": sum(episode["notes"] for episode in episodes), "file": _file(db, key)}
    return db.records(_NAMED, first["id"])[0] | about


def _file(db: Database, place: str) -> dict[str, Any] | None:
    """Describe the upload, or the file on disk, that a place is part of."""
    if place.startswith(sources.UPLOAD):
        whole = re.split("[#/]", place)[0]
    elif PurePath(place).is_absolute():
        whole = re.sub(r"#[^/\\]*$", "", place)
    else:
        return None
    name = PurePath(whole.removeprefix(sources.UPLOAD)).name
    return {"place": whole, "name": name, "sources": len(_places_in(db, whole))}


def _places_in(db: Database, whole: str) -> list[str]:
    # Both separators sort before "0".
    places = db.column("SELECT DISTINCT place FROM episodes WHERE place >= ?1 AND place < ?1 || '0'", whole)
    return [place for place in places if sources.is_within(place, whole)]


def share_kept(memory: Memory, upload: str, episodes: Sequence[Episode]) -> float | None:
    """Estimate how much of the upload of this name is in `episodes`. None if there is no such upload."""
    query = f"SELECT text FROM {NOTES} WHERE place {AMONG} AND deleted IS NULL"
    lines = memory.database.column(query, _places_in(memory.database, sources.UPLOAD + upload))
    sample = lines[:: 1 + len(lines) // _LISTED]
    content = "\n".join(turn.content for episode in episodes for turn in episode.turns)
    return sum(line in content for line in sample) / len(sample) if sample else None


def free_name(memory: Memory, upload: str) -> str:
    """Number an upload's name, as in `notes (2).txt`, so that no stored upload has it."""
    path = PurePath(upload)
    names = (f"{path.stem} ({number}){path.suffix}" for number in count(2))
    return next(name for name in names if not _places_in(memory.database, sources.UPLOAD + name))


def titles(memory: Memory, episodes: Sequence[str]) -> dict[str, str]:
    return dict(memory.database.rows(f"SELECT id, title FROM episodes WHERE id {AMONG}", episodes))


def versions(memory: Memory, offset: int, limit: int) -> dict[str, Any]:
    """List the versions with their first decisions. One is `active` if it is the head or an ancestor of it."""
    db = memory.database
    query = "SELECT episode, action, reason FROM decisions WHERE version = ? ORDER BY number LIMIT ?"
    cards = []
    with db.read():
        head = db.moment().version
        active = set(memory.versions.lineage(head))
        listed = memory.versions.listed()
        for version in listed[::-1][offset : offset + limit]:
            decided = db.records(query, version.id, _DECISIONS_LISTED)
            decisions = [db.records(_NAMED, decision["episode"])[0] | decision for decision in decided]
            about = {"episodes": len(version.episodes), "decisions": decisions, "active": version.id in active}
            cards.append(vars(version) | about)
    return {"total": len(listed), "head": head, "versions": cards}


def changes(memory: Memory, old: str, new: str) -> dict[str, Any]:
    """Give `diff`, with the start of each list and its length, and with episodes as a person knows them."""
    with memory.database.read():
        diff = views.diff(memory, old, new)
        diff |= {key: _start(value) for key, value in diff.items() if isinstance(value, list)}
        for listed in (diff["episodes_added"], diff["episodes_removed"]):
            listed["first"] = [memory.database.records(_NAMED, name)[0] for name in listed["first"]]
    return diff


def snapshot(memory: Memory, version: int) -> dict[str, Any]:
    """Give what one sleep recorded of itself."""
    record = memory.versions.record(version)
    statements = [statement for decision in record.decisions for statement in decision.statements]
    statements.sort(key=lambda statement: -statement.score)
    return asdict(record.snapshot) | {
        "gate": record.config.sleep.gate,
        "audit": asdict(record.audit),
        "kept": _start([statement for statement in statements if statement.action != "drop"]),
        "dropped": _start([statement for statement in statements if statement.action == "drop"]),
    }


def _start(items: Sequence[object]) -> dict[str, Any]:
    return {"total": len(items), "first": items[:_LISTED]}
