"""Works out all that a forget takes, before anything is changed."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from hybridmem.errors import InputError
from hybridmem.records import TELLERS, Episode, ForgetPlan, Loss, Note, clean_text
from hybridmem.store import cutting, journal, marks, notebook, sources, terms
from hybridmem.store.database import AMONG, to_json
from hybridmem.store.echoes import Echoes, IsRare
from hybridmem.store.marks import Form
from hybridmem.store.memory import Memory

_AROUND = 60
_CHAINED = f"SELECT id FROM episodes WHERE chained AND number > (SELECT min(number) FROM episodes WHERE id {AMONG})"
_position = attrgetter("episode", "turn", "start")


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
    with memory.database.read():
        erasure = Erasure(memory, request)
        source_of = dict(memory.database.rows("SELECT id, source FROM episodes"))
        losses = []
        for name in dict.fromkeys([*erasure.lost, *erasure.titles]):
            notes = erasure.lost.get(name, [])
            words = [note.labelled for note in notes]
            if name in erasure.whole:
                words = _excerpts(words, request.matching)
            elif name in erasure.titles:
                words.append(erasure.titles[name])
            stored = [note for note in notes if note.id]
            losses.append(Loss(name, source_of.get(name), name in erasure.whole, words, stored))
        versions = memory.versions.holding([*erasure.episodes, *erasure.chained])
        return ForgetPlan(losses, versions, memory.moment().version, _returning(memory, erasure.numbers), erasure.token)


class Erasure:
    """What was asked for, its echoes and the replies that go with it, and how all that will be known again."""

    def __init__(self, memory: Memory, request: Request) -> None:
        self._memory = memory
        self.sessions: dict[str, Episode] = {}
        self.notes: dict[str, list[Note]] = defaultdict(list)
        """All that each episode and open session has before the erasure. A session's notes have no ids."""
        self.lost: dict[str, list[Note]] = {}
        """Those of them that go."""
        self.titles: dict[str, str] = {}
        self.forms: set[Form] = set()
        self.named: list[str] = []
        """The ids of what was asked for."""
        self.whole: dict[str, None] = {}
        """The episodes and open sessions that go whole, in order."""

        everything = memory.notebook.everything()
        for session in memory.journal.listed():
            self.sessions[session.id] = Episode(journal.SOURCE, tuple(memory.journal.turns(session.id)), id=session.id)
            everything += cutting.cut(self.sessions[session.id])
        for note in everything:
            self.notes[note.episode].append(note)
        picked, in_bulk = self._select(request)
        self._gone = set(map(_position, [*picked, *in_bulk]))
        others = [note for note in everything if _position(note) not in self._gone]
        titles = self._chat_titles()
        self._add_echoes(picked, others, titles, False, request.is_rare)
        self._add_echoes([note for note in in_bulk if note.role in TELLERS], others, titles, True, request.is_rare)

        touched = [*self.whole, *(note.episode for note in picked), *sorted({name for name, _, _ in self._gone})]
        for name in dict.fromkeys(touched):
            self._take(name)
        stays = [note for note in others if _position(note) not in self._gone and note.episode not in self.sessions]
        still_said = {note.text for note in stays}
        for name in self.lost:
            self._add_forms(name, still_said)
        # A fork of a closed session has the same words, and would store them again.
        for name in self.sessions:
            repeats = marks.find(self.notes[name], self.forms.__contains__)
            if repeats:
                self._gone.update(_position(self.notes[name][index]) for index in repeats)
                self._take(name)
        # A chat's title is written from its messages.
        self.titles |= {title.episode: title.text for title in titles if title.episode in self.lost}

        self.episodes = [name for name in self.lost if name not in self.sessions]
        self.numbers = [note.number for name in self.episodes for note in self.lost[name]]
        self.chained = [name for name in memory.database.column(_CHAINED, self.episodes) if name not in self.lost]
        """The later parts of format 1's conversations. Their ids are hashes of the earlier parts too."""

    @property
    def token(self) -> str:
        """Stand for what goes by its ids and positions, which tell nothing of its words."""
        places = [[name, [note.id or (note.turn, note.start) for note in notes]] for name, notes in self.lost.items()]
        return hashlib.sha256(to_json([sorted(places), sorted(self.titles)]).encode()).hexdigest()

    def kept(self, name: str) -> list[Note]:
        return [note for note in self.notes[name] if _position(note) not in self._gone]

    def _select(self, request: Request) -> tuple[list[Note], list[Note]]:
        """Resolve a request. Give the notes that it picks one by one, and those that it takes in bulk."""
        memory = self._memory
        picked = [memory.notebook.resolve(name) for name in request.ids if notebook.is_note(name)]
        named = [memory.archive.resolve(name) for name in request.ids if not notebook.is_note(name)]
        matched, copied = self._from_source(os.fspath(request.source)) if request.source else ([], [])
        if request.matching:
            matched += self._matching(_fold(request.matching))
        self.whole = dict.fromkeys([*named, *matched])
        record = [*(note.id for note in picked), *named, *(note.id for note in copied)]
        # An id of format 1 or 2 is a hash of the episode's words, so the ids of its notes stand in for it.
        query = "SELECT id FROM episodes WHERE chained OR substr(id, 1, 10) = substr(digest, 1, 10)"
        hashed = set(memory.database.column(query)) - set(named)
        for name in matched:
            record += [note.id for note in self.notes[name]] if name in hashed else [name]
        self.named = list(dict.fromkeys(record))
        return picked, [*copied, *(note for name in self.whole for note in self.notes[name])]

    def _from_source(self, source: str) -> tuple[list[str], list[Note]]:
        """Give the episodes that came from a file or folder, and the notes of each file in it that was a mere copy."""
        db = self._memory.database
        places = dict.fromkeys(sources.resolve(db, source))
        stored = db.rows("SELECT id, place FROM episodes ORDER BY number")
        episodes = [name for name, place in stored if place in places]
        # Within a folder that brought anything, a copy leaves its original alone.
        copied = [] if episodes else [held.note for place in places for held in sources.held(db, place)]
        return episodes, self._memory.notebook.numbered(copied)

    def _matching(self, text: str) -> list[str]:
        """List the episodes and open sessions that say this text. Their sources are labels, and say nothing."""
        names = []
        for name, episode in [*self._memory.archive.contents(), *self.sessions.items()]:
            if isinstance(episode, str):
                # A damaged episode is matched as it is stored, so that it cannot hide anything.
                said = [episode]
            else:
                title = "" if episode.is_document else episode.title
                said = [title, *episode.speakers, *(turn.content for turn in episode.turns)]
            if any(text in _fold(part) for part in said):
                names.append(name)
        return names

    def _chat_titles(self) -> list[Note]:
        """Give each chat's title as a reply that follows all its turns."""
        titles = []
        for name, notes in self.notes.items():
            if notes and notes[0].title and notes[0].role != "document":
                titles.append(Note("", notes[0].title, notes[0].title, name, "", role="assistant", turn=1 << 31))
        return titles

    def _add_echoes(
        self, targets: Sequence[Note], others: Sequence[Note], titles: Sequence[Note], whole: bool, is_rare: IsRare
    ) -> None:
        if targets:
            echoes = Echoes(targets, others, whole, is_rare)
            self._gone.update(map(_position, echoes.among(others)))
            self.titles |= {title.episode: title.text for title in echoes.among(titles)}
            # A client that still sends the forgotten message gets replies that repeat its value.
            self.forms |= {("value", value) for value, note in echoes.values.items() if note.role == "user"}

    def _take(self, name: str) -> None:
        """List the notes of an episode that go, with the reply to each message that goes whole."""
        lost = self.lost[name] = []
        orphaned = False
        for _, group in groupby(self.notes[name], attrgetter("turn")):
            message = list(group)
            taken = [note for note in message if _position(note) in self._gone]
            if message[0].role in TELLERS:
                orphaned = len(taken) == len(message)
            lost += message if orphaned else taken
        self._gone.update(map(_position, lost))

    def _add_forms(self, name: str, still_said: Collection[str]) -> None:
        """Add the forms of an episode's notes that go. A line that stays in another episode is forgotten only here."""
        stored = self._memory.notebook
        self.forms.update(marks.wrapped_forms([note for note in self.lost[name] if note.text not in still_said]))
        previous = None
        for note in self.notes[name]:
            if _position(note) in self._gone:
                # What came before it may have been stored with an earlier exchange, or an earlier state of its file.
                linked = stored.told_before(note.number) if previous is None or note.role == "user" else None
                before = stored.numbered([linked])[0] if linked else previous
                anywhere = marks.is_distinctive(note) and note.text not in still_said
                self.forms.update(marks.forms_of(note, before, anywhere))
            if note.role in TELLERS:
                previous = note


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


def _returning(memory: Memory, numbers: Sequence[int]) -> list[Note]:
    """List the notes that are current again once their corrections are gone."""
    query = f"SELECT earlier FROM corrections WHERE earlier NOT {AMONG} GROUP BY earlier HAVING min(later {AMONG})"
    freed = memory.notebook.numbered(memory.database.column(query, numbers, numbers))
    return [note for note in freed if not note.current]
