"""What our own model's routes and the proxy share: what of a request is stored, and what a response followed."""

import logging
import threading
from collections.abc import Callable, Sequence

from cachetools import LRUCache

from hybridmem.records import Turn
from hybridmem.server import requests
from hybridmem.server.memories import Memories
from hybridmem.server.metrics import Metrics
from hybridmem.server.private import PrivateMessages

_LOG = logging.getLogger("uvicorn.error")
_HISTORY_CHARACTERS = 16 * requests.MAX_PROMPT_CHARACTERS
_ENTRY_CHARACTERS = 1000
_NO_MEMORY = "A chat request has no X-Memory header. Nothing is learned from such requests."
_NOT_STORED = (
    "A request for %s has `store: false`. Nothing is learned from such requests. "
    "If its client always sends that, start the server with --ignore-store."
)

Owner = tuple[str | None, int]


class Chats:
    def __init__(self, memories: Memories, ignore_store: bool = False) -> None:
        self.memories = memories
        self.metrics = Metrics(memories)
        self._ignore_store = ignore_store
        self._private = PrivateMessages(memories.folder)
        self._warned: set[str | None] = set()
        self._lock = threading.Lock()
        self._histories: LRUCache[object, list[Turn]] = LRUCache(_HISTORY_CHARACTERS, _size)

    def to_store(
        self, name: str | None, turns: Sequence[Turn], store: bool | None, learn: bool | None, unseen: bool = False
    ) -> tuple[list[Turn], Callable[[str], str]]:
        """Return the turns of a request that may be stored, and a function that gives as much of its reply.

        `learn` is our own field, and outranks OpenAI's `store`. With `unseen`, only the upstream has the earlier turns.
        """
        if name is None:
            self.metrics.exchanges.labels("no_memory").inc()
            self._warn_once(None, _NO_MEMORY)
            return [], lambda reply: ""
        if learn is None:
            learn = store is not False or self._ignore_store
            if not learn:
                self._warn_once(name, _NOT_STORED % name)
        self.metrics.exchanges.labels("learned" if learn else "private").inc()
        if learn:
            public, reply_is_private = self._private.public(name, turns, unseen)
        else:
            self._private.add(name, turns)
            public = []
            reply_is_private = True

        def screen(reply: str) -> str:
            answered = [*turns, Turn("assistant", reply)]
            if reply_is_private:
                self._private.add(name, answered, len(turns))
                return ""
            self._private.remove(name, answered, len(turns) - 1)
            return reply

        return public, screen

    def owner(self, name: str | None) -> Owner:
        """Return what a memory's histories are kept under. A forget changes it, and so ends all of them."""
        return name, 0 if name is None else self.memories.agent(name).memory.moment().erasures

    def history(self, owner: Owner, response: str | None) -> list[Turn] | None:
        """Return the conversation up to a response's end, or None if it is not known."""
        with self._lock:
            return self._histories.get((owner, response)) if response else []

    def keep_history(self, owner: Owner, response: str, turns: list[Turn]) -> None:
        with self._lock:
            self._histories[owner, response] = turns

    def _warn_once(self, name: str | None, message: str) -> None:
        if name not in self._warned:
            self._warned.add(name)
            _LOG.warning(message)


def _size(turns: Sequence[Turn]) -> int:
    return _ENTRY_CHARACTERS + sum(len(turn.content) for turn in turns)
