"""One sleep, from pending episodes to an audited adapter."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hybridmem import weights
from hybridmem.english import words
from hybridmem.model.llama import Model
from hybridmem.model.loading import Base
from hybridmem.progress import Progress
from hybridmem.records import Action, Audit, Decision, Episode, Fact, StatementDecision, chains
from hybridmem.sleep import audit, gates, promotion, questions, rehearsal, replay, statements, updates
from hybridmem.sleep.curriculum import Curriculum
from hybridmem.template import Template
from hybridmem.trace import Trace
from hybridmem.weights import Adapter

_PASSAGES = 400
_PASSAGE_CHARACTERS = 180


@dataclass(frozen=True)
class Outcome:
    adapter: Adapter
    decisions: list[Decision]
    facts: list[Fact]
    audit: Audit


@dataclass(frozen=True)
class Past:
    """What a sleep starts from."""

    adapter: Adapter
    facts: Sequence[Fact]
    """What `adapter` was taught."""
    written: Mapping[str, Fact]
    """Study material that need not be written again, by statement."""


@dataclass
class _Selection:
    """What passed the gate."""

    deltas: promotion.DeltaSum
    decisions: list[Decision] = field(default_factory=list)
    passages: list[str] = field(default_factory=list)
    told: list[Fact] = field(default_factory=list)
    """Each statement that is new or told again, in order, without its study material."""


def consolidate(
    base: Base,
    model: Model,
    template: Template,
    past: Past,
    pending: Iterable[tuple[Episode, Trace]],
    rehearse: bool,
    progress: Progress,
) -> Outcome:
    """`pending` is in the order of its dates. Raises if the audit finds harm.

    `model` learns, from its initialisation. The plain `base` writes the questions and anchors.
    """
    # Each night draws other anchors and replays other facts.
    settings, seed = model.config.sleep, model.config.seed + len(past.facts)
    rng = random.Random(seed)
    selection = _select(model, gates.Context(base.model, template, [fact.text for fact in past.facts], rng), pending)

    progress("Promoting deltas", 0, 1)
    general = audit.general_probe(model, template)
    promoted = promotion.promote(model, past.adapter, selection.deltas, general.loss)
    adapter = promoted.adapter

    told = updates.link(past.facts, _study(base, template, past, selection.told, progress)) if rehearse else []
    facts, tonight = updates.current([*past.facts, *told]), {fact.text for fact in told}
    old, new = ([fact for fact in facts if (fact.text in tonight) == fresh] for fresh in (False, True))
    curriculum = Curriculum(base, template, old, new, rng)
    asked = curriculum.probes()
    on_new, on_old = (audit.Probe(model, [example for _, example in probes]) for probes in asked)
    if new:
        fading = {text for (text, _), right in zip(asked[1], on_old.exact(past.adapter), strict=True) if not right}
        examples = curriculum.examples(fading, progress)
        steps = rehearsal.plan(examples, curriculum.backgrounds(selection.passages, progress), settings.epochs, seed)
        familiar, rank = model.with_lora(adapter.familiarity), replay.rank(len(facts), settings)
        superseded = {fact.text for fact in past.facts} - {fact.text for fact in facts}
        stale = {token for text in superseded for token in template.fragment(f" {text}")}
        recall = rehearsal.rehearse(familiar, adapter.recall, steps, rank, seed, progress, stale)
        if gates.choose(settings.gate).averages and adapter.recall:
            parts = weights.scale(adapter.recall, settings.average), weights.scale(recall, 1 - settings.average)
            recall = {name: weights.truncate(term, rank)[0] for name, term in weights.add(parts).items()}
        adapter = replace(adapter, recall=recall)

    progress("Auditing", 0, 1)
    result = replace(
        audit.measure(past.adapter, adapter, general, on_new, on_old),
        facts=len(facts),
        rank=max((term.rank for term in adapter.recall.values()), default=0),
        full=len(facts) / (replay.FACTS_FOR_EACH_RANK * max(settings.rank, settings.max_rank)),
    )
    audit.enforce(result, settings)
    notes = _changes([*past.facts, *told])
    return Outcome(adapter, [_explain(one, promoted, rehearse, notes) for one in selection.decisions], told, result)


def _select(model: Model, context: gates.Context, pending: Iterable[tuple[Episode, Trace]]) -> _Selection:
    selection, said = _Selection(promotion.DeltaSum(model)), {words.key(text): text for text in context.known}
    settings = model.config.sleep
    for episode, trace in pending:
        if not weights.is_finite(trace.delta):
            selection.decisions.append(Decision(episode.id, "drop", 0.0, "refused, because its delta is not finite"))
            continue
        if episode.code:
            selection.decisions.append(
                Decision(episode.id, "promote", trace.mean_surprise, "source code states nothing")
            )
            selection.deltas.add(trace.delta)
            continue
        found = statements.extract(episode, trace)
        # A book has too many statements to compare each with every fact.
        found = found if episode.is_document else statements.flag_updates(found, list(said.values()))
        scores = gates.choose(settings.gate).score(found, replace(context, known=list(said.values()))) if found else []
        decided = gates.decide(found, scores, set(said), settings, episode.is_document)
        for statement, decision in zip(found, decided, strict=True):
            if decision.action != "drop":
                text = said.setdefault(words.key(statement.text), statement.text)
                selection.told.append(Fact(text, episode.id, (), (), 0, statement.date, bool(episode.date)))
        counts = Counter(statement.action for statement in decided)
        action: Action = "promote" if counts["promote"] else "merge" if counts["merge"] else "drop"
        reason = f"statements: {counts['promote']} new, {counts['merge']} known, {counts['drop']} dropped"
        score = max((statement.score for statement in decided), default=0.0)
        selection.decisions.append(
            Decision(episode.id, action, score, reason if decided else "it states nothing", decided)
        )
        if action == "promote":
            selection.deltas.add(trace.delta)
            selection.passages += _passages(episode, decided, context.rng)
    return selection


def _study(base: Base, template: Template, past: Past, told: Sequence[Fact], progress: Progress) -> list[Fact]:
    written = {**past.written, **{fact.text: fact for fact in past.facts}}
    missing = [text for text in dict.fromkeys(fact.text for fact in told) if text not in written]
    written |= questions.write(base.model, template, missing, progress)
    return [replace(fact, questions=written[fact.text].questions, topics=written[fact.text].topics) for fact in told]


def _changes(facts: Sequence[Fact]) -> dict[str, str]:
    """What to say of each statement that has another value before or after it."""
    notes: dict[str, str] = {}
    for tellings in chains(facts).values():
        *earlier, latest = reversed(dict.fromkeys(fact.text for fact in reversed(tellings)))
        notes |= dict.fromkeys(earlier, f'; superseded by "{latest}"')
        if earlier:
            notes[latest] = f'; supersedes "{earlier[-1]}"'
    return notes


def _passages(episode: Episode, decided: Sequence[StatementDecision], rng: random.Random) -> list[str]:
    """Pieces of a document that rehearsal does not teach, and so should leave alone."""
    if not episode.is_document:
        return []
    text = " ".join(statement.text for statement in decided if statement.action == "drop")
    starts = range(0, len(text) - _PASSAGE_CHARACTERS, _PASSAGE_CHARACTERS)
    chosen = rng.sample(starts, min(_PASSAGES, len(starts)))
    return [text[start : start + _PASSAGE_CHARACTERS].partition(" ")[2] or text[start] for start in chosen]


def _explain(decision: Decision, promoted: promotion.Promotion, rehearsed: bool, notes: Mapping[str, str]) -> Decision:
    said = [replace(one, reason=one.reason + notes.get(one.text, "")) for one in decision.statements]
    decision = replace(decision, statements=said)
    if decision.action != "promote":
        return decision
    delta = "delta left out, since it harmed general text or promotion is off"
    if promoted.strength:
        delta = f"delta added at strength {promoted.strength:.2f}, truncation error {promoted.truncation_error:.0%}"
    return replace(decision, reason=f"{decision.reason}; {delta}{'' if rehearsed else '; not rehearsed'}")
