"""The memories in a folder, on one copy of the base, and the thread in which they sleep."""

import hashlib
import logging
import math
import re
import shutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import torch

from hybridmem.agent import Agent
from hybridmem.agent.live import Limits, Live
from hybridmem.config import Config
from hybridmem.engine.conversation import most_bytes
from hybridmem.errors import HybridmemError, InputError
from hybridmem.host import machine
from hybridmem.host.progress import Progress
from hybridmem.records import ForgetReport, SleepReport
from hybridmem.server.jobs import Jobs, Result
from hybridmem.store.database import FILE_NAME

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@+-]{0,127}")
_LOG = logging.getLogger("uvicorn.error")
# The shares of what is free, once the base is loaded, that conversations' states may take.
_OF_A_GPU = 0.9
_OF_THE_HOST = 0.5
_OF_THE_DISK = 0.1
# A sleep reads in fp32, and holds the fast weights before each step and after it.
_SLEEP_STATES = 4


class Stopping(BaseException):
    """Ends long work when the server does. It is no failure, so nothing on the way may handle it as one."""


class StoppedError(HybridmemError):
    """What a client is told of `Stopping`."""


@dataclass(frozen=True)
class Share:
    """One of so many servers on a folder. Each memory is sent to the same one always."""

    index: int = 0
    count: int = 1

    @staticmethod
    def index_of(name: str, count: int) -> int:
        return int.from_bytes(hashlib.sha256(name.encode()).digest()) % count

    def has(self, name: str) -> bool:
        return self.index_of(name, self.count) == self.index


ALONE = Share()


def stored(folder: Path) -> list[Path]:
    return sorted(path.parent for path in folder.glob(f"*/{FILE_NAME}") if _NAME.fullmatch(path.parent.name))


def _limits(device: torch.device, folder: Path, sessions: int, session_bytes: float | None, share: Share) -> Limits:
    """Divide up the memory and the disk. On a CPU, the device is the host."""
    host = _OF_THE_HOST * (machine.free_bytes(torch.device("cpu")) or math.inf) / share.count
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    disk = _OF_THE_DISK * shutil.disk_usage(nearest).free / share.count
    if device.type == "cpu":
        return Limits(sessions, session_bytes or host, 0, disk)
    return Limits(sessions, session_bytes or _OF_A_GPU * (machine.free_bytes(device) or math.inf), host, disk)


class Memories:
    def __init__(
        self,
        folder: Path,
        plain: Agent,
        configure: Callable[[Path], Config],
        idle_seconds: float,
        sessions: int,
        queue: int,
        session_bytes: float | None = None,
        share: Share = ALONE,
    ) -> None:
        """`plain` has no memory, and lends its base. `configure` gives the config of the memory in a folder."""
        self.folder = folder
        self.model = plain.config.model
        self._plain = plain
        self._configure = configure
        self._idle_seconds = idle_seconds
        self.live = Live(_limits(plain.runtime.device, folder, sessions, session_bytes, share), folder)
        self.jobs = Jobs(queue)
        self._running = ExitStack()
        self._running.enter_context(plain.runtime.engine.running())
        # One sleep at a time, so that their memory does not add up.
        self._sleeper = ThreadPoolExecutor(1, "sleep")
        self._agent = lru_cache(sessions)(self._open)
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._in_use = Counter[str]()
        self._own = threading.local()
        # An earlier run may have ended before these had slept.
        self._awake_since = dict.fromkeys(filter(share.has, self._stored()), time.monotonic())
        self.failures: dict[str, str] = {}
        """Why each memory's last sleep by itself failed."""
        self.sleeping: dict[str, dict[str, Any]] = {}
        """Where each memory that is asleep, or being rebuilt, has got to."""
        plain.runtime.progress = self._check_running
        threading.Thread(target=self._watch, daemon=True).start()

    def agent(self, name: str | None) -> Agent:
        if name is None:
            return self._plain
        if not _NAME.fullmatch(name) or ".." in name or name.endswith("."):
            raise InputError("A memory's name has 1 to 128 letters, digits or _ . @ + -, and is not a path.")
        return self._agent(name)

    @contextmanager
    def using(self, name: str | None) -> Iterator[Agent]:
        """Hold the memory for work that may add an episode. It is idle from when the last such work ends."""
        agent = self.agent(name)
        with self._lock:
            self._in_use[name or ""] += 1
        try:
            yield agent
        except Stopping:
            raise StoppedError("The server is stopping.") from None
        finally:
            with self._lock:
                self._in_use -= Counter([name or ""])
                if name:
                    self._awake_since[name] = time.monotonic()

    def submit(
        self, name: str | None, work: Callable[[Agent], Result], gone: threading.Event | None = None
    ) -> Future[Result]:
        """Run the work on a memory, as one of the jobs."""

        def run() -> Result:
            with self.using(name) as agent:
                return work(agent)

        return self.jobs.submit(run, gone)

    @contextmanager
    def reporting(self, progress: Progress) -> Iterator[None]:
        """Pass on the progress that any agent makes in this thread."""
        self._own.progress = progress
        try:
            yield
        finally:
            self._own.progress = None

    def sleep(self, name: str, rehearse: bool = True, merge: bool = False) -> Future[SleepReport]:
        def work(agent: Agent) -> SleepReport:
            report = agent.sleep(rehearse=rehearse, merge=merge)
            self.failures.pop(name, None)
            return report

        return self._sleeper.submit(self._asleep, name, work)

    def sleep_status(self, name: str) -> dict[str, Any]:
        return {"sleeping": self.sleeping.get(name), "sleep_failure": self.failures.get(name)}

    def forget(
        self, name: str, ids: Sequence[str], rebuild: bool = True, wait: bool = False, **selection: str | None
    ) -> ForgetReport:
        """Erase the words, also from the conversations that are loaded. `selection` is as `Agent.forget` takes it.

        A new head takes its turn among the sleeps, which may be longer than a client can `wait`.
        """
        with self.using(name) as agent:
            erased = agent.forget(*ids, rebuild=False, **selection)
            self.live.drop(name)
            if rebuild and erased.erased_versions:
                rebuilt = self._sleeper.submit(self._asleep, name, lambda agent: agent.rebuild(erased))
                if wait:
                    return rebuilt.result()
                rebuilt.add_done_callback(partial(self._keep_failure, name))
        return erased

    def stop(self) -> None:
        self._stopping.set()
        self._sleeper.shutdown(wait=False, cancel_futures=True)
        self._running.close()

    def _keep_failure(self, name: str, rebuild: Future[ForgetReport]) -> None:
        failure = None if rebuild.cancelled() else rebuild.exception() or rebuild.result().warning
        if failure:
            self.failures[name] = str(failure)

    def _asleep(self, name: str, work: Callable[[Agent], Result]) -> Result:
        """Run a sleep or a rebuild, show its progress, and set room aside for it on a GPU."""

        def progress(stage: str, done: int, total: int) -> None:
            self.sleeping[name] = {"stage": stage, "done": done, "total": total}

        runtime = self.agent(name).runtime
        room = 0 if runtime.device.type == "cpu" else _SLEEP_STATES * most_bytes(runtime.reader, sys.maxsize)
        try:
            progress("Starting", 0, 1)
            with self.reporting(progress), self.live.seat(room, None, partial(self._check_running, "Waiting", 0, 1)):
                return work(self.agent(name))
        finally:
            del self.sleeping[name]

    def _stored(self) -> list[str]:
        return [path.name for path in stored(self.folder)]

    def _open(self, name: str) -> Agent:
        folder = self.folder / name
        if folder.is_file():
            raise InputError(f"The name {name} is taken by a file in the server's folder. Choose another.")
        # Some file systems ignore case, and would give one user another's memory.
        if folder.exists() and name not in (path.name for path in self.folder.iterdir()):
            raise InputError(f"The name {name} differs only in case from another memory's.")
        return self._plain.beside(folder, self._configure(folder))

    def _check_running(self, stage: str, done: int, total: int) -> None:
        self.jobs.check()
        progress = getattr(self._own, "progress", None)
        if progress:
            progress(stage, done, total)
        if self._stopping.is_set():
            raise Stopping

    def _watch(self) -> None:
        while self._idle_seconds and not self._stopping.wait(min(1.0, self._idle_seconds / 2)):
            with self._lock:
                waited = (name for name, at in self._awake_since.items() if time.monotonic() - at > self._idle_seconds)
                name = next((name for name in waited if not self._in_use[name]), None)
                if name is None:
                    continue
                del self._awake_since[name]
            try:
                report = self.sleep(name).result()
                if report.decisions:
                    _LOG.info("%s has slept, and is at version %s.", name, report.version)
            except Stopping:
                return
            except Exception as error:  # One memory's fault must not keep the others awake.
                if not self._stopping.is_set():
                    self.failures[name] = str(error)
                    _LOG.warning("%s could not sleep: %s", name, error, exc_info=not isinstance(error, HybridmemError))


class OneMemory(Memories):
    """Its folder is itself a memory, which any name opens."""

    def agent(self, name: str | None) -> Agent:
        return self._agent("")

    def _stored(self) -> list[str]:
        return [self.folder.name] if (self.folder / FILE_NAME).exists() else []

    def _open(self, name: str) -> Agent:
        return self._plain.beside(self.folder, self._configure(self.folder))
