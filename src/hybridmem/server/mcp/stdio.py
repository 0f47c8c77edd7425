"""The tools on standard input and output, for one memory."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mcp.server.mcpserver import Context

from hybridmem.errors import HybridmemError
from hybridmem.server.mcp import tools

if TYPE_CHECKING:
    from hybridmem.server.mcp.work import Work

# Importing torch holds up every other thread, so the client's handshake goes first.
_HANDSHAKE_SECONDS = 2


def serve(load: Callable[[], "Work"]) -> None:
    """Until the client closes its end. `load` is slow. If it fails, the next call reports why, and tries again."""
    lock = threading.Lock()
    loaded = list["Work"]()

    def once() -> "Work":
        with lock:
            if not loaded:
                loaded.append(load())
            return loaded[0]

    def early() -> None:
        with suppress(HybridmemError):
            once()

    def start(_: Context, tool: str, arguments: tuple[Any, ...]) -> Future[Any]:
        return calls.submit(lambda: once().start(tool, arguments).result())

    server = tools.create(start)
    timer = threading.Timer(_HANDSHAKE_SECONDS, early)
    calls = ThreadPoolExecutor()
    timer.start()
    try:
        server.run("stdio")
    finally:
        timer.cancel()
        timer.join()
        calls.shutdown()
        for work in loaded:
            work.memories.stop()
