"""Brings a database of format 1 or 2 to format 3, inside the caller's transaction and with no model."""

import hashlib
import json
import secrets
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, fields
from functools import reduce
from typing import Any

from hybridmem.config import TINY, Config, from_preset
from hybridmem.records import Audit, Episode, Note, StatementDecision, Turn, mark
from hybridmem.store import journal, old_marks, schema, sources, terms
from hybridmem.store.archive import Archive
from hybridmem.store.database import FORMAT, Database
from hybridmem.store.marks import Marks
from hybridmem.store.notebook import Notebook

# What format 1 lacks of the tables that are read below. Its adapter is what is now called a merged one.
_FORMAT_1_TO_2 = (
    "ALTER TABLE episodes ADD COLUMN offsets TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE sessions ADD COLUMN family TEXT",
    "ALTER TABLE versions ADD COLUMN format INTEGER NOT NULL DEFAULT 1",
    "ALTER TABLE versions ADD COLUMN merged TEXT",
    "UPDATE versions SET merged = digest",
    "ALTER TABLE decisions ADD COLUMN recipe TEXT",
    "CREATE TABLE store (salt, writes)",
    "CREATE TABLE holdings (number, holder, episode, turn, start, stop)",
    "CREATE TABLE deleted (episode, start, stop, edit)",
    "CREATE TABLE notes (id, episode, turn, start, text, quote)",
    "CREATE TABLE replacements (earlier, later, stated)",
    "CREATE TABLE slots (episode, recipe, note, adapter, slot)",
)
# Format 1 stored its defaults, which would now leave most of a long episode out.
_FORMAT_1_DEFAULTS = {"budget": 32, "document_characters": 1600, "min_surprise": 0.6}
_LIVE_SOURCES = (journal.SOURCE, "server", "remember")


def migrate(db: Database, found: int) -> None:
    """Make the tables of a new memory, whose format is 0, or move an older one's rows into them."""
    if found == 1:
        _from_format_1(db)
    old_tables = _set_aside(db)
    for statement in schema.TABLES:
        db.change(statement)
    if found:
        _Migration(db, found).run()
    else:
        db.change("INSERT INTO store VALUES (?, 0)", secrets.token_bytes(32))
    for table in old_tables:
        db.change(f"DROP TABLE old_{table}")
    db.change(f"PRAGMA user_version = {FORMAT}")


def _from_format_1(db: Database) -> None:
    for statement in _FORMAT_1_TO_2:
        db.change(statement)
    salt = secrets.token_bytes(32)
    db.change("INSERT INTO store VALUES (?, 0)", salt)
    for old in db.column("SELECT mark FROM forgotten"):
        db.change("UPDATE forgotten SET mark = ? WHERE mark = ?", old_marks.salted(salt, "format 1", old), old)
    for text in db.column("SELECT config FROM memory"):
        config = json.loads(text)
        config["sleep"] = {key: value for key, value in config["sleep"].items() if _FORMAT_1_DEFAULTS.get(key) != value}
        if config["model"] == TINY:
            config["notes"] = asdict(from_preset(TINY).notes)
        db.change("UPDATE memory SET config = ?", config)


def _set_aside(db: Database) -> list[str]:
    """Drop the old indexes, put `old_` before the name of each old table, and list those."""
    for table in ("passages", "words"):
        db.change(f"DROP TABLE IF EXISTS {table}")
    for index in db.column("SELECT name FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"):
        db.change(f"DROP INDEX {index}")
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    tables = db.column(query)
    for table in tables:
        db.change(f"ALTER TABLE {table} RENAME TO old_{table}")
    return tables


class _Migration:
    def __init__(self, db: Database, found: int) -> None:
        self.db = db
        self.found = found
        self.notebook = Notebook(db)
        self.salt = db.value("SELECT salt FROM old_store")
        self.notes: dict[str, list[Note]] = defaultdict(list)
        """The new notes, by episode."""
        self.threads: dict[str, str] = {}
        """The holder of each conversation of format 1, by the mark of each of its turns."""

    def run(self) -> None:
        db = self.db
        for table in ("store", "sessions", "session_turns", "memory", "versions"):
            db.change(f"INSERT INTO {table} SELECT * FROM old_{table}")
        # The numbers of erased versions and episodes are never used again.
        for table in ("versions", "episodes"):
            db.change("DELETE FROM sqlite_sequence WHERE name = ?", table)
            db.change("UPDATE sqlite_sequence SET name = ?1 WHERE name = 'old_' || ?1", table)
        self._settings()
        self._episodes()
        self._edits()
        quoted = self._corrections()
        self._history(quoted)
        forgotten = [(*old_marks.PRESENT, old) for old in db.column("SELECT mark FROM old_forgotten")]
        if forgotten:
            Marks(db).keep([old_marks.PRESENT, *forgotten])

    def _settings(self) -> None:
        for table in ("memory", "versions"):
            for row, text in self.db.rows(f"SELECT rowid, config FROM {table}"):
                config = _known(json.loads(text), asdict(Config()))
                if config.get("notes", {}).get("judge") == "scribe":
                    del config["notes"]["judge"]
                self.db.change(f"UPDATE {table} SET config = ? WHERE rowid = ?", config, row)
        for version, text in self.db.rows("SELECT id, audit FROM versions"):
            audit = _known(json.loads(text), dict.fromkeys(entry.name for entry in fields(Audit)))
            self.db.change("UPDATE versions SET audit = ? WHERE id = ?", audit, version)

    def _episodes(self) -> None:
        """Copy each episode, and cut it into notes. A damaged one is copied as it is, for `verify` to name."""
        db = self.db
        db.change("""INSERT INTO episodes SELECT number, id, '', source, NULL, '', tokens, surprise, rolled_back,
            0, 0, said, created, code, speakers, times, offsets, turns FROM old_episodes""")
        archive = Archive(db)
        holders = defaultdict(list)
        query = "SELECT DISTINCT id, source, holder FROM old_holdings JOIN old_episodes ON episode = id"
        for name, source, holder in db.rows(f"{query} ORDER BY old_holdings.number"):
            holders[name].append(holder)
            # For an episode whose every line an edit has deleted.
            holders[source].append(holder)
        for number, name, follows in db.rows("SELECT number, id, follows FROM old_episodes ORDER BY 1"):
            verified = _verified(name, follows, db.value("SELECT turns FROM episodes WHERE number = ?", number))
            if verified is None:
                continue
            db.change("UPDATE episodes SET digest = ? WHERE number = ?", verified.digest, number)
            episode = archive.episode(name)
            assert episode
            numbers = archive.insert_notes(number, episode, timed=episode.source != journal.SOURCE)
            self.notes[name] = self.notebook.of(name)
            place = self._place(episode, holders[name] or holders[episode.source])
            chained = bool(follows) and episode.source != "remember" and not episode.source.startswith("fold ")
            db.change("UPDATE episodes SET place = ?, chained = ? WHERE number = ?", place, chained, number)
            if self.found == 1:
                thread = self.threads.get(follows) or secrets.token_hex(16)
                self.threads[reduce(mark, episode.turns, follows)] = thread
                sources.hold(db, place if place and episode.is_document else thread, numbers)
        self._holdings()

    def _place(self, episode: Episode, holders: Sequence[str]) -> str | None:
        """Format 2 named a file's holder by a hash of its full path, with "seen " before that of a chat."""
        if episode.source.startswith("fold ") and episode.turns[0].role == "assistant":
            return sources.BLOCK + episode.id
        if episode.source in _LIVE_SOURCES and not episode.is_document:
            return None
        if episode.source == "stdin":
            return sources.LABEL + episode.source
        own = [holder for holder in holders if episode.is_document or holder.startswith("seen ")]
        proof = own[0].removeprefix("seen ") if own else ""
        from_format_1 = proof == old_marks.salted(self.salt, "source", episode.source)
        return f"old:{'' if from_format_1 else proof}:{episode.source}"

    def _holdings(self) -> None:
        db = self.db
        held: dict[str, dict[int, None]] = defaultdict(dict)
        query = "SELECT holder, episode, turn, start, stop FROM old_holdings ORDER BY number"
        for holder, episode, *span in db.rows(query):
            held[holder] |= dict.fromkeys(note.number for note in self._within(episode, *span))
        places: dict[str, str] = {}
        for place in db.column("SELECT place FROM episodes WHERE place LIKE 'old:%' ORDER BY number"):
            _, proof, source = place.split(":", 2)
            holder = proof or old_marks.salted(self.salt, "source", source)
            # One file may have been learned under several spellings of its path.
            sources.move(db, place, places.setdefault(holder, place))
        for family in db.column("SELECT family FROM sessions"):
            places[old_marks.salted(self.salt, "place", family)] = family
        for holder, numbers in held.items():
            sources.hold(db, places.get(holder.removeprefix("seen "), holder), list(numbers))

    def _edits(self) -> None:
        for episode, start, stop, edit in self.db.rows("SELECT * FROM old_deleted"):
            sources.retire(self.db, [note.number for note in self._within(episode, 0, start, stop)], edit)

    def _corrections(self) -> dict[str, tuple[str, list[Note]]]:
        """Keep the user's corrections. Give each old note's text and the new notes that it gives way to, by its id."""
        rows = self.db.rows("SELECT id, text, episode, turn, start, start + length(quote) FROM old_notes")
        quoted = {name: (text, self._within(*span)) for name, text, *span in rows}
        alone = {notes[0].id for _, notes in quoted.values() if len(notes) == 1}
        for name, (text, notes) in quoted.items():
            # Of several sentences, a note is about the one that no other note has to itself, or has most of its words.
            candidates = [note for note in notes if note.id not in alone] or notes
            words = set(terms.words(text))
            best = max(reversed(candidates), key=lambda note: len(words & set(terms.words(note.text))), default=None)
            quoted[name] = (text, [best] if best else [])
        query = """SELECT earlier, later FROM old_replacements JOIN old_notes ON later = id
            WHERE stated AND earlier IN (SELECT id FROM old_notes) ORDER BY old_notes.rowid"""
        for earlier, later in self.db.rows(query):
            for corrected, correction in zip(quoted[earlier][1], quoted[later][1], strict=False):
                self.notebook.correct(corrected.number, [note.number for note in self.notes[correction.episode]])
        return quoted

    def _history(self, quoted: dict[str, tuple[str, list[Note]]]) -> None:
        """Copy the decisions and slots, with the words that were said in place of those that a model wrote."""
        db = self.db
        said = {(notes[0].episode, text): notes[0].text for text, notes in quoted.values() if notes}
        for *row, statements, recipe in db.rows("SELECT * FROM old_decisions"):
            names = dict.fromkeys(entry.name for entry in fields(StatementDecision))
            decided = [_known(statement, names) for statement in json.loads(statements)]
            for statement in decided:
                statement["text"] = said.get((row[2], statement["text"]), statement["text"])
            db.change("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row, decided, f"old {recipe or row[1]}")
        slots = []
        for episode, recipe, name, adapter, slot in db.rows("SELECT * FROM old_slots"):
            text, notes = quoted.get(name, ("", []))
            for note in notes:
                slots.append((episode, f"old {recipe}", note.id, adapter if note.text == text else None, slot))
        for episode, version, text in db.rows("SELECT episode, version, text FROM old_facts"):
            for note in self.notes[episode]:
                if note.kind == "fact" and (note.text in text or text in note.text):
                    slots.append((episode, f"old {version}", note.id, None, 0))
        query = """INSERT OR IGNORE INTO slots SELECT ?1, ?2, ?3, ?4, ?5
            WHERE EXISTS (SELECT 1 FROM decisions WHERE episode = ?1 AND recipe = ?2)"""
        db.change_each(query, slots)

    def _within(self, episode: str, turn: int, start: int, stop: int) -> list[Note]:
        """List the new notes that overlap a span of a turn."""
        notes = self.notes[episode]
        first = bisect_right(notes, (turn, start), key=lambda note: (note.turn, note.end))
        return notes[first : bisect_left(notes, (turn, stop), key=lambda note: (note.turn, note.start))]


def _verified(name: str, follows: str, turns: str) -> Episode | None:
    """Check an episode's turns against its old id, which was a hash of them."""
    try:
        episode = Episode("", tuple(Turn(**turn) for turn in json.loads(turns)))
    except (ValueError, TypeError):
        return None
    digest = hashlib.sha256(reduce(mark, episode.turns, follows).encode()).hexdigest()
    return episode if digest[:10] == name[:10] else None


def _known(stored: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    """Keep the keys that are still known, at every depth."""
    kept = {key: value for key, value in stored.items() if key in known}
    return {key: _known(value, known[key]) if isinstance(known[key], dict) else value for key, value in kept.items()}
