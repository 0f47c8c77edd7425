"""A conversation as a value: what has been said, and the model's state after it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from hybridmem.engine import reasoning
from hybridmem.engine.loop import Engine, Request
from hybridmem.engine.template import Template
from hybridmem.host.progress import Progress, silent
from hybridmem.model import state as states
from hybridmem.model.inner import most_factored_tokens
from hybridmem.model.llama import EMBEDDING, Model
from hybridmem.model.sampling import Sampling
from hybridmem.model.state import State, start
from hybridmem.records import Turn

# What a template puts between turns does not depend on what was said, so this can stand for all that came before.
_EARLIER = Turn("user", "-")


def most_bytes(model: Model, tokens: int) -> int:
    """Compute a bound on `Conversation.size` after so many tokens."""
    config = model.config
    shape = model.architecture
    vocabulary, features = model.weights[EMBEDDING].shape
    cached = len(model.prefix) * min(tokens, config.window)
    cached += len(model.suffix) * min(tokens, config.window + config.chunk)
    values = 2 * shape.kv_heads * shape.head_dim * (cached + shape.layers * config.sinks)
    values += min(tokens, config.chunk) * features
    learned = max(tokens - 1, 0) // config.chunk * config.chunk
    for name in model.fast_names:
        outputs, inputs = model.weights[f"{name}.weight"].shape
        factored = learned <= most_factored_tokens(model, name)
        values += learned * (inputs + outputs + 1) if factored else 2 * inputs * outputs
    return values * model.dtype.itemsize + 4 * vocabulary + 8 * (config.chunk + 1) + _adapter_bytes(model)


def _adapter_bytes(model: Model) -> int:
    return sum(term.a.nbytes + term.b.nbytes for term in model.adapter.values())


@dataclass
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cut_short: bool = False


@dataclass(frozen=True)
class Conversation:
    """The state stands at the end of the user's latest words.

    A reply is written on a branch, and read as text with the next message. So a turn costs the same however many came
    before, and going on with a conversation gives what reading it afresh would.
    """

    model: Model
    template: Template
    stops: Collection[int]
    engine: Engine
    state: State
    preface: str = ""
    """Joins the system prompt."""
    prompt: tuple[int, ...] = ()
    """With tools, all that the state has read, which is up to the end of the user's words if those come last."""
    rest: tuple[int, ...] = ()
    """With tools, what follows that, up to where the reply begins."""
    opening: tuple[int, ...] = ()
    """What the reply must begin with."""
    vectors: dict[int, np.ndarray] = field(default_factory=dict)
    """The index of what has been said. It grows with the text, and is no part of the model's state."""

    @classmethod
    def open(
        cls,
        model: Model,
        template: Template,
        stops: Collection[int],
        learning: bool = True,
        preface: str = "",
        engine: Engine | None = None,
    ) -> "Conversation":
        """Begin with no fast weights. What sleep has promoted is in the model's adapter."""
        model = replace(model, compact=True)
        return cls(model, template, stops, engine or Engine(), start(model, learning=learning), preface)

    def after(self, turns: Sequence[Turn], progress: Progress = silent) -> "Conversation":
        """Read these turns, of which the last is the user's. Not for a conversation with tools."""
        return self.read(self.encode(turns), progress)

    def encode(self, turns: Sequence[Turn]) -> list[int]:
        """Give the ids of these further turns, up to the end of the last one's words."""
        if self.state.positions[0]:
            tokens = self.template.conversation([_EARLIER, *turns], after=0)
        else:
            tokens = self.template.conversation(self.prefaced(turns))
        last = max(turn for turn, _ in tokens.places)
        end = max(index for index, (turn, _) in enumerate(tokens.places) if turn == last)
        return tokens.ids[: end + 1]

    def encode_with_tools(self, turns: Sequence[Turn]) -> tuple["Conversation", Sequence[int]]:
        """Give the conversation to go on from, and the ids that it must then read. The first turn offers tools.

        Templates regroup and move what concerns tools, so the state goes on only if its tokens still come first.
        """
        turns = [turns[0], *self.prefaced(turns[1:])]
        ids = tuple(self.template.with_tools(turns))
        end = len(ids)
        if turns[-1].role == "user":
            longer = self.template.with_tools([*turns[:-1], Turn("user", f"{turns[-1].content} -")])
            end = next((at for at, (one, other) in enumerate(zip(ids, longer, strict=False)) if one != other), end)
        done = len(self.prompt) if ids[:end][: len(self.prompt)] == self.prompt else 0
        state = self.state if done else start(self.model, learning=self.state.learning)
        return replace(self, state=state, prompt=ids[:end], rest=ids[end:]), ids[done:end]

    def read(self, ids: Sequence[int], progress: Progress = silent) -> "Conversation":
        return replace(self, state=self.engine.read(self.model, self.state, ids, progress))

    @property
    def has_tools(self) -> bool:
        return bool(self.prompt)

    def size(self) -> int:
        """Count the bytes that it holds besides the base."""
        return states.size(self.state) + _adapter_bytes(self.model)

    def reply(self, sampling: Sampling, generator: torch.Generator, usage: Usage, fetched: str = "") -> Iterator[str]:
        """Yield a piece for each token, even an empty one, so that the caller can always stop. Keep `usage` current.

        `fetched` follows the user's words, for this reply alone.
        """
        return reasoning.skip(self._pieces(sampling, generator, usage, fetched))

    def _pieces(self, sampling: Sampling, generator: torch.Generator, usage: Usage, fetched: str) -> Iterator[str]:
        rest = self.rest if self.has_tools else self.template.conversation([_EARLIER], prompt=True, after=0).ids
        ids = [*(self.template.fragment(fetched) if fetched else ()), *rest, *self.opening]
        usage.prompt_tokens = self.state.positions[0] + len(ids)
        usage.completion_tokens = 0
        usage.cut_short = False
        request = Request(self.model, self.state, ids, sampling, self.stops, generator)
        # Only the last piece is decoded again, since a token's leading space may depend on what comes before it.
        last: list[int] = []
        held = list(self.opening)
        piece = ""
        with closing(self.engine.stream(request)) as tokens:
            for token in tokens:
                if token in self.stops:
                    break
                held.append(token)
                usage.completion_tokens += 1
                usage.cut_short = usage.completion_tokens == sampling.max_tokens
                piece = self.template.decode(last + held)[len(self.template.decode(last)) :]
                # A character may span several tokens, and decodes as U+FFFD until its last one comes.
                if piece.endswith("\ufffd"):
                    yield ""
                    continue
                last = held if piece else last
                held = []
                yield piece
        if held and piece:
            yield piece

    def prefaced(self, turns: Sequence[Turn]) -> Sequence[Turn]:
        """Give the turns with the preface in their system prompt."""
        if not self.preface:
            return turns
        own = [turn.content for turn in turns[:1] if turn.role == "system"]
        return [Turn("system", "\n\n".join([*own, self.preface])), *turns[len(own) :]]
