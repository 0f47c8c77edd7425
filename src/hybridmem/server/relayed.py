"""What the proxy reads of a chat request and of its reply, in either of OpenAI's formats. The rest is left alone."""

import json
from contextlib import suppress
from typing import Any

from hybridmem.engine import tools
from hybridmem.errors import InputError
from hybridmem.readers import openai
from hybridmem.readers.reading import listing, mapping
from hybridmem.recall import modes
from hybridmem.records import Turn
from hybridmem.server import guards, requests

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")


class Request:
    def __init__(self, body: Any, is_response: bool) -> None:
        if isinstance(body, bytes):
            raise InputError(guards.NOT_JSON)
        self.is_response = is_response
        self._body = mapping(body)
        self._messages = listing(self._body.get("messages"))
        if is_response:
            self._messages = requests.items_of(self._body.get("input"))
        elif not self._messages:
            raise InputError("messages: Give a list of at least one message.")
        self.store = self._body.get("store") is not False
        self.learn = self._body.pop("learn", None)
        if not isinstance(self.learn, bool | None):
            raise InputError("learn: Give true or false.")
        self.recall = modes.check(str(self._body.pop("recall", modes.DEFAULT)))
        if self.recall == "weights":
            raise InputError("An upstream cannot recall from the weights. Choose archive, or none.")
        self.previous = str(self._body.get("previous_response_id") or "")

        self.turns: list[Turn] = []
        self.asked: list[Turn] = []
        """The turns up to the user's last message."""
        self._last: dict[str, Any] = {}
        for item in self._messages:
            self.turns += _turns(item)
            if mapping(item).get("role") == "user":
                self._last = item
                self.asked += self.turns[len(self.asked) :]
        requests.check_length(self.turns)
        self.text = "".join(turn.content for turn in _turns(self._last))
        """Of that message. One that is only an image has none."""
        self.said = requests.time_of(openai.time_of(self._last))
        self.brings_result = bool(self.turns) and self.turns[-1].role == tools.RESULT
        self.has_text = bool(self.text) or (not self._last and self.brings_result)
        """Whether a reply answers anything that we can read."""

    def rewrite(self, context: str, model: str | None) -> bytes:
        """Put the context before the user's last message. All earlier ones stay as the upstream has cached them."""
        for item in self._messages:
            # Strict servers refuse a field that only we know.
            mapping(item).pop("timestamp", None)
        content = self._last.get("content")
        if context and isinstance(content, str):
            self._last["content"] = f"{context}\n\n{content}"
        elif context and isinstance(content, list):
            content.insert(0, {"type": "input_text" if self.is_response else "text", "text": f"{context}\n\n"})
        if self.is_response and self._last and isinstance(self._body["input"], str):
            self._body["input"] = self._last["content"]
        if model and not self._body.get("model"):
            self._body["model"] = model
        return json.dumps(self._body).encode()


class Reply:
    """Gathers the text of a completion's first choice, or of a response's messages, from a body or from events."""

    def __init__(self) -> None:
        self.id = ""
        """Of a response."""
        self.text = ""
        self.done = False
        self.events = 0

    def read_events(self, lines: bytes) -> None:
        for line in lines.splitlines():
            if line.startswith(b"data:"):
                self.events += 1
                self.done |= line[5:].strip() == b"[DONE]"
                self.read(line[5:])

    def read(self, content: bytes) -> None:
        data = {}
        with suppress(ValueError, RecursionError):
            data = mapping(json.loads(content))
        self.done |= bool(data.get("error")) or data.get("type") in _LAST_EVENTS
        for choice in map(mapping, listing(data.get("choices"))):
            if not choice.get("index"):
                self.text += _text_of(mapping(choice.get("delta") or choice.get("message")).get("content"), "text")
                # Some servers, such as transformers', send no [DONE] after this.
                self.done |= bool(choice.get("finish_reason"))

        if data.get("type") == "response.output_text.delta":
            self.text += _text_of(data.get("delta"), "output_text")
        response = mapping(data.get("response", data))
        if "output" in response:
            self.id = str(response.get("id", ""))
            texts = [_text_of(mapping(item).get("content"), "output_text") for item in listing(response["output"])]
            self.text = "\n\n".join(filter(None, texts)) or self.text


def _turns(item: Any) -> list[Turn]:
    """Convert a message if we can. The upstream is the judge of what one may be."""
    try:
        return requests.turns_of(item, "A message")
    except InputError:
        return []


def _text_of(content: Any, kind: str) -> str:
    """Return a content that is text, or else its parts of this type. Other parts hold reasoning, or media."""
    if isinstance(content, str):
        return content
    text = ""
    for part in map(mapping, listing(content)):
        if part.get("type") == kind and isinstance(part.get("text"), str):
            text += part["text"]
    return text
