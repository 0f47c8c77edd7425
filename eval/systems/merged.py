from collections.abc import Sequence
from pathlib import Path

from hybridmem.agent import Agent, merging
from hybridmem.eval.systems.hybrid import remember
from hybridmem.eval.systems.none import NoMemory
from hybridmem.model.llama import Model
from hybridmem.records import Episode


def merged_model(agent: Agent) -> Model:
    """With the head's merged adapter, which is made if it is missing."""
    return agent.runtime.reader.with_lora(merging.merged(agent.runtime, agent.log().head).lora())


class Merged(NoMemory):
    about = "ours, as one merged adapter that answers with no router and no judge; it shares its sleeps with `hybrid`"

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        self.model = merged_model(remember(self.runtime, folder / "slept", nights))
