"""GRPO, in which a group is one decision of a played episode, with several sampled answers and the reward of each."""

import random
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import torch
from torch import Tensor

from hybridmem.train.experiments.policies import games
from hybridmem.train.experiments.policies.games import Game, Record, Step
from hybridmem.train.experiments.policies.policy import Chances, Choice, Policy, likeliest

_DECISIONS_AN_EPISODE = 8
# Written answers cost several times what a choice of options does.
_WRITTEN_SHARE = 0.25
# The decisions around a group's own may come from the policy as it was this many steps ago.
_STALE = 25


class Group(NamedTuple):
    choice: Choice
    answers: list[str]
    rewards: list[float]


class _Decision(NamedTuple):
    seed: int
    record: Record
    step: Step


def loss(policy: Policy, groups: Sequence[Group]) -> Tensor:
    """Give the loss of groups that the policy has just sampled, so that there is no ratio to clip.

    Advantages are scaled over the batch. Within its group, a decision that barely matters would count as much as any.
    """
    rewards = [reward for group in groups for reward in group.rewards]
    # A group of equal rewards has no advantage, so it is spared its pass. Every parameter still gets a gradient.
    unequal = [group for group in groups if len(set(group.rewards)) > 1]
    total = 0 * torch.stack([factor.sum() for term in policy.lora.values() for factor in term]).sum()
    asked = [(group.choice, group.answers) for group in unequal]
    for group, logprobs in zip(unequal, policy.logprobs(asked), strict=True):
        advantages = logprobs.new_tensor(group.rewards) - fmean(group.rewards)
        total = total - advantages @ logprobs
    return total / (stdev(rewards) + 1e-4) / len(rewards)


class Rollouts:
    def __init__(self, policy: Policy, game: Game, orders: int, seed: str) -> None:
        """A decision's reward is the mean over so many `orders` of its episode."""
        self._policy = policy
        self._game = game
        self._orders = orders if game.independent else 1
        self._rng = random.Random(seed)
        self._generator = torch.Generator().manual_seed(self._rng.getrandbits(63))
        self._waiting: list[_Decision] = []
        self._step = 0
        self._known: dict[Choice, tuple[int, Chances]] = {}
        """The policy's chances, with the step at which it gave them."""
        self.reward = 0.0
        """The mean of the latest episodes that were played."""

    def groups(self, count: int, size: int, reward: str) -> list[Group]:
        """Sample one step's groups. `reward` names the score that they earn."""
        self._step += 1
        self._known = {choice: known for choice, known in self._known.items() if known[0] > self._step - _STALE}
        while len(self._waiting) < count:
            self._play(max(count // _DECISIONS_AN_EPISODE, 1))
        decisions = [self._waiting.pop() for _ in range(count)]
        chances = self._ask([decision.step.choice for decision in decisions], size)
        orders = [0] + [self._rng.getrandbits(32) for _ in range(self._orders - 1)]

        groups = []
        for decision in decisions:
            choice = decision.step.choice
            if choice.options:
                answers = self._draw(chances[choice], size)
            else:
                answers = [answer for answer, share in chances[choice].items() for _ in range(round(share * size))]
            earned = dict.fromkeys(answers, decision.record.scores[reward])
            if len(earned) > 1:
                earned = {answer: self._replay(decision, answer, orders, reward) for answer in earned}
            groups.append(Group(choice, answers, [earned[answer] for answer in answers]))
        return groups

    def _play(self, episodes: int) -> None:
        """Play new episodes, and queue those of their decisions that are worth training on."""
        seeds = [self._rng.getrandbits(32) for _ in range(episodes)]
        # With several orders for variety, each decision is judged beside the others as they would really be made.
        player = self._likeliest if self._orders > 1 else self._sample
        records = games.run([self._game.play(seed) for seed in seeds], player)
        self.reward = fmean(record.scores["reward"] for record in records)
        decisions = []
        for seed, record in zip(seeds, records, strict=True):
            for step, _ in record.answered.values():
                if self._rng.random() < step.share * (1 if step.choice.options else _WRITTEN_SHARE):
                    decisions.append(_Decision(seed, record, step))
        self._waiting = self._rng.sample(decisions, len(decisions)) + self._waiting

    def _replay(self, decision: _Decision, answer: str, orders: Sequence[int], reward: str) -> float:
        """Give the reward of a decision's episode, with this answer in its place."""
        script = games.otherwise(decision.record, decision.step.name, answer, self._game.independent)
        plays = [self._game.play(decision.seed, order) for order in orders]
        return fmean(record.scores[reward] for record in games.run(plays, self._likeliest, [script] * len(plays)))

    def _sample(self, steps: Sequence[Step]) -> list[str]:
        return [self._draw(chances, 1)[0] for chances in self._recall(steps)]

    def _likeliest(self, steps: Sequence[Step]) -> list[str]:
        return [likeliest(chances) for chances in self._recall(steps)]

    def _recall(self, steps: Sequence[Step]) -> list[Chances]:
        self._ask([step.choice for step in steps if step.choice not in self._known], 1)
        return [self._known[step.choice][1] for step in steps]

    def _ask(self, choices: Sequence[Choice], count: int) -> dict[Choice, Chances]:
        """Ask the policy as it is now, and remember what it gives."""
        chances = self._policy.chances(choices, count, self._generator)
        for choice in chances:
            self._known[choice] = self._step, chances[choice]
        return chances

    def _draw(self, chances: Chances, count: int) -> list[str]:
        return self._rng.choices(list(chances), list(chances.values()), k=count)
