"""What `eval sessions` compares a sleep with."""

import random
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from hybridmem import weights
from hybridmem.agent import Agent, sleeping, traces
from hybridmem.agent.runtime import Runtime
from hybridmem.eval.tasks import _tuning
from hybridmem.model import deltas
from hybridmem.model.llama import Model
from hybridmem.model.trace import Trace
from hybridmem.records import Episode
from hybridmem.sleep import consolidation, gates, selection, statements, stretches
from hybridmem.store import cutting
from hybridmem.weights import Delta, LowRank

CHOOSERS = ("raw-surprise", "length", "chance", "recency", "frequency")
_TUNED_TOKENS = 256
_SAMPLED_NOTES = 3


class _Read(NamedTuple):
    text: Episode
    session: consolidation.Session
    trace: Trace


def fine_tuned(runtime: Runtime, episodes: Sequence[Episode], rate: float) -> Model:
    """Train a plain LoRA for one pass over the sessions, in order."""
    batches = []
    for episode in episodes:
        ids = runtime.template.document(episode.turns[0].content).ids
        for first in range(0, len(ids) - _TUNED_TOKENS // 8 - 1, _TUNED_TOKENS):
            batches.append(_tuning.next_tokens(ids[first : first + _TUNED_TOKENS]))
    model = runtime.learner
    for done, model in enumerate(_tuning.descend(runtime.learner, batches, rate)):  # noqa: B007
        runtime.progress("Training the LoRA", done, len(batches))
    return model


def longest_summed(agent: Agent) -> Delta:
    """Promote as version 0.1 did: sum the 16 longest sessions' deltas, and hold the sum to the size of the largest."""
    model = agent.runtime.learner
    terms = []
    for read in sorted(_sessions(agent), key=lambda read: (-len(read.trace.ids), read.session.summary.digest))[:16]:
        rank = max(len(read.trace.ids) // 48, 1)
        whitened = {name: factors.term() for name, factors in read.trace.delta.items()}
        terms.append({name: LowRank(a[:rank], b[:, :rank]) for name, (a, b) in whitened.items()})

    def unwhiten(delta: Delta) -> Delta:
        moved = weights.move(delta, model.device)
        return {name: LowRank(deltas.from_whitened(a, model.statistics[name]), b) for name, (a, b) in moved.items()}

    total = unwhiten({name: deltas.factorise(term.dense(), 96) for name, term in weights.add(terms).items()})
    largest = max(weights.norm(unwhiten(term)) for term in terms)
    rate_ratio = max(1.0, fmean(float(rule.rate) for rule in model.rules.values()) / model.config.fast.rate)
    scale = 0.75 / rate_ratio * largest / max(weights.norm(total), largest)
    probe = sleeping.general_text(agent.runtime).probe
    limit = probe.loss({}) + 0.01
    for share in (1.0, 0.7, 0.5, 0.25, 0.1):
        lora = weights.scale(total, share * scale)
        if probe.loss(lora) <= limit:
            return lora
    return {}


def promote_best(agent: Agent, chooser: str, budget: int, seed: int) -> tuple[Delta, list[str]]:
    """Promote the sessions that a rival of surprise scores highest. Give the LoRA, and the kind of each."""
    sessions = _sessions(agent)
    scores = _scores(agent.runtime, chooser, sessions, random.Random(seed))
    best = [sessions[place] for place in sorted(range(len(sessions)), key=lambda place: -scores[place])[:budget]]
    result = consolidation.consolidate(
        agent.runtime.learner,
        [read.session for read in best],
        {read.session.key: read.trace for read in best},
        sleeping.general_text(agent.runtime),
        agent.progress,
        select=lambda *_: [selection.Verdict("promote", 1.0, chooser)] * len(best),
    )
    return result.lora, sorted(read.text.title for read in best)


def _scores(runtime: Runtime, chooser: str, sessions: Sequence[_Read], rng: random.Random) -> Sequence[float]:
    if chooser == "raw-surprise":
        return [read.trace.mean_surprise for read in sessions]
    if chooser == "length":
        return [len(read.trace.ids) for read in sessions]
    if chooser == "chance":
        return [rng.random() for _ in sessions]
    if chooser == "recency":
        return range(len(sessions))
    # A gate's score for a session is its mean over a few of the session's notes.
    samples = []
    for read in sessions:
        notes = cutting.cut(replace(read.text, code=False))
        samples.append(statements.extract(read.trace, rng.sample(notes, min(_SAMPLED_NOTES, len(notes)))))
    context = gates.Context(runtime.base.model, runtime.template, rng)
    scores = iter(gates.choose(chooser).score([statement for sample in samples for statement in sample], context))
    return [fmean(next(scores) for _ in sample) for sample in samples]


def _sessions(agent: Agent) -> list[_Read]:
    """List the sessions of a memory, oldest first."""
    sessions = []
    for summary in sorted(agent.log().episodes, key=lambda summary: summary.date):
        for stretch in stretches.cut(traces.stored(agent.memory, summary.id)):
            trace = traces.read(agent.runtime, summary.id, stretch, agent.progress)
            session = consolidation.Session(summary.id, selection.summarise(stretch.digest, trace))
            sessions.append(_Read(stretch.text, session, trace))
    return sessions
