"""Writes our model's reply in the format of `/v1/chat/completions`."""

import json
import secrets
import time
from collections.abc import AsyncIterator
from typing import Any

from hybridmem.agent.exchanges import Exchange
from hybridmem.records import Answer


class Writer:
    def __init__(self, exchange: Exchange, model: str, streams_usage: bool) -> None:
        self.exchange = exchange
        self._head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}
        self._streams_usage = streams_usage

    def whole(self) -> dict[str, Any]:
        exchange = self.exchange
        message: dict[str, Any] = {"role": "assistant", "content": exchange.text}
        reason = "length" if exchange.usage.cut_short else "stop"
        calls = []
        for call in exchange.calls:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            calls.append({"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function})
        if calls:
            message |= {"content": exchange.text or None, "tool_calls": calls}
            reason = "tool_calls"

        read = exchange.usage.prompt_tokens
        written = exchange.usage.completion_tokens
        return self._head | {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
            "memory": memory_field(exchange),
        }

    async def events(self, pieces: AsyncIterator[str]) -> AsyncIterator[dict[str, Any]]:
        yield self._chunk({"role": "assistant", "content": ""})
        async for piece in pieces:
            yield self._chunk({"content": piece})
        whole = self.whole()
        (choice,) = whole["choices"]
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            yield self._chunk({"tool_calls": [{"index": index} | call]})
        yield self._chunk({}, choice["finish_reason"]) | {"memory": whole["memory"]}
        if self._streams_usage:
            yield self._chunk({}) | {"choices": [], "usage": whole["usage"]}

    def _chunk(self, delta: dict[str, Any], reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}


def memory_field(exchange: Exchange) -> dict[str, Any]:
    """Say what a reply recalled, and what of the exchange was masked or left out when it was stored."""
    answer = exchange.answer or Answer("", "", False, [])
    origin = "archive" if answer.evidence else "weights"
    field = {
        "remembered": answer.remembered,
        "sources": answer.sources,
        "notes": answer.notes,
        "from": origin if answer.remembered else None,
    }
    return field | {"notices": exchange.notices} if exchange.notices else field
