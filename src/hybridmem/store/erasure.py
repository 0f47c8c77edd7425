"""Works out all that a forget takes, and erases that with every row that was derived from it."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter

from hybridmem.errors import InputError, StaleError
from hybridmem.records import DOCUMENT, TELLERS, Episode, ForgetPlan, Loss, Note, Turn, clean_text
from hybridmem.store import cutting, marks, notebook, sources, terms
from hybridmem.store.database import AMONG, to_json
from hybridmem.store.echoes import Echoes, IsRare
from hybridmem.store.memory import Memory

_AROUND = 60


@dataclass(frozen=True)
class Request:
    """What the user asks to forget: notes, episodes or sessions by id, a file or folder, or all that has some text."""

    ids: Sequence[str] = ()
    source: str | os.PathLike[str] | None = None
    matching: str | None = None
    is_rare: IsRare = lambda word: False

    def __post_init__(self) -> None:
        blank = any(text is not None and not os.fspath(text).strip() for text in (self.source, self.matching))
        if blank or not (self.ids or self.source or self.matching):
            raise InputError("Say what to forget: ids, a source, or some text to match. None may be blank.")


def plan(memory: Memory, request: Request) -> ForgetPlan:
    """List what `erase` would take."""
    db = memory.database
    with db.read():
        erasure = Erasure(memory, request)
        losses = []
        for name in erasure.lost | erasure.titles:
            notes = erasure.lost.get(name, [])
            words = [note.labelled for note in notes]
            if name in erasure.whole:
                words = _excerpts(words, request.matching)
            elif name in erasure.titles:
                words.append(erasure.titles[name])
            source = db.value("SELECT source FROM episodes WHERE id = ?", name)
            losses.append(Loss(name, source, name in erasure.whole, words, [note for note in notes if note.id]))
        query = f"SELECT earlier FROM corrections WHERE earlier NOT {AMONG} GROUP BY earlier HAVING min(later {AMONG})"
        uncorrected = memory.notebook.numbered(db.column(query, erasure.numbers, erasure.numbers))
        returning = [note for note in uncorrected if not note.current]
        versions = memory.versions.holding(list(erasure.lost))
        return ForgetPlan(losses, versions, db.moment().version, returning, erasure.token)


def erase(memory: Memory, request: Request, token: str | None = None) -> "Erasure":
    """Erase what the plan lists, in one transaction. The caller sweeps up the files.

    If the head held any of it, the memory is left with none.
    """
    db = memory.database
    with db.write() if db.path.exists() else db.read():
        erasure = Erasure(memory, request)
        if token not in (None, erasure.token):
            raise StaleError("The memory has changed since that plan, so nothing was forgotten. Look at it again.")
        if erasure.lost:
            erasure.carry_out()
    return erasure


class Erasure:
    """What was asked for, its echoes and the replies that go with it, and how all that will be known again."""

    def __init__(self, memory: Memory, request: Request) -> None:
        self._memory = memory
        self._sessions = memory.journal.episodes()
        self._notes: dict[str, list[Note]] = defaultdict(list)
        """All that each episode and open session has before the erasure. A session's notes have no ids."""
        self._forms: set[marks.Form] = set()
        self.lost: dict[str, list[Note]] = {}
        self.titles: dict[str, str] = {}
        self.versions: list[int] = []
        self.shortened: dict[str, Episode] = {}
        """Once it is carried out, what is left of each episode that lost only some notes, by its former id."""
        self.slots: list[tuple] = []
        """The rows of `slots` that went with them. Some of their adapters may hold nothing of what was erased."""

        everything = memory.notebook.everything()
        for session in self._sessions.values():
            everything += cutting.cut(session)
        for note in everything:
            self._notes[note.episode].append(note)
        picked, in_bulk = self._select(request, everything)
        self._gone = {*picked, *in_bulk}
        others = [note for note in everything if note not in self._gone]

        # A chat's title counts as a reply that follows all its turns.
        chats = [notes[0] for notes in self._notes.values() if notes and notes[0].title and notes[0].role != DOCUMENT]
        titles = [replace(first, text=first.title, name="", role="assistant", turn=1 << 31) for first in chats]
        for targets, whole in ((picked, False), ([note for note in in_bulk if note.role in TELLERS], True)):
            if targets:
                echoes = Echoes(targets, others, whole, request.is_rare)
                self._gone.update(echoes.among(others))
                self.titles |= {title.episode: title.text for title in echoes.among(titles)}
                # A client that still sends the forgotten message gets replies that repeat its value.
                self._forms |= {("value", value) for value, note in echoes.values.items() if note.role == "user"}

        touched = [*self.whole, *(note.episode for note in picked), *sorted({note.episode for note in self._gone})]
        for name in dict.fromkeys(touched):
            self._take(name)
        still_said = {note.text for note in others if note.id and note not in self._gone}
        for name in self.lost:
            self._add_forms(name, still_said)
        # A fork of a closed session has the same words, and would store them again.
        for name in self._sessions:
            repeats = marks.find(self._notes[name], self._forms.__contains__)
            if repeats:
                self._gone.update(note for note, _ in repeats)
                self._take(name)
        # A title is written from its chat's messages.
        self.titles |= {title.episode: title.text for title in titles if title.episode in self.lost}
        self.numbers = [note.number for notes in self.lost.values() for note in notes if note.id]

    @property
    def token(self) -> str:
        """Stand for what goes by its ids and positions, which tell nothing of its words."""
        places = [[name, [note.id or (note.turn, note.start) for note in notes]] for name, notes in self.lost.items()]
        return hashlib.sha256(to_json([sorted(places), sorted(self.titles)]).encode()).hexdigest()

    def _select(self, request: Request, everything: Sequence[Note]) -> tuple[list[Note], list[Note]]:
        """Resolve a request. Give the notes that it picks one by one, and those that it takes in bulk."""
        memory = self._memory
        db = memory.database
        picked = [memory.notebook.resolve(name).id for name in request.ids if notebook.is_note(name)]
        named = [memory.archive.resolve(name) for name in request.ids if not notebook.is_note(name)]
        places = set(sources.resolve(db, os.fspath(request.source)) if request.source else [])
        matched = [name for name, place in db.rows("SELECT id, place FROM episodes ORDER BY number") if place in places]
        # A file that was a mere copy has no episode. Within a folder that brought anything, it is left alone.
        held = set() if matched else {held.note for place in places for held in sources.held(db, place)}
        copied = [note for note in everything if note.number in held]
        if request.matching:
            matched += self._matching(_fold(request.matching))
        self.whole = dict.fromkeys([*named, *matched])
        """The episodes and open sessions that go whole, in order."""

        record = [*picked, *named, *(note.id for note in copied)]
        # An id of format 1 or 2 is a hash of the episode's words, so the ids of its notes stand in for it.
        query = "SELECT id FROM episodes WHERE chained OR substr(id, 1, 10) = substr(digest, 1, 10)"
        hashed = set(db.column(query)) - set(named)
        for name in matched:
            record += [note.id for note in self._notes[name]] if name in hashed else [name]
        self.named = list(dict.fromkeys(record))
        """The ids of what was asked for."""
        by_id = {note.id: note for note in everything}
        return [by_id[name] for name in picked], [*copied, *(note for name in self.whole for note in self._notes[name])]

    def _matching(self, text: str) -> list[str]:
        """List the episodes and open sessions that say this text. Their sources are labels, and say nothing."""
        names = []
        for name, episode in [*self._memory.archive.contents(), *self._sessions.items()]:
            if isinstance(episode, str):
                # A damaged episode is matched as it is stored, so that it cannot hide anything.
                said = [episode]
            else:
                title = "" if episode.is_document else episode.title
                said = [title, *episode.speakers, *(turn.content for turn in episode.turns)]
            if any(text in _fold(part) for part in said):
                names.append(name)
        return names

    def _take(self, name: str) -> None:
        """List the notes of an episode that go, with the reply to each message that goes whole."""
        lost = self.lost[name] = []
        orphaned = False
        for _, group in groupby(self._notes[name], attrgetter("turn")):
            message = list(group)
            taken = [note for note in message if note in self._gone]
            if message[0].role in TELLERS:
                orphaned = len(taken) == len(message)
            lost += message if orphaned else taken
        self._gone.update(lost)

    def _add_forms(self, name: str, still_said: Collection[str]) -> None:
        """Add the forms of an episode's notes that go. A line that stays in another episode is forgotten only here."""
        stored = self._memory.notebook
        self._forms.update(marks.wrapped_forms([note for note in self.lost[name] if note.text not in still_said]))
        previous = None
        for note in self._notes[name]:
            if note in self._gone:
                # What came before it may have been stored with an earlier exchange, or an earlier state of its file.
                linked = stored.told_before(note.number) if previous is None or note.role == "user" else None
                before = stored.numbered([linked])[0] if linked else previous
                self._forms.update(marks.forms_of(note, before, note.text in still_said))
            if note.role in TELLERS:
                previous = note

    def carry_out(self) -> None:
        memory = self._memory
        db = memory.database
        names = list(self.lost)
        marks.Marks(db).keep(self._forms)
        query = f"SELECT * FROM slots WHERE episode {AMONG} AND recipe NOT LIKE 'old %' ORDER BY rowid"
        self.slots = db.rows(query, names)
        self.versions = memory.versions.erase(names)
        memory.notebook.erase(self.numbers)
        for name in self.titles:
            db.change("UPDATE episodes SET title = '' WHERE id = ?", name)
            memory.notebook.index_again([note.number for note in self._notes[name]])
        first = db.value(f"SELECT min(number) FROM episodes WHERE id {AMONG}", names)

        for name in names:
            if name in self._sessions and name not in self.whole:
                self._shorten_session(name)
            elif len(self.lost[name]) < len(self._notes[name]):
                self._shorten_episode(name)
        # The shortened episodes have new ids. An edit that came with one of the others, and was undone, must stay so.
        undone = f"SELECT number FROM episodes WHERE rolled_back AND id {AMONG}"
        db.change(f"UPDATE notes SET deleted = NULL WHERE deleted IN ({undone})", names)
        db.change(f"DELETE FROM episodes WHERE id {AMONG}", names)
        db.change(f"DELETE FROM sessions WHERE id {AMONG}", list(self.whole))
        # In format 1, the id of a conversation's later part was a hash of the earlier parts too.
        db.change("UPDATE episodes SET id = lower(hex(randomblob(8))), chained = 0 WHERE chained AND number > ?", first)
        # The index keeps deleted words until its segments are merged.
        db.change("INSERT INTO words (words) VALUES ('rebuild')")
        db.change("UPDATE memory SET erasures = erasures + 1")

    def _shorten_session(self, name: str) -> None:
        """Cut notes out of an open session. A turn keeps its place though all its words are forgotten."""
        session = self._sessions[name]
        rest = cutting.without(session, self._notes[name], self._gone).episode
        left = dict(zip(dict.fromkeys(note.turn for note in self._kept(name)), rest.turns, strict=True))
        turns = [left.get(number, Turn(turn.role, "")) for number, turn in enumerate(session.turns)]
        self._memory.journal.write_turns(name, 0, turns)

    def _shorten_episode(self, name: str) -> None:
        """Put what is left of an episode in its place, with the notes that it would have had by itself."""
        memory = self._memory
        episode = memory.archive.episode(name)
        assert episode
        rest, places, seams = cutting.without(episode, self._notes[name], self._gone)
        if rest.is_document:
            rest = replace(rest, speakers=tuple(name for name in rest.speakers if name in rest.turns[0].content))
        self.shortened[name] = rest
        number = memory.archive.shorten(name, rest)
        placed = list(zip(self._kept(name), places, strict=True))
        starts = [(start, note.number) for note, (_, start) in placed if start != note.start]
        turns = [(turn, note.number) for note, (turn, _) in placed if turn != note.turn]
        memory.database.change_each("UPDATE notes SET start = ? WHERE number = ?", starts)
        memory.database.change_each("UPDATE notes SET turn = ? WHERE number = ?", turns)
        all_disturbed = episode.code or cutting.speakers_of(episode) != cutting.speakers_of(rest)
        for turn, cuts in seams.items():
            text = rest.turns[turn].content
            span = (0, len(text)) if all_disturbed else cutting.disturbed(text, cuts)
            memory.notebook.cut_again(number, rest, turn, *span)

    def _kept(self, name: str) -> list[Note]:
        return [note for note in self._notes[name] if note not in self._gone]


def _fold(text: str) -> str:
    return " ".join(terms.fold(clean_text(text)).split())


def _excerpts(lines: Sequence[str], matching: str | None) -> list[str]:
    """Give each match with the words around it, or else the opening."""
    text = " ".join(" ".join(lines).split())
    folded = _fold(text)
    # Where folding changes a text's length, its positions hold only for the folded text.
    shown = text if len(folded) == len(text) else folded
    matches = re.finditer(re.escape(_fold(matching)), folded) if matching else ()
    spans = [(match.start() - _AROUND, match.end() + _AROUND) for match in matches] or [(0, 2 * _AROUND)]
    excerpts = ["..." * (start > 0) + shown[max(start, 0) : end] + "..." * (end < len(shown)) for start, end in spans]
    return list(dict.fromkeys(excerpts))
