"""One sleep, from pending episodes to an audited adapter."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from hybridmem import weights
from hybridmem.model.llama import Model
from hybridmem.model.loading import Base
from hybridmem.progress import Progress
from hybridmem.records import Action, Audit, Decision, Episode, Fact, StatementDecision
from hybridmem.sleep import audit, gates, promotion, questions, rehearsal, statements, words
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


@dataclass
class _Selection:
    """What passed the gate."""

    deltas: promotion.DeltaSum
    decisions: list[Decision] = field(default_factory=list)
    passages: list[str] = field(default_factory=list)

    def statements(self, action: Action) -> list[tuple[str, str]]:
        return [
            (s.text, decision.episode) for decision in self.decisions for s in decision.statements if s.action == action
        ]


def consolidate(
    base: Base,
    model: Model,
    template: Template,
    head: Adapter,
    known: Sequence[Fact],
    pending: Iterable[tuple[Episode, Trace]],
    rehearse: bool,
    progress: Progress,
) -> Outcome:
    """`known` is what `head` was taught. Raises if the audit finds harm.

    `model` learns, from its initialisation. The plain `base` writes the questions and anchors.
    """
    seed = model.config.seed
    rng = random.Random(seed)
    progress("Gating", 0, 1)
    selection = _select(model, known, pending, rng)

    progress("Promoting deltas", 0, 1)
    general = audit.general_probe(model, template)
    promoted = promotion.promote(model, head, selection.deltas, general.loss)
    adapter = promoted.adapter

    kept = selection.statements("promote") if rehearse else []
    facts = questions.write(base.model, template, kept, seed, progress)
    curriculum = Curriculum(base, template, known, facts, rng)
    if rehearse and (facts or selection.statements("merge")):
        retold = {words.key(text) for text, _ in selection.statements("merge")}
        examples = curriculum.examples(retold, progress)
        steps = rehearsal.plan(examples, curriculum.backgrounds(selection.passages), model.config.sleep.epochs, seed)
        recall = rehearsal.rehearse(model.with_lora(adapter.familiarity), adapter.recall, steps, seed, progress)
        adapter = replace(adapter, recall=recall)

    progress("Auditing", 0, 1)
    new, old = (audit.Probe(model, examples) for examples in curriculum.probes())
    result = audit.measure(head, adapter, general, new, old)
    audit.enforce(result, model.config.sleep)
    return Outcome(adapter, [_explain(decision, promoted, rehearse) for decision in selection.decisions], facts, result)


def _select(
    model: Model, known: Sequence[Fact], pending: Iterable[tuple[Episode, Trace]], rng: random.Random
) -> _Selection:
    selection, keys = _Selection(promotion.DeltaSum(model)), {words.key(fact.text) for fact in known}
    for episode, trace in pending:
        if not weights.is_finite(trace.delta):
            selection.decisions.append(Decision(episode.id, "drop", 0.0, "refused, because its delta is not finite"))
            continue
        decided = gates.decide(statements.extract(episode, trace), keys, model.config.sleep, episode.is_document)
        keys |= {words.key(statement.text) for statement in decided if statement.action == "promote"}
        counts = Counter(statement.action for statement in decided)
        action: Action = "promote" if counts["promote"] else "merge" if counts["merge"] else "drop"
        reason = f"statements: {counts['promote']} new, {counts['merge']} known, {counts['drop']} dropped"
        score = max((statement.score for statement in decided), default=0.0)
        selection.decisions.append(
            Decision(episode.id, action, score, reason if decided else "it states nothing", decided)
        )
        if action == "promote":
            selection.deltas.add(trace.delta)
            selection.passages += _passages(episode, decided, rng)
    return selection


def _passages(episode: Episode, decided: Sequence[StatementDecision], rng: random.Random) -> list[str]:
    """Pieces of a document that rehearsal does not teach, and so should leave alone."""
    if not episode.is_document:
        return []
    text = " ".join(statement.text for statement in decided if statement.action == "drop")
    starts = range(0, len(text) - _PASSAGE_CHARACTERS, _PASSAGE_CHARACTERS)
    chosen = rng.sample(starts, min(_PASSAGES, len(starts)))
    return [text[start : start + _PASSAGE_CHARACTERS].partition(" ")[2] or text[start] for start in chosen]


def _explain(decision: Decision, promoted: promotion.Promotion, rehearsed: bool) -> Decision:
    if decision.action != "promote":
        return decision
    delta = "delta left out, since it harmed general text or promotion is off"
    if promoted.strength:
        delta = f"delta added at strength {promoted.strength:.2f}, truncation error {promoted.truncation_error:.0%}"
    return replace(decision, reason=f"{decision.reason}; {delta}{'' if rehearsed else '; not rehearsed'}")
