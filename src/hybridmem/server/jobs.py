"""Runs a request's work in its turn, for as long as its client is there."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request
from starlette.exceptions import HTTPException

from hybridmem.agent import Agent
from hybridmem.agent.exchanges import Abandoned
from hybridmem.server.memories import Memories, Stopping
from hybridmem.server.scheduler import Job, Result

CLIENT_GONE = 499


def start(
    memories: Memories,
    name: str | None,
    request: Request,
    work: Callable[[Agent], Result],
    needs_base: bool = False,
) -> asyncio.Future[Result]:
    """The request's body must have been read. Cancelling the future stops the work too."""
    job = Job()

    def run() -> Result:
        try:
            return memories.run(name, job, work, needs_base)
        except Abandoned:
            raise HTTPException(CLIENT_GONE, "The client has gone.") from None
        except Stopping:
            raise HTTPException(503, "The server is stopping.") from None

    future = asyncio.wrap_future(memories.scheduler.submit(job, run))
    watcher = asyncio.create_task(_disconnection(request))
    watcher.add_done_callback(lambda _: job.gone.set())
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
