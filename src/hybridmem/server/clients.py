"""Which memory a request is for, and its work, which stops when the client has gone."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Header, Request
from starlette.exceptions import HTTPException

from hybridmem.agent import Agent
from hybridmem.agent.exchanges import Abandoned
from hybridmem.errors import InputError
from hybridmem.server.jobs import Result
from hybridmem.server.memories import Memories

HEADER = "x-memory"
CLIENT_GONE = 499


def name_in(headers: Mapping[str, str]) -> str:
    if HEADER not in headers:
        raise InputError("Choose a memory with the X-Memory header.")
    return headers[HEADER]


def require_name(request: Request) -> None:
    name_in(request.headers)


class Client:
    """The maker of a request, which `Caller` gives to a route."""

    def __init__(self, request: Request, _: Annotated[str | None, Header(alias="X-Memory")] = None) -> None:
        self.request = request
        self.memories: Memories = request.app.state.memories
        # From the request itself, since FastAPI takes an empty header for none.
        self.chosen = request.headers.get(HEADER)

    @property
    def name(self) -> str:
        """The memory's name, on a route that needs one."""
        return name_in(self.request.headers)

    @property
    def agent(self) -> Agent:
        return self.memories.agent(self.name)

    def run(self, work: Callable[[Agent], Result]) -> asyncio.Future[Result]:
        """Run the work as a job. The request's body must have been read. Cancelling the future stops the work too."""

        def attended(agent: Agent) -> Result:
            with suppress(Abandoned):
                return work(agent)
            raise HTTPException(CLIENT_GONE, "The client has gone.")

        gone = threading.Event()
        future = asyncio.wrap_future(self.memories.submit(self.chosen, attended, gone))
        watcher = asyncio.create_task(_disconnection(self.request))
        watcher.add_done_callback(lambda _: gone.set())
        future.add_done_callback(lambda _: watcher.cancel())
        return future

    def stream(self, work: Callable[[Callable[[Result], object], Agent], None]) -> AsyncGenerator[Result, None]:
        """Start the work, and yield what it passes to its first argument. It never waits for a slow client."""
        queue = asyncio.Queue[Result | None]()
        loop = asyncio.get_running_loop()
        future = self.run(partial(work, lambda item: loop.call_soon_threadsafe(queue.put_nowait, item)))
        future.add_done_callback(lambda _: queue.put_nowait(None))

        async def sent() -> AsyncGenerator[Result, None]:
            try:
                item = await queue.get()
                while item is not None:
                    yield item
                    item = await queue.get()
                await future
            finally:
                future.cancel()

        return sent()


Caller = Annotated[Client, Depends()]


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
