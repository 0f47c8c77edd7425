"""A request for our own model's reply, in either of OpenAI's formats."""

import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field

from hybridmem.agent.exchanges import Exchange
from hybridmem.engine import tools
from hybridmem.errors import InputError
from hybridmem.model.sampling import Sampling
from hybridmem.readers import openai
from hybridmem.readers.reading import listing, mapping, when
from hybridmem.recall import modes
from hybridmem.records import Turn, clean_text

MAX_PROMPT_CHARACTERS = 2_000_000

Tokens = Annotated[int, Field(ge=1, le=1 << 17)]
_Messages = Annotated[list[Any], Field(min_length=1, max_length=20_000)]
_PlainText = dict[Literal["type"], Literal["text"]]
_Stop = Annotated[str, Field(max_length=256)]


def _of_function(name: str) -> AliasChoices:
    """Find a tool's field under `function`, as a chat has it, or at the top, as a response has it."""
    return AliasChoices(AliasPath("function", name), name)


class _Tool(BaseModel):
    type: Literal["function"] = "function"
    name: str = Field(pattern=r"^[A-Za-z0-9_.:-]{1,128}$", validation_alias=_of_function("name"))
    description: str | None = Field(None, validation_alias=_of_function("description"))
    parameters: dict[str, Any] | None = Field(None, validation_alias=_of_function("parameters"))
    strict: bool | None = None


def _functions(given: Any) -> Any:
    """Pass over tools of other types, such as a provider's own."""
    if not isinstance(given, list | None):
        return given
    return [tool for tool in given or [] if mapping(tool).get("type") == "function"]


def items_of(given: Any) -> list[Any]:
    """List the items of a response's input."""
    return [{"role": "user", "content": given}] if given and isinstance(given, str) else listing(given)


class Chat(BaseModel):
    """Fields that we do not know, such as `model`, change nothing."""

    default_tokens: ClassVar[int] = 256

    messages: _Messages
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    max_tokens: Tokens | None = None
    max_completion_tokens: Tokens | None = None
    stop: _Stop | Annotated[list[_Stop], Field(max_length=16)] | None = None
    seed: int | None = None
    n: Literal[1] | None = None
    logprobs: Literal[False] | None = None
    response_format: _PlainText | None = None
    tools: Annotated[list[_Tool], BeforeValidator(_functions)] = []
    tool_choice: Literal["none", "auto", "required"] | _Tool | None = None
    parallel_tool_calls: bool | None = None
    store: bool | None = None
    learn: bool | None = None
    recall: str = modes.DEFAULT

    def turns(self) -> list[Turn]:
        turns = []
        for index, item in enumerate(self.messages):
            if mapping(item).get("type") == "item_reference":
                raise InputError("input: An item_reference cannot be looked up here. Send the item itself.")
            turns += turns_of(item, f"Message {index + 1}")
        return turns

    def exchange(self, earlier: Sequence[Turn] = ()) -> Exchange:
        """`earlier` turns come before the messages."""
        turns = [*self._offer(), *earlier, *self.turns()]
        last = openai.message(self.messages[-1], "The last message")
        parts = listing(self.messages[-1].get("content"))
        if last.role == "user" and not last.text and any(mapping(part).get("type") for part in parts):
            raise InputError("The last message has no text, and this model reads nothing else.")
        if not turns or turns[-1].role not in ("user", tools.RESULT):
            raise InputError("The last message that has text must be the user's, or a tool's.")
        check_length(turns)
        longest = self.max_completion_tokens or self.max_tokens or self.default_tokens
        stops = [self.stop] if isinstance(self.stop, str) else self.stop or []
        return Exchange(
            turns,
            Sampling(self.temperature or 0.0, 1.0 if self.top_p is None else max(self.top_p, 1e-9), longest),
            recall=modes.check(self.recall),
            seed=secrets.randbits(32) if self.seed is None else self.seed % (1 << 63),
            stops=list(filter(None, stops)),
            said=time_of(last.time),
            must_call=self._must_call(),
        )

    def _offer(self) -> list[Turn]:
        offered = []
        for tool in [] if self.tool_choice == "none" else self.tools:
            function = tool.model_dump(exclude={"type", "strict"}, exclude_none=True)
            offered.append({"type": "function", "function": function})
        return [Turn(tools.OFFER, _encodable(json.dumps(offered, ensure_ascii=False)))] if offered else []

    def _must_call(self) -> str | None:
        if self.tool_choice in (None, "none", "auto"):
            return None
        name = self.tool_choice.name if isinstance(self.tool_choice, _Tool) else ""
        if not any(name in ("", tool.name) for tool in self.tools):
            raise InputError("tool_choice requires a tool that is not among the tools.")
        return name


class _Text(BaseModel):
    format: _PlainText | None = None


class Response(Chat):
    # Agent SDKs set no limit, and take a reply that was cut short for a failure.
    default_tokens: ClassVar[int] = 1024

    messages: Annotated[_Messages, BeforeValidator(items_of)] = Field(alias="input")
    max_tokens: Tokens | None = Field(None, alias="max_output_tokens")
    instructions: str | None = None
    previous_response_id: str | None = None
    text: _Text | None = None
    top_logprobs: Literal[0] | None = None
    background: Literal[False] | None = None
    conversation: None = None
    prompt: None = None


def check_length(turns: Sequence[Turn]) -> None:
    if sum(len(turn.content) for turn in turns) > MAX_PROMPT_CHARACTERS:
        raise InputError(f"The messages are over the limit of {MAX_PROMPT_CHARACTERS:,} characters.")


def time_of(given: Any) -> datetime:
    """Give the time at which a client says that its message was written, or else now, on our clock."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(given).strip())
        if moment.tzinfo and when(given):
            return moment
    return datetime.now().astimezone()


def turns_of(item: Any, where: str) -> list[Turn]:
    """Convert a chat's message, or an item of a response's input: its text, and then each of its calls."""
    kind = str(mapping(item).get("type"))
    if kind == "function_call":
        return [_call(item)]
    if kind.endswith("_call_output"):
        item = {"role": tools.RESULT, "content": item.get("output")}
    message = openai.message(item, where)
    text = clean_text(_result(item, where) if message.role == tools.RESULT else message.text).strip()
    turns = []
    # A tool that gave nothing has answered all the same.
    if text or (message.role == tools.RESULT and "role" in item):
        turns.append(Turn(message.role, text))
    if message.role == "assistant":
        turns += [_call(mapping(mapping(call).get("function"))) for call in listing(item.get("tool_calls"))]
    return turns


def _call(function: dict[str, Any]) -> Turn:
    """Another model's call may have arguments that are no JSON, and its conversation must go on."""
    arguments = function.get("arguments")
    with suppress(ValueError, RecursionError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return Turn(tools.CALL, _encodable(tools.Call(str(function.get("name")), mapping(arguments)).turn().content))


def _encodable(text: str) -> str:
    """For JSON, in which `clean_text` could join an accent to the letter of an escape."""
    return text.encode(errors="replace").decode()


def _result(item: dict[str, Any], where: str) -> str:
    """Read what a tool gave. Some clients send it as the JSON value that it was."""
    try:
        return openai.message({"role": "user", "content": item.get("content")}, where).text
    except InputError:
        return json.dumps(item["content"], ensure_ascii=False)
