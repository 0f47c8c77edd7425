"""Gives each request a thread, for as long as its client is there. The model's work goes from there to the engine."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from hybridmem.agent.exchanges import Abandoned
from hybridmem.errors import HybridmemError

Result = TypeVar("Result")

LONG_CHARACTERS = 8000
_WAIT_SECONDS = 0.05
_LONGEST_REST = 20


class BusyError(HybridmemError):
    """There is no room in the queue. Nothing of the request was stored."""


class Jobs:
    def __init__(self, most: int) -> None:
        """`most` requests may be working or waiting. A quarter may be long, so that those never shut others out."""
        self._most = most
        self._pool = ThreadPoolExecutor(most, "request")
        self._own = threading.local()
        self._lock = threading.Lock()
        self._count = 0
        self._long: set[int] = set()
        self._long_text = threading.Lock()
        self._rested = 0.0
        self._bulk = threading.Lock()

    def __len__(self) -> int:
        return self._count

    def submit(self, work: Callable[[], Result], gone: threading.Event | None = None) -> Future[Result]:
        """Run `work` in a thread. Once `gone` is set, its next `check` raises."""

        def run() -> Result:
            self._own.gone = gone
            try:
                return work()
            finally:
                self.expect(0)

        def ended(_: Future[Result]) -> None:
            with self._lock:
                self._count -= 1

        with self._lock:
            if self._count >= self._most:
                raise BusyError("The server's queue is full. Try again shortly.")
            self._count += 1
        future = self._pool.submit(run)
        future.add_done_callback(ended)
        return future

    def finish(self) -> None:
        """Wait for the jobs that have been submitted."""
        self._pool.shutdown()

    def check(self) -> None:
        """Stop this thread's job if its client has gone."""
        gone = getattr(self._own, "gone", None)
        if gone and gone.is_set():
            raise Abandoned

    def expect(self, characters: int) -> None:
        """Say how much this thread's job has to read next, which decides whether it counts as long."""
        with self._lock:
            self._long.discard(threading.get_ident())
            if characters > LONG_CHARACTERS:
                if len(self._long) >= max(self._most // 4, 1):
                    raise BusyError("The server's queue for long requests is full. Try again shortly.")
                self._long.add(threading.get_ident())

    @contextmanager
    def paced(self) -> Iterator[None]:
        """Tokenise or store long texts one at a time. Together they get as much time as one short request does."""
        if threading.get_ident() not in self._long:
            yield
            return
        with self._long_text:
            while self._count > len(self._long) and time.monotonic() < self._rested:
                time.sleep(_WAIT_SECONDS)
            began = time.thread_time()
            try:
                yield
            finally:
                others = min(self._count - len(self._long), _LONGEST_REST)
                self._rested = time.monotonic() + others * (time.thread_time() - began)

    @contextmanager
    def bulk(self, characters: int) -> Iterator[None]:
        """Learn long files one at a time, so that they cannot crowd the engine off the processor."""
        self.expect(characters)
        if characters <= LONG_CHARACTERS:
            yield
            return
        while not self._bulk.acquire(timeout=_WAIT_SECONDS):
            self.check()
        try:
            self.check()
            yield
        finally:
            self._bulk.release()
