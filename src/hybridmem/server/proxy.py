"""`serve --upstream`: adds the memory to a chat request, relays it, and stores the exchange. Other routes pass."""

import asyncio
import json
import logging
import re
import threading
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

import anyio
import httpx
from cachetools import LRUCache
from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from hybridmem.agent import Agent, exchanges
from hybridmem.errors import HybridmemError
from hybridmem.records import Context, Turn
from hybridmem.server import clients, relayed, replies
from hybridmem.server.chats import Chats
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
    """Make the routes. The last of them takes whatever is left under /v1, so they go after all others."""
    router = APIRouter(prefix="/v1")
    contexts: LRUCache[object, Context] = LRUCache(_KEPT_CONTEXTS)
    lock = threading.Lock()

    def find_context(chat: relayed.Request, agent: Agent) -> Context:
        """Each step of a loop of tool calls gets what its first got, so that the upstream's cache lasts through it."""
        agent.runtime.check_base()
        if chat.recall == "none" or not chat.asked:
            return _NOTHING
        key = agent.memory.folder, agent.memory.moment(), hash(tuple(chat.asked))
        with lock:
            if chat.brings_result and key in contexts:
                return contexts[key]
        shown = [turn.content for turn in chat.asked]
        context = agent.marked_context(secrets.mask(chat.text), shown, upstream.context_tokens)
        with lock:
            contexts[key] = context
        return context

    @router.post("/chat/completions")
    @router.post("/chat/completions/", include_in_schema=False)
    @router.post("/responses")
    @router.post("/responses/", include_in_schema=False)
    async def complete(client: clients.Caller, body: Annotated[Any, Body()]) -> Response:
        is_response = client.request.scope["path"].rstrip("/").endswith("/responses")
        chat = await asyncio.to_thread(relayed.Request, body, is_response)
        context = _NOTHING
        if client.chosen is not None:
            context = await asyncio.wrap_future(chats.memories.submit(client.chosen, partial(find_context, chat)))
        relay = await asyncio.to_thread(_Relay, chats, upstream, client.chosen, chat)
        response = None
        try:
            response = await clients.while_connected(client.request, relay.ask(client.request, context))
        finally:
            if not isinstance(response, _Stream):
                await relay.store()
        if relay.notices:
            response.headers["X-Memory-Notices"] = json.dumps(relay.notices)
        return response

    @router.api_route("/{path:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"], include_in_schema=False)
    async def other(path: str, request: Request) -> Response:
        parts = path.replace("\\", "/").split("/")
        if parts[0] in ("", "memory", "health") or {".", ".."} & set(parts):
            raise HTTPException(404, "There is no such route.")
        if not (request.state.opens_all or _STATELESS.fullmatch(f"{request.method} {path}")):
            raise HTTPException(403, "This route of the upstream needs a key that opens every memory.")
        body = await request.body()

        async def forward() -> Response:
            response = await upstream.send(quote(path, safe="/:@"), request, body)
            if _is_stream(response):
                return _Stream(response, upstream.headers(response), upstream.lines(response), None)
            return Response(await upstream.read(response), response.status_code, upstream.headers(response))

        return await clients.while_connected(request, forward())

    return router


class _Relay:
    """An exchange that is being relayed. It is stored once, as far as it has got."""

    def __init__(self, chats: Chats, upstream: Upstream, name: str | None, chat: relayed.Request) -> None:
        self.notices: list[str] = []
        self._chats = chats
        self._upstream = upstream
        self._name = name
        self._chat = chat
        self._reply = relayed.Reply()
        self._owner = chats.owner(name)
        history = chats.history(self._owner, chat.previous)
        self._turns = [*(history or []), *chat.turns]
        self._to_store, self._screen = chats.to_store(name, self._turns, chat.store, chat.learn, history is None)
        self._is_stored = False

    async def ask(self, request: Request, context: Context) -> Response:
        path = "responses" if self._chat.is_response else "chat/completions"
        response = await self._upstream.send(path, request, self._chat.rewrite(context.text, self._upstream.model))
        headers = self._upstream.headers(response)
        headers |= {"X-Memory-Notes": ",".join(context.notes), "X-Memory-Sources": ",".join(context.sources)}
        if _is_stream(response):
            return _Stream(response, headers, self._events(response), self)
        content = await self._upstream.read(response)
        self._reply.read(content)
        return Response(content, response.status_code, headers)

    async def store(self) -> None:
        if not self._is_stored:
            self._is_stored = True
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(self._store)

    async def _events(self, response: httpx.Response) -> AsyncIterator[bytes]:
        """Relay a stream. The exchange is on disk before its client sees the end."""
        reply = self._reply
        failure = self._upstream.broken("it closed the stream early")
        try:
            async for lines in self._upstream.lines(response):
                reply.read_events(lines)
                if reply.done:
                    await self.store()
                # Half an event would only keep the client from reading our error.
                if reply.done or lines.endswith((b"\n", b"\r")):
                    yield lines
        except HTTPException as error:
            failure = error
        await self.store()
        if self.notices:
            yield f"\n: X-Memory-Notices {json.dumps(self.notices)}\n\n".encode()
        if not reply.done:
            yield f"\n{replies.error_event(failure, reply.events if self._chat.is_response else None)}".encode()

    def _store(self) -> None:
        """Store the exchange. A reply that the upstream has given is delivered even if this fails."""
        if not (self._name and self._chat.has_text):
            return
        if self._reply.id:
            # The upstream has the history. We need only the message that a tool's result goes on from.
            asked = [turn for turn in self._turns if turn.role == "user"][-1:]
            said = [Turn("assistant", self._reply.text)] if self._reply.text else []
            self._chats.keep_history(self._owner, self._reply.id, asked + said)
        memories = self._chats.memories
        try:
            reply = self._screen(self._reply.text)
            if self._to_store:
                with memories.using(self._name) as agent:
                    self.notices = exchanges.store(agent.runtime, self._to_store, self._chat.said, reply)
        except HybridmemError as error:
            memories.failures[self._name] = f"An exchange could not be stored. {error}"
            self.notices = [memories.failures[self._name]]
            _LOG.error("An exchange of %s could not be stored: %s", self._name, error)


class _Stream(StreamingResponse):
    """However it ends, the upstream is told to stop, and the exchange is stored as far as it got."""

    def __init__(
        self, response: httpx.Response, headers: dict[str, str], events: AsyncIterator[bytes], relay: _Relay | None
    ) -> None:
        super().__init__(events, response.status_code, headers)
        self._response = response
        self._relay = relay

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._response.aclose()
            if self._relay:
                await self._relay.store()


def _is_stream(response: httpx.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").startswith("text/event-stream")
