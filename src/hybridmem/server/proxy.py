"""`serve --upstream`: adds the memory to a chat request, relays it, and stores the exchange."""

import asyncio
import json
import logging
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from urllib.parse import quote

import anyio
import httpx
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from hybridmem.agent import exchanges
from hybridmem.errors import HybridmemError, InputError
from hybridmem.records import Context, Episode
from hybridmem.server import guards, jobs, relayed
from hybridmem.server.memories import Memories, Stopping
from hybridmem.server.naming import OptionalName
from hybridmem.server.scheduler import Job
from hybridmem.server.upstream import Upstream, passed

_LOG = logging.getLogger("uvicorn.error")
_KEPT_CONTEXTS = 256
_NOTHING = Context("", [], [])


def routes(memories: Memories, upstream: Upstream) -> APIRouter:
    router, proxy = APIRouter(), _Proxy(memories, upstream)

    @router.post("/chat/completions")
    async def chat(request: Request, name: OptionalName) -> Response:
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise InputError(guards.NOT_JSON)
        return await proxy.complete(name, await asyncio.to_thread(relayed.Chat, await request.body()), request)

    @router.get("/models")
    async def models(request: Request) -> Response:
        return await fetch("models", request)

    @router.get("/models/{name:path}")
    async def one_model(name: str, request: Request) -> Response:
        # The upstream's key must open no other of its routes.
        if {".", ".."} & set(name.replace("\\", "/").split("/")):
            raise HTTPException(404, "There is no such model.")
        return await fetch(f"models/{quote(name, safe='/:@')}", request)

    async def fetch(path: str, request: Request) -> Response:
        response = await upstream.send(path, request.headers)
        return Response(await upstream.read(response), response.status_code, passed(response))

    return router


class _Proxy:
    def __init__(self, memories: Memories, upstream: Upstream) -> None:
        self._memories, self._upstream, self._lock = memories, upstream, threading.Lock()
        self._contexts: OrderedDict[object, Context] = OrderedDict()

    async def complete(self, name: str | None, chat: relayed.Chat, request: Request) -> Response:
        context, reply = _NOTHING, relayed.Reply()
        if name is not None:
            context = await asyncio.wrap_future(self._memories.scheduler.submit(Job(), partial(self._find, name, chat)))
        used = {"X-Memory-Notes": ",".join(context.notes), "X-Memory-Sources": ",".join(context.sources)}
        stored, streaming = name is None or not chat.store, False

        async def store() -> None:
            nonlocal stored
            if name is not None and not stored:
                stored = True
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(self._store, name, chat, reply.text)

        async def ask() -> Response:
            body = chat.body(context.text, self._upstream.model)
            response = await self._upstream.send("chat/completions", request.headers, body)
            if response.is_success and response.headers.get("content-type", "").startswith("text/event-stream"):
                return _Stream(response, passed(response) | used, self._events(response, reply, store), store)
            reply.read(content := await self._upstream.read(response))
            return Response(content, response.status_code, passed(response) | used)

        asking, gone = asyncio.create_task(ask()), asyncio.create_task(jobs.disconnection(request))
        try:
            await asyncio.wait([asking, gone], return_when=asyncio.FIRST_COMPLETED)
            if not asking.done():
                raise HTTPException(499, "The client has gone.")
            streaming = isinstance(asking.result(), _Stream)
            return asking.result()
        finally:
            asking.cancel()
            gone.cancel()
            if not streaming:
                await store()

    async def _events(
        self, response: httpx.Response, reply: relayed.Reply, store: Callable[[], Awaitable[None]]
    ) -> AsyncIterator[bytes]:
        """The exchange is on disk before its client sees the end."""
        try:
            async for chunk in response.aiter_bytes():
                lines = reply.read_events(chunk)
                if reply.done:
                    await store()
                yield lines
            last = reply.read_events(b"")
        except httpx.HTTPError as error:
            last = f"\ndata: {json.dumps(guards.describe(self._upstream.fault(error))[1])}\n\n".encode()
        await store()
        yield last

    def _find(self, name: str, chat: relayed.Chat) -> Context:
        """Each step of a loop of tool calls gets what its first got, so that the upstream's cache lasts through it."""
        try:
            with self._memories.using(name) as agent:
                agent.check_base()
                if chat.recall == "none" or not chat.asked:
                    return _NOTHING
                key = name, agent.memory.moment(), Episode(exchanges.SOURCE, tuple(chat.asked)).id
                if chat.brings_result and (kept := self._contexts.get(key)):
                    return kept
                shown, budget = [turn.content for turn in chat.asked], self._upstream.context_tokens
                context = agent.quick_context(chat.text, shown, budget)
        except Stopping:
            raise HTTPException(503, "The server is stopping.") from None
        with self._lock:
            self._contexts[key] = context
            if len(self._contexts) > _KEPT_CONTEXTS:
                self._contexts.popitem(last=False)
        return context

    def _store(self, name: str, chat: relayed.Chat, reply: str) -> None:
        """A reply that the upstream has given is delivered even if this fails."""
        try:
            with self._memories.using(name) as agent:
                agent.store_exchange(chat.turns, chat.said, reply)
            self._memories.note_soon(name)
        except HybridmemError as error:
            self._memories.failures[name] = f"An exchange could not be stored. {error}"
            _LOG.error("An exchange of %s could not be stored: %s", name, error)


class _Stream(StreamingResponse):
    """However it ends, the upstream is told to stop, and the exchange is stored as far as it got."""

    def __init__(
        self,
        response: httpx.Response,
        headers: dict[str, str],
        events: AsyncIterator[bytes],
        store: Callable[[], Awaitable[None]],
    ) -> None:
        super().__init__(events, response.status_code, headers)
        self._response, self._store = response, store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._response.aclose()
            await self._store()
