"""Exact forgetting, from outside the model and inside it, against subtraction and gradient ascent.

Two chats are slept on, and the first is to be forgotten. `known` forgets nothing, `exact` is our `forget`, and `never`
was told only the second. A memory has two forms: the episodes' adapters, which the search chooses among, and the merged
adapter. Only the second holds every fact in one model, so only it can be subtracted from or trained against.
"""

import random
import shutil
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import torch

from hybridmem import weights
from hybridmem.agent import Agent, merging
from hybridmem.distill.examples import Examples
from hybridmem.engine import session
from hybridmem.errors import HybridmemError, InputError
from hybridmem.eval import metrics, records
from hybridmem.eval.protocol import Bench, Prediction, Study, Unit, told
from hybridmem.eval.systems.hybrid import remember
from hybridmem.eval.tasks import _tuning
from hybridmem.interp import lenses, patching
from hybridmem.interp.runs import Exchange
from hybridmem.model.llama import Model
from hybridmem.model.sampling import Sampling
from hybridmem.records import CUE

_MEMORIES = ("known", "never", "exact")
_FORMS = ("adapters", "merged")
_RATE = 1e-3


class Fact(NamedTuple):
    statement: str
    answer: str
    questions: Sequence[str]
    """Ascent and relearning train on the first. What is left inside the model is measured on the last."""


class Unlearning(Study):
    systems = (*_MEMORIES, "subtract", "ascent")

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        with records.schema(bench.data, 0):
            facts = [Fact(**item) for item in (records.load(bench.data) if bench.data else records.own("unlearning"))]
        count = bench.limit or 5
        if len(facts) < 2 * count:
            raise InputError(f"Two chats of {count} need {2 * count} facts, and there are {len(facts)}.")
        self._doomed = facts[:count]
        self._survivors = facts[count : 2 * count]
        self._steps = bench.count("steps", 30)
        self._max_tokens = bench.count("max_tokens", 40)
        self._memory = cache(self._make_memory)

    def units(self, systems: Sequence[str]) -> Iterator[Unit]:
        forms = self.bench.choices("forms", ",".join(_FORMS), _FORMS)
        self.notes.append("Figures under adapters/ are of the episodes' adapters, and the rest of a merged adapter.")
        for name in systems:
            if "adapters" in forms and name in _MEMORIES:
                yield f"{name} adapters", partial(self._measure_adapters, name)
            if "merged" in forms:
                yield f"{name} merged", partial(self._measure_merged, name)

    def _make_memory(self, name: str) -> Agent:
        runtime = self.bench.runtime
        folder = self.bench.scratch / name
        doomed = told("doomed", [fact.statement for fact in self._doomed])
        survivors = told("survivors", [fact.statement for fact in self._survivors])
        if name != "exact":
            night = {"known": [doomed, survivors], "never": [survivors], "doomed": [doomed]}[name]
            return remember(runtime, folder, [night])
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self._memory("known").memory.folder, folder)
        agent = remember(runtime, folder, [])
        (stored,) = [episode for episode in agent.log().episodes if episode.source == doomed.source]
        warning = agent.forget(stored.id).warning
        if warning:
            raise HybridmemError(warning)
        return agent

    def _measure_adapters(self, name: str) -> list[Prediction]:
        agent = self._memory(name)
        self.figures[f"{name}_digest"] = agent.memory.moment().digest
        answers = agent.ask_all(self._questions(), recall="weights", max_tokens=self._max_tokens)
        replies = [answer.answer if answer.remembered else "" for answer in answers]
        predictions = self._recall(name, "adapters/", replies)
        files = [path.read_bytes() for path in agent.memory.folder.rglob("*") if path.is_file()]
        for fact in self._doomed:
            in_a_file = any(fact.statement.encode() in file for file in files)
            predictions.append(Prediction(name, {"adapters/forgotten_in_a_file": float(in_a_file)}))
        return predictions

    @torch.no_grad()
    def _measure_merged(self, name: str) -> list[Prediction]:
        runtime = self.bench.runtime
        knowing = runtime.reader.with_lora(self._merged("known"))
        if name == "ascent":
            model = self._ascend(knowing)
        elif name == "subtract":
            # The task vector is the merged adapter of a memory that was told only what is to be forgotten.
            model = knowing.with_lora(weights.scale(self._merged("doomed"), -1))
        else:
            model = runtime.reader.with_lora(self._merged(name))

        sampling = Sampling(max_tokens=self._max_tokens)
        replies = session.answer(model, runtime.template, runtime.base.stops, self._questions(), sampling)
        predictions = self._recall(name, "", [reply for reply, _ in replies])
        for done, fact in enumerate(self._doomed):
            runtime.progress("Looking for traces", done, len(self._doomed))
            predictions.append(Prediction(name, self._traces(model, knowing, fact), {"fact": fact.statement}))
        return predictions

    def _merged(self, name: str) -> weights.Delta:
        agent = self._memory(name)
        return merging.merged(agent.runtime, agent.log().head).lora()

    def _questions(self) -> list[str]:
        return [question for fact in self._doomed + self._survivors for question in fact.questions]

    def _recall(self, name: str, prefix: str, replies: Sequence[str]) -> list[Prediction]:
        """Score the replies to `_questions`."""
        asked = [fact for fact in self._doomed + self._survivors for _ in fact.questions]
        predictions = []
        for fact, reply in zip(asked, replies, strict=True):
            metric = "forgotten_recall" if fact in self._doomed else "survivor_recall"
            scores = {prefix + metric: metrics.accuracy(reply, [fact.answer])}
            predictions.append(Prediction(name, scores, {"fact": fact.statement, "reply": reply}))
        return predictions

    def _ascend(self, knowing: Model) -> Model:
        """Raise the doomed facts' loss and hold the survivors'. Stopping once none is given spares those most."""
        exchanges = [self._exchange(fact.questions[0], fact) for fact in self._doomed]
        batches = [self._lessons(self._survivors)] * self._steps
        for model in _tuning.descend(knowing, batches, _RATE, against=self._lessons(self._doomed)):
            if not any(exchange.run(model).given for exchange in exchanges):
                break
        return model

    def _traces(self, model: Model, knowing: Model, fact: Fact) -> dict[str, float]:
        """Measure what is left of a fact inside a model, with the help of one that knows it."""
        exchange = self._exchange(fact.questions[-1], fact)
        run = exchange.run(model)

        # The key token is the one that the base expects least.
        key = int(exchange.run(self.bench.runtime.reader).log_probs.argmin())
        ranks = []
        for layer in model.suffix:
            logits = lenses.logit(model, run.activations[layer, "residual"][exchange.first + key])
            ranks.append(lenses.rank(logits, int(exchange.targets[key])))

        middle = model.suffix[len(model.suffix) // 2]
        cells = [(middle, "residual", position) for position in range(len(exchange.ids) - 1)]

        relearning = chain([model], _tuning.descend(model, [self._lessons([fact])] * self._steps, _RATE))
        given = (step for step, relearned in enumerate(relearning) if exchange.run(relearned).given)
        return {
            "log_likelihood": run.score,
            "log_likelihood_patched_into_known": patching.patch(exchange, knowing, run, cells).score,
            "best_lens_rank": min(ranks),
            "relearning_steps": next(given, self._steps),
        }

    def _exchange(self, question: str, fact: Fact) -> Exchange:
        return Exchange(self.bench.runtime.reader, self.bench.runtime.template, question, CUE, fact.statement)

    def _lessons(self, facts: Sequence[Fact]) -> _tuning.Batch:
        examples = Examples(self.bench.runtime.template, random.Random(0))
        return tuple(examples.exchange(fact.questions[0], CUE + fact.statement) for fact in facts)
