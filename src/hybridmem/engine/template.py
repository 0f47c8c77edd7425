"""Turns to token ids, through the model's own chat template. What people wrote always stays text."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer

from hybridmem.engine import reasoning, tools
from hybridmem.engine.tools import Message
from hybridmem.errors import InputError
from hybridmem.records import Turn

# Some templates print the date, and an episode must read the same whenever it is replayed.
_FIXED_DATE = date(2024, 7, 26)
_NOW = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for turn in messages %}{{ turn.role | capitalize }}:\n{{ turn.content }}"
    "{{ eos_token if turn.role == 'assistant' and eos_token else '' }}\n\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:\n{% endif %}"
)
# SmolLM3's template takes switches from the system message. The first leaves out its preamble, and its tools too.
_NO_PREAMBLE = "/system_override"
_SWITCHES = (_NO_PREAMBLE, "/think", "/no_think")
_PLACEHOLDER = re.compile("\ue000(\\d+)\ue001")
_TAG = re.compile(r"<.+>|\[.+\]")
_PROBE = "probe_name"
_PROBE_TOOL = {"type": "function", "function": {"name": "f", "description": "-", "parameters": {"properties": {}}}}

Place = tuple[int, int]
"""The turn that a token belongs to, and the offset in that turn's content at which the token ends."""
TEMPLATE: Place = (-1, 0)
_Span = tuple[int, int, int, int]
"""A content in a rendered text: its turn, start, end, and the offset in the turn at which it begins."""


@dataclass(frozen=True)
class Tokens:
    ids: list[int]
    places: list[Place]


class Template:
    """It turns reasoning off, and tells a model that asks for the date a fixed one. `today` gives the real one."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        # A tokenizer's options are state, which threads would change under each other.
        self._lock = threading.Lock()
        self._source = tokenizer.get_chat_template() if tokenizer.chat_template else _PLAIN_TEMPLATE
        self._date = _FIXED_DATE
        # Tags such as <tool_call> steer a model too, though their tokens are not marked as special.
        self._control: dict[int, str] = {}
        for index, token in tokenizer.added_tokens_decoder.items():
            if token.special or _TAG.fullmatch(token.content):
                self._control[index] = token.content
        self._forgery = re.compile("|".join(map(re.escape, [*self._control.values(), *_SWITCHES, "\ue000"])))
        # It has no added tokens, so it spells a control token out.
        self._speller = Tokenizer(tokenizer.backend_tokenizer.model)
        self._speller.normalizer = tokenizer.backend_tokenizer.normalizer
        self._speller.pre_tokenizer = tokenizer.backend_tokenizer.pre_tokenizer

    def today(self) -> "Template":
        """Return this template with today's date. It is for replies, and never for what a sleep reads or trains on."""
        dated = copy(self)
        dated._date = date.today()
        return dated

    def decode(self, ids: Sequence[int]) -> str:
        with self._lock:
            return self._tokenizer.decode(list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False)

    @cached_property
    def first_token(self) -> int:
        """What a conversation begins with."""
        return self.conversation([Turn("user", "-")]).ids[0]

    @cached_property
    def line_ends(self) -> set[int]:
        """Control tokens, and every token that holds a line break."""
        with self._lock:
            pieces = self._tokenizer.batch_decode([[token] for token in range(len(self._tokenizer))])
        return set(self._control) | {token for token, piece in enumerate(pieces) if "\n" in piece}

    def fragment(self, text: str) -> list[int]:
        """Encode plain text that continues a sequence."""
        return self._plain(text, add_special_tokens=False).ids

    def document(self, text: str) -> Tokens:
        """Encode plain text, after a BOS token if the model uses one."""
        return self._plain(text, add_special_tokens=True)

    def conversation(self, turns: Sequence[Turn], prompt: bool = False, after: int | None = None) -> Tokens:
        """Tokenise turns. `prompt` adds the opening of a reply, and `after` keeps what follows that turn's content."""
        text, spans = self._render(turns, prompt)
        return self._tokens(text, spans, next((end for turn, _, end, _ in spans if turn == after), 0))

    @cached_property
    def call_form(self) -> tuple[str, str] | None:
        """What stands before a tool's name in a call, and from there to its arguments. None if it has no calls."""
        asked = [Turn("user", "-")]
        called = [*asked, tools.Call(_PROBE, {_PROBE: 0}).turn()]
        # A template that knows nothing of tools may fail on them in any way.
        with suppress(InputError, TypeError):
            prompt = self._frame(tools.messages(asked, True), True, [_PROBE_TOOL])
            whole = self._frame(tools.messages(called, True, self._has_calls_in_text), False, [_PROBE_TOOL])
            form = re.match(f'(.*?"name": ?"){_PROBE}(.*?){{"{_PROBE}"', whole[len(prompt) :], re.DOTALL)
            if form and whole.startswith(prompt):
                return form[1], form[2]
        return None

    def with_tools(self, turns: Sequence[Turn]) -> list[int]:
        """Encode the whole prompt of a conversation whose first turn offers tools."""
        hidden: list[str] = []

        # Templates quote and escape these texts in their own ways, so they see all but what could steer the model.
        def hide(match: re.Match[str]) -> str:
            hidden.append(match[0])
            return _placeholder(len(hidden) - 1)

        turns = [Turn(turn.role, self._forgery.sub(hide, turn.content)) for turn in turns]
        attempts = []
        for together in (True, False):
            messages = tools.messages(turns, together, self._has_calls_in_text)
            attempts += [messages, _without_system(messages, keep_first=True), _without_system(messages)]
        instructions = [turn.content.strip() for turn in turns if turn.role == "system"]
        for frame in self._frames(attempts, True, tools.offered(turns)):
            if all(instruction in frame for instruction in instructions):
                break
        return self._tokens(*_filled(frame, hidden, hidden), 0).ids

    def call_opening(self, name: str) -> list[int]:
        """Begin a call of this tool, or with no name, of any."""
        before, after = self.call_form or ("", "")
        # The space would belong to the next token.
        return self._encode(f"{before}{name}{after}".rstrip() if name else before, add_special_tokens=False)[0]

    @property
    def _has_calls_in_text(self) -> bool:
        """Whether the template asks for tagged calls, and leaves it to a message's text to hold them."""
        return tools.TAG in self._source and "tool_calls" not in self._source

    def _plain(self, text: str, add_special_tokens: bool) -> Tokens:
        tokens = Tokens([], [])
        ids, offsets = self._encode(text, add_special_tokens=add_special_tokens, split_special_tokens=True)
        for token, (start, end) in zip(ids, offsets, strict=True):
            spelled = self._as_text(token, text[start:end]) if end else [token]
            tokens.ids.extend(spelled)
            tokens.places.extend([(0, end) if end else TEMPLATE] * len(spelled))
        return tokens

    def _tokens(self, text: str, spans: Sequence[_Span], skip: int) -> Tokens:
        text = text[skip:]
        tokens = Tokens([], [])
        span = 0
        for token, (start, end) in zip(*self._encode(text, add_special_tokens=False), strict=True):
            while span < len(spans) and spans[span][2] <= start + skip:
                span += 1
            ids = [token]
            place = TEMPLATE
            if span < len(spans) and spans[span][1] < end + skip:
                turn, first, last, indent = spans[span]
                ids = self._as_text(token, text[start:end])
                place = (turn, min(end + skip, last) - first + indent)
            tokens.ids.extend(ids)
            tokens.places.extend([place] * len(ids))
        return tokens

    def _as_text(self, token: int, text: str) -> list[int]:
        return self._speller.encode(text).ids if token in self._control else [token]

    def _encode(self, text: str, **options: bool) -> tuple[list[int], list[tuple[int, int]]]:
        with self._lock:
            encoded = self._tokenizer(text, return_offsets_mapping=True, verbose=False, **options)
        return encoded["input_ids"], encoded["offset_mapping"]

    def _render(self, turns: Sequence[Turn], prompt: bool) -> tuple[str, list[_Span]]:
        cores = []
        messages = []
        for index, turn in enumerate(turns):
            content = reasoning.remove(turn.content) if turn.role == "assistant" else turn.content
            cores.append(content.strip())
            # The template sees only placeholders and the space around them, which it may trim.
            messages.append({"role": turn.role, "content": content.replace(cores[-1], _placeholder(index), 1)})
        # Templates refuse, drop or move a system message, and Mistral's demands that the sides take turns.
        attempts = [
            messages,
            _alternating(_without_system(messages, keep_first=True)),
            _alternating(_without_system(messages)),
        ]
        for frame in self._frames(attempts, prompt):
            if list(map(int, _PLACEHOLDER.findall(frame))) == list(range(len(turns))):
                break
        return _filled(frame, cores, [turn.content for turn in turns])

    def _frames(
        self, attempts: Sequence[list[Message]], prompt: bool, offered: list[Message] | None = None
    ) -> Iterator[str]:
        """Render each form of a conversation that the template accepts. If it accepts none, raise its first refusal."""
        refusals = []
        for messages in attempts:
            try:
                yield self._frame(messages, prompt, offered)
            except InputError as refusal:
                refusals.append(refusal)
        if len(refusals) == len(attempts):
            raise refusals[0]

    def _frame(self, messages: list[Message], prompt: bool, offered: list[Message] | None = None) -> str:
        if _NO_PREAMBLE in self._source and not offered:
            messages = _with_switch(messages, _NO_PREAMBLE)
        try:
            frame = self._tokenizer.apply_chat_template(
                messages,
                tools=offered,
                chat_template=_NOW.sub(lambda call: repr(self._date.strftime(call[2])), self._source),
                tokenize=False,
                add_generation_prompt=prompt,
                enable_thinking=False,
                date_string=self._date.strftime("%d %b %Y"),
            )
        except TemplateError as error:
            raise InputError(f"The model's chat template refuses this conversation: {error}") from error
        return reasoning.closed(frame) if prompt else frame


def _placeholder(index: int) -> str:
    return f"\ue000{index}\ue001"


def _filled(frame: str, cores: Sequence[str], contents: Sequence[str]) -> tuple[str, list[_Span]]:
    """Replace each placeholder by its core."""
    pieces = _PLACEHOLDER.split(frame)
    spans = []
    length = 0
    for slot in range(1, len(pieces), 2):
        turn = int(pieces[slot])
        pieces[slot] = cores[turn]
        start = length + len(pieces[slot - 1])
        length = start + len(cores[turn])
        spans.append((turn, start, length, contents[turn].rindex(cores[turn])))
    return "".join(pieces), spans


def _with_switch(messages: list[Message], switch: str) -> list[Message]:
    if messages[0]["role"] == "system":
        return [{"role": "system", "content": messages[0]["content"] + switch}, *messages[1:]]
    return [{"role": "system", "content": switch}, *messages]


def _without_system(messages: list[Message], keep_first: bool = False) -> list[Message]:
    """Make each system message the user's, joined to the user's message that follows it."""
    joined: list[Message] = []
    is_open = False
    for index, message in enumerate(messages):
        moves = message["role"] == "system" and not (keep_first and index == 0)
        if is_open and (moves or message["role"] == "user"):
            joined[-1]["content"] += "\n\n" + message["content"]
        else:
            joined.append(message | {"role": "user"} if moves else message)
        is_open = moves
    return joined


def _alternating(messages: list[Message]) -> list[Message]:
    """Put an empty turn wherever one side speaks twice."""
    filled = []
    last = "assistant"
    for message in messages:
        if message["role"] == last:
            filled.append({"role": "assistant" if last == "user" else "user", "content": ""})
        filled.append(message)
        if message["role"] != "system":
            last = message["role"]
    return filled
