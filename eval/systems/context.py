"""Baselines that have the history in their context, or do not have it at all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch

from hybridmem.engine import session
from hybridmem.eval.protocol import Reply, System, transcript
from hybridmem.model.llama import Model
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import select, start
from hybridmem.records import Episode, Turn

# Rows of a batch each copy the cache, so fewer go together after a long context.
_CACHED_TOKENS = 1 << 14
_MOST_ROWS = 16


class NoMemory(System):
    name = "none"
    about = "the base, with the question alone"

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        pass

    def answer(self, questions: Sequence[str], max_tokens: int) -> Iterator[Reply]:
        base = self.runtime.base
        template = self.runtime.template
        replies = session.answer(base.model, template, base.stops, questions, Sampling(max_tokens=max_tokens))
        for question, (text, _) in zip(questions, replies, strict=True):
            yield Reply(text, prompt_tokens=len(template.fragment(question)))


class Window(System):
    name = "window"
    about = "the base reads the history through the sliding window, and learns nothing"

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        self.history = transcript(chain(*nights))

    def answer(self, questions: Sequence[str], max_tokens: int) -> Iterator[Reply]:
        return self.ask(self.runtime.base.model, questions, max_tokens)

    def ask(self, model: Model, questions: Sequence[str], max_tokens: int, learning: bool = False) -> Iterator[Reply]:
        """Read the history once, and answer each question from there alone."""
        runtime = self.runtime
        ids = self.opening(self.history)
        state = start(model, learning=learning)
        state, _, _ = session.read_long(model, state, ids, runtime.progress, "Reading the history", "next")

        seen = self.last_tokens(model.config.window)
        rows = max(1, min(_MOST_ROWS, _CACHED_TOKENS // min(len(ids), model.config.window)))
        sampling = Sampling(max_tokens=max_tokens)
        for first in range(0, len(questions), rows):
            prompts = [self.closing(question) for question in questions[first : first + rows]]
            branches = select(state, [0] * len(prompts))
            replies = complete(model, branches, prompts, sampling, runtime.base.stops, torch.Generator())
            for prompt, reply in zip(prompts, replies, strict=True):
                yield Reply(runtime.template.decode(reply).strip(), seen, len(ids) + len(prompt))

    def opening(self, history: str) -> list[int]:
        """Encode a user's turn, up to the end of the history."""
        tokens = self.runtime.template.conversation([Turn("user", f"Here is what I told you earlier:\n{history}")])
        last = max(index for index, (turn, _) in enumerate(tokens.places) if turn == 0)
        return tokens.ids[: last + 1]

    def closing(self, question: str) -> list[int]:
        """Encode the rest of that turn, and the start of the reply."""
        template = self.runtime.template
        ids = template.fragment(f"\n\nUsing only that, answer briefly: {question}")
        return ids + template.conversation([Turn("user", "-")], prompt=True, after=0).ids

    def last_tokens(self, count: int) -> str:
        # No token is this long, and the cut spares tokenising a whole library.
        ids = self.runtime.template.fragment(self.history[-32 * count :])
        return self.runtime.template.decode(ids[-count:])


class FullAttention(Window):
    name = "full"
    about = "full attention over the most recent tokens that fit the base's trained length"

    def answer(self, questions: Sequence[str], max_tokens: int) -> Iterator[Reply]:
        base = self.runtime.base
        longest = base.description.max_position_embeddings
        frame = len(self.opening("-")) + max(len(self.closing(question)) for question in questions)
        self.history = self.last_tokens(max(1, longest - frame - max_tokens))
        config = replace(base.model.config, window=max(longest, base.model.config.chunk))
        return self.ask(replace(base.model, config=config), questions, max_tokens)


class TestTimeTraining(Window):
    name = "ttt"
    about = "our reimplementation of TTT-E2E: the history is one session, with fast weights and no sleep"

    def answer(self, questions: Sequence[str], max_tokens: int) -> Iterator[Reply]:
        return self.ask(self.runtime.learner, questions, max_tokens, learning=True)
