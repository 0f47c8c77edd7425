"""What the weaver is trained on, and its two losses: to match the base that has read the chat, and then a reward."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem.engine.template import Template
from hybridmem.interp import runs
from hybridmem.model import llama
from hybridmem.model.cache import Cache
from hybridmem.model.llama import Model
from hybridmem.model.read import pad
from hybridmem.records import Turn
from hybridmem.train.experiments.latent import weaver
from hybridmem.train.experiments.latent.weaver import Weaver
from hybridmem.train.notes import jobs

# Naming the right step earns 1. These are for a dead end, a step that is closed, and only the goal.
_REWARDS = {jobs.DEAD_END: -1.0, jobs.STEP: -0.5, jobs.GOAL: 0.0}
_RIVALS = 2
_TEACHERS_TOKENS = 32
# The choice of a stretch has no gradient, so salience also has a loss of its own.
_SALIENCE_WEIGHT = 4.0


class Lesson:
    """A chat, a message that takes its job up, and the replies that might follow. The right one comes first."""

    @torch.no_grad()
    def __init__(self, model: Model, template: Template, chat: jobs.Chat, message: str) -> None:
        self._model = model
        step = jobs.open_steps(chat.marks)[-1]
        tokens = template.conversation(chat.turns)
        self._ids = weaver.shortened(model, tokens.ids)
        end = step.start + len(step.text)
        in_step = [int(turn == step.turn and step.start < offset <= end) for turn, offset in tokens.places]
        self._in_step = torch.tensor(weaver.shortened(model, in_step), device=model.device).float()

        rivals = [mark for mark in chat.marks if mark.kind in _REWARDS and mark != step]
        rivals = sorted(rivals, key=lambda mark: _REWARDS[mark.kind])[:_RIVALS]
        end_of_turn = template.conversation([Turn("user", "-"), Turn("assistant", "-")], after=1).ids[:1]
        self._replies = [template.fragment(f" {mark.text}.") + end_of_turn for mark in (step, *rivals)]
        self._rewards = torch.tensor([1.0] + [_REWARDS[mark.kind] for mark in rivals], device=model.device)
        self._opening = template.fragment("Next:")
        self._system, self._prompt = weaver.prompt_around(template, message)

        # The teacher is the base with the chat in its context. Its likeliest tokens along the right reply are kept.
        asked = template.conversation([*chat.turns, Turn("user", message)], prompt=True).ids[len(tokens.ids) :]
        x = runs.prefix(model, self._ids + asked + self._opening + self._replies[0][:-1])
        hidden = runs.suffix(model, x)[0][-len(self._replies[0]) :]
        self._teacher = llama.head(model, hidden).softmax(-1).topk(_TEACHERS_TOKENS)
        self._x = x[:, : len(self._ids)].clone()

    def matching_loss(self, student: Weaver) -> Tensor:
        """Give the cross-entropy from the teacher along the right reply."""
        reply = self._replies[0]
        hidden, _, salience_loss = self._read_prompt(student, self._opening + reply[:-1])
        logprobs = llama.head(self._model, hidden[0, -len(reply) :]).log_softmax(-1)
        return salience_loss - (logprobs.gather(1, self._teacher.indices) * self._teacher.values).sum(1).mean()

    def reward_loss(self, student: Weaver) -> Tensor:
        """Give 1 less the expected reward among the replies, which are few enough to sum over.

        The right one's loss is added, or every reply could become unlikely together.
        """
        asked, caches, salience_loss = self._read_prompt(student, self._opening[:-1])
        x = self._embed([self._opening[-1:] + reply[:-1] for reply in self._replies])
        hidden, _ = self._continue(x, len(self._system) + asked.shape[1], caches)
        losses = [self._losses(row[: len(reply)], reply) for row, reply in zip(hidden, self._replies, strict=True)]
        chances = torch.stack([-loss.mean() for loss in losses]).softmax(0)
        opening_losses = self._losses(asked[0, -len(self._opening) :], self._opening)
        return salience_loss + torch.cat([opening_losses, losses[0]]).mean() + 1 - chances @ self._rewards

    def _read_prompt(self, student: Weaver, reply: list[int]) -> tuple[Tensor, Sequence[Cache], Tensor]:
        """Read the prompt with the chat's latent tokens, and a reply's start. Give the salience's loss too."""
        model = self._model
        vectors, salience = student.weave(model, self._ids, self._x)
        with torch.no_grad():
            _, caches = self._continue(self._embed([self._system]), 0, [None] * model.architecture.layers)
        x = torch.cat([student.framed(vectors)[None].to(model.dtype), self._embed([self._prompt + reply])], 1)
        hidden, caches = self._continue(x, len(self._system), caches)
        return hidden, caches, _SALIENCE_WEIGHT * F.binary_cross_entropy_with_logits(salience, self._in_step)

    def _continue(self, x: Tensor, position: int, caches: Sequence[Cache | None]) -> tuple[Tensor, Sequence[Cache]]:
        """Run every layer, with a gradient. Each row of `x` follows the same caches."""
        model = self._model
        rows = [cache and Cache(*(part.expand(len(x), -1, -1, -1) for part in cache)) for cache in caches]
        span = llama.locate(model, [position] * len(x), [x.shape[1]] * len(x))
        return llama.blocks(model, range(model.architecture.layers), x, span, rows)

    def _losses(self, hidden: Tensor, targets: list[int]) -> Tensor:
        logits = llama.head(self._model, hidden)
        return F.cross_entropy(logits, torch.tensor(targets, device=logits.device), reduction="none")

    def _embed(self, rows: list[list[int]]) -> Tensor:
        return llama.embed(self._model, pad(rows)[0].to(self._model.device))
