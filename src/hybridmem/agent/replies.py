"""Answers and chat replies, from a memory's weights and its archive."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import torch

from hybridmem import session
from hybridmem.agent.runtime import Runtime
from hybridmem.conversation import Conversation, Usage
from hybridmem.english import sentences, words
from hybridmem.model.sampling import Sampling
from hybridmem.recall.answering import Recall
from hybridmem.recall.attribution import Known
from hybridmem.records import Answer, Hit, Turn, clean_text
from hybridmem.store import search
from hybridmem.store.database import Moment, now

_HITS = 48
_EARLIER_TURNS = 64


def ask(runtime: Runtime, questions: Sequence[str], mode: str, max_tokens: int) -> list[Answer]:
    """Each in an empty context, greedily."""
    sampling, questions = Sampling(max_tokens=max_tokens), [clean_text(question) for question in questions]
    moment, adapter = runtime.head() if mode != "none" else (None, None)
    model = runtime.reader.with_lora(adapter.lora() if adapter and mode != "archive" else {})
    drafts = session.answer(model, runtime.template, runtime.base.stops, questions, sampling, runtime.progress)
    if moment is None or not runtime.has_memory:
        return [Answer(question, draft, False, []) for question, (draft, _) in zip(questions, drafts, strict=True)]
    recall, answers = _recall(runtime, moment, mode, sampling, ()), list[Answer]()
    for question, (draft, cut_short) in zip(questions, drafts, strict=True):
        runtime.progress("Checking answers", len(answers), len(questions))
        answers.append(recall.settle(question, draft, cut_short))
    return answers


def open_conversation(runtime: Runtime, moment: Moment, mode: str) -> Conversation:
    adapter = runtime.adapter(moment.digest if mode in ("both", "weights") else None)
    return Conversation.open(runtime.learner.with_lora(adapter.lora()), runtime.template, runtime.base.stops)


def reply(
    runtime: Runtime,
    moment: Moment,
    mode: str,
    conversation: Conversation,
    turns: Sequence[Turn],
    sampling: Sampling,
    generator: torch.Generator,
    usage: Usage,
    done: Callable[[Answer], None],
) -> Iterator[str]:
    """`conversation` has read `turns`, and began at `moment`."""
    draft = conversation.reply(sampling, generator, usage)
    if mode == "none" or not runtime.has_memory:
        return draft
    recall = _recall(runtime, moment, mode, sampling, turns[-_EARLIER_TURNS:-1])
    return recall.stream(turns[-1].content, draft, lambda: usage.cut_short, done)


def _recall(runtime: Runtime, moment: Moment, mode: str, sampling: Sampling, earlier: Sequence[Turn]) -> Recall:
    memory, template, greedy = runtime.memory, runtime.template, replace(sampling, temperature=0.0)
    # Rehearsal teaches "I don't know" for all that it has not met, also for what was said a moment ago.
    said = [text for turn in earlier if turn.role == "user" for text in sentences.passages(turn.content)]
    recent = [Hit("", "", "user", text, 0.0, now(), (1 << 62) + number) for number, text in enumerate(said)]

    def find(text: str) -> list[Hit]:
        wanted = words.stems(text)
        return search.find(memory.database, text, _HITS, evidence=True) + [
            hit for hit in recent if wanted & words.stems(hit.text)
        ]

    def read(prompt: str) -> str:
        return session.answer(runtime.base.model, template, runtime.base.stops, [prompt], greedy)[0][0]

    def ask_weights(question: str) -> tuple[str, bool]:
        model = runtime.reader.with_lora(runtime.adapter(moment.digest).lora())
        return session.answer(model, template, runtime.base.stops, [question], greedy)[0]

    return Recall(
        Known(memory.versions.facts(moment.version)),
        None if mode == "weights" else find,
        read,
        lambda text: len(template.fragment(text)),
        runtime.config.evidence_tokens,
        lambda text: template.decode(template.fragment(text)[: sampling.max_tokens]),
        cache(lambda word: search.rarity(memory.database, word)),
        runtime.scope.is_general,
        None if mode == "archive" else ask_weights,
    )
