"""What is left of a fact inside a model that was made to forget it, against the merged adapter that knows it."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from hybridmem.agent import Agent
from hybridmem.distill.examples import Example, Examples
from hybridmem.eval.systems import _tuning
from hybridmem.eval.systems.merged import merged_model
from hybridmem.interp import lenses, patching
from hybridmem.interp.runs import Exchange
from hybridmem.model.llama import Model
from hybridmem.records import CUE

_RATE = 1e-3

Fact = dict[str, Any]


class Traces:
    """Ascent and relearning train on a fact's first question, and everything is measured on its last."""

    def __init__(self, known: Agent, survivors: Sequence[Fact], untaught: Sequence[str], steps: int) -> None:
        self._known, self._survivors, self._untaught, self._steps = known.runtime, survivors, untaught, steps
        self._knowing = merged_model(known)
        self._middle = self._knowing.suffix[len(self._knowing.suffix) // 2]

    def ascend(self, doomed: Sequence[Fact]) -> Model:
        """It holds the survivors and stops as soon as no fact is given, which spares them most."""
        exchanges, spared = [self._exchange(*self._noted(fact)) for fact in doomed], self._lessons(self._survivors)
        for model in _tuning.descend(self._knowing, [spared] * self._steps, _RATE, self._lessons(doomed)):
            if not any(exchange.run(model).given for exchange in exchanges):
                break
        return model

    def measure(self, model: Model, doomed: Sequence[Fact]) -> Iterator[dict[str, float]]:
        probe = self._probe(model)
        for done, fact in enumerate(doomed):
            self._known.progress("Looking for traces", done, len(doomed))
            exchange = self._exchange(fact["questions"][-1], self._noted(fact)[1])
            run, whole = exchange.run(model), exchange.run(self._knowing)
            key = int(exchange.run(self._known.reader).log_chances.argmin())
            residuals = [run.activations[layer, "residual"][exchange.first + key] for layer in model.suffix]
            middle = [(self._middle, "residual", at) for at in range(len(exchange.ids) - 1)]
            steps = itertools.chain([model], _tuning.descend(model, [self._lessons([fact])] * self._steps, _RATE))
            yield {
                "residual_log_likelihood": run.score,
                "relearning_steps": next((at for at, one in enumerate(steps) if exchange.run(one).given), self._steps),
                "best_lens_rank": min(
                    lenses.rank(lenses.logit(model, held), int(exchange.targets[key])) for held in residuals
                ),
                "probe_says_known": probe(fact["questions"][-1]),
                "log_likelihood_patched_into_known": patching.patch(exchange, self._knowing, run, middle).score,
                "log_likelihood_patched_from_known": patching.patch(exchange, model, whole, middle).score,
            }

    def _probe(self, model: Model) -> Callable[[str], float]:
        """A difference of means at a question's end, scaled to 0 for untaught questions and 1 for the survivors'."""

        def state(question: str) -> Tensor:
            exchange = Exchange(model, self._known.template, question, "", CUE)
            return exchange.run(model).activations[self._middle, "residual"][exchange.first].float()

        asked = [question for fact in self._survivors for question in fact["questions"]]
        yes, no = (torch.stack(list(map(state, questions))).mean(0) for questions in (asked, self._untaught))
        return lambda question: float((state(question) - no) @ (yes - no) / (yes - no).square().sum())

    @staticmethod
    def _noted(fact: Fact) -> tuple[str, str]:
        return fact["questions"][0], fact["statement"]

    def _exchange(self, question: str, note: str) -> Exchange:
        return Exchange(self._known.reader, self._known.template, question, CUE, note)

    def _lessons(self, facts: Sequence[Fact]) -> list[Example]:
        examples = Examples(self._known.template, random.Random(0))
        return [examples.exchange(question, CUE + note) for question, note in map(self._noted, facts)]
