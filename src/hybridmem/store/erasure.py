"""Removes episodes or notes, and everything that was derived from them, from a memory's files."""

import re
import sqlite3
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from hybridmem.errors import InputError
from hybridmem.records import Episode, Note, Turn, clean_text
from hybridmem.store import archive, holdings, jobs, journal, marks, notebook, pieces, redaction, search
from hybridmem.store.database import own_files
from hybridmem.store.memory import READ_ALONE, Memory
from hybridmem.store.pieces import Cuts

_HELD = """WITH RECURSIVE held(id) AS (
        SELECT version FROM decisions WHERE episode IN doomed
        UNION SELECT versions.id FROM versions JOIN held ON parent = held.id)
    SELECT id FROM held ORDER BY id"""
_AROUND = 60


@dataclass(frozen=True)
class Loss:
    """What a forget takes from one episode or open session."""

    id: str
    source: str | None
    """None for an open session."""
    whole: bool
    words: list[str]
    """Exactly what goes. Of one that goes whole, each match with the words around it, or else its opening."""
    notes: list[Note]
    """All that rest on what goes, unless it goes whole."""


def select(memory: Memory, ids: Sequence[str], source: str | None, matching: str | None) -> list[str]:
    """The notes, episodes and open sessions that have one of these ids, come from `source`, or hold `matching`."""
    if not (ids or source or matching) or any(text is not None and not text.strip() for text in (source, matching)):
        raise InputError("Say what to forget: ids, a source, or some text to match. None may be blank.")
    with memory.database.read() as db:
        found = [notebook.resolve(db, name).id if notebook.is_note(name) else archive.resolve(db, name) for name in ids]
        if source:
            names = {str(PurePath(clean_text(source)))}
            # Not every name is a path that this system could have.
            with suppress(RuntimeError, ValueError, OSError):
                names.add(clean_text(str(Path(source).resolve())))
                names.add(clean_text(str(Path(source).expanduser().resolve())))
            rows = db.execute("SELECT id, source FROM episodes ORDER BY number")
            found += [name for name, origin in rows if any(_comes_from(origin, name) for name in names)]
        if matching:
            found += [name for name, texts in _texts(db).items() if any(_fold(matching) in _fold(one) for one in texts)]
    return list(dict.fromkeys(found))


def _comes_from(origin: str, source: str) -> bool:
    """A folder or an archive takes in its files, and a file its conversations."""
    return origin == source or (origin.startswith(source) and origin[len(source)] in "/\\#")


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", clean_text(text)).casefold().split())


def _texts(db: sqlite3.Connection) -> dict[str, list[str]]:
    """All that each episode and open session holds."""
    texts = {}
    for row in archive.contents(db):
        # A damaged episode is matched as it is stored, so that it cannot hide anything.
        episode = archive.decode(row)
        parts = [*(turn.content for turn in episode.turns), episode.source, *episode.speakers] if episode else row
        texts[row[0]] = list(map(str, parts))
    # A note may spell a word as its source did not.
    for name, text in db.execute("SELECT episode, text FROM notes WHERE text != quote"):
        texts[name].append(text)
    return texts | {one.id: [turn.content for turn in journal.turns(db, one.id)] for one in journal.listed(db)}


def preview(memory: Memory, names: Sequence[str], matching: str | None = None) -> list[Loss]:
    """What `erase` would take."""
    with memory.database.read() as db:
        plan, texts = _Plan(db, names), _texts(db)
        sources = dict(db.execute("SELECT id, source FROM episodes"))
        found = [Loss(name, sources.get(name), True, _matches(texts[name], matching), []) for name in plan.whole]
        partial = [(episode.id, episode, cuts) for episode, cuts in plan.redacted if cuts]
        for name, episode, cuts in [*partial, *((name, *cut) for name, cut in plan.sessions.items())]:
            words = [episode.turns[at].content[a:b].strip() for at in sorted(cuts) for a, b in cuts[at]]
            notes = [note for note in notebook.of(db, name) if redaction.rests_on(note, cuts)]
            found.append(Loss(name, sources.get(name), False, words, notes))
    return found


def _matches(texts: Sequence[str], matching: str | None) -> list[str]:
    found, wanted = [], _fold(matching or "")
    for text in (" ".join(text.split()) for text in texts):
        # Where folding changes a text's length, its places hold only for the folded text.
        shown = text if len(folded := _fold(text)) == len(text) else folded
        for match in re.finditer(re.escape(wanted), folded) if wanted else ():
            found.append(_excerpt(shown, match.start() - _AROUND, match.end() + _AROUND))
    return list(dict.fromkeys(found)) or [_excerpt(" ".join(text.split()), 0, 2 * _AROUND) for text in texts[:1]]


def _excerpt(text: str, start: int, end: int) -> str:
    return "..." * (start > 0) + text[max(start, 0) : end] + "..." * (end < len(text))


class _Plan:
    """What goes, worked out before anything is changed."""

    def __init__(self, db: sqlite3.Connection, names: Sequence[str]) -> None:
        self.whole = [name for name in names if not notebook.is_note(name)]
        notes = [notebook.resolve(db, name) for name in names if notebook.is_note(name)]
        # A reply may have quoted a step, which can be less than its note. With no episode, these cut only replies.
        notes += [replace(one, episode="", text=said, quote=said) for one in notes for said in jobs.within(db, one)]
        self.redacted = [one for one in redaction.plan(db, notes) if one[0].id not in self.whole]
        self.redacted += [(episode, {}) for episode in self._chained(db)]
        self.notes = [note for name in self.whole for note in notebook.of(db, name)]
        mark, self.marks = marks.marker(db), set[str]()
        sessions = {one.id: Episode(journal.SOURCE, tuple(journal.turns(db, one.id))) for one in journal.listed(db)}
        for name in self.whole:
            if episode := sessions.pop(name, None) or archive.intact(db, name):
                noted = db.execute("SELECT 1 FROM episodes WHERE id = ? AND scribe IS NOT NULL", (name,)).fetchone()
                self.marks |= marks.of(mark, episode, None, notebook.of(db, name) if noted else None)
        for episode, cuts in self.redacted:
            self.notes += (own := [note for note in notebook.of(db, episode.id) if redaction.rests_on(note, cuts)])
            self.marks |= marks.of(mark, episode, cuts, own)
        # A fork of a closed session has the same words, and would store them again.
        self.sessions: dict[str, tuple[Episode, Cuts]] = {}
        for name, said in sessions.items():
            split = pieces.split(said)
            found = pieces.spans_of(split[at] for at in marks.find(mark, said, split, self.marks.__contains__))
            if cuts := redaction.with_replies(said, found, notes):
                self.sessions[name] = said, cuts

    def _chained(self, db: sqlite3.Connection) -> list[Episode]:
        """In format 1, the id of a conversation's later part is a hash of the earlier parts too."""
        chain, found = {one for episode, _ in self.redacted for one in episode.marks}, []
        taken = {*self.whole, *(episode.id for episode, _ in self.redacted)}
        for name, follows in db.execute("SELECT id, follows FROM episodes WHERE follows != '' ORDER BY number"):
            if follows in chain and (episode := archive.intact(db, name)):
                chain.update(episode.marks)
                found += [] if name in taken else [episode]
        return found


def erase(memory: Memory, names: Sequence[str]) -> list[int]:
    """Gives the versions that went too. If the head was one, the memory is left with none.

    A note's episode is erased like any other, and what is left of its words takes its place, as yet without notes.
    """
    with memory.database.write() as db:
        plan = _Plan(db, names)
        doomed = [*plan.whole, *(episode.id for episode, _ in plan.redacted)]
        db.execute("CREATE TEMP TABLE doomed (id TEXT PRIMARY KEY)")
        db.executemany("INSERT OR IGNORE INTO doomed VALUES (?)", zip(doomed))
        versions = db.execute(_HELD).fetchall()
        marks.keep(db, plan.marks)
        _unlink(db, plan.notes)
        for table in ("facts", "notes", "studies", "slots"):
            db.execute(f"DELETE FROM {table} WHERE episode IN doomed")
        search.remove(db, doomed)
        jobs.remove(db, doomed)
        for episode, cuts in plan.redacted:
            _replace(db, episode, cuts)
        for table, column in (("episodes", "id"), ("holdings", "episode"), ("deleted", "episode")):
            db.execute(f"DELETE FROM {table} WHERE {column} IN doomed")
        for name in plan.whole:
            journal.remove(db, name)
        for name, (said, cuts) in plan.sessions.items():
            left = (pieces.without(turn.content, cuts.get(at, ()))[0] for at, turn in enumerate(said.turns))
            journal.rewrite(db, name, list(map(Turn, (turn.role for turn in said.turns), left)))
        for table, column in (("versions", "id"), ("decisions", "version"), ("facts", "version")):
            db.executemany(f"DELETE FROM {table} WHERE {column} = ?", versions)
        db.executemany("UPDATE memory SET head = NULL WHERE head = ?", versions)
        if versions:
            # Format 1 read an episode with the adapter of the time.
            db.execute("UPDATE episodes SET surprise = NULL WHERE id NOT IN (SELECT episode FROM studies)")
        db.execute("UPDATE memory SET erasures = erasures + 1")
    sweep(memory)
    return [version for (version,) in versions]


def _replace(db: sqlite3.Connection, episode: Episode, cuts: Cuts) -> None:
    """What is left keeps the episode's number, and so its place in time."""
    if (rest := pieces.shorten(episode, cuts)) is None:
        return
    new = archive.told_again(db, rest.episode)
    while db.execute("SELECT 1 FROM doomed WHERE id = ?", (new.id,)).fetchone():
        new = archive.told_again(db, replace(new, telling=new.telling + 1))
    query = "DELETE FROM episodes WHERE id = ? RETURNING number, rolled_back"
    ((number, rolled_back),) = db.execute(query, (episode.id,)).fetchall()
    archive.insert(db, new, number)
    db.execute("UPDATE episodes SET rolled_back = ? WHERE number = ?", (rolled_back, number))
    holdings.move(db, episode.id, new.id, cuts, rest)
    search.index(db, new)


def _unlink(db: sqlite3.Connection, gone: Sequence[Note]) -> None:
    """A neighbour of a forgotten note is written again under the same id, so the user's corrections of it stay."""
    theirs = "(SELECT id FROM notes WHERE episode IN doomed)"
    db.execute(f"DELETE FROM compared WHERE note IN {theirs}")
    db.execute(f"DELETE FROM replacements WHERE NOT stated AND (earlier IN {theirs} OR later IN {theirs})")
    db.executemany("DELETE FROM replacements WHERE ?1 IN (earlier, later)", [(note.id,) for note in gone])


def sweep(memory: Memory) -> None:
    """Remove the files that nothing needs, and finish an erasure that a crash cut short."""
    if not memory.database.path.exists():
        return
    with memory.database.write() as db:
        erasures, scrubbed = db.execute("SELECT erasures, scrubbed FROM memory").fetchone() or (0, 0)
        for path in _unused(memory, db, erasures > scrubbed):
            path.unlink(missing_ok=True)
    if erasures > scrubbed:
        memory.database.compact()
        with memory.database.write() as db:
            db.execute("UPDATE memory SET scrubbed = max(scrubbed, ?)", (erasures,))


def adapters_in_use(db: sqlite3.Connection) -> set[str]:
    query = "SELECT digest FROM versions UNION SELECT merged FROM versions UNION SELECT adapter FROM slots"
    return {digest for (digest,) in db.execute(query) if digest}


def _unused(memory: Memory, db: sqlite3.Connection, erased: bool) -> list[Path]:
    adapters, episodes = adapters_in_use(db), {name for (name,) in db.execute("SELECT id FROM episodes")}
    sessions = {session.id for session in journal.listed(db)}

    def needed(trace: Path) -> bool:
        episode, _, reading = trace.stem.partition("-")
        return episode in episodes and reading.startswith(READ_ALONE)

    parts = memory.folder, memory.adapters, memory.traces, memory.journal.folder
    return [
        *(path for part in parts for path in part.glob(".partial-*")),
        *(path for path in own_files(memory.adapters) if path.stem not in adapters),
        *(path for path in own_files(memory.traces) if not needed(path)),
        *(
            path
            for path in own_files(memory.journal.folder)
            if path.stem not in sessions or (erased and path.suffix != ".lock")
        ),
    ]
