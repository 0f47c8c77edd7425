"""Our own model's replies, in either of OpenAI's formats. One is written in a worker thread, piece by piece."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, closing
from typing import Any, Protocol

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.exceptions import HTTPException

from hybridmem.agent import Agent, exchanges
from hybridmem.agent.exchanges import Exchange
from hybridmem.records import Turn, clean_text
from hybridmem.server import clients, completions, requests, responses
from hybridmem.server.chats import Chats
from hybridmem.server.naming import OptionalName


class Writer(Protocol):
    """Puts an exchange's reply in one format: as a body, or as server-sent events."""

    exchange: Exchange

    def whole(self) -> dict[str, Any]: ...

    def begin(self) -> Iterator[str]: ...

    def add(self, piece: str) -> Iterator[str]: ...

    def end(self) -> Iterator[str]: ...

    def fail(self, error: Exception) -> str: ...


def routes(chats: Chats) -> APIRouter:
    router = APIRouter(prefix="/v1")
    model = chats.memories.model
    described = {"id": model, "object": "model", "created": 0, "owned_by": "hybridmem"}

    @router.get("/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [described]}

    @router.get("/models/{name:path}")
    async def one_model(name: str) -> dict[str, Any]:
        if name != model:
            raise HTTPException(404, f"The only model here is {model}.")
        return described

    @router.post("/chat/completions")
    async def chat(body: requests.Chat, request: Request, name: OptionalName) -> Response:
        writer = completions.Writer(body.exchange(), model, bool((body.stream_options or {}).get("include_usage")))
        return await _respond(writer, _pieces(chats, name, request, body, writer.exchange), body.stream)

    @router.post("/responses")
    async def response(body: responses.Request, request: Request, name: OptionalName) -> Response:
        owner = await asyncio.to_thread(chats.owner, name)
        history = chats.history(owner, body.previous_response_id)
        if history is None:
            raise HTTPException(404, "previous_response_id is not known here. Send the whole conversation as input.")
        instructions = [Turn("system", clean_text(body.instructions))] if body.instructions else []
        chat = body.as_chat()
        writer = responses.Writer(chat.exchange([*instructions, *history]), model, body)

        async def pieces() -> AsyncGenerator[str, None]:
            async with aclosing(_pieces(chats, name, request, chat, writer.exchange)) as reply:
                async for piece in reply:
                    yield piece
            if body.store is not False:
                turns = [*history, *chat.turns(), *writer.exchange.reply_turns()]
                chats.keep_history(owner, writer.id, turns)

        return await _respond(writer, pieces(), body.stream)

    return router


async def _respond(writer: Writer, pieces: AsyncGenerator[str, None], stream: bool | None) -> Response:
    # What is wrong with the memory shows by the first piece, while the status can still say so.
    first = await anext(pieces, "")
    if stream:
        events = _events(writer, first, pieces)
        return StreamingResponse(events, media_type="text/event-stream", headers={"Cache-Control": "no-cache"})
    async for _ in pieces:
        pass
    return JSONResponse(writer.whole())


async def _pieces(
    chats: Chats, name: str | None, request: Request, chat: requests.Chat, exchange: Exchange
) -> AsyncGenerator[str, None]:
    """Run the exchange, and yield its text. The worker never waits for a slow client, and stops when it has gone."""
    loop = asyncio.get_running_loop()
    queue = asyncio.Queue[str | None]()
    memories = chats.memories

    def write(agent: Agent) -> None:
        with closing(exchanges.reply(memories.live, name or "", agent.runtime, exchange, memories.jobs)) as reply:
            for piece in reply:
                if piece:
                    loop.call_soon_threadsafe(queue.put_nowait, piece)
                memories.jobs.check()

    began = loop.time()
    to_store = await asyncio.to_thread(chats.to_store, name, exchange.turns, chat.store, chat.learn)
    exchange.to_store, exchange.screen = to_store
    work = clients.start(memories, name, request, write)
    work.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        piece = await queue.get()
        if piece is not None:
            chats.metrics.first_token_seconds.observe(loop.time() - began)
        while piece is not None:
            yield piece
            piece = await queue.get()
        await work
    finally:
        work.cancel()
        chats.metrics.tokens.labels("prompt").inc(exchange.usage.prompt_tokens)
        chats.metrics.tokens.labels("completion").inc(exchange.usage.completion_tokens)
    if chat.parallel_tool_calls is False:
        del exchange.calls[1:]


async def _events(writer: Writer, first: str, pieces: AsyncGenerator[str, None]) -> AsyncIterator[str]:
    async with aclosing(pieces):
        yield "".join([*writer.begin(), *writer.add(first)])
        try:
            async for piece in pieces:
                yield "".join(writer.add(piece))
        except Exception as error:
            yield writer.fail(error)
            return
    yield "".join(writer.end())
