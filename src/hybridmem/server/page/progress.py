"""Long work as lines of JSON: any number with `progress`, and then one with `result` or `error`."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import asdict
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException

from hybridmem.agent import Agent
from hybridmem.errors import HybridmemError
from hybridmem.server import clients, guards
from hybridmem.server.memories import Memories


async def stream(memories: Memories, name: str, request: Request, work: Callable[[Agent], Any]) -> Response:
    loop = asyncio.get_running_loop()
    queue = asyncio.Queue[dict[str, Any] | None]()

    def watched(agent: Agent) -> Any:
        def progress(stage: str, done: int, total: int) -> None:
            loop.call_soon_threadsafe(queue.put_nowait, {"stage": stage, "done": done, "total": total})

        with memories.reporting(progress):
            return work(agent)

    future = clients.start(memories, name, request, watched)
    future.add_done_callback(lambda _: queue.put_nowait(None))

    async def lines() -> AsyncIterator[str]:
        try:
            while (step := await queue.get()) is not None:
                yield _line({"progress": step})
            yield _line({"result": await future})
        except Exception as error:
            if not isinstance(error, HybridmemError | HTTPException):
                logging.getLogger("uvicorn.error").exception("A request of the page failed.")
            yield _line(guards.describe(error)[1])
        finally:
            future.cancel()

    return StreamingResponse(lines(), media_type="application/x-ndjson", headers={"Cache-Control": "no-store"})


def _line(value: object) -> str:
    return json.dumps(value, default=asdict) + "\n"
