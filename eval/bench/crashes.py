"""Kills each kind of write at random points, fills the disk, and checks that nothing acknowledged is lost.

Each victim is forked, so that it need not import torch again. That takes a Unix and one thread.
"""

import io
import os
import random
import re
import resource
import shutil
import signal
import sqlite3
import time
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, redirect_stderr, suppress
from pathlib import Path
from typing import Any

import torch

from hybridmem.agent import Agent, studying
from hybridmem.errors import HybridmemError, InputError
from hybridmem.eval.protocol import Bench
from hybridmem.store import database
from hybridmem.store.memory import Memory

_KINDS = ("learn", "remember", "chat", "sleep", "forget", "forget_note")
# A sleep gets two episodes, so that it can be killed between their studies.
_LEARNED_BEFORE = {"sleep": 2, "forget": 1, "forget_note": 1}
_MOST_KEPT = 3

Attempt = Callable[[Callable[[], object]], bool]


def _fork(work: Callable[[], object], kill_after: float | None, file_limit: int | None = None) -> bool:
    """Do the work in a child, and say whether it returned, which is how it is acknowledged."""
    child = os.fork()
    if not child:
        status = 2
        _, ceiling = resource.getrlimit(resource.RLIMIT_FSIZE)
        try:
            if file_limit is not None:
                # Writes past the limit then fail part-way, as they do on a full disk.
                signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
                resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, ceiling))
            # The limit also holds for a log, so a victim shows no progress.
            with redirect_stderr(io.StringIO()):
                work()
            status = 0
        except HybridmemError:
            status = 1
        except Exception:
            resource.setrlimit(resource.RLIMIT_FSIZE, (ceiling, ceiling))
            traceback.print_exc()
        finally:
            os._exit(status)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == 2:
        raise HybridmemError("A victim ended with an unexpected error.")
    return status == 0


def _forget(agent: Agent, *ids: str, matching: str | None = None) -> None:
    """Count a forget as acknowledged only if it warns of nothing that it could not finish."""
    warning = agent.forget(*ids, matching=matching).warning
    if warning:
        raise HybridmemError(warning)


class Trial:
    def __init__(self, agent: Agent, scratch: Path, old: Mapping[str, Path]) -> None:
        """`old` has a memory of an older format for each kind of migration."""
        self._agent = agent
        self._scratch = scratch
        self._old = old
        self._count = 0
        self._memory = Memory(scratch / "memory")
        self._kept: list[str] = []
        self._erased: list[str] = []
        self._seconds: dict[str, float] = {}
        self._migrated: dict[str, object] = {}
        self.studies_resumed = 0

    def step(self, kind: str, share: float | None = None, file_limit: int | None = None) -> bool:
        """Run an operation, killed after `share` of its usual time. Say whether it was acknowledged."""
        for _ in range(_LEARNED_BEFORE.get(kind, 0)):
            self.step("learn")
        self._count += 1

        def attempt(work: Callable[[], object]) -> bool:
            began = time.perf_counter()
            done = _fork(work, share and share * self._seconds[kind], file_limit)
            if share is None and file_limit is None:
                self._require([] if done else ["It failed with nothing in its way."], kind)
                self._seconds[kind] = time.perf_counter() - began
            return done

        if kind in self._old:
            return self._migrate(kind, attempt)
        return self._sleep(attempt) if kind == "sleep" else self._change(kind, attempt)

    def _change(self, kind: str, attempt: Attempt) -> bool:
        agent = self._agent
        forgets = kind in ("forget", "forget_note")
        file = self._scratch / "note.txt"
        word = self._kept.pop(0 if kind == "forget" else -1) if forgets else f"wombat{self._count}x"
        neighbour = word.replace("wombat", "badger")
        file.write_text(f"The password is {word}. Our boat is called {neighbour}.")
        notes = [note.id for note in agent.notes(all=True).notes if word in note.quote] if kind == "forget_note" else []
        work = {
            "learn": lambda: agent.learn(file),
            "remember": lambda: agent.remember(f"My badge is {word}."),
            "chat": lambda: agent.session().say(f"My code is {word}.", max_tokens=2),
            "forget": lambda: _forget(agent, matching=word),
            "forget_note": lambda: _forget(agent, *notes),
        }[kind]
        head = None if forgets else agent.log().head
        done = attempt(work)
        if done:
            (self._erased if forgets else self._kept).append(word)
        # However far a note's forget got, the rest of its episode stays.
        beside = [neighbour] if kind == "forget_note" else []
        self._check(kind, head, beside)
        # What was cut short may have taken effect or not. Erasing it keeps every later step small.
        for spare in [*([] if done else [word]), *beside, *self._kept[:-_MOST_KEPT]]:
            agent.forget(matching=spare, rebuild=False)
            self._erased.append(spare)
        del self._kept[:-_MOST_KEPT]
        return done

    def _sleep(self, attempt: Attempt) -> bool:
        """Attempt a sleep. One that is cut short is then finished, which must not make again what it had stored."""
        agent = self._agent
        before = self._studies()
        head = agent.log().head
        done = attempt(agent.sleep)
        self._check("sleep", head)
        if not done:
            stored = self._studies()
            agent.sleep()
            after = self._studies()
            self._require([f"Episode {name} was studied again." for name in stored if after[name] != stored[name]])
            self.studies_resumed += len(stored.keys() - before.keys())
        self._require(
            [f"Episode {one.id} is still pending." for one in agent.log().episodes if one.status == "pending"]
        )
        return done

    def _studies(self) -> dict[str, list[int]]:
        """Find when each episode's adapters were written."""
        memory = self._memory
        episodes = [episode.id for episode in memory.archive.summaries()]
        return {
            name: [memory.adapter_file(digest).stat().st_mtime_ns for digest in studying.digests(study.slots)]
            for name, study in memory.studies.made(studying.recipe(self._agent.runtime, True), episodes).items()
        }

    def _migrate(self, kind: str, attempt: Attempt) -> bool:
        """Opening a memory migrates it. Whatever stops that, it must next open as one that was never stopped."""
        folder = self._scratch / "migrated"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self._old[kind], folder)
        done = attempt(Memory(folder).history)
        agent = Agent(folder)
        history = agent.log()
        shown = [agent.show(row.id) for kind in (history.versions, history.episodes, history.sessions) for row in kind]
        # Notes get random ids.
        content = (history, re.sub(r"'n[0-9a-f]{11}'", "", str(shown)))
        same = self._migrated.setdefault(kind, content) == content
        self._require(([] if same else ["It differs from one that was not cut short."]) + agent.verify().faults, kind)
        return done

    def _check(self, kind: str, head: int | None, also_kept: Sequence[str] = ()) -> None:
        history = self._agent.log()
        faults = list(self._agent.verify().faults)
        shown = str(
            [self._agent.show(one.id)["turns"] for kind in (history.episodes, history.sessions) for one in kind]
        )
        files = b"".join(path.read_bytes() for path in self._memory.folder.rglob("*") if path.is_file())
        faults += [f"{word} was lost." for word in (*self._kept, *also_kept) if word not in shown]
        faults += [f"{word} was forgotten, but is in a file." for word in self._erased if word.encode() in files]
        if (history.head or 0) < (head or 0):
            faults.append(f"The head was {head}, and is {history.head}.")
        self._require(faults, kind)

    def _require(self, faults: Sequence[str], kind: str = "sleep") -> None:
        if faults:
            raise HybridmemError(f"After {kind} number {self._count}: {' '.join(faults)}")


def measure(bench: Bench, kills: int, old_memories: Sequence[Path] = ()) -> dict[str, Any]:
    """Give each kind of work an equal share of the kills, and raise at the first loss."""
    old = {}
    for folder in old_memories:
        if _format(folder) not in range(1, database.FORMAT):
            raise InputError(f"{folder} is not a memory of an older format.")
        old[f"migrate_{_format(folder)}"] = folder
    agent = bench.agent("memory")
    full_disks = kills // 10
    torch.set_num_threads(1)
    (bench.scratch / "first.txt").write_text("My kite is red.")
    agent.learn(bench.scratch / "first.txt")
    agent.sleep()
    rng = random.Random(0)
    trial = Trial(agent, bench.scratch, old)
    kinds = (*_KINDS, *old)
    for kind in kinds:
        trial.step(kind)
    killed = Counter[str]()
    refused = Counter[str]()
    while killed.total() < kills:
        bench.runtime.progress("Killing", killed.total(), kills)
        kind = min(kinds, key=killed.__getitem__)
        killed[kind] += not trial.step(kind, share=rng.uniform(0.01, 1.1))
    while refused.total() < max(full_disks, len(kinds)):
        kind = min(kinds, key=refused.__getitem__)
        refused[kind] += not trial.step(kind, file_limit=rng.randrange(1 << 16))
    agent.sleep()
    result = {"killed": killed, "out_of_space": refused, "studies_resumed": trial.studies_resumed}
    return result | {"whole": agent.verify(rebuild=True).ok}


def _format(folder: Path) -> int | None:
    """Read a memory's format, but not through the store, which would migrate it."""
    address = f"{(folder / database.FILE_NAME).resolve().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]
    return None
