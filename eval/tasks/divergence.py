"""How differently the model behaves with no memory, after a sleep, and with the same text in its context.

The probes ask for no fact. Each measure is a KL divergence in nats a token, along the reply of the in-context model.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
import torch.nn.functional as F

from hybridmem.eval import records
from hybridmem.eval.protocol import Prediction, System, Task, Unit
from hybridmem.eval.systems import _reading
from hybridmem.eval.systems.hybrid import remember
from hybridmem.eval.systems.merged import merged_model
from hybridmem.eval.tasks._conversations import episode
from hybridmem.model.llama import Model
from hybridmem.model.read import read
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import start
from hybridmem.records import Turn

_TOKENS = 24


class Divergence(Task):
    systems, study = ("none", "weights", "full"), True

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        data = records.own("divergence")
        self.notes.append("`weights` is the merged adapter, since an episode's own adapters only recite.")
        probes = [
            (kind, text)
            for pair in zip(data["related"], data["unrelated"], strict=True)
            for kind, text in zip(("related", "unrelated"), pair, strict=True)
        ]
        for kind, text in probes[: self.bench.limit]:
            yield f"{text} {names}", partial(self._probe, data["facts"], kind, text, names)

    def _probe(self, facts: Sequence[str], kind: str, text: str, names: Sequence[str]) -> list[Prediction]:
        history = episode(facts, seed=0)
        runtime = (agent := remember(self.bench.runtime, self.bench.scratch / "memory", [[history]])).runtime
        alone, after = (
            runtime.template.conversation([*turns, Turn("user", text)], prompt=True).ids
            for turns in ((), history.turns)
        )
        full = _reading.with_window(runtime.base.model, len(after) + _TOKENS)
        sampling = Sampling(max_tokens=_TOKENS)
        (reply,) = complete(full, start(full, learning=False), [after], sampling, runtime.base.stops, torch.Generator())

        def along(model: Model, prompt: list[int]) -> torch.Tensor:
            output, _ = read(model, start(model, learning=False), torch.tensor([prompt + reply[:-1]]), want="logits")
            return output.logits[0][-len(reply) :].log_softmax(-1)

        slept = merged_model(agent)
        found = {"none": along(runtime.base.model, alone), "weights": along(slept, alone), "full": along(full, after)}
        return [
            Prediction(
                name,
                {
                    f"{kind}/kl_from_{other}": float(
                        F.kl_div(found[name], found[other], log_target=True, reduction="batchmean")
                    )
                    for other in ("none", "full")
                },
                {"probe": text, "reply": runtime.template.decode(reply)},
            )
            for name in names
        ]
