"""Our own model's replies, in either of OpenAI's formats. One is written in a worker thread, piece by piece."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, closing
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.exceptions import HTTPException

from hybridmem.agent import Agent, exchanges
from hybridmem.records import Turn, clean_text
from hybridmem.server import completions, guards, requests, responses
from hybridmem.server.chats import Chats
from hybridmem.server.clients import Caller, Client

Writer = completions.Writer | responses.Writer


def routes(chats: Chats) -> APIRouter:
    router = APIRouter(prefix="/v1")
    memories = chats.memories
    model = {"id": memories.model, "object": "model", "created": 0, "owned_by": "hybridmem"}

    @router.get("/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [model]}

    @router.get("/models/{name:path}")
    async def one_model(name: str) -> dict[str, Any]:
        if name != memories.model:
            raise HTTPException(404, f"The only model here is {memories.model}.")
        return model

    @router.post("/chat/completions")
    async def chat(client: Caller, body: requests.Chat) -> Response:
        streams_usage = bool((body.stream_options or {}).get("include_usage"))
        return await respond(client, body, completions.Writer(body.exchange(), memories.model, streams_usage))

    @router.post("/responses")
    async def response(client: Caller, body: requests.Response) -> Response:
        owner = await asyncio.to_thread(chats.owner, client.chosen)
        history = chats.history(owner, body.previous_response_id)
        if history is None:
            raise HTTPException(404, "previous_response_id is not known here. Send the whole conversation as input.")
        instructions = [Turn("system", clean_text(body.instructions))] if body.instructions else []
        writer = responses.Writer(body.exchange([*instructions, *history]), memories.model, body)

        def keep_history() -> None:
            if body.store is not False:
                chats.keep_history(owner, writer.id, [*history, *body.turns(), *writer.exchange.reply_turns()])

        return await respond(client, body, writer, keep_history)

    async def respond(
        client: Client, body: requests.Chat, writer: Writer, finish: Callable[[], None] = lambda: None
    ) -> Response:
        began = time.perf_counter()
        exchange = writer.exchange
        to_store = await asyncio.to_thread(chats.to_store, client.chosen, exchange.turns, body.store, body.learn)
        exchange.to_store, exchange.screen = to_store

        def write(send: Callable[[str], object], agent: Agent) -> None:
            reply = exchanges.reply(memories.live, client.chosen or "", agent.runtime, exchange, memories.jobs)
            try:
                with closing(reply):
                    for piece in reply:
                        if piece and piece == exchange.text:
                            chats.metrics.first_token_seconds.observe(time.perf_counter() - began)
                            send("")
                        if piece:
                            send(piece)
                        memories.jobs.check()
            finally:
                chats.metrics.tokens.labels("prompt").inc(exchange.usage.prompt_tokens)
                chats.metrics.tokens.labels("completion").inc(exchange.usage.completion_tokens)
            if body.parallel_tool_calls is False:
                del exchange.calls[1:]
            finish()

        pieces = client.stream(write)
        # An empty piece goes before the first. What is wrong with the memory shows by then, while a status can say so.
        await anext(pieces, "")
        if body.stream:
            headers = {"Cache-Control": "no-cache"}
            return StreamingResponse(_stream(writer, pieces), media_type="text/event-stream", headers=headers)
        async for _ in pieces:
            pass
        return JSONResponse(writer.whole())

    return router


async def _stream(writer: Writer, pieces: AsyncGenerator[str, None]) -> AsyncIterator[str]:
    is_response = isinstance(writer, responses.Writer)
    sent = 0
    try:
        async with aclosing(pieces):
            async for data in writer.events(pieces):
                yield event(data, sent if is_response else None)
                sent += 1
    except Exception as error:
        yield error_event(error, sent if is_response else None)
    else:
        if not is_response:
            yield "data: [DONE]\n\n"


def event(data: dict[str, Any], number: int | None) -> str:
    """Write a server-sent event. Those of a response are named and numbered, and those of a completion are not."""
    if number is None:
        return f"data: {json.dumps(data)}\n\n"
    return f"event: {data['type']}\ndata: {json.dumps(data | {'sequence_number': number})}\n\n"


def error_event(error: Exception, number: int | None) -> str:
    """A response has the error's fields at the top, and the `openai` client raises only if `error` has them too."""
    _, body = guards.describe(error)
    return event(body if number is None else body["error"] | body | {"type": "error"}, number)
