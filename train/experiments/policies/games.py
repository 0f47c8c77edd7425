"""An episode as a generator of decisions, so that many can be played in one batch, and any played again."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from hybridmem.train.experiments.policies.policy import Choice


class Step(NamedTuple):
    name: tuple[str, str]
    """Its kind and its subject. The same decision has the same name when its episode is played again."""
    choice: Choice
    taught: str
    """What the demonstrations do."""
    share: float = 1.0
    """How often it is worth training on."""


Play = Generator[Step, str, dict[str, float]]
"""Yields decisions, is sent their answers, and returns scores. `reward` is dense, and `binary` may be there too."""
Player = Callable[[Sequence[Step]], list[str]]
Script = Callable[[Step], str | None]
"""Answers some of an episode's decisions, in place of the player."""


class Game(Protocol):
    independent: bool
    """Whether one decision seldom changes the next ones. Where it does, a replay then follows the demonstrations."""

    def play(self, seed: int, order: int = 0) -> Play:
        """Play an episode. An independent game tells it in another order for each `order`."""


@dataclass
class Record:
    answered: dict[tuple[str, str], tuple[Step, str]] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)


def run(plays: Sequence[Play], player: Player, scripts: Sequence[Script] = ()) -> list[Record]:
    """Play episodes side by side. The player is asked for the next decision of all of them at once."""
    records = [Record() for _ in plays]
    # A generator is started by sending it None.
    answers: dict[int, Any] = dict.fromkeys(range(len(plays)))
    while answers:
        steps = {}
        for number, answer in answers.items():
            try:
                steps[number] = plays[number].send(answer)
            except StopIteration as end:
                records[number].scores = end.value
        answers = {number: scripts[number](step) if scripts else None for number, step in steps.items()}
        unscripted = [number for number, answer in answers.items() if answer is None]
        if unscripted:
            answers.update(zip(unscripted, player([steps[number] for number in unscripted]), strict=True))
        for number, step in steps.items():
            records[number].answered[step.name] = step, answers[number]
    return records


def otherwise(record: Record, name: tuple[str, str], answer: str, independent: bool) -> Script:
    """Script the same episode with one decision changed. The difference in its reward is that decision's credit."""

    def script(step: Step) -> str | None:
        earlier_step, earlier_answer = record.answered.get(step.name, (None, None))
        if earlier_step and earlier_step.choice == step.choice:
            return answer if step.name == name else earlier_answer
        return step.taught if independent else None

    return script
