"""Times short requests to a server of its own on loopback, alone and beside clients that abandon large ones.

Each client has its own memory, and begins each message with a signature that has that memory's name.
"""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from secrets import token_hex
from typing import Any

import httpx
import numpy as np

from hybridmem import texts
from hybridmem.errors import HybridmemError
from hybridmem.eval.protocol import Bench
from hybridmem.eval.serving import serving
from hybridmem.host.progress import Progress
from hybridmem.store.memory import Memory

_LARGE_CHARACTERS = 100_000
_PATIENCE_SECONDS = 1.0
_TIMEOUT_SECONDS = 600
_REPLY_TOKENS = 8


class _Clients:
    def __init__(self, url: str, key: str, progress: Progress) -> None:
        headers = {"Authorization": f"Bearer {key}", "Connection": "close"}
        limits = httpx.Limits(max_connections=None)
        self.http = httpx.Client(base_url=url, headers=headers, limits=limits, timeout=None, trust_env=False)
        self.answered: list[str] = []
        self.large: list[str] = []
        self.over = threading.Event()
        self._progress = progress

    def time(self, stage: str, names: Sequence[str], rounds: int) -> dict[str, Any]:
        """Time the short requests of these clients, who talk side by side."""
        seconds: list[float] = []

        def converse(name: str) -> None:
            for _ in range(rounds):
                signature = f"{name} says {token_hex(4)}."
                began = time.perf_counter()
                self._send(name, signature, _TIMEOUT_SECONDS).raise_for_status()
                seconds.append(time.perf_counter() - began)
                self.answered.append(signature)
                self._progress(stage, len(seconds), rounds * len(names))

        with ThreadPoolExecutor(len(names)) as pool:
            list(pool.map(converse, names))
        median, p95 = np.percentile(seconds, [50, 95]).tolist()
        return {"requests": len(seconds), "median_s": median, "p95_s": p95}

    def pester(self, name: str) -> None:
        """Send a large request, hang up, and send another, until it is `over`."""
        prose = " ".join(texts.load("generic")["audit"])
        filler = (prose * (_LARGE_CHARACTERS // len(prose) + 1))[:_LARGE_CHARACTERS]
        while not self.over.is_set():
            signature = f"{name} says {token_hex(4)}."
            self.large.append(signature)
            with suppress(httpx.ReadTimeout):
                if self._send(name, f"{signature}\n{filler}", _PATIENCE_SECONDS).is_error:
                    self.over.wait(_PATIENCE_SECONDS)

    def _send(self, name: str, text: str, patience: float) -> httpx.Response:
        body = {"messages": [{"role": "user", "content": text}], "max_tokens": _REPLY_TOKENS}
        timeout = httpx.Timeout(_TIMEOUT_SECONDS, read=patience)
        return self.http.post("chat/completions", json=body, headers={"X-Memory": name}, timeout=timeout)


def measure(bench: Bench, count: int, abandoning: int, rounds: int) -> dict[str, Any]:
    progress = bench.runtime.progress
    # The two timings use different memories, so that neither finds them fuller.
    first = [f"alone{number}" for number in range(count - abandoning)]
    second = [f"beside{number}" for number in range(count - abandoning)]
    impatient = [f"large{number}" for number in range(abandoning)]
    flags = bench.arguments["device"], bench.arguments["backend"], f"--max-queue={max(2 * count, 64)}"
    progress("Starting the server", 0, 1)
    with serving(bench.scratch, bench.runtime.config, *flags) as (url, key), ThreadPoolExecutor(count) as pool:
        clients = _Clients(url, key, progress)
        try:
            for names in (first, second):
                clients.time("Warming up", names, 1)
            alone = clients.time("Timing alone", first, rounds)
            pestering = pool.map(clients.pester, impatient)
            beside = clients.time("Timing beside large requests", second, rounds)
            clients.over.set()
            list(pestering)
            progress("Waiting for the server to be idle", 0, 1)
            left = time.perf_counter()
            while clients.http.get("health").json()["requests"]:
                time.sleep(0.05)
            idle = time.perf_counter() - left
        except httpx.HTTPError as error:
            raise HybridmemError(f"The server failed a request: {error}") from error
        finally:
            clients.over.set()

    stored = Counter[str]()
    mixed = 0
    for name in (*first, *second, *impatient):
        archive = Memory(bench.scratch / "memories" / name).archive
        for episode in filter(None, (archive.episode(summary.id) for summary in archive.summaries())):
            signatures = [turn.content.partition("\n")[0] for turn in episode.turns if turn.role == "user"]
            stored.update(signatures)
            mixed += sum(not signature.startswith(f"{name} ") for signature in signatures)
    return {
        "clients": count,
        "abandoning": abandoning,
        "alone": alone,
        "beside": beside,
        "p95_ratio": beside["p95_s"] / alone["p95_s"],
        "large_sent": len(clients.large),
        "large_stored": sum(signature in stored for signature in clients.large),
        "seconds_to_idle": idle,
        "lost": sum(signature not in stored for signature in clients.answered),
        "repeated": stored.total() - len(stored),
        "mixed": mixed,
    }
