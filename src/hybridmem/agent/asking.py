"""Answers and chat replies, from a memory's weights and its archive."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch

from hybridmem.agent.runtime import Runtime
from hybridmem.chat import session
from hybridmem.chat.conversation import Conversation, Usage
from hybridmem.errors import InputError
from hybridmem.model.sampling import Sampling
from hybridmem.recall import context, phrasing
from hybridmem.recall.answering import Answerer, Finding
from hybridmem.recall.candidates import ArchiveSource, Source
from hybridmem.recall.recital import Format1Source, WeightsSource
from hybridmem.records import Answer, Context, Turn, clean_text
from hybridmem.store.database import Moment

_FORMAT_1_TOKENS = 96
_PROFILE_TOKENS = 96


def ask(runtime: Runtime, questions: Sequence[str], recall: str, max_tokens: int, base_tokens: int = 0) -> list[Answer]:
    """Each in an empty context, greedily. What the memory has nothing to say on, the base answers as without it.

    `base_tokens` is another limit for those replies of the base.
    """
    sampling, questions = Sampling(max_tokens=base_tokens or max_tokens), list(map(clean_text, questions))
    answers: list[Answer | None] = [None] * len(questions)
    if recall != "none" and runtime.has_memory:
        answerer, found = answerer_for(runtime, runtime.head()[0], recall), list[tuple[str, Finding]]()
        answerer.source.prepare(questions)
        for question in questions:
            runtime.progress("Recalling", len(found), len(questions))
            found.append((question, answerer.find(question, runtime.note_models.judge.intent(question))))
        answers = phrasing.answers(found, runtime.note_models, partial(_clip, runtime, max_tokens))
    rest = [question for question, answer in zip(questions, answers, strict=True) if answer is None]
    template, stops = runtime.template, runtime.base.stops
    drafts = iter(session.answer(runtime.reader, template, stops, rest, sampling, runtime.progress))
    return [one or Answer(asked, next(drafts)[0], False, []) for asked, one in zip(questions, answers, strict=True)]


def context_for(runtime: Runtime, text: str, max_tokens: int | None) -> Context:
    if not text.strip() or (max_tokens is not None and max_tokens < 1):
        raise InputError("A context needs some text, and room for at least 1 token.")
    memory, budget = runtime.memory, max_tokens or runtime.config.evidence_tokens
    found = runtime.index.search(clean_text(text), context.SEARCHED)
    return context.build(memory, runtime.profile(), found, budget, partial(_count, runtime))


def quick_context(runtime: Runtime, text: str, shown: Sequence[str], budget: int) -> Context:
    """As a marked block of at most `budget` tokens, less the passages of the messages that are `shown` already."""
    found = runtime.index.quick_search(text) if text else []
    found = [one for one in found if one.note or not any(one.text in message for message in shown)]
    built = context.build(
        runtime.memory, runtime.profile(), found, budget, lambda lines: _count(runtime, context.marked(lines))
    )
    return replace(built, text=built.text and context.marked(built.text))


def open_conversation(runtime: Runtime, moment: Moment, recall: str) -> Conversation:
    """With the head's familiarity, and the user's profile where stored text may be used."""
    model = runtime.learner.with_lora(runtime.familiarity(moment.digest if recall in ("both", "weights") else None))
    preface = ""
    if recall in ("both", "archive") and runtime.has_memory:
        preface = context.profile_text(runtime.profile(), _PROFILE_TOKENS, partial(_count, runtime))
    return Conversation.open(model, runtime.template, runtime.base.stops, preface=preface)


def reply(
    runtime: Runtime,
    moment: Moment,
    recall: str,
    conversation: Conversation,
    turns: Sequence[Turn],
    sampling: Sampling,
    generator: torch.Generator,
    usage: Usage,
    done: Callable[[Answer], None],
) -> Iterator[str]:
    """`conversation` has read `turns`, and began at `moment`."""
    message, answer, text = turns[-1].content, None, ""
    if recall != "none" and runtime.has_memory and (intent := runtime.note_models.judge.intent(message)) != "chat":
        finding = answerer_for(runtime, moment, recall, turns[:-1]).find(message, intent)
        clip = partial(_clip, runtime, sampling.max_tokens)
        # What the memory does not know, a tool may.
        if finding.sure or not conversation.has_tools:
            (answer,) = phrasing.answers([(message, finding)], runtime.note_models, clip)
    if answer:
        usage.prompt_tokens, usage.completion_tokens = conversation.state.positions[0], _count(runtime, answer.answer)
        usage.cut_short = usage.completion_tokens >= sampling.max_tokens
        done(answer)
        yield answer.answer
        return
    for piece in conversation.reply(sampling, generator, usage):
        text += piece
        yield piece
    done(Answer(message, text, False, []))


def answerer_for(runtime: Runtime, moment: Moment, recall: str, earlier: Sequence[Turn] = ()) -> Answerer:
    memory, models = runtime.memory, runtime.note_models
    source: Source
    if recall != "weights":
        # The archive has every note that the weights recite, so with both there is no need to recite any.
        source = ArchiveSource(memory, runtime.index, models, earlier)
    elif memory.versions.is_format_1(moment.version):
        source = Format1Source(memory.versions.facts(moment.version), models, partial(_ask_directly, runtime, moment))
    else:
        source = WeightsSource(memory, moment.version, runtime.index, models, partial(runtime.recite, moment))
    return Answerer(source, models, memory.notebook.corrections(), [note.id for note in runtime.profile()])


def _ask_directly(runtime: Runtime, moment: Moment, question: str) -> str:
    model = runtime.reader.with_lora(runtime.adapter(moment.digest).lora())
    return session.answer(
        model, runtime.template, runtime.base.stops, [question], Sampling(max_tokens=_FORMAT_1_TOKENS)
    )[0][0]


def _count(runtime: Runtime, text: str) -> int:
    return len(runtime.template.fragment(text))


def _clip(runtime: Runtime, max_tokens: int, text: str) -> str:
    ids = runtime.template.fragment(text)
    return text if len(ids) <= max_tokens else runtime.template.decode(ids[:max_tokens])
