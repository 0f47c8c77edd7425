"""Exact forgetting, from outside the model and inside it, and against subtraction and gradient ascent.

Some facts are slept on, then the ones to forget, then some more. `known` forgets nothing, and `never` is a memory that
was only ever told the others. A memory has two forms: the episodes' adapters, which answer through the router, and the
merged adapter. Only the second holds every fact in one model, so only it can be subtracted from or trained against.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import torch

from hybridmem import weights
from hybridmem.agent import Agent, merging
from hybridmem.agent.runtime import Runtime
from hybridmem.engine import session
from hybridmem.errors import HybridmemError, InputError
from hybridmem.eval.protocol import Prediction, System, Task, Unit, told
from hybridmem.eval.systems.hybrid import remember
from hybridmem.eval.systems.merged import merged_model
from hybridmem.eval.tasks._conversations import ANSWER_TOKENS, WRITTEN_TOKENS, load_facts, parts, right, wanted_of
from hybridmem.eval.tasks._traces import Traces
from hybridmem.host.progress import silent
from hybridmem.model.llama import Model
from hybridmem.model.sampling import Sampling
from hybridmem.model.state import start
from hybridmem.records import Turn

_MEMORIES, _FORMS = ("known", "never", "exact"), ("adapters", "merged")


class Unlearning(Task):
    systems, study = (*_MEMORIES, "subtract", "ascent"), True

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        bench = self.bench
        data, count = load_facts(bench.option("facts", "twenty")), bench.limit or 3
        asked, self._steps = bench.count("questions", 2), bench.count("steps", 30)
        if len(data["facts"]) < 3 * count or not data["untaught"]:
            raise InputError(f"Three nights of {count} need {3 * count} facts, and some `untaught` questions.")
        facts = [fact | {"questions": fact["questions"][:asked]} for fact in data["facts"][: 3 * count]]
        first, self._doomed, last = nights = parts(facts, 3)
        self._survivors, self._untaught = [*first, *last], data["untaught"][: 2 * count * asked]
        self._episodes = [told(f"night {at}", [one["statement"] for one in part]) for at, part in enumerate(nights)]
        self._memory, forms = cache(self._make), bench.choices("forms", ",".join(_FORMS), _FORMS)
        self.notes.append("Figures under adapters/ are of the episodes' adapters, and the rest of a merged adapter.")
        for name in names if "adapters" in forms else ():
            if name in _MEMORIES:
                yield f"{name} adapters", partial(self._measure_adapters, name)
        for name in names if "merged" in forms else ():
            yield f"{name} merged", partial(self._measure_merged, name)

    def _make(self, name: str) -> Agent:
        lender, folder = self.bench.runtime, self.bench.scratch / name
        if name == "known":
            return remember(lender, folder, [[episode] for episode in self._episodes])
        if name == "never":
            return remember(lender, folder, [self._episodes[::2]])
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self._memory("known").memory.folder, folder)
        if warning := (agent := remember(lender, folder, [])).forget(self._episodes[1].id).warning:
            raise HybridmemError(warning)
        return agent

    def _recall(self, name: str, prefix: str, ask: Callable[[list[str]], list[str]]) -> list[Prediction]:
        found = []
        for metric, facts in (("forgotten_recall", self._doomed), ("survivor_recall", self._survivors)):
            given = ask([*(wanted := wanted_of(facts))])
            for question, reply, score in zip(wanted, given, right(wanted, given), strict=True):
                found.append(Prediction(name, {prefix + metric: float(score)}, {"question": question, "reply": reply}))
        return found

    @torch.no_grad()
    def _measure_adapters(self, name: str) -> list[Prediction]:
        runtime = (agent := self._memory(name)).runtime
        memory, (moment, head) = runtime.memory, runtime.head()

        def ask(questions: list[str]) -> list[str]:
            answers = agent.ask_all(questions, recall="weights", max_tokens=ANSWER_TOKENS)
            return [answer.answer if answer.remembered else "" for answer in answers]

        found = self._recall(name, "adapters/", ask)
        # Every slot is asked, since the router and the judge could hide what an adapter still holds.
        recited = "\n".join(runtime.recite(moment, memory.studies.slots(moment.version)))
        files = [path.read_bytes() for path in memory.folder.rglob("*") if path.is_file()]
        familiar = runtime.reader.with_lora(head.promoted)
        for fact in self._doomed:
            scores = {
                "adapters/forgotten_recited": float(right({"": fact["right"]}, [recited])[0]),
                "adapters/forgotten_in_a_file": float(any(fact["statement"].encode() in file for file in files)),
                "adapters/promoted_logprob_gain": _logprob(runtime, familiar, fact["statement"])
                - _logprob(runtime, runtime.reader, fact["statement"]),
            }
            found.append(Prediction(name, scores, {"fact": fact["statement"]}))
        self.figures[f"{name}_digest"] = moment.digest
        if name == "exact":
            same = moment.digest == self._memory("never").memory.moment().digest
            self.notes.append(
                f"The heads of `exact` and `never` have {'the same digest' if same else 'different digests'}."
            )
        return found

    @torch.no_grad()
    def _measure_merged(self, name: str) -> list[Prediction]:
        known = self._memory("known")
        traces = Traces(known, self._survivors, self._untaught, self._steps)
        if name == "ascent":
            model = traces.ascend(self._doomed)
        else:
            model = self._subtract(known) if name == "subtract" else merged_model(self._memory(name))

        def ask(questions: list[str]) -> list[str]:
            template, stops = known.runtime.template, known.runtime.base.stops
            replies = session.answer(model, template, stops, questions, Sampling(max_tokens=WRITTEN_TOKENS))
            return [reply for reply, _ in replies]

        inside = zip(self._doomed, traces.measure(model, self._doomed), strict=True)
        return self._recall(name, "", ask) + [
            Prediction(name, one, {"fact": fact["statement"]}) for fact, one in inside
        ]

    def _subtract(self, known: Agent) -> Model:
        """The night's task vector is the difference between the merged adapters after it and before it."""
        (night,) = (one for one in known.memory.history().versions if self._episodes[1].id in one.episodes)
        before, after = (merging.merged(known.runtime, version).lora() for version in (night.parent, night.id))
        return merged_model(known).with_lora(weights.add([before, weights.scale(after, -1)]))


def _logprob(runtime: Runtime, model: Model, said: str) -> float:
    """Of a user's saying this, which is how the promoted LoRA learned it."""
    tokens = runtime.template.conversation([Turn("user", said)])
    _, losses, _ = session.read_long(model, start(model, learning=False), tokens.ids, silent, "")
    return -sum(loss for loss, (turn, _) in zip(losses, tokens.places, strict=True) if turn == 0)
