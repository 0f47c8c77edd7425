"""Writes our model's reply in the format of `/v1/responses`."""

import json
import secrets
import time
from collections.abc import AsyncIterator
from typing import Any

from hybridmem.agent.exchanges import Exchange
from hybridmem.server import completions, requests


class Writer:
    def __init__(self, exchange: Exchange, model: str, request: requests.Response) -> None:
        self.exchange = exchange
        self.id = _new_id("resp")
        self._message = {"id": _new_id("msg"), "type": "message", "role": "assistant"}
        echoed = request.model_dump(include={"tools", "tool_choice"})
        self._head = {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "in_progress",
            "output": [],
            "error": None,
            "incomplete_details": None,
            "previous_response_id": request.previous_response_id,
            "max_output_tokens": request.max_tokens,
            "parallel_tool_calls": request.parallel_tool_calls is not False,
            "tool_choice": echoed["tool_choice"] or "auto",
            "tools": echoed["tools"],
        }

    def whole(self) -> dict[str, Any]:
        exchange = self.exchange
        status = "incomplete" if exchange.usage.cut_short and not exchange.calls else "completed"
        output = []
        if exchange.text or not exchange.calls:
            output.append(self._message | {"status": status, "content": [_part(exchange.text)]})
        for call in exchange.calls:
            item = {"id": _new_id("fc"), "type": "function_call", "status": "completed", "call_id": _new_id("call")}
            output.append(item | {"name": call.name, "arguments": json.dumps(call.arguments)})

        usage = {
            "input_tokens": exchange.usage.prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": exchange.usage.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": exchange.usage.prompt_tokens + exchange.usage.completion_tokens,
        }
        body = self._head | {"status": status, "output": output, "usage": usage}
        if status == "incomplete":
            body["incomplete_details"] = {"reason": "max_output_tokens"}
        return body | {"memory": completions.memory_field(exchange)}

    async def events(self, pieces: AsyncIterator[str]) -> AsyncIterator[dict[str, Any]]:
        yield _event("created", response=self._head)
        yield _event("in_progress", response=self._head)
        place = {"item_id": self._message["id"], "output_index": 0, "content_index": 0}
        piece = await anext(pieces, "")
        # With no first piece the reply is over, and it has no message if it only calls tools.
        if piece or not self.exchange.calls:
            empty = self._message | {"status": "in_progress", "content": []}
            yield _event("output_item.added", output_index=0, item=empty)
            yield _event("content_part.added", **place, part=_part(""))
            while piece:
                yield _event("output_text.delta", **place, delta=piece, logprobs=[])
                piece = await anext(pieces, "")
            yield _event("output_text.done", **place, text=self.exchange.text, logprobs=[])
            yield _event("content_part.done", **place, part=_part(self.exchange.text))

        whole = self.whole()
        for index, item in enumerate(whole["output"]):
            if item["type"] == "function_call":
                place = {"item_id": item["id"], "output_index": index}
                empty = item | {"status": "in_progress", "arguments": ""}
                yield _event("output_item.added", output_index=index, item=empty)
                yield _event("function_call_arguments.delta", **place, delta=item["arguments"])
                yield _event("function_call_arguments.done", **place, name=item["name"], arguments=item["arguments"])
            yield _event("output_item.done", output_index=index, item=item)
        yield _event(whole["status"], response=whole)


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(16)}"


def _part(text: str) -> dict[str, Any]:
    return {"type": "output_text", "text": text, "annotations": []}


def _event(kind: str, **fields: Any) -> dict[str, Any]:
    return {"type": f"response.{kind}"} | fields
