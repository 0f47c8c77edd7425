"""The chat model that reads the evidence."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Protocol

import torch

from hybridmem.engine import reasoning
from hybridmem.engine.conversation import Conversation, Usage
from hybridmem.engine.loop import Engine, Request
from hybridmem.engine.template import Template
from hybridmem.host.progress import Progress
from hybridmem.model.llama import Model
from hybridmem.model.sampling import Sampling
from hybridmem.model.state import State, start
from hybridmem.recall import prompt
from hybridmem.records import Turn

WINDOW = 4096
"""A reader learns nothing as it reads, so all of its prompt must be in view, however short the preset's window."""
# Each row of a batch has its own copy of the keys and values.
_BATCH_TOKENS = 4800

_Prefix = tuple[list[int], State]
"""Tokens, and the state after them."""


@dataclass(frozen=True)
class Reading:
    reply: str
    failure: str = ""
    """Why there is no reply."""


class Reader(Protocol):
    name: str
    is_local: bool

    def read(self, prompts: Sequence[list[Turn]], max_tokens: int, progress: Progress) -> list[Reading]:
        """Reply greedily to each prompt from `prompt.turns`."""

    def chat(self, turns: Sequence[Turn], sampling: Sampling, generator: torch.Generator) -> Iterator[str]:
        """Reply to any conversation, piece by piece."""


class LocalReader:
    """A model on this machine. It keeps its state after the instructions, and after the latest evidence."""

    is_local = True

    def __init__(self, name: str, model: Model, template: Template, stops: Collection[int], engine: Engine) -> None:
        self.name = name
        self._model = replace(model, config=replace(model.config, window=max(model.config.window, WINDOW)))
        self._template = template
        self._stops = stops
        self._engine = engine
        self._nothing: _Prefix = [], start(model, learning=False)
        self._instructions = self._nothing
        self._evidence = self._nothing

    def anew(self) -> "LocalReader":
        """Give a reader that has read the instructions, and none of a memory's text."""
        reader = copy(self)
        reader._evidence = self._nothing
        return reader

    def read(self, prompts: Sequence[list[Turn]], max_tokens: int, progress: Progress) -> list[Reading]:
        """Read the prompts one by one, and write the replies a batch at a time."""
        readings: list[Reading] = []
        while len(readings) < len(prompts):
            requests: list[Request] = []
            tokens = 0
            while tokens < _BATCH_TOKENS and len(readings) + len(requests) < len(prompts):
                state = self._read_prompt(prompts[len(readings) + len(requests)], progress)
                requests.append(Request(self._model, state, [], Sampling(max_tokens=max_tokens), self._stops))
                tokens += state.positions[0]
            self._engine.run(requests, progress, "Answering")
            for request in requests:
                readings.append(Reading(reasoning.remove(self._template.decode(request.tokens)).strip()))
        return readings

    def chat(self, turns: Sequence[Turn], sampling: Sampling, generator: torch.Generator) -> Iterator[str]:
        template = self._template.today()
        conversation = Conversation.open(self._model, template, self._stops, learning=False, engine=self._engine)
        return conversation.after(turns).reply(sampling, generator, Usage())

    def _read_prompt(self, turns: list[Turn], progress: Progress) -> State:
        tokens = self._template.today().conversation(turns, prompt=True)

        def until(offset: int) -> list[int]:
            return tokens.ids[: next(at for at, place in enumerate(tokens.places) if place > (len(turns) - 1, offset))]

        question = turns[-1].content.index(prompt.EVIDENCE_END) + len(prompt.EVIDENCE_END)
        instructions = self._extended(self._instructions, self._nothing, until(len(prompt.RECORDS)), progress)
        evidence = self._extended(self._evidence, instructions, until(question), progress)
        self._instructions = instructions
        self._evidence = evidence
        ids, state = evidence
        return self._engine.read(self._model, state, tokens.ids[len(ids) :], progress)

    def _extended(self, kept: _Prefix, shorter: _Prefix, ids: list[int], progress: Progress) -> _Prefix:
        """Give `kept` if it has read exactly `ids`, and else read on from `shorter`."""
        if kept[0] == ids:
            return kept
        read_already, state = shorter
        return ids, self._engine.read(self._model, state, ids[len(read_already) :], progress)
