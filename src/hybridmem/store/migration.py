"""Brings a database of format 1 or 2 to format 3, inside the caller's transaction and with no model."""

import hashlib
import json
import secrets
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import asdict, fields
from functools import cached_property, reduce
from typing import Any

from hybridmem.config import TINY, Config, from_preset
from hybridmem.records import Audit, Episode, Note, StatementDecision, mark
from hybridmem.store import archive, journal, old_marks, schema, sources, terms
from hybridmem.store.database import FORMAT, Database
from hybridmem.store.marks import Marks
from hybridmem.store.notebook import Notebook

_COPIED = ("versions", "memory", "episodes", "decisions", "sessions", "session_turns")
# Format 1 stored its defaults, which would now leave most of a long episode out.
_FORMAT_1_DEFAULTS = {"budget": 32, "document_characters": 1600, "min_surprise": 0.6}


def migrate(db: Database, found: int) -> None:
    """Make the tables of a new memory, whose format is 0, or move an older one's rows into them."""
    db.change("DROP TABLE IF EXISTS passages")
    db.change("DROP TABLE IF EXISTS words")
    for index in db.column("SELECT name FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"):
        db.change(f"DROP INDEX {index}")
    old_tables = db.column("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
    for table in old_tables:
        db.change(f"ALTER TABLE {table} RENAME TO old_{table}")
    for statement in schema.TABLES:
        db.change(statement)
    salt, writes = db.row("SELECT salt, writes FROM old_store") if found == 2 else (secrets.token_bytes(32), 0)
    db.insert("store", salt=salt, writes=writes)
    if found:
        _Migration(db, found, salt).run()
    for table in old_tables:
        db.change(f"DROP TABLE old_{table}")
    db.change(f"PRAGMA user_version = {FORMAT}")


class _Migration:
    def __init__(self, db: Database, found: int, salt: bytes) -> None:
        self.db = db
        self.found = found
        self.salt = salt
        self.notes: dict[str, list[Note]] = defaultdict(list)
        """The new notes, by episode."""

    def run(self) -> None:
        db = self.db
        for table in _COPIED:
            query = "SELECT name FROM pragma_table_info(?) INTERSECT SELECT name FROM pragma_table_info(?)"
            columns = ", ".join(db.column(query, table, f"old_{table}"))
            db.change(f"INSERT INTO {table} ({columns}) SELECT {columns} FROM old_{table}")
            # The numbers of erased versions and episodes are never used again.
            db.change("DELETE FROM sqlite_sequence WHERE name = ?", table)
            db.change("UPDATE sqlite_sequence SET name = ?1 WHERE name = 'old_' || ?1", table)
        # What format 1 made of a sleep is now called a merged adapter.
        db.change("UPDATE versions SET merged = digest WHERE format = 1")
        db.change("UPDATE decisions SET recipe = 'old ' || coalesce(recipe, version)")
        self._settings()
        self._episodes()
        if self.found == 2:
            self._holdings()
        self._history(self._corrections() if self.found == 2 else {})

        forgotten = db.column("SELECT mark FROM old_forgotten")
        if self.found == 1:
            forgotten = [old_marks.salted(self.salt, "format 1", old) for old in forgotten]
        if forgotten:
            Marks(db).keep([old_marks.PRESENT, *((*old_marks.PRESENT, old) for old in forgotten)])

    def _settings(self) -> None:
        for table in ("memory", "versions"):
            for number, text in self.db.rows(f"SELECT rowid, config FROM {table}"):
                config = _known(json.loads(text), asdict(Config()))
                if config.get("notes", {}).get("judge") == "scribe":
                    del config["notes"]["judge"]
                if self.found == 1 and table == "memory":
                    config["sleep"] = dict(config["sleep"].items() - _FORMAT_1_DEFAULTS.items())
                    config |= {"notes": asdict(from_preset(TINY).notes)} if config["model"] == TINY else {}
                self.db.update(table, number, config=config)
        for version, text in self.db.rows("SELECT id, audit FROM versions"):
            self.db.update("versions", version, audit=_fields_of(Audit, json.loads(text)))

    def _episodes(self) -> None:
        """Cut each episode into notes. One that does not match its id, which was a hash, is left for `verify`."""
        db = self.db
        threads: dict[str, str] = {}
        for number, follows in db.rows("SELECT number, follows FROM old_episodes ORDER BY 1"):
            episode = archive.decode(db.row(f"{archive.CONTENT} WHERE number = ?", number))
            last_mark = reduce(mark, episode.turns, follows) if episode else ""
            if not episode or not hashlib.sha256(last_mark.encode()).hexdigest().startswith(episode.id[:10]):
                db.update("episodes", number, digest="")
                continue
            place = self._place(episode)
            chained = bool(follows) and episode.source != "remember" and not episode.source.startswith("fold ")
            db.update("episodes", number, digest=episode.digest, place=place, chained=chained)
            numbers = archive.Archive(db).insert_notes(number, episode, timed=episode.source != journal.SOURCE)
            self.notes[episode.id] = Notebook(db).of(episode.id)
            if self.found == 1:
                # A conversation's later parts follow the mark of its earlier ones.
                threads[last_mark] = threads.get(follows) or secrets.token_hex(16)
                sources.hold(db, place if place and episode.is_document else threads[last_mark], numbers)

    def _place(self, episode: Episode) -> str | None:
        """Format 2 named a file's holder by a hash of its full path, with "seen " before that of a chat."""
        source = episode.source
        if source.startswith("fold ") and episode.turns[0].role == "assistant":
            return sources.BLOCK + episode.id
        if source in (journal.SOURCE, "server", "remember") and not episode.is_document:
            return None
        if source == "stdin":
            return sources.LABEL + source
        holders = self._holders[episode.id] or self._holders[source]
        proofs = [name.removeprefix("seen ") for name in holders if episode.is_document or name.startswith("seen ")]
        has_proof = proofs and proofs[0] != old_marks.salted(self.salt, "source", source)
        return f"old:{proofs[0] if has_proof else ''}:{source}"

    @cached_property
    def _holders(self) -> dict[str, list[str]]:
        """List the old holders by episode, and by source for an episode whose every line an edit has deleted."""
        holders = defaultdict(list)
        query = "SELECT DISTINCT id, source, holder FROM old_holdings JOIN old_episodes ON episode = id"
        for name, source, holder in self.db.rows(f"{query} ORDER BY old_holdings.number") if self.found == 2 else ():
            holders[name].append(holder)
            holders[source].append(holder)
        return holders

    def _holdings(self) -> None:
        db = self.db
        places: dict[str, str] = {}
        for place in db.column("SELECT place FROM episodes WHERE place LIKE 'old:%' ORDER BY number"):
            _, proof, source = place.split(":", 2)
            # One file may have been learned under several spellings of its path.
            sources.move(db, place, places.setdefault(proof or old_marks.salted(self.salt, "source", source), place))
        for family in db.column("SELECT family FROM sessions"):
            places[old_marks.salted(self.salt, "place", family)] = family
        held: dict[str, dict[int, None]] = defaultdict(dict)
        for holder, *span in db.rows("SELECT holder, episode, turn, start, stop FROM old_holdings ORDER BY number"):
            held[holder] |= dict.fromkeys(note.number for note in self._within(*span))
        for holder, numbers in held.items():
            sources.hold(db, places.get(holder.removeprefix("seen "), holder), list(numbers))
        for *span, edit in db.rows("SELECT episode, 0, start, stop, edit FROM old_deleted"):
            sources.retire(db, [note.number for note in self._within(*span)], edit)

    def _corrections(self) -> dict[str, tuple[str, Note]]:
        """Keep the user's corrections. Give each old note's text and the new note that it gives way to, by its id."""
        rows = self.db.rows("SELECT id, text, episode, turn, start, start + length(quote) FROM old_notes")
        quoted = [(name, text, self._within(*span)) for name, text, *span in rows]
        alone = {notes[0] for _, _, notes in quoted if len(notes) == 1}
        successors = {}
        for name, text, notes in quoted:
            # Of several sentences, a note is about the one that no other note has to itself, or has most of its words.
            candidates = [note for note in reversed(notes) if note not in alone] or notes[::-1]
            words = set(terms.words(text))
            if candidates:
                successors[name] = text, max(candidates, key=lambda note: len(words & set(terms.words(note.text))))
        query = "SELECT earlier, later FROM old_replacements JOIN old_notes ON later = id WHERE stated"
        for earlier, later in self.db.rows(f"{query} ORDER BY old_notes.rowid"):
            if earlier in successors and later in successors:
                corrections = [note.number for note in self.notes[successors[later][1].episode]]
                Notebook(self.db).correct(successors[earlier][1].number, corrections)
        return successors

    def _history(self, successors: dict[str, tuple[str, Note]]) -> None:
        """Put the words that were said in the decisions and slots, in place of those that a model wrote."""
        db = self.db
        said = {(note.episode, text): note.text for text, note in successors.values()}
        for number, episode, stored in db.rows("SELECT number, episode, statements FROM decisions"):
            statements = [_fields_of(StatementDecision, statement) for statement in json.loads(stored)]
            for statement in statements:
                statement["text"] = said.get((episode, statement["text"]), statement["text"])
            db.update("decisions", number, statements=statements)
        slots = []
        for episode, recipe, name, adapter, slot in db.rows("SELECT * FROM old_slots") if successors else ():
            if name in successors:
                text, note = successors[name]
                slots.append((episode, f"old {recipe}", note.id, adapter if note.text == text else None, slot))
        for episode, version, text in db.rows("SELECT episode, version, text FROM old_facts"):
            for note in self.notes[episode]:
                if note.kind == "fact" and (note.text in text or text in note.text):
                    slots.append((episode, f"old {version}", note.id, None, 0))
        query = "INSERT OR IGNORE INTO slots SELECT ?, ?, ?, ?, ? FROM decisions WHERE episode = ?1 AND recipe = ?2"
        db.change_each(query, slots)

    def _within(self, episode: str, turn: int, start: int, stop: int) -> list[Note]:
        """List the new notes that overlap a span of a turn."""
        notes = self.notes[episode]
        first = bisect_right(notes, (turn, start), key=lambda note: (note.turn, note.end))
        return notes[first : bisect_left(notes, (turn, stop), key=lambda note: (note.turn, note.start))]


def _fields_of(record: type, stored: dict[str, Any]) -> dict[str, Any]:
    return {field.name: stored[field.name] for field in fields(record) if field.name in stored}


def _known(stored: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    """Keep the keys that are still known, at every depth."""
    kept = {key: value for key, value in stored.items() if key in known}
    return {key: _known(value, known[key]) if isinstance(known[key], dict) else value for key, value in kept.items()}
