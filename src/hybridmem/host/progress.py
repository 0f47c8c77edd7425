"""How long work tells its caller where it is."""

import time
from collections.abc import Callable
from dataclasses import dataclass

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the units done and the units in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


@dataclass
class _Stage:
    began: float
    done_at_first: int
    done: int
    total: int


class TimeLeft:
    """Projects each stage's end from its pace. Stages nest, so the latest end is the one to wait for."""

    def __init__(self) -> None:
        self._stages: dict[str, _Stage] = {}
        self._ends: dict[str, float] = {}

    def after(self, name: str, done: int, total: int, now: float) -> str:
        stage = self._stages.get(name)
        if stage is None or stage.total != total or done < stage.done or done == stage.done_at_first:
            self._stages[name] = _Stage(now, done, done, total)
            self._ends[name] = now
        else:
            stage.done = done
            seconds_a_unit = (now - stage.began) / (done - stage.done_at_first)
            self._ends[name] = now + seconds_a_unit * (total - done)

        left = max(self._ends.values()) - now
        if left < 1:
            return ""
        return f"about {left:.0f} s left" if left < 90 else f"about {left / 60:,.0f} min left"


def in_lines(write: Callable[[str], object]) -> Progress:
    """Write a line for each stage and for each quarter of it. Unlike a bar, this starts no thread."""
    time_left = TimeLeft()
    written = ("", 0)

    def report(stage: str, done: int, total: int) -> None:
        nonlocal written
        left = time_left.after(stage, done, total, time.monotonic())
        quarter = 4 * done // max(total, 1)
        if written != (stage, quarter):
            line = f"{stage}: {done / total:.0%}" if done else stage
            write(f"{line}, {left}" if left else line)
        written = (stage, quarter)

    return report
