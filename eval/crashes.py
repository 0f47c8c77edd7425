"""Kills learn, chat, sleep and forget at random points, fills the disk, and checks that nothing acknowledged is lost.

Each victim is forked, so that it need not import torch again. That takes a Unix and one thread.
"""

import argparse
import io
import os
import random
import resource
import signal
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import torch

from hybridmem.agent import Agent
from hybridmem.errors import HybridmemError
from hybridmem.eval import harness

_MOST_NOTES = 3


def _fork(work: Callable[[], object], kill_after: float | None, file_limit: int | None = None) -> bool:
    """Whether the work returned, which is how it is acknowledged."""
    if not (child := os.fork()):
        status, ceiling = 2, resource.getrlimit(resource.RLIMIT_FSIZE)[1]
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


class _Trial:
    def __init__(self, agent: Agent, scratch: Path) -> None:
        self._agent, self._scratch, self._count = agent, scratch, 0
        self._kept: list[str] = []
        self._erased: list[str] = []
        self._seconds: dict[str, float] = {}

    def step(self, kind: str, share: float | None, file_limit: int | None = None) -> bool:
        """`share` is how far into the operation's usual time it is killed."""
        agent, self._count = self._agent, self._count + 1
        word, note = f"wombat{self._count}x", self._scratch / "note.txt"
        note.write_text(f"The password is {word}.")
        victim = self._kept.pop(0) if kind == "forget" and self._kept else word
        work = {
            "learn": lambda: agent.learn(note),
            "chat": lambda: agent.session().say(f"My code is {word}.", max_tokens=2),
            "sleep": agent.sleep,
            "forget": lambda: agent.forget(matching=victim),
        }[kind]
        head, began = agent.log().head, time.perf_counter()
        done = _fork(work, share and share * self._seconds[kind], file_limit)
        if share is None and done:
            self._seconds[kind] = time.perf_counter() - began
        if done and kind != "sleep":
            (self._erased if kind == "forget" else self._kept).append(victim)
        self._check(kind, done, head)
        # What was cut short may have taken effect or not. Erasing it keeps every later step small.
        for spare in [*([] if done else [victim]), *self._kept[_MOST_NOTES:]]:
            agent.forget(matching=spare, rebuild=False)
            self._erased.append(spare)
        del self._kept[_MOST_NOTES:]
        return done

    def _check(self, kind: str, done: bool, head: int | None) -> None:
        history = self._agent.log()
        faults = list(self._agent.verify().faults)
        shown = str([self._agent.show(one.id) for kind in (history.episodes, history.sessions) for one in kind])
        files = b"".join(path.read_bytes() for path in (self._scratch / "memory").rglob("*") if path.is_file())
        faults += [f"{word} was lost." for word in self._kept if word not in shown]
        faults += [f"{word} was forgotten, but is in a file." for word in self._erased if word.encode() in files]
        if kind != "forget" and (history.head or 0) < (head or 0):
            faults.append(f"The head was {head}, and is {history.head}.")
        if kind == "sleep" and done and any(episode.status == "pending" for episode in history.episodes):
            faults.append("A sleep that ended has left an episode pending.")
        if faults:
            raise HybridmemError(f"After {kind} number {self._count}: {' '.join(faults)}")


def run(agent: Agent, scratch: Path, kills: int, full_disks: int) -> dict[str, Any]:
    """`agent`'s memory is `scratch / "memory"`. Raises at the first loss."""
    torch.set_num_threads(1)
    (scratch / "first.txt").write_text("My kite is red.")
    agent.learn(scratch / "first.txt")
    agent.sleep()
    rng, trial, kinds = random.Random(0), _Trial(agent, scratch), ("learn", "chat", "sleep", "forget")
    for kind in kinds:
        trial.step(kind, None)
    killed, refused = Counter[str](), Counter[str]()
    while killed.total() < kills or refused.total() < full_disks:
        for kind in kinds:
            if kind in ("sleep", "forget"):
                trial.step("learn", None)
            if killed.total() < kills:
                killed[kind] += not trial.step(kind, rng.uniform(0.01, 1.1))
            else:
                refused[kind] += not trial.step(kind, None, rng.randrange(1 << 16))
    agent.sleep()
    return {"killed": killed, "out_of_space": refused, "whole": agent.verify(rebuild=True).ok}


def measure(flags: argparse.Namespace, open_memory: Callable[..., Agent], scratch: Path) -> dict[str, Any]:
    return run(open_memory("memory"), scratch, flags.kills, flags.kills // 10)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    harness.main(parser, measure)
