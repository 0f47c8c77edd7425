"""Tool calls as a chat template takes them, and as a model writes them."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hybridmem.records import Turn

OFFER = "tools"
CALL = "call"
RESULT = "tool"
"""The roles of a first turn that lists the tools in JSON, of one call, and of what a tool gave."""
TAG = "<tool_call>"

Message = dict[str, Any]


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]

    def turn(self) -> Turn:
        return Turn(CALL, json.dumps(vars(self), ensure_ascii=False))


def offered(turns: Sequence[Turn]) -> list[Message]:
    return json.loads(turns[0].content) if turns[0].role == OFFER else []


def messages(turns: Sequence[Turn], together: bool, in_text: bool = False) -> list[Message]:
    """Convert turns to what a chat template takes.

    Without `together`, each call is a message of its own, which Llama's template demands. With `in_text`, a call is
    written between tags in its message's text, since SmolLM3's template reads nothing else.
    """
    converted: list[Message] = []
    calls = 0
    results = 0
    for turn in turns:
        if turn.role == CALL:
            if not (together and converted and converted[-1]["role"] == "assistant"):
                converted.append({"role": "assistant", "content": ""})
            message = converted[-1]
            calls += 1
            if in_text:
                message["content"] = f"{message['content']}\n{TAG}\n{turn.content}\n</tool_call>".lstrip()
            else:
                # Mistral's template demands ids of nine characters.
                call = {"id": f"{calls:09}", "type": "function", "function": json.loads(turn.content)}
                message.setdefault("tool_calls", []).append(call)
        elif turn.role == RESULT:
            results += 1
            converted.append({"role": RESULT, "content": turn.content, "tool_call_id": f"{results:09}"})
        elif turn.role != OFFER:
            converted.append({"role": turn.role, "content": turn.content})
    return converted


def without_calls(pieces: Iterator[str], opening: str, names: Collection[str], calls: list[Call]) -> Iterator[str]:
    """Give the text of a reply, with a piece for each piece. Its calls are added to `calls` when it ends.

    `opening` is how the template begins a call. A tag may stand anywhere, but bare JSON only at the start. What
    looks like a call and is none comes out as text.
    """
    tag = opening.partition("{")[0].strip()
    anywhere = any(map(str.isalpha, tag))
    marker = tag or "{"
    held = ""
    begun = False
    for piece in pieces:
        held += piece
        places = range(len(held)) if anywhere else () if begun else [len(held) - len(held.lstrip())]
        safe = next((at for at in places if marker.startswith(held[at : at + len(marker)])), len(held))
        # The space before a call is no part of the text.
        safe = len(held[:safe].rstrip())
        yield held[:safe]
        held = held[safe:]
        begun = begun or safe > 0
    if (anywhere or not begun) and held.lstrip().startswith(marker):
        calls += _calls(held, names)
    if held and not calls:
        yield held


def _calls(text: str, names: Collection[str]) -> list[Call]:
    """Parse a text's calls, or give None unless every JSON object in it calls one of these tools."""
    found = list[Call]()
    end = 0
    # Python's decoder takes NaN, which is no JSON.
    decoder = json.JSONDecoder(parse_constant=int)
    with suppress(ValueError, RecursionError):
        while "{" in text[end:]:
            value, end = decoder.raw_decode(text, text.index("{", end))
            name = value.get("name")
            arguments = value.get("parameters", value.get("arguments", {}))
            if not (isinstance(name, str) and name in names and isinstance(arguments, dict)):
                return []
            found.append(Call(name, arguments))
        return found
    return []
