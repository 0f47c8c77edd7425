import random
from collections.abc import Sequence
from pathlib import Path

from hybridmem.distill.examples import Example
from hybridmem.eval.protocol import Bench, transcript
from hybridmem.eval.systems import _tuning
from hybridmem.eval.systems.none import NoMemory
from hybridmem.records import Episode

_TOKENS = 256


class PlainLora(NoMemory):
    about = "a LoRA of our rank on our matrices, trained each night on the transcripts' next tokens"

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._epochs, self._rate = bench.option("lora.epochs", 4), bench.option("lora.rate", 2e-3)

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        runtime, batches = self.runtime, list[list[Example]]()
        rng, first = random.Random(runtime.config.seed), runtime.template.first_token
        for night in nights:
            texts = [runtime.template.fragment(transcript([episode])) for episode in night]
            # Each piece begins as a chat does. Otherwise the LoRA would disturb the sink that answers rely on.
            pieces = [(first, *ids[at : at + _TOKENS]) for ids in texts for at in range(0, len(ids), _TOKENS)]
            examples = [[Example((), piece[:-1], piece[1:])] for piece in pieces]
            batches += [batch for _ in range(self._epochs) for batch in rng.sample(examples, len(examples))]
        self.model = runtime.base.model
        for done, model in enumerate(_tuning.descend(runtime.base.model, batches, self._rate)):
            runtime.progress("Training the LoRA", done, len(batches))
            self.model = model
