"""Keeps conversations' states between their turns: on the device, then on the host, and then on disk."""

import contextlib
import math
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, NamedTuple

import safetensors.torch
from torch import Tensor

from hybridmem.engine.conversation import Conversation
from hybridmem.model import state as states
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
    """Off the device, it has neither its state nor its adapter."""
    tokens: int
    size: int
    private: bool
    """Whether it has read words that may not be stored. Such a state never goes to disk."""
    tensors: dict[str, Tensor] | None = None
    file: IO[bytes] | None = None

    @property
    def tier(self) -> str:
        if self.file:
            return "disk"
        return "host" if self.tensors else "device"


@dataclass(eq=False)
class Seat:
    """The room on the device that one reply has while it is being written."""

    size: int
    key: Key | None


class Live:
    """Letting a conversation go loses nothing: it is read again if it comes back.

    Files have no name, so none outlasts the process, and closing one removes it.
    """

    def __init__(self, limits: Limits, folder: Path | None = None) -> None:
        self._limits = limits
        self._folder = folder
        self._changed = threading.Condition()
        self._moving = threading.Lock()
        self._kept: OrderedDict[Key, Kept] = OrderedDict()
        self._seats: list[Seat] = []
        self._waiting: list[Seat] = []

    def __len__(self) -> int:
        with self._changed:
            return len(self._in("device"))

    @property
    def size(self) -> int:
        """The bytes on the device that are kept or set aside. Those that are in use count within their seats."""
        with self._changed:
            return sum(seat.size for seat in self._seats) + sum(self._kept[key].size for key in self._idle())

    def find(self, keys: Sequence[Key]) -> tuple[Key, Kept] | None:
        """Find the last of `keys` that is kept. The owner's states from before its head moved are let go."""
        self.drop(keys[0].owner, but=keys[0].moment)
        with self._changed:
            return next(((key, self._kept[key]) for key in reversed(keys) if key in self._kept), None)

    def bring_back(self, kept: Kept | None, open_new: Callable[[], Conversation]) -> Conversation:
        """Return a kept conversation on the device, or else a new one."""
        if kept is None:
            return open_new()
        if kept.tier == "device":
            return kept.conversation
        tensors = kept.tensors or {}
        if kept.file:
            with self._moving:
                kept.file.seek(0)
                tensors = safetensors.torch.load(kept.file.read())
        model = open_new().model
        return replace(kept.conversation, model=model, state=states.restore(model, tensors))

    def drop(self, owner: str, but: Moment | None = None) -> None:
        with self._changed:
            for key in list(self._kept):
                if key.owner == owner and key.moment != but:
                    del self._kept[key]

    @contextlib.contextmanager
    def seat(self, size: int, key: Key | None, check: Callable[[], None]) -> Iterator[Seat]:
        """Wait for room for `size` bytes, which include the state under `key`. `check` may raise to end the wait."""
        seat = Seat(size, key)
        with self._changed:
            self._waiting.append(seat)
            try:
                while not self._has_room(seat):
                    self._changed.wait(_WAIT_SECONDS)
                    check()
                self._seats.append(seat)
            finally:
                self._waiting.remove(seat)
                self._changed.notify_all()
        try:
            self._make_room()
            yield seat
        finally:
            with self._changed:
                self._seats.remove(seat)
                self._changed.notify_all()
            self._make_room()

    def keep(self, seat: Seat, key: Key, conversation: Conversation, private: bool) -> Kept:
        """Keep a conversation in place of the one that the seat began with."""
        kept = Kept(conversation, conversation.state.positions[0], conversation.size(), private)
        with self._changed:
            self._kept.pop(seat.key or key, None)
            self._kept[key] = kept
            seat.key = key
        return kept

    def _has_room(self, seat: Seat) -> bool:
        """Admit in order, so that small ones cannot keep a large one out. One that is alone always gets in."""
        taken = sum(other.size for other in self._seats)
        return seat is self._waiting[0] and (not self._seats or taken + seat.size <= self._limits.device_bytes)

    def _in(self, tier: str) -> list[Key]:
        """List a tier's keys, oldest first."""
        return [key for key, kept in self._kept.items() if kept.tier == tier]

    def _idle(self) -> list[Key]:
        seated = {seat.key for seat in self._seats}
        return [key for key in self._in("device") if key not in seated]

    def _make_room(self) -> None:
        """Move states down until each tier is within its limits. Others can go on while one is being copied."""
        while self._excess():
            with self._moving:
                excess = self._excess()
                if excess is None:
                    return
                key, kept = excess
                moved = self._moved_down(kept)
                with self._changed:
                    if self._kept.get(key) is kept and moved:
                        self._kept[key] = moved
                    elif self._kept.get(key) is kept:
                        del self._kept[key]

    def _excess(self) -> tuple[Key, Kept] | None:
        """Find the oldest state of a tier that holds too much."""
        limits = self._limits
        with self._changed:
            keys = self._idle() if len(self) > limits.sessions or self.size > limits.device_bytes else []
            for tier, most in (("host", limits.host_bytes), ("disk", limits.disk_bytes)):
                held = self._in(tier)
                if sum(self._kept[key].size for key in held) > most or len(held) > _MOST_FILES:
                    keys = held
            return (keys[0], self._kept[keys[0]]) if keys else None

    def _moved_down(self, kept: Kept) -> Kept | None:
        """Return the state in the next tier, or None if it must be let go."""
        if kept.tier == "device":
            conversation = kept.conversation
            bare = replace(conversation.model, adapter={})
            tensors = states.stored(conversation.model, conversation.state)
            return replace(
                kept, conversation=replace(conversation, model=bare, state=states.start(bare)), tensors=tensors
            )
        if kept.tensors is None or kept.private or kept.size > self._limits.disk_bytes:
            return None
        try:
            file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115  (it closes when the state is let go)
            file.write(safetensors.torch.save(kept.tensors))
            file.flush()
        except OSError:
            return None
        return replace(kept, tensors=None, file=file)
