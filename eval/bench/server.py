"""Times short requests to a server of its own on loopback, alone and beside clients that abandon large ones."""

import select
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from secrets import token_hex
from typing import Any

import numpy as np

from hybridmem import texts
from hybridmem.config import Config
from hybridmem.errors import HybridmemError
from hybridmem.eval.serving import Server, serving
from hybridmem.host.progress import Progress
from hybridmem.store.memory import Memory

_LARGE_CHARACTERS = 100_000
_PATIENCE_SECONDS = 1.0
_REPLY_TOKENS = 8


def _send(server: Server, memory: str, text: str) -> HTTPConnection:
    return server.send(memory, {"messages": [{"role": "user", "content": text}], "max_tokens": _REPLY_TOKENS})


def measure(
    config: Config, device: str, backend: str, clients: int, abandoning: int, rounds: int, progress: Progress
) -> dict[str, Any]:
    """Each client has its own memory, and signs each message with that memory's name.

    The two timings use different memories, so that neither finds them fuller.
    """
    first = [f"alone{number}" for number in range(clients - abandoning)]
    second = [f"beside{number}" for number in range(clients - abandoning)]
    impatient = [f"large{number}" for number in range(abandoning)]
    answered = set[str]()
    with tempfile.TemporaryDirectory(prefix="hybridmem-bench-") as scratch:
        progress("Starting the server", 0, 1)
        with serving(Path(scratch), config, device, backend, f"--max-queue={max(2 * clients, 64)}") as server:
            for names in (first, second):
                _round_trips(server, names, "Warming up", 1, answered, progress)
            alone = _round_trips(server, first, "Timing alone", rounds, answered, progress)
            with _abandoning(server, impatient) as large:
                beside = _round_trips(server, second, "Timing beside large requests", rounds, answered, progress)
            progress("Waiting for the server to be idle", 0, 1)
            left = time.perf_counter()
            while server.requests():
                time.sleep(0.05)
            idle = time.perf_counter() - left
        held = []
        for name in (*first, *second, *impatient):
            held += [(name, text) for text in _said(Path(scratch) / "memories" / name)]
    stored = Counter(_signature(text) for _, text in held)
    return {
        "model": config.model,
        "clients": clients,
        "abandoning": abandoning,
        "alone": alone,
        "beside": beside,
        "p95_ratio": beside["p95_s"] / alone["p95_s"],
        "large_sent": len(large),
        "large_stored": sum(text in stored for text in large),
        "seconds_to_idle": idle,
        "lost": sum(text not in stored for text in answered),
        "repeated": sum(count - 1 for count in stored.values()),
        "mixed": sum(not text.startswith(f"{name} ") for name, text in held),
    }


def _round_trips(
    server: Server, names: Sequence[str], stage: str, rounds: int, answered: set[str], progress: Progress
) -> dict[str, Any]:
    seconds: list[float] = []

    def converse(name: str) -> None:
        for _ in range(rounds):
            text = f"{name} says {token_hex(4)}."
            began = time.perf_counter()
            with closing(_send(server, name, text)) as connection:
                response = connection.getresponse()
                body = response.read()
            if response.status != 200:
                raise HybridmemError(f"A short request got status {response.status}: {body.decode()}")
            seconds.append(time.perf_counter() - began)
            answered.add(text)
            progress(stage, len(seconds), rounds * len(names))

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(converse, names))
    median, p95 = np.percentile(seconds, [50, 95]).tolist()
    return {"requests": len(seconds), "median_s": median, "p95_s": p95}


@contextmanager
def _abandoning(server: Server, names: Sequence[str]) -> Iterator[list[str]]:
    """Each sends a large request, hangs up, and sends another. Gives their signatures."""
    prose = " ".join(texts.load("generic")["audit"])
    over = threading.Event()
    sent = list[str]()
    filler = (prose * (_LARGE_CHARACTERS // len(prose) + 1))[:_LARGE_CHARACTERS]

    def pester(name: str) -> None:
        while True:
            signature = f"{name} says {token_hex(4)}."
            status = 200
            with closing(_send(server, name, f"{signature}\n{filler}")) as connection:
                if select.select([connection.sock], [], [], _PATIENCE_SECONDS)[0]:
                    status = connection.getresponse().status
            sent.append(signature)
            if over.wait(0 if status == 200 else _PATIENCE_SECONDS):
                return

    with ThreadPoolExecutor(max(len(names), 1)) as pool:
        running = pool.map(pester, names)
        try:
            yield sent
        finally:
            over.set()
        list(running)


def _said(folder: Path) -> list[str]:
    archive = Memory(folder).archive
    episodes = filter(None, (archive.episode(summary.id) for summary in archive.summaries()))
    return [turn.content for episode in episodes for turn in episode.turns if turn.role == "user"]


def _signature(text: str) -> str:
    return text.partition("\n")[0]
