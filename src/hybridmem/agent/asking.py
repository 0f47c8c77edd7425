"""Answers, chat replies and contexts, from a memory's archive or its weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch

from hybridmem.agent.runtime import Runtime
from hybridmem.config import BASE
from hybridmem.engine import session
from hybridmem.engine.conversation import Conversation, Usage
from hybridmem.errors import InputError
from hybridmem.model.llama import Model
from hybridmem.model.sampling import Sampling
from hybridmem.recall import answering, context, evidence
from hybridmem.recall.answering import Answerer, Recalled
from hybridmem.recall.reader import LocalReader
from hybridmem.recall.search import search
from hybridmem.recall.sources import Archive, Weights, WithConversation
from hybridmem.records import Answer, Context, Note, Turn, clean_text
from hybridmem.store.database import Moment

_PROFILE_TOKENS = 192
_LONGEST_TOKEN = 8


def ask(runtime: Runtime, questions: Sequence[str], recall: str, max_tokens: int) -> list[Answer]:
    """Answer each in an empty context, greedily. One that is not about the user may get a reply that is no memory."""
    sampling = Sampling(max_tokens=max_tokens)
    questions = [clean_text(question) for question in questions]
    moment, _ = runtime.head()
    recalled = [Recalled(None)] * len(questions)
    if recall != "none" and runtime.has_memory:
        source = source_for(runtime, moment, recall)
        recalled = answerer_for(runtime, moment, recall).recall(questions, source, max_tokens)

    answers = [found.answer and _clipped(runtime, found.answer, max_tokens) for found in recalled]
    rest = [row for row, answer in enumerate(answers) if answer is None]
    messages = [questions[row] + _as_block(runtime, recalled[row].relevant) for row in rest]
    for row, text in zip(rest, _own_replies(runtime, moment, recall, messages, sampling), strict=True):
        answers[row] = _not_remembered(questions[row], text, recall, recalled[row].relevant)
    return [answer for answer in answers if answer]


def answer_from(
    runtime: Runtime, questions: Sequence[str], found: Sequence[Sequence[Note]], max_tokens: int
) -> list[Answer]:
    """Have the same reader answer from notes that something else has found."""
    answerer = answerer_for(runtime, runtime.head()[0], "archive")
    asked = [evidence.given(text, notes, runtime.note_models) for text, notes in zip(questions, found, strict=True)]
    return answerer.answer(asked, max_tokens)


def relevant(runtime: Runtime, text: str) -> list[Note]:
    """Find the current notes that bear on a text, best first."""
    source = source_for(runtime, runtime.memory.moment(), "archive")
    return search(clean_text(text), source, runtime.note_models, itself=not text.rstrip().endswith("?")).relevant


def context_for(runtime: Runtime, text: str, max_tokens: int | None) -> Context:
    if not text.strip() or (max_tokens is not None and max_tokens < 1):
        raise InputError("A context needs some text, and room for at least 1 token.")
    notes = relevant(runtime, text)
    return context.build(context.instructions(runtime.memory), notes, max_tokens or runtime.config.evidence_tokens)


def marked_context(runtime: Runtime, text: str, shown: Sequence[str], budget: int) -> Context:
    """Give the context as a marked block of at most `budget` tokens, less what the messages in `shown` already say."""
    notes = relevant(runtime, text) if text.strip() else []
    notes = [note for note in notes if not any(note.text in message for message in shown)]
    room = budget - context.tokens(context.marked(""))
    built = context.build(context.instructions(runtime.memory), notes, room)
    return replace(built, text=built.text and context.marked(built.text))


def open_conversation(runtime: Runtime, moment: Moment, recall: str) -> Conversation:
    """Start from the model that slept, with the user's standing instructions where stored text may be used."""
    preface = ""
    if recall in ("both", "archive") and runtime.has_memory:
        preface = context.build(context.instructions(runtime.memory), [], _PROFILE_TOKENS).text
    model = _slept(runtime, runtime.learner, moment, recall)
    return Conversation.open(model, runtime.template.today(), runtime.base.stops, True, preface, runtime.engine)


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
    """Reply to the last of `turns`. `conversation` has read them all, and began at `moment`."""
    message = turns[-1].content
    recalled = Recalled(None)
    if recall != "none" and runtime.has_memory:
        recalled = recalled_in(runtime, moment, recall, conversation, turns, sampling.max_tokens)
    if recalled.answer:
        answer = _clipped(runtime, replace(recalled.answer, question=message), sampling.max_tokens)
        _count(usage, conversation, answer.answer, sampling)
        done(answer)
        yield answer.answer
        return

    other = None if conversation.has_tools else runtime.note_models.other_reader
    notes = _out_of_view(conversation, turns, recalled.relevant)
    block = _as_block(runtime, notes)
    if other:
        asked = conversation.prefaced([*turns[:-1], Turn("user", message + block)])
        pieces = other.chat(asked, sampling, generator)
    else:
        pieces = conversation.reply(sampling, generator, usage, block)
    text = ""
    for piece in pieces:
        text += piece
        yield piece
    if other:
        _count(usage, conversation, text, sampling)
    done(_not_remembered(message, text, recall, notes))


def recalled_in(
    runtime: Runtime, moment: Moment, recall: str, conversation: Conversation, turns: Sequence[Turn], max_tokens: int
) -> Recalled:
    """Recall for the last turn, from the memory and from the conversation before it."""
    models = runtime.note_models
    question, rest = answering.question_in(turns[-1].content, models)
    earlier = [*turns[:-1], Turn("user", rest)] if rest else turns[:-1]
    source = source_for(runtime, moment, recall)
    if recall != "weights":
        source = WithConversation(runtime.memory, runtime.index, models, earlier, conversation.vectors)
    answerer = answerer_for(runtime, moment, recall)
    # A call that the client requires needs the notes for its arguments, and no answer can take its place.
    if conversation.opening:
        return Recalled(None, answerer.search(question, source).relevant)
    (recalled,) = answerer.recall([question], source, max_tokens, history=turns[:-1])
    # What the memory does not know, a tool may, or the text that came with the question.
    if recalled.answer and answering.is_refusal(recalled.answer.answer) and (conversation.has_tools or rest):
        return replace(recalled, answer=None)
    return recalled


def source_for(runtime: Runtime, moment: Moment, recall: str) -> Archive:
    """The archive has every note that the weights recite, so with both there is no need to recite any."""
    runtime.check_base()
    runtime.index.complete(runtime.progress)
    if recall != "weights":
        return Archive(runtime.memory, runtime.index)
    held = runtime.memory.studies.held(moment.version)
    return Weights(runtime.memory, runtime.index, held, partial(runtime.recite, moment))


def answerer_for(runtime: Runtime, moment: Moment, recall: str) -> Answerer:
    models = runtime.note_models
    if models.config.reader != BASE:
        return Answerer(models, models.other_reader, runtime.progress)
    # It is kept for the next question, since it holds the state of what it has read.
    weights = runtime.config, runtime.init and runtime.init.digest, moment.digest, recall
    memory = runtime.has_memory and runtime.memory.folder, moment
    kept = models.base_reader
    if kept is None or kept[0] != weights:
        model = _slept(runtime, runtime.reader, moment, recall)
        reader = LocalReader(runtime.config.model, model, runtime.template, runtime.base.stops, runtime.engine)
    else:
        reader = kept[2] if kept[1] == memory else kept[2].anew()
    models.base_reader = weights, memory, reader
    return Answerer(models, reader, runtime.progress)


def _slept(runtime: Runtime, model: Model, moment: Moment, recall: str) -> Model:
    """Put the promoted LoRA on, unless `recall` leaves the weights out. Every reply of the base comes through here."""
    return model.with_lora(runtime.promoted(moment.digest if recall in ("both", "weights") else None))


def _own_replies(
    runtime: Runtime, moment: Moment, recall: str, messages: Sequence[str], sampling: Sampling
) -> list[str]:
    if not messages:
        return []
    other = runtime.note_models.other_reader
    if other:
        return ["".join(other.chat([Turn("user", text)], sampling, torch.Generator())).strip() for text in messages]
    model = _slept(runtime, runtime.reader, moment, recall)
    template = runtime.template.today()
    replies = session.answer(model, template, runtime.base.stops, messages, sampling, runtime.progress, runtime.engine)
    return [text for text, _ in replies]


def _not_remembered(question: str, text: str, recall: str, shown: Sequence[Note]) -> Answer:
    return Answer(question, text, False, [], [] if recall == "weights" else [note.text for note in shown])


def _as_block(runtime: Runtime, notes: Sequence[Note]) -> str:
    """Give what follows a message, for a model that replies in its own words."""
    text = context.build([], notes, runtime.config.evidence_tokens).text
    return text and f"\n\n{text}"


def _out_of_view(conversation: Conversation, turns: Sequence[Turn], notes: Sequence[Note]) -> list[Note]:
    """Leave out the notes that the model can still read in its window."""
    tokens = min(conversation.model.config.window, conversation.state.positions[0])
    text = "\n".join(turn.content for turn in turns[-tokens:])[-_LONGEST_TOKEN * tokens :]
    in_view = conversation.template.decode(conversation.template.fragment(text)[-tokens:])
    return [note for note in notes if note.text not in in_view]


def _count(usage: Usage, conversation: Conversation, text: str, sampling: Sampling) -> None:
    """Count a reply that the conversation did not write itself."""
    usage.prompt_tokens = conversation.state.positions[0]
    usage.completion_tokens = len(conversation.template.fragment(text))
    usage.cut_short = usage.completion_tokens >= sampling.max_tokens


def _clipped(runtime: Runtime, answer: Answer, max_tokens: int) -> Answer:
    """Keep an answer to the limit, unless another model wrote it, whose tokens are not ours."""
    if runtime.note_models.other_reader:
        return answer
    ids = runtime.template.fragment(answer.answer)
    return answer if len(ids) <= max_tokens else replace(answer, answer=runtime.template.decode(ids[:max_tokens]))
