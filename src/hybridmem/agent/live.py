"""Keeps conversations' states between their turns: on the device, then on the host, and then on disk."""

import contextlib
import math
import tempfile
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from pathlib import Path
from typing import IO, NamedTuple

import safetensors.torch
from torch import Tensor

from hybridmem.engine.conversation import Conversation
from hybridmem.model import state as states
from hybridmem.model.llama import Model
from hybridmem.model.state import State
from hybridmem.store.database import Moment

_WAIT_SECONDS = 0.1
# Each is held open, since it has no name.
_MOST_FILES = 128


class Key(NamedTuple):
    owner: str
    moment: Moment
    recall: str
    mark: str
    """Stands for all the turns that have been read."""


@dataclass(frozen=True)
class Limits:
    sessions: int = 64
    """How many states stay on the device."""
    device_bytes: float = math.inf
    host_bytes: float = 0
    disk_bytes: float = 0


@dataclass(eq=False)
class Kept:
    conversation: Conversation
    """Off the device, it is `emptied`."""
    size: int
    private: bool
    """Whether it has read words that may not be stored. Such a state never goes to disk."""
    tier: str = "device"
    tensors: dict[str, Tensor] | None = None
    file: IO[bytes] | None = None


class Live:
    """Letting a conversation go loses nothing: it is read again if it comes back.

    Files have no name, so none outlasts the process, and closing one removes it.
    """

    def __init__(self, limits: Limits, folder: Path | None = None) -> None:
        self._limits = limits
        self._folder = folder
        self._changed = threading.Condition()
        self._moving = threading.Lock()
        self._kept: dict[Key, Kept] = {}
        """The idle conversations, oldest first."""
        self._seats: dict[object, int] = {}
        """The bytes on the device that each reply has or waits for, in the order that they came."""

    def __len__(self) -> int:
        return len(self._in("device"))

    @property
    def size(self) -> int:
        """The bytes on the device that are kept or set aside."""
        with self._changed:
            return sum(self._admitted().values()) + sum(kept.size for kept in self._in("device").values())

    def find(self, keys: Sequence[Key]) -> tuple[Key, Kept] | None:
        """Find the last of `keys` that is kept. The owner's states from before its head moved are let go."""
        with self._changed:
            self.drop(keys[0].owner, but=keys[0].moment)
            return next(((key, self._kept[key]) for key in reversed(keys) if key in self._kept), None)

    def restore(self, kept: Kept, model: Model) -> State:
        """Bring a state back to the device."""
        if kept.file:
            with self._moving:
                kept.file.seek(0)
                return states.restore(model, safetensors.torch.load(kept.file.read()))
        return states.restore(model, kept.tensors) if kept.tensors else kept.conversation.state

    def keep(self, key: Key, kept: Kept) -> None:
        """Keep a conversation. Room is made for it when its seat is given up."""
        with self._changed:
            self._kept[key] = kept

    def drop(self, owner: str, but: Moment | None = None) -> None:
        with self._changed:
            for key in list(self._kept):
                if key.owner == owner and key.moment != but:
                    del self._kept[key]

    @contextlib.contextmanager
    def seat(self, size: int, key: Key | None, check: Callable[[], None]) -> Iterator[None]:
        """Wait for room for `size` bytes, and take the state under `key` into it. `check` may raise to end the wait."""
        seat = object()
        try:
            with self._changed:
                self._seats[seat] = size
                while seat not in self._admitted():
                    self._changed.wait(_WAIT_SECONDS)
                    check()
                if key:
                    self._kept.pop(key, None)
            self._make_room()
            yield
        finally:
            with self._changed:
                del self._seats[seat]
                self._changed.notify_all()
            self._make_room()

    def _admitted(self) -> dict[object, int]:
        """Admit in order, so that small ones cannot keep a large one out. The first always gets in."""
        fitting = bisect_right(list(accumulate(self._seats.values())), self._limits.device_bytes)
        return dict(islice(self._seats.items(), max(fitting, 1)))

    def _in(self, tier: str) -> dict[Key, Kept]:
        with self._changed:
            return {key: kept for key, kept in self._kept.items() if kept.tier == tier}

    def _make_room(self) -> None:
        """Move states down until each tier is within its limits. Others can go on while one is being copied."""
        while self._excess():
            with self._moving:
                for key, kept in islice(self._excess().items(), 1):
                    moved = self._moved_down(kept)
                    with self._changed:
                        if self._kept.get(key) is kept and moved:
                            self._kept[key] = moved
                        elif self._kept.get(key) is kept:
                            del self._kept[key]

    def _excess(self) -> dict[Key, Kept]:
        """Give the states of the lowest tier that holds too much."""
        limits = self._limits
        for tier, most in (("disk", limits.disk_bytes), ("host", limits.host_bytes)):
            held = self._in(tier)
            if sum(kept.size for kept in held.values()) > most or len(held) > _MOST_FILES:
                return held
        return self._in("device") if len(self) > limits.sessions or self.size > limits.device_bytes else {}

    def _moved_down(self, kept: Kept) -> Kept | None:
        """Return the state in the next tier, or None if it must be let go."""
        if kept.tier == "device":
            tensors = states.stored(kept.conversation.model, kept.conversation.state)
            return replace(kept, conversation=emptied(kept.conversation), tier="host", tensors=tensors)
        if kept.tensors is None or kept.private or kept.size > self._limits.disk_bytes:
            return None
        try:
            file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115  (it closes when the state is let go)
            file.write(safetensors.torch.save(kept.tensors))
            file.flush()
        except OSError:
            return None
        return replace(kept, tier="disk", tensors=None, file=file)


def emptied(conversation: Conversation) -> Conversation:
    """Drop all that a conversation has on the device. It keeps its position, so it can still encode its next turns."""
    model = replace(conversation.model, adapter={})
    state = replace(states.start(model), positions=conversation.state.positions)
    return replace(conversation, model=model, state=state)
