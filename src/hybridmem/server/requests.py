"""The bodies that the routes take."""

import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from hybridmem.agent.exchanges import Exchange
from hybridmem.engine import tools
from hybridmem.errors import InputError
from hybridmem.host.progress import silent
from hybridmem.model.sampling import Sampling
from hybridmem.readers import chats, files, openai
from hybridmem.readers.reading import Reading, listing, mapping, when
from hybridmem.recall import modes
from hybridmem.records import Turn, clean_text
from hybridmem.store import sources

_DEFAULT_TOKENS = 256
MAX_PROMPT_CHARACTERS = 2_000_000

Tokens = Annotated[int, Field(ge=1, le=1 << 17)]
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,128}$")]
Messages = Annotated[list[Any], Field(min_length=1, max_length=20_000)]
PlainText = dict[Literal["type"], Literal["text"]]
_Stop = Annotated[str, Field(max_length=256)]


class _Function(BaseModel):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(BaseModel):
    type: Literal["function"] = "function"
    function: _Function


class Generation(BaseModel):
    """What both of OpenAI's formats have. Fields that we do not know, such as `model`, change nothing."""

    stream: bool | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    tools: list[Any] | None = None
    parallel_tool_calls: bool | None = None
    store: bool | None = None
    learn: bool | None = None
    recall: str = modes.DEFAULT


class Chat(Generation):
    messages: Messages
    stream_options: dict[str, Any] | None = None
    max_tokens: Tokens | None = None
    max_completion_tokens: Tokens | None = None
    stop: _Stop | Annotated[list[_Stop], Field(max_length=16)] | None = None
    seed: int | None = None
    n: Literal[1] | None = None
    logprobs: Literal[False] | None = None
    tool_choice: Literal["none", "auto", "required"] | _Tool | None = None
    response_format: PlainText | None = None

    def turns(self) -> list[Turn]:
        turns = []
        for index, item in enumerate(self.messages):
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
        longest = self.max_completion_tokens or self.max_tokens or _DEFAULT_TOKENS
        stops = [self.stop] if isinstance(self.stop, str) else self.stop or []
        return Exchange(
            turns,
            Sampling(self.temperature or 0.0, 1.0 if self.top_p is None else max(self.top_p, 1e-9), longest),
            recall=modes.check(self.recall),
            seed=secrets.randbits(32) if self.seed is None else self.seed % (1 << 63),
            stops=list(filter(None, stops)),
            said=time_of(last.time),
            must_call=self._must_call(turns),
        )

    def _offer(self) -> list[Turn]:
        """Tools of other types, such as a provider's own, are passed over."""
        if self.tool_choice == "none":
            return []
        try:
            found = [_Tool.model_validate(one) for one in self.tools or [] if mapping(one).get("type") == "function"]
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"tools: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
        listed = json.dumps([tool.model_dump(exclude_none=True) for tool in found], ensure_ascii=False)
        return [Turn(tools.OFFER, _encodable(listed))] if found else []

    def _must_call(self, turns: list[Turn]) -> str | None:
        if self.tool_choice in (None, "none", "auto"):
            return None
        name = self.tool_choice.function.name if isinstance(self.tool_choice, _Tool) else ""
        if not any(name in ("", tool["function"]["name"]) for tool in tools.offered(turns)):
            raise InputError("tool_choice requires a tool that is not among the tools.")
        return name


def check_length(turns: Sequence[Turn]) -> None:
    if sum(len(turn.content) for turn in turns) > MAX_PROMPT_CHARACTERS:
        raise InputError(f"The messages are over the limit of {MAX_PROMPT_CHARACTERS:,} characters.")


def time_of(given: Any) -> datetime:
    """A client in another time zone may say when its message was written. Otherwise it is now, on our clock."""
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
    """What a tool gave. Some clients send it as the JSON value that it was."""
    try:
        return openai.message({"role": "user", "content": item.get("content")}, where).text
    except InputError:
        return json.dumps(item["content"], ensure_ascii=False)


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Learn(_Strict):
    text: str | None = None
    """The content of any file that `learn` reads."""
    messages: list[Any] | None = None
    source: Annotated[str, Field(min_length=1, max_length=1000)] = "upload"
    relearn: bool = False

    @property
    def characters(self) -> int:
        return len(self.text or json.dumps(self.messages, ensure_ascii=False))

    def reading(self) -> Reading:
        source = clean_text(self.source)
        found = Reading()
        if (self.text is None) == (self.messages is None):
            raise InputError("Give either text or messages.")
        if self.messages is not None:
            found.add(chats.from_messages(self.messages, source))
        else:
            found.add(files.read(clean_text(self.text or "").encode(), source, silent))
        if not found.episodes:
            raise InputError("There is nothing to learn in this.")
        return found


class Sleep(_Strict):
    rehearse: bool = True
    merge: bool = False


class Remember(_Strict):
    text: str
    date: str | None = None
    replaces: str | None = None


class Context(_Strict):
    text: Annotated[str, Field(max_length=MAX_PROMPT_CHARACTERS)]
    max_tokens: Tokens | None = None


class Rollback(_Strict):
    version: int | str


class Restore(_Strict):
    ids: list[str] = []


class Plan(_Strict):
    ids: list[str] = []
    matching: str | None = None
    source: Annotated[str, AfterValidator(sources.named_remotely)] | None = None


class Forget(Plan):
    rebuild: bool = True
    token: str | None = None
