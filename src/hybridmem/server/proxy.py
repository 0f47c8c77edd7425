"""`serve --upstream`: adds the memory to a chat request, relays it, and stores the exchange. Other routes pass."""

import asyncio
import json
import logging
import re
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from urllib.parse import quote

import anyio
import httpx
from cachetools import LRUCache
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from hybridmem.agent import exchanges
from hybridmem.errors import HybridmemError, InputError
from hybridmem.readers.reading import mapping
from hybridmem.records import Context, Turn
from hybridmem.server import clients, guards, relayed
from hybridmem.server.chats import Chats
from hybridmem.server.memories import Stopping
from hybridmem.server.naming import OptionalName
from hybridmem.server.upstream import Upstream
from hybridmem.store import secrets

_LOG = logging.getLogger("uvicorn.error")
_KEPT_CONTEXTS = 256
_NOTHING = Context("", [], [])
# These reach nothing that the upstream keeps for its account, such as other users' files or completions.
_STATELESS = re.compile(
    r"GET models(/.+)?|POST (embeddings|completions|moderations|rerank|responses/(compact|input_tokens)"
    r"|audio/(speech|transcriptions|translations)|images/(generations|edits|variations))"
)


def routes(chats: Chats, upstream: Upstream) -> APIRouter:
    """The last of them takes whatever is left under /v1, so they go after all others."""
    router = APIRouter(prefix="/v1")
    proxy = _Proxy(chats, upstream)

    @router.post("/chat/completions")
    @router.post("/chat/completions/", include_in_schema=False)
    async def chat(request: Request, name: OptionalName) -> Response:
        return await proxy.complete(name, relayed.Chat, request)

    @router.post("/responses")
    @router.post("/responses/", include_in_schema=False)
    async def response(request: Request, name: OptionalName) -> Response:
        return await proxy.complete(name, relayed.Response, request)

    @router.api_route("/{path:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"], include_in_schema=False)
    async def other(path: str, request: Request) -> Response:
        parts = path.replace("\\", "/").split("/")
        if parts[0] in ("", "memory", "health") or {".", ".."} & set(parts):
            raise HTTPException(404, "There is no such route.")
        if not (request.state.opens_all or _STATELESS.fullmatch(f"{request.method} {path}")):
            raise HTTPException(403, "This route of the upstream needs a key that opens every memory.")
        body = await request.body()
        return await clients.while_connected(request, proxy.forward(quote(path, safe="/:@"), request, body))

    return router


class _Record:
    """An exchange that is being relayed. It is stored once, as far as it has got."""

    def __init__(self, chats: Chats, name: str | None, chat: relayed.Chat) -> None:
        self.reply = chat.reader()
        self.notices: list[str] = []
        self._chats = chats
        self._name = name
        self._chat = chat
        self._owner = chats.owner(name)
        history = chats.history(self._owner, chat.previous)
        self._turns = [*(history or []), *chat.turns]
        self._to_store, self._screen = chats.to_store(name, self._turns, chat.store, chat.learn, history is None)
        self._is_stored = False

    def read(self, data: bytes) -> None:
        with suppress(ValueError, RecursionError):
            self.reply.read(mapping(json.loads(data)))

    def read_events(self, lines: bytes) -> None:
        for line in lines.splitlines():
            if line.startswith(b"data:"):
                self.reply.done |= line[5:].strip() == b"[DONE]"
                self.read(line[5:])

    async def store(self) -> None:
        if not self._is_stored:
            self._is_stored = True
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(self._store)

    def _store(self) -> None:
        """A reply that the upstream has given is delivered even if this fails."""
        if not (self._name and self._chat.has_text):
            return
        if self.reply.id:
            # The upstream has the history. We need only the message that a tool's result goes on from.
            asked = [turn for turn in self._turns if turn.role == "user"][-1:]
            said = [Turn("assistant", self.reply.text)] if self.reply.text else []
            self._chats.keep_history(self._owner, self.reply.id, asked + said)
        memories = self._chats.memories
        try:
            reply = self._screen(self.reply.text)
            if self._to_store:
                with memories.using(self._name) as agent:
                    self.notices = exchanges.store(agent.runtime, self._to_store, self._chat.said, reply)
        except HybridmemError as error:
            memories.failures[self._name] = f"An exchange could not be stored. {error}"
            self.notices = [memories.failures[self._name]]
            _LOG.error("An exchange of %s could not be stored: %s", self._name, error)


class _Proxy:
    def __init__(self, chats: Chats, upstream: Upstream) -> None:
        self._chats = chats
        self._memories = chats.memories
        self._upstream = upstream
        self._lock = threading.Lock()
        self._contexts: LRUCache[object, Context] = LRUCache(_KEPT_CONTEXTS)

    async def forward(self, path: str, request: Request, body: bytes) -> Response:
        response = await self._upstream.send(path, request, body)
        headers = self._upstream.headers(response)
        if _is_stream(response):
            return _Stream(response, headers, self._upstream.lines(response), None)
        return Response(await self._upstream.read(response), response.status_code, headers)

    async def complete(self, name: str | None, kind: type[relayed.Chat], request: Request) -> Response:
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise InputError(guards.NOT_JSON)
        chat = await asyncio.to_thread(kind, await request.body())
        context = _NOTHING
        if name is not None:
            context = await asyncio.wrap_future(self._memories.jobs.submit(partial(self._find, name, chat)))
        record = await asyncio.to_thread(_Record, self._chats, name, chat)
        response = None
        try:
            response = await clients.while_connected(request, self._ask(request, chat, context, record))
        finally:
            if not isinstance(response, _Stream):
                await record.store()
        if record.notices:
            response.headers["X-Memory-Notices"] = json.dumps(record.notices)
        return response

    async def _ask(self, request: Request, chat: relayed.Chat, context: Context, record: _Record) -> Response:
        response = await self._upstream.send(chat.path, request, chat.body(context.text, self._upstream.model))
        headers = self._upstream.headers(response)
        headers |= {"X-Memory-Notes": ",".join(context.notes), "X-Memory-Sources": ",".join(context.sources)}
        if _is_stream(response):
            return _Stream(response, headers, self._events(response, record), record)
        content = await self._upstream.read(response)
        record.read(content)
        return Response(content, response.status_code, headers)

    async def _events(self, response: httpx.Response, record: _Record) -> AsyncIterator[bytes]:
        """Relay a stream. The exchange is on disk before its client sees the end."""
        failure = self._upstream.broken("it closed the stream early")
        try:
            async for lines in self._upstream.lines(response):
                record.read_events(lines)
                if record.reply.done:
                    await record.store()
                # Half an event would only keep the client from reading our error.
                if record.reply.done or lines.endswith((b"\n", b"\r")):
                    yield lines
        except HTTPException as error:
            failure = error
        await record.store()
        if record.notices:
            yield f"\n: X-Memory-Notices {json.dumps(record.notices)}\n\n".encode()
        if not record.reply.done:
            yield f"\n{record.reply.fail(failure)}".encode()

    def _find(self, name: str, chat: relayed.Chat) -> Context:
        """Each step of a loop of tool calls gets what its first got, so that the upstream's cache lasts through it."""
        try:
            with self._memories.using(name) as agent:
                agent.runtime.check_base()
                if chat.recall == "none" or not chat.asked:
                    return _NOTHING
                key = name, agent.memory.moment(), hash(tuple(chat.asked))
                with self._lock:
                    context = self._contexts.get(key) if chat.brings_result else None
                if context is None:
                    shown = [turn.content for turn in chat.asked]
                    context = agent.marked_context(secrets.mask(chat.text), shown, self._upstream.context_tokens)
        except Stopping:
            raise HTTPException(503, "The server is stopping.") from None
        with self._lock:
            self._contexts[key] = context
        return context


class _Stream(StreamingResponse):
    """However it ends, the upstream is told to stop, and the exchange is stored as far as it got."""

    def __init__(
        self, response: httpx.Response, headers: dict[str, str], events: AsyncIterator[bytes], record: _Record | None
    ) -> None:
        super().__init__(events, response.status_code, headers)
        self._response = response
        self._record = record

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._response.aclose()
            if self._record:
                await self._record.store()


def _is_stream(response: httpx.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").startswith("text/event-stream")
