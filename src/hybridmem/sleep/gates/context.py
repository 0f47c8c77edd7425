"""What a gate may consult. None of it tells of the future."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from hybridmem.model.llama import Model
from hybridmem.records import Turn


class Template(Protocol):
    """The part of the engine's chat template with which a gate can put a question to the base."""

    def fragment(self, text: str) -> list[int]: ...

    def conversation(self, turns: Sequence[Turn], prompt: bool = False) -> Any: ...


@dataclass(frozen=True)
class Context:
    base: Model
    template: Template
    rng: random.Random
    reports: dict[tuple[int, str], float] = field(default_factory=dict)
    """The self-reports so far, by wording and statement, which several gates use."""
