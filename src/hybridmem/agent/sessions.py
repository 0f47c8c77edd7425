"""A conversation that is written to its memory as it goes."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import torch

from hybridmem.agent import asking, folding
from hybridmem.agent.runtime import Runtime
from hybridmem.engine.conversation import Conversation, Usage
from hybridmem.errors import DamageError, InputError
from hybridmem.model import state as states
from hybridmem.model.sampling import Sampling
from hybridmem.records import MAX_EPISODE_CHARACTERS, Answer, Episode, EpisodeSummary, Turn, clean_text, new_episode_id
from hybridmem.store import blobs

if TYPE_CHECKING:
    from filelock import BaseFileLock


# More would push the summary out of the window.
_POINTERS = 12
_LONGEST = MAX_EPISODE_CHARACTERS // 2


class Session:
    """It learns as it goes. Closing it, or leaving its `with` block, stores the episode."""

    _conversation: Conversation
    _read: int
    """How many of the turns it has read."""
    _fetched: list[str]
    """Blocks that it has yet to read again."""

    def __init__(self, runtime: Runtime, recall: str, seed: int, turns: list[Turn]) -> None:
        self.id = new_episode_id()
        self.last: Answer | None = None
        """The latest reply that ran to its end, with whether it was remembered and from where."""
        self._runtime = runtime
        self._journal = runtime.memory.journal
        self._recall = recall
        self._seed = seed
        self._turns = turns
        self._open = True
        self._lock: BaseFileLock | None = None
        self._stored: EpisodeSummary | None = None
        self._restart()

    @classmethod
    def resume(cls, runtime: Runtime, recall: str, name: str) -> "Session":
        journal = runtime.memory.journal
        name = runtime.memory.archive.resolve(name)
        seed = journal.seed(name)
        lock = None if seed is None else journal.claim(name)
        if seed is None or journal.seed(name) is None:
            raise InputError(f"{name} is not an open session. `hybridmem log` lists those.")
        session = cls(runtime, recall, seed, journal.turns(name))
        session.id = name
        session._lock = lock
        session._load()
        return session

    @property
    def turns(self) -> list[Turn]:
        return list(self._turns)

    def stream(
        self, text: str, *, temperature: float = 0.0, top_p: float = 1.0, max_tokens: int = 256
    ) -> Iterator[str]:
        """Give the reply piece by piece. One that is abandoned stays in the record as far as it got."""
        self._catch_up()
        if not text.strip():
            raise InputError("The message is empty.")
        if len(text) + sum(len(turn.content) for turn in self._turns) > _LONGEST:
            raise InputError(f"A session may hold {_LONGEST:,} characters. Close it, and open another.")
        return self._reply(Turn("user", clean_text(text).strip()), Sampling(temperature, top_p, max_tokens))

    def say(self, text: str, *, temperature: float = 0.0, top_p: float = 1.0, max_tokens: int = 256) -> str:
        return "".join(self.stream(text, temperature=temperature, top_p=top_p, max_tokens=max_tokens))

    def fold(self, summary: str = "") -> str:
        """Replace what the model has read with `summary` and a pointer to each message, and give that text.

        The record keeps every word. After a forget, or when a saved session is resumed, it is read whole again.
        """
        self._catch_up()
        if not self._turns or self._turns[-1].role != "assistant":
            raise InputError("Nothing has been said, so there is nothing to fold.")
        titles = {folding.name(turn): turn.content for turn in self._turns[:-1] if turn.role != "system"}
        folding.check(summary)
        # The summary joins the record, or no forget could find it.
        self._turns[-1] = last = Turn("assistant", clean_text(f"{self._turns[-1].content}\n\n{summary}").strip())
        self._record(len(self._turns) - 1)
        titles = {name: text for name, text in (titles | {folding.name(last): last.content}).items() if text}
        shown = folding.summarise(summary, dict(list(titles.items())[-_POINTERS:]))
        self._restart()
        parts = [*(turn.content for turn in self._turns if turn.role == "system"), self._conversation.preface, shown]
        self._conversation = replace(self._conversation, preface="\n\n".join(filter(None, parts)))
        self._read = len(self._turns)
        return folding.summarise(summary, titles)

    def read_block(self, id: str) -> str:
        """Give what a pointer stands for, word for word. The model reads it again with the next message."""
        self._catch_up()
        own = {folding.name(turn): turn.content for turn in self._turns}
        self._fetched.append(own.get(id.strip()) or folding.read(self._runtime.memory, id))
        return self._fetched[-1]

    def save(self) -> str:
        """Put the session aside with its window and fast weights. Gives the id to resume it by."""
        self._catch_up()
        self._record(len(self._turns) - 1)
        tensors = states.stored(self._conversation.model, self._conversation.state)
        state = blobs.pack(tensors, [self._read, self._reading(self._read)])
        self._journal.save(self.id, self._moment.erasures, state)
        self._release()
        return self.id

    def fork(self) -> "Session":
        """Make another session that goes on from here. What the two share is learned once."""
        self._catch_up()
        other = copy(self)
        other.id = new_episode_id()
        other._lock = None
        other._turns = self.turns
        other._fetched = list(self._fetched)
        other._record(0, parent=self.id)
        return other

    def close(self) -> EpisodeSummary | None:
        """Store the episode and give it, or None if the user said nothing new. If that fails, it can be tried again."""
        episode = None
        if self._open and self._lock:
            # A reply that was abandoned has not been written yet. After a forget, it may hold what was erased.
            if self._runtime.memory.moment().erasures == self._moment.erasures:
                self._record(len(self._turns) - 1)
            episode = self._journal.close(self.id, keep=True)
        self._release()
        if isinstance(episode, Episode):
            self._runtime.index.complete(self._runtime.progress)
            self._stored = self._runtime.memory.archive.summary(episode.id)
        return self._stored

    def discard(self) -> None:
        """End the session and keep nothing of it."""
        if self._open and self._lock:
            self._journal.close(self.id, keep=False)
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reply(self, said: Turn, sampling: Sampling) -> Iterator[str]:
        self._catch_up()
        number = len(self._turns) + 1
        self.last = None
        self._turns += [said, Turn("assistant", "")]
        self._record(number - 2)
        asked = self._turns[:number]
        unread = [*asked[self._read : -1], replace(said, content="\n\n".join([*self._fetched, said.content]))]
        self._conversation = self._conversation.after(unread, self._runtime.progress)
        # What was read back is for the model to answer from, and the memory's answerer would not see it.
        recall = "none" if self._fetched else self._recall
        self._fetched = []
        self._read = number
        text = ""
        # Seeded for each turn, so that a resumed or forked session samples as the original would have.
        generator = torch.Generator().manual_seed((self._seed << 24) + number & (1 << 63) - 1)
        answers: list[Answer] = []
        pieces = asking.reply(
            self._runtime, self._moment, recall, self._conversation, asked, sampling, generator, Usage(), answers.append
        )
        for piece in pieces:
            if not self._open or len(self._turns) != number + 1:
                return
            text += piece
            self._turns[number] = Turn("assistant", clean_text(text).strip())
            if piece:
                yield piece
        if self._open and len(self._turns) == number + 1:
            self.last = answers[0] if answers else Answer(said.content, text, False, [])
            self._record(number)

    def _record(self, first: int, parent: str | None = None) -> None:
        """Write the turns from number `first`. The memory is made only once there is something to keep."""
        if self._lock:
            self._journal.put(self.id, max(first, 0), self._turns[max(first, 0) :])
        else:
            self._runtime.create()
            self._lock = self._journal.begin(self.id, self._seed, self._turns, parent)

    def _restart(self) -> None:
        self._moment, _ = self._runtime.head()
        self._conversation = asking.open_conversation(self._runtime, self._moment, self._recall)
        self._read = 0
        self._fetched = []

    def _catch_up(self) -> None:
        """Check that it is open. After a forget, start from the new head, to read again the turns that remain."""
        if not self._open:
            raise InputError("This session is closed or saved. Open another, or resume it, with agent.session().")
        if self._runtime.memory.moment().erasures == self._moment.erasures:
            return
        if self._lock:
            self._turns = self._journal.turns(self.id)
        if self._lock and self._journal.seed(self.id) is None:
            self._lock.release()
            self._lock = None
        self._restart()

    def _reading(self, read: int) -> str:
        turns = [vars(turn) for turn in self._turns[:read]]
        recipe = [self._runtime.reading(self._moment.digest), self._recall, self._conversation.preface, turns]
        return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()

    def _load(self) -> None:
        """Load the saved state. If it is lost, or older than the head or the format, the turns are read again."""
        with suppress(DamageError, InputError):
            path = self._journal.state_file(self.id)
            read, reading = blobs.header(path)
            if reading == self._reading(read):
                state = states.restore(self._conversation.model, blobs.read(path))
                self._conversation = replace(self._conversation, state=state)
                self._read = read

    def _release(self) -> None:
        self._open = False
        if self._lock:
            self._lock.release()
