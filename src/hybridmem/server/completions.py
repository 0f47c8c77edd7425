"""`/v1/chat/completions`. A reply is written in a worker thread, and handed over piece by piece."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, closing
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from hybridmem.agent.exchanges import Exchange
from hybridmem.agent.hosted import HostedAgent
from hybridmem.records import Answer
from hybridmem.server import guards, jobs
from hybridmem.server.memories import Memories
from hybridmem.server.requests import Chat


async def complete(memories: Memories, name: str | None, chat: Chat, request: Request) -> Response:
    exchange = chat.exchange()
    pieces = _pieces(memories, name, request, exchange)
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": memories.model}
    # What is wrong with the memory shows by the first piece, while the status can still say so.
    text = await anext(pieces, "")
    if chat.stream:
        events = _events(head, text, pieces, exchange, chat)
        return StreamingResponse(events, media_type="text/event-stream", headers={"Cache-Control": "no-cache"})
    text += "".join([piece async for piece in pieces])
    message: dict[str, Any] = {"role": "assistant", "content": text}
    if calls := _calls(exchange, chat):
        message |= {"content": text or None, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": _reason(exchange)}
    return JSONResponse(
        head | {"object": "chat.completion", "choices": [choice]} | _usage(exchange) | _memory(exchange)
    )


async def _pieces(
    memories: Memories, name: str | None, request: Request, exchange: Exchange
) -> AsyncGenerator[str, None]:
    """The worker never waits for a slow client, and stops when nobody is listening."""
    loop, queue, scheduler = asyncio.get_running_loop(), asyncio.Queue[str | None](), memories.scheduler

    def write(agent: HostedAgent) -> None:
        with closing(agent.reply(memories.live, name or "", exchange, scheduler)) as reply:
            for piece in reply:
                if piece:
                    loop.call_soon_threadsafe(queue.put_nowait, piece)
                scheduler.check()

    work = jobs.start(memories, name, request, write)
    work.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while (piece := await queue.get()) is not None:
            yield piece
        await work
    finally:
        work.cancel()


async def _events(
    head: dict[str, Any], first: str, pieces: AsyncGenerator[str, None], exchange: Exchange, chat: Chat
) -> AsyncIterator[str]:
    def event(delta: dict[str, Any] | None, reason: str | None = None, **extra: Any) -> str:
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": reason}]
        return f"data: {json.dumps(head | {'object': 'chat.completion.chunk', 'choices': choices} | extra)}\n\n"

    async with aclosing(pieces):
        yield event({"role": "assistant", "content": first})
        try:
            async for piece in pieces:
                yield event({"content": piece})
        except Exception as error:
            yield f"data: {json.dumps(guards.describe(error)[1])}\n\n"
            return
    for index, call in enumerate(_calls(exchange, chat)):
        yield event({"tool_calls": [{"index": index} | call]})
    yield event({}, _reason(exchange), **_memory(exchange))
    if (chat.stream_options or {}).get("include_usage"):
        yield event(None, **_usage(exchange))
    yield "data: [DONE]\n\n"


def _calls(exchange: Exchange, chat: Chat) -> list[dict[str, Any]]:
    calls = exchange.calls[: 1 if chat.parallel_tool_calls is False else None]
    functions = [{"name": call.name, "arguments": json.dumps(call.arguments)} for call in calls]
    return [{"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": one} for one in functions]


def _reason(exchange: Exchange) -> str:
    return "tool_calls" if exchange.calls else "length" if exchange.usage.cut_short else "stop"


def _usage(exchange: Exchange) -> dict[str, Any]:
    read, written = exchange.usage.prompt_tokens, exchange.usage.completion_tokens
    return {"usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}}


def _memory(exchange: Exchange) -> dict[str, Any]:
    answer = exchange.answer or Answer("", "", False, [])
    way = ("archive" if answer.evidence else "weights") if answer.remembered else None
    return {"memory": {"remembered": answer.remembered, "sources": answer.sources, "notes": answer.notes, "from": way}}
