"""Question, evidence, a draft, and the one place that decides whether it was really said."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from hybridmem.host.progress import Progress
from hybridmem.recall import citations, evidence, fits, kinds, prompt, quoting, relative_times, resuming
from hybridmem.recall.endpoint import EndpointError
from hybridmem.recall.evidence import Question, oldest_first
from hybridmem.recall.fits import Fit
from hybridmem.recall.models import NoteModels
from hybridmem.recall.quoting import Draft
from hybridmem.recall.reader import Reader, Reading
from hybridmem.recall.search import Found, intent_of, search
from hybridmem.recall.sources import Archive
from hybridmem.records import DOCUMENT, REFUSAL, Answer, Note, Turn
from hybridmem.store import cutting

# The most notes in a memory that might be read whole.
_FEW_NOTES = 100
_JUDGED = 3
# A reader writes a whole sentence round its answer, which may take this many tokens more.
_FRAME_TOKENS = 24
_LONG_MESSAGE = 1200


@dataclass(frozen=True)
class Recalled:
    answer: Answer | None
    """None if the message is not about the user and the memory does not answer it, so that a model may reply."""
    relevant: Sequence[Note] = ()


@dataclass(frozen=True)
class Answerer:
    """With no reader, an answer is a line of the evidence, quoted."""

    models: NoteModels
    reader: Reader | None
    progress: Progress

    def recall(
        self, messages: Sequence[str], source: Archive, max_tokens: int, history: Sequence[Turn] | None = None
    ) -> list[Recalled]:
        """Search for each message, and answer those that ask for a fact. `history` is that of a chat."""
        recalled = []
        questions = {}
        for row, message in enumerate(messages):
            self.progress("Recalling", row, len(messages))
            found = self.search(message, source)
            intent = intent_of(found.intents)
            if intent == kinds.OVERVIEW:
                recalled.append(Recalled(_overview(message, oldest_first(found.relevant))))
                continue
            # Once a chat is under way, "back to the deck" may as well bring news of it.
            step = resuming.next_step(message, found, self.models) if found.resumes and not history else None
            if step:
                recalled.append(Recalled(_remembered(message, step, step.cited), found.relevant))
                continue
            # In a chat, most messages ask for no fact at all.
            asks = history is None or intent != kinds.CHAT
            is_personal = asks and not self.models.fits[fits.WORLD].passes(world_signals(found.intents))
            recalled.append(Recalled(Answer(message, REFUSAL, False, []) if is_personal else None, found.relevant))
            if is_personal or (asks and found.relevant):
                question = evidence.choose(message, found, self.models, self.reader, is_personal)
                questions[row] = replace(question, history=history or ())

        for row, answer in zip(questions, self.answer(list(questions.values()), max_tokens), strict=True):
            if recalled[row].answer or not is_refusal(answer.answer):
                recalled[row] = replace(recalled[row], answer=answer)
        if source.is_stored:
            return recalled
        return [replace(found, answer=found.answer and replace(found.answer, evidence=[])) for found in recalled]

    def search(self, message: str, source: Archive) -> Found:
        return search(message, source, self.models, _FEW_NOTES if self.reader else 0)

    def answer(self, questions: Sequence[Question], max_tokens: int) -> list[Answer]:
        """Answer each question from its evidence, or refuse. If the reader fails on every one, that is an error."""
        readings = self.read(questions, max_tokens)
        if readings and all(reading.failure for reading in readings):
            raise EndpointError(readings[0].failure)
        answers: list[Answer] = []
        for question, reading in zip(questions, readings, strict=True):
            self.progress("Checking the answers", len(answers), len(questions))
            answer = self._decide(question, self.drafts(question, reading))
            answers.append(replace(answer, answer=f"{REFUSAL} {reading.failure}") if reading.failure else answer)
        return answers

    def read(self, questions: Sequence[Question], max_tokens: int) -> list[Reading]:
        readings = [Reading(REFUSAL)] * len(questions)
        rows = [row for row, question in enumerate(questions) if question.evidence]
        if self.reader and rows:
            prompts = []
            for row in rows:
                asked = questions[row]
                latest = quoting.latest(asked, self.models)
                prompts.append(prompt.turns(asked.text, asked.evidence, asked.history, latest))
            replies = self.reader.read(prompts, max_tokens + _FRAME_TOKENS, self.progress)
            for row, reading in zip(rows, replies, strict=True):
                readings[row] = reading
        return readings

    def drafts(self, question: Question, reading: Reading) -> list[Draft]:
        """Give what might be the answer.

        A reader's sentence is traced to its lines. The verifier tells whether those say it, and the judge whether
        any likely line answers the question, since a true sentence may be beside the point.
        """
        if self.reader is None:
            return quoting.drafts(question, self.models)
        if not reading.reply or is_refusal(reading.reply):
            return []
        nearest = sorted(question.evidence, key=question.relevance, reverse=True)
        cited = citations.find(question.text, reading.reply, nearest)
        # "They pushed it to July" has the answer, but only an earlier line says what was pushed.
        subject = quoting.best_line(question, self.models)
        premise = citations.premise([*cited, *subject.cited] if subject else cited, question.evidence)
        entailed = self.models.verify(premise, citations.claim(reading.reply))
        verdict = max(question.verdicts(cited[:_JUDGED], self.models))
        others = question.verdicts(question.likely, self.models) if subject else []
        # The judge cannot read code, so there the verifier speaks for both.
        score = entailed if cited[0].kind == "code" else max([verdict, *others]).score
        text = citations.answer_in(question.text, reading.reply)
        if relative_times.lacks_a_date(text) and cited[0].role != DOCUMENT:
            text += f" (said on {prompt.day(cited[0])})"
        return [Draft(text, oldest_first(cited), verdict.span, {"entailed": entailed, "judge": score})]

    @property
    def fit(self) -> Fit:
        if self.reader is None:
            return self.models.fits[fits.QUOTE]
        return self.models.fits.get(self.reader.name, self.models.fits[fits.ANY_READER])

    def best(self, drafts: Sequence[Draft]) -> Draft | None:
        """Give the draft that was most surely said, or None if none passes the check."""
        passed = [draft for draft in drafts if self.fit.passes(draft.signals)]
        return max(passed, key=lambda draft: self.fit.score(draft.signals), default=None)

    def _decide(self, question: Question, drafts: Sequence[Draft]) -> Answer:
        best = self.best(drafts)
        if best is None:
            return Answer(question.text, REFUSAL, False, [], [note.text for note in question.evidence])
        if self.reader is None:
            best = quoting.reply(question, best, drafts, self.models)
        return _remembered(question.text, best, question.evidence)


def is_refusal(reply: str) -> bool:
    return reply.replace("\u2019", "'").startswith(REFUSAL.rstrip("."))


def world_signals(intents: dict[str, float]) -> dict[str, float]:
    """Give the sign of whether a message is free for a model to answer, or asks what only the memory may tell."""
    chance = intents[kinds.PERSONAL] + intents[kinds.OVERVIEW]
    return {"personal": float(torch.tensor(chance).logit(1e-6))}


def question_in(message: str, models: NoteModels) -> tuple[str, str]:
    """Split a message into what it asks and the rest. What a long one asks stands at one of its ends."""
    message = message.strip()
    if len(message) <= _LONG_MESSAGE:
        return message, ""
    tail = message[-_LONG_MESSAGE:].rpartition("\n\n")[2].lstrip()
    head = message[:_LONG_MESSAGE].partition("\n\n")[0]
    last = tail[cutting.sentences(tail)[-1][0] :]
    first = head[: cutting.sentences(head)[0][1]]
    for sentence, rest in ((last, message.removesuffix(last)), (first, message.removeprefix(first))):
        question = sentence.strip()
        if intent_of(models.heads.intents(question, models.embed([question])[0])) != kinds.CHAT:
            return question, rest
    return message, ""


def _overview(question: str, notes: Sequence[Note]) -> Answer:
    if not notes:
        return Answer(question, REFUSAL, False, [])
    return _remembered(question, Draft(quoting.quotes(notes), notes, "", {}), notes)


def _remembered(question: str, draft: Draft, shown: Sequence[Note]) -> Answer:
    """What was said in a conversation that is still open has no id, and is not yet a memory."""
    stored = [note for note in draft.cited if note.id]
    episodes = list(dict.fromkeys(note.episode for note in stored))
    texts = [note.text for note in shown]
    return Answer(question, draft.text, bool(stored), episodes, texts, [note.id for note in stored], draft.span)
