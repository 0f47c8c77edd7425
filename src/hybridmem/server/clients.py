"""Ties a request's work to its client, so that the work stops when the client has gone."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request
from starlette.exceptions import HTTPException

from hybridmem.agent import Agent
from hybridmem.agent.exchanges import Abandoned
from hybridmem.server.jobs import Result
from hybridmem.server.memories import Memories, Stopping

CLIENT_GONE = 499


def start(
    memories: Memories, name: str | None, request: Request, work: Callable[[Agent], Result]
) -> asyncio.Future[Result]:
    """Run the work as a job. The request's body must have been read. Cancelling the future stops the work too."""

    def run() -> Result:
        try:
            with memories.using(name) as agent:
                return work(agent)
        except Abandoned:
            raise HTTPException(CLIENT_GONE, "The client has gone.") from None
        except Stopping:
            raise HTTPException(503, "The server is stopping.") from None

    gone = threading.Event()
    future = asyncio.wrap_future(memories.jobs.submit(run, gone))
    watcher = asyncio.create_task(_disconnection(request))
    watcher.add_done_callback(lambda _: gone.set())
    future.add_done_callback(lambda _: watcher.cancel())
    return future


async def while_connected(request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """Await the work, or cancel it when the client has gone. The request's body must have been read."""
    working = asyncio.create_task(work)
    gone = asyncio.create_task(_disconnection(request))
    try:
        await asyncio.wait([working, gone], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HTTPException(CLIENT_GONE, "The client has gone.")
        return working.result()
    finally:
        working.cancel()
        gone.cancel()


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
