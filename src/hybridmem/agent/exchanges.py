"""Replies to clients that send the whole conversation each time, as OpenAI's do."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Protocol

import torch

from hybridmem.agent import asking
from hybridmem.agent.live import Kept, Key, Live, emptied
from hybridmem.agent.runtime import Runtime
from hybridmem.engine import reasoning, tools
from hybridmem.engine.conversation import Conversation, Usage, most_bytes
from hybridmem.errors import InputError
from hybridmem.model.sampling import Sampling
from hybridmem.records import Answer, Episode, Turn, clean_text, offset, timestamp
from hybridmem.store.database import Moment
from hybridmem.store.novelty import Origin

SOURCE = "server"
# No template puts more tokens between a message and its reply.
_FRAME_TOKENS = 64


class Abandoned(BaseException):
    """Ends work whose client has gone. It is no failure, so nothing on the way may handle it as one."""


class Line(Protocol):
    """Where a reply waits among others."""

    def expect(self, characters: int) -> None:
        """Note how much is to be read next."""

    def paced(self) -> AbstractContextManager[None]:
        """Wait for a turn to work on that text, if it is long."""


@dataclass
class Exchange:
    turns: Sequence[Turn]
    """The last is the user's, or a tool's. The first may offer tools."""
    sampling: Sampling
    recall: str
    seed: int
    stops: Sequence[str] = ()
    said: datetime = field(default_factory=lambda: datetime.now().astimezone())
    """When the last turn was said, on the speaker's clock."""
    to_store: Sequence[Turn] = ()
    """Those of the turns that may be stored."""
    screen: Callable[[str], str] = lambda reply: reply
    """Gives what may be stored of the reply. It must see every reply, to know a private one when it is resent."""
    must_call: str | None = None
    """The name of a tool that the reply must call. Empty for any of them."""
    usage: Usage = field(default_factory=Usage)
    answer: Answer | None = None
    text: str = ""
    """The reply so far."""
    calls: list[tools.Call] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """What was masked or left out when it was stored."""

    def reply_turns(self) -> list[Turn]:
        text = clean_text(self.text).strip()
        said = [Turn("assistant", text)] if text else []
        return said + [call.turn() for call in self.calls]


def reply(live: Live, owner: str, runtime: Runtime, exchange: Exchange, line: Line) -> Generator[str, None, None]:
    """Give the reply in pieces. When this ends or is abandoned, the exchange is stored with as much as was given."""
    moment, _ = runtime.head()
    turns = _readable(runtime, exchange)
    keys = [Key(owner, moment, exchange.recall, mark) for mark in Episode(SOURCE, tuple(turns)).marks]
    key, kept = live.find(keys) or (None, None)
    unread = turns[keys.index(key) + 1 :] if key else turns
    private = list(exchange.to_store) != list(exchange.turns) or bool(kept and kept.private)
    line.expect(sum(len(turn.content) for turn in unread))

    def save() -> None:
        text = exchange.screen(exchange.text)
        if exchange.to_store:
            exchange.notices = store(runtime, exchange.to_store, exchange.said, text)

    open_new = partial(asking.open_conversation, runtime, moment, exchange.recall)
    has_read = False
    try:
        with line.paced():
            runtime.progress("Waiting", 0, 1)
            conversation = kept.conversation if kept else emptied(open_new())
            if turns[0].role == tools.OFFER:
                conversation, ids = conversation.encode_with_tools(turns)
            else:
                ids = conversation.encode(unread) if unread else []
        position = conversation.state.positions[0]
        tokens = position + len(ids) + len(conversation.rest) + _FRAME_TOKENS + exchange.sampling.max_tokens
        # A reply is written on a branch, so there are two states.
        room = 2 * most_bytes(runtime.learner.with_lora(runtime.promoted(moment.digest)), tokens)
        with live.seat(room, key, partial(runtime.progress, "Waiting", 0, 1)):
            model = conversation.model if kept and kept.tier == "device" else open_new().model
            state = live.restore(kept, model) if kept and position else conversation.state
            try:
                conversation = replace(conversation, model=model, state=state).read(ids, runtime.progress)
            except Abandoned:
                if key and kept and runtime.head()[0] == moment:
                    live.keep(key, kept)
                raise
            # The state that it began with is no longer counted, so it must be let go.
            del kept, state
            line.expect(0)
            has_read = True
            try:
                for piece in _pieces(runtime, moment, conversation, turns, exchange):
                    exchange.text += piece
                    yield piece
            finally:
                save()
                if runtime.head()[0] == moment:
                    # A notice means that it has read a key, or something that was forgotten.
                    live.keep(keys[-1], Kept(conversation, conversation.size(), private or bool(exchange.notices)))
    except Abandoned:
        if not has_read:
            with line.paced():
                save()
        raise


def store(runtime: Runtime, turns: Sequence[Turn], said: datetime, reply: str) -> list[str]:
    """Store what is new in the user's messages and the replies, and return what was masked or left out.

    Instructions, reasoning, calls and tools' results are context, and nothing that the user has told us.
    """
    kept: list[Turn] = []
    history = None
    for turn in [*turns, Turn("assistant", clean_text(reply))]:
        if turn.role == "user":
            history = len(kept)
            kept.append(turn)
        elif turn.role == "assistant" and reasoning.remove(turn.content).strip():
            kept.append(Turn("assistant", reasoning.remove(turn.content).strip()))
    if history is None:
        return []
    # When the history before the user's last message was said is not known.
    times = ("",) * history + (timestamp(said),) * (len(kept) - history)
    episode = Episode(SOURCE, tuple(kept), times=times, offsets=(offset(said),) * len(kept))
    runtime.create()
    notices: list[str] = []
    # Each step of a loop of tool calls resends the user's message, which was said only once.
    origin: Origin = "continued" if turns[-1].role == tools.RESULT else "resent"
    runtime.memory.archive.add(episode, origin, notify=notices.append)
    return notices


def _readable(runtime: Runtime, exchange: Exchange) -> list[Turn]:
    """Recast tools' results as the user's if there are no tools, since some chat templates refuse their role."""
    if exchange.turns[0].role == tools.OFFER and runtime.template.call_form:
        return list(exchange.turns)
    if exchange.must_call is not None:
        raise InputError(f"tool_choice requires a call, and the chat template of {runtime.config.model} has none.")
    turns = [turn for turn in exchange.turns if turn.role not in (tools.OFFER, tools.CALL)]
    return [Turn("user", f"Result from a tool:\n{t.content}") if t.role == tools.RESULT else t for t in turns]


def _pieces(
    runtime: Runtime, moment: Moment, conversation: Conversation, turns: Sequence[Turn], exchange: Exchange
) -> Iterator[str]:
    # A tool's result is no question for the memory.
    recall = "none" if exchange.turns[-1].role == tools.RESULT else exchange.recall
    template = runtime.template
    if exchange.must_call is not None:
        conversation = replace(conversation, opening=tuple(template.call_opening(exchange.must_call)))
    generator = torch.Generator().manual_seed(exchange.seed)
    usage = exchange.usage
    settle = partial(setattr, exchange, "answer")
    pieces = asking.reply(runtime, moment, recall, conversation, turns, exchange.sampling, generator, usage, settle)
    pieces = _until(pieces, exchange.stops, usage)
    if not conversation.has_tools:
        return pieces
    names = {tool["function"]["name"] for tool in tools.offered(turns)}
    return tools.without_calls(pieces, template.decode(template.call_opening("")), names, exchange.calls)


def _until(pieces: Iterator[str], stops: Sequence[str], usage: Usage) -> Iterator[str]:
    """Give what comes before the first stop. Text that may begin one is held back."""
    held = ""
    for piece in pieces:
        held += piece
        found = [held.index(stop) for stop in stops if stop in held]
        if found:
            usage.cut_short = False
            held = held[: min(found)]
            break
        safe = next((at for at in range(len(held)) if any(stop.startswith(held[at:]) for stop in stops)), len(held))
        if safe or not piece:
            yield held[:safe]
        held = held[safe:]
    if held:
        yield held
