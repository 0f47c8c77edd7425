"""Gathers from a memory what the page on one sleep needs."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

from hybridmem import texts
from hybridmem.agent import merging
from hybridmem.agent.runtime import Runtime
from hybridmem.distill import topics
from hybridmem.engine import session
from hybridmem.errors import HybridmemError, InputError
from hybridmem.host.files import write_atomically
from hybridmem.interp import features, lenses, readout
from hybridmem.interp.runs import Exchange
from hybridmem.model.llama import Model
from hybridmem.model.sampling import Sampling
from hybridmem.records import CUE, Decision, Note
from hybridmem.store import terms, views

_FACTS = 3
_VERSIONS = 8
_GENERAL_TOKENS = 32
_REPLY_TOKENS = 48
_ANY_NOTE = "What did I tell you?"


def inspect(
    runtime: Runtime, folder: Path, name: int | str, questions: Sequence[str], sae: Path | None, sae_layer: int | None
) -> dict[str, Any]:
    """Write the page on one version, and give its figures."""
    memory = runtime.memory
    version = views.version_number(memory, name)
    if version is None:
        raise InputError("There is no version to inspect. Learn something, then sleep.")
    if folder.is_file() or not all(question.strip() for question in questions):
        raise InputError("Give a folder for the page, and no empty question.")
    # A wrong file shows before the merge, which takes far longer than the rest.
    autoencoder = features.load(sae, sae_layer, runtime.reader) if sae else None
    record = memory.versions.record(version)
    sources = {episode.id: episode.source for episode in memory.archive.summaries()}
    findings = {
        "model": runtime.config.model,
        "version": version,
        "parent": record.parent,
        "parent_merged": bool(record.parent and memory.versions.record(record.parent).merged),
        "digest": record.digest,
        "decisions": [_shown(decision, sources) for decision in record.decisions],
        **asdict(record.snapshot),
        "layers": list(runtime.reader.suffix),
        "control": readout.CONTROL,
        "traces": _explain_answers(runtime, version, questions, autoencoder),
    }
    try:
        write_atomically(folder / "index.html", readout.page(findings).encode(errors="replace"))
    except OSError as error:
        raise HybridmemError(f"Cannot write to {folder}: {error.strerror}.") from error
    return {"path": str(folder / "index.html")} | findings


def _explain_answers(
    runtime: Runtime, version: int, questions: Sequence[str], autoencoder: features.Autoencoder | None
) -> list[dict[str, Any]]:
    """Run every method on each answer, and find what each of the latest sleeps added to it."""
    versions = runtime.memory.versions
    template = runtime.template
    records = {number: versions.record(number) for number in versions.lineage(version)[-_VERSIONS:]}
    models = []
    for record in records.values():
        # Merging each ancestor would cost as much again, so one with no merged adapter stands as its promoted LoRA.
        parent = versions.record(record.parent) if record.parent else None
        adapter = runtime.adapter(parent.merged or parent.digest if parent else None)
        models.append(runtime.reader.with_lora(adapter.lora()))
    model = runtime.reader.with_lora(merging.merged(runtime, version).lora())
    jacobian = lenses.Jacobian(model, template.document(texts.load("generic")["audit"][0]).ids[:_GENERAL_TOKENS])
    facts = versions.facts(version)
    exchanges = _asked(runtime, model, questions) if questions else _taught(runtime, facts, records[version].decisions)

    explained: list[dict[str, Any]] = []
    for question, reply in exchanges:
        runtime.progress("Tracing answers", len(explained), len(exchanges))
        opening = CUE if reply.startswith(CUE) else ""
        asked = Exchange(model, template, question, opening, reply.removeprefix(opening))
        control = Exchange(model, template, readout.CONTROL, opening, reply.removeprefix(opening))
        gains = _gains(asked, [*models, model])
        control_gains = _gains(control, [*models, model])
        sleeps = []
        for number, gain, control_gain in zip(records, gains, control_gains, strict=True):
            episodes = [decision.episode for decision in records[number].decisions]
            sleeps.append({"version": number, "episodes": episodes, "gain": gain, "control_gain": control_gain})
        answer = {"question": question, "reply": reply, "sources": _sources(facts, reply), "nights": sleeps}
        explained.append(answer | readout.explain(models[-1], model, asked, control, jacobian, autoencoder))
    return explained


def _gains(exchange: Exchange, models: Sequence[Model]) -> list[float]:
    scores = [exchange.run(model).score for model in models]
    return [after - before for before, after in pairwise(scores)]


def _asked(runtime: Runtime, model: Model, questions: Sequence[str]) -> list[tuple[str, str]]:
    replies = session.answer(model, runtime.template, runtime.base.stops, questions, Sampling(max_tokens=_REPLY_TOKENS))
    return [(question, reply) for question, (reply, _) in zip(questions, replies, strict=True) if reply]


def _taught(runtime: Runtime, facts: Sequence[Note], decisions: Sequence[Decision]) -> list[tuple[str, str]]:
    """Ask for each of the notes that this sleep scored highest, by a topic that the merged adapter knows it under."""
    statements = [statement for decision in decisions for statement in decision.statements]
    scores = {statement.text: statement.score for statement in statements if statement.action == "promote"}
    held = [fact.text for fact in merging.current(facts) if fact.text in scores]
    best = sorted(held, key=lambda text: -scores[text])[:_FACTS]
    rarity = runtime.learner.rarity
    words = topics.whole_words(runtime.template, rarity)
    weighed = topics.weigh(runtime.base.model, rarity, runtime.template, best, words, runtime.progress) if best else []
    exchanges = []
    for text, note_topics in zip(best, weighed, strict=True):
        # A note's last word tends to be the answer.
        ranked = [topic for topic, _ in note_topics.most_common() if [topic.lower()] != terms.words(text)[-1:]]
        exchanges.append((f"What is my {ranked[0]}?" if ranked else _ANY_NOTE, CUE + text))
    return exchanges


def _sources(facts: Sequence[Note], reply: str) -> list[str]:
    """List the episodes of the current note that a reply recites. The limit on tokens may have cut a long one short."""
    said = reply.removeprefix(CUE) if reply.startswith(CUE) else ""
    held = [fact.text for fact in merging.current(facts)]
    recited = [text for text in held if terms.words(text) == terms.words(said)]
    recited = recited or [text for text in held if len(said) >= _REPLY_TOKENS and text.startswith(said)]
    return list(dict.fromkeys(fact.episode for fact in facts if fact.text in recited))


def _shown(decision: Decision, sources: dict[str, str]) -> dict[str, Any]:
    statements = list(map(asdict, decision.highlights()))
    return vars(decision) | {"source": sources.get(decision.episode, ""), "statements": statements}
