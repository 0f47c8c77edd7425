"""Decides between what the weights said and what the archive holds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from hybridmem.english import sentences, times, words
from hybridmem.errors import InputError
from hybridmem.recall import evidence, hops, relevance
from hybridmem.recall.attribution import Known, Recalled
from hybridmem.recall.evidence import Evidence
from hybridmem.records import CUE, REFUSAL, Answer, Fact, Hit

MODES = ("both", "weights", "archive", "none")
DEFAULT = "both"
# The coverage that evidence needs: where the weights gave no answer, and to overrule an ordinary reply.
_ENOUGH, _COMPELLING = 0.5, 0.75
# How much more of the question a passage needs to overrule what the weights recalled.
_BETTER = 0.25
_LONG, _BY_TOPIC = 4, 2
_DOUBT = "I don't know. Nearest: "


def check(mode: str) -> str:
    if mode not in MODES:
        raise InputError(f"There is no recall from {mode!r}. Choose {', '.join(MODES[:-1])} or {MODES[-1]}.")
    return mode


@dataclass(frozen=True)
class Recall:
    known: Known
    search: Callable[[str], Sequence[Hit]] | None
    """None keeps to the weights."""
    read: Callable[[str], str]
    """The reply to a prompt of the model without its adapter."""
    count: Callable[[str], int]
    budget: int
    clip: Callable[[str], str] = str
    """Cuts a quotation to the longest reply that was asked for."""
    rarity: Callable[[str], float] = lambda _: 1.0
    is_general: Callable[[str], bool] = lambda _: False
    ask_weights: Callable[[str], tuple[str, bool]] | None = None
    """Their reply in an empty context, and whether it was cut short. None allows no second hop."""

    def settle(self, question: str, draft: str, cut_short: bool) -> Answer:
        """`draft` is the reply of the weights, with nothing fetched."""
        recalled, claims = self.known.behind(draft, cut_short, question), _is_about_memory(draft)
        asked, nearest = sentences.asked(question) or question, REFUSAL
        if recalled and relevance.is_about_another(asked, recalled.said, recalled.about):
            recalled = None
        elif recalled and not cut_short and (joined := self._second_hop(question, asked, draft, recalled)):
            return joined
        elif recalled and relevance.is_doubtful(asked, recalled.said, recalled.topics):
            recalled, nearest = None, self.clip(_DOUBT + draft.removeprefix(CUE))
        chosen = self._evidence(question, recalled, _ENOUGH if claims else _COMPELLING)
        if chosen:
            first, used = chosen[0], chosen[:1]
            if not (reply := first.hit.dated and times.when(question, first.best, times.day(first.hit.date))):
                reply = self.read(evidence.prompt(question, [one.text for one in chosen]))
                used = evidence.supports(chosen, question, reply)
            # A small model often misreads, and then the words themselves serve better.
            reply = reply if used else self.clip(evidence.quotation(first))
            sources = list(dict.fromkeys(one.hit.episode for one in used or [first] if one.hit.episode))
            return Answer(question, reply, bool(sources), sources, [one.text for one in chosen])
        if recalled:
            return Answer(question, self._from_recalled(question, draft, recalled), True, recalled.sources)
        if claims and self.is_general(asked):
            # The adapter also disowns questions about the world that resemble a fact, which the base can answer.
            return Answer(question, self.read(question), False, [])
        return Answer(question, nearest if draft.startswith(CUE) else draft, False, [])

    def stream(
        self, question: str, draft: Iterator[str], cut_short: Callable[[], bool], done: Callable[[Answer], None]
    ) -> Iterator[str]:
        """An ordinary reply passes as it is written. One about the memory waits until it has been checked."""
        text = ""
        if not self._evidence(question, None, _COMPELLING):
            for piece in draft:
                text += piece
                if not (CUE.startswith(text) or REFUSAL.startswith(text) or _is_about_memory(text)):
                    yield text
                    for piece in draft:
                        text += piece
                        yield piece
                    return done(Answer(question, text, False, []))
        answer = self.settle(question, text + "".join(draft), cut_short())
        done(answer)
        if answer.answer:
            yield answer.answer

    def _second_hop(self, question: str, asked: str, draft: str, first: Recalled) -> Answer | None:
        """The weights recall one fact at a time, so they are asked again with the name that they gave."""
        if self.ask_weights is None or sentences.is_narrative(first.fact.text):
            return None
        said = times.split_anchor(draft.removeprefix(CUE))[0]
        for hop in hops.find(asked, said):
            fitting = self.known.continues(first, hop.name, hop.rest)
            # The archive may have a later name for it.
            if not fitting or self._evidence(f"{hop.description}?", first, _ENOUGH):
                continue
            again, cut_short = self.ask_weights(hop.question)
            if self.known.behind(again, cut_short, hop.question) in fitting:
                second = replace(self, ask_weights=None).settle(hop.question, again, cut_short)
                if second.remembered:
                    reply = self.clip(f"{CUE}{said.rstrip('.')}. {second.answer.removeprefix(CUE)}")
                    return Answer(
                        question, reply, True, [*dict.fromkeys(first.sources + second.sources)], second.evidence
                    )
        return None

    def _from_recalled(self, question: str, draft: str, recalled: Recalled) -> str:
        """Made of the weights' own words. The stored fact only checks them."""
        said, day = times.split_anchor(draft.removeprefix(CUE))
        if (anchored := times.anchored(recalled.fact)) != recalled.fact.text:
            if day != times.split_anchor(anchored)[1]:
                draft = CUE + said
            elif reply := times.when(question, said, day):
                return reply
        if sentences.is_narrative(said) and sentences.asked(question):
            reply = self.read(evidence.prompt(question, [said]))
            return reply if evidence.is_grounded(question, reply, said) else draft
        return draft

    def _evidence(self, question: str, recalled: Recalled | None, least: float) -> list[Evidence]:
        if self.search is None or not (question := sentences.asked(question)):
            return []
        asked = evidence.wanted(question, self.rarity)
        facts = [recalled.fact] if recalled else self.known.covering(asked.keys())[:_BY_TOPIC]
        hits = (
            [hit for text in (question, *(fact.text for fact in facts)) for hit in self.search(text)] if asked else []
        )
        if not (ranked := evidence.rank(question, asked, hits, self.known)):
            return []
        first = ranked[0]
        timed = bool(first.hit.dated and times.asks_when(question, first.best))
        if not (
            timed or first.hit.code or sentences.is_narrative(first.best) or relevance.has_form(question, first.text)
        ):
            return []
        # Most of a long question does not match by chance.
        least = _ENOUGH if len(asked) >= _LONG else least
        # A question that names a speaker can only be about what that speaker said.
        speaker = words.stems(sentences.split_speaker(first.best)[0]) & asked.keys()
        if first.coverage <= (min(least, sum(asked[stem] for stem in speaker) + 0.01) if speaker else least):
            return []
        if recalled and not self._adds_to(recalled.fact, first, asked, timed):
            return []
        return evidence.within(ranked, self.budget, self.count)

    def _adds_to(self, fact: Fact, found: Evidence, asked: evidence.Wanted, timed: bool) -> bool:
        """Whether a passage is worth reading although the weights recalled this fact."""
        if sentences.is_narrative(fact.text):
            # Its passage has the sentences around it, which the weights lack.
            return True
        if words.key(found.best) == words.key(fact.text):
            # The archive can then add only the day.
            return timed
        own, rival = (evidence.coverage(asked, [text], self.known) for text in (fact.text, found.best))
        if found.hit.episode not in self.known.episodes and found.hit.date >= fact.date:
            # What has not been slept on may be an update, of which the weights know nothing.
            return rival >= own
        # The weights know both facts, and a guessed topic is no reason to doubt their choice.
        return rival >= own + _BETTER and not words.stems(found.best).isdisjoint(asked)


def _is_about_memory(reply: str) -> bool:
    return not reply or reply.startswith((CUE, REFUSAL))
