"""Streams that hold more than a sleep's budget, with the questions that will later be asked about them."""

import random
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from hybridmem.agent.runtime import Runtime
from hybridmem.engine import session
from hybridmem.eval import metrics, records
from hybridmem.eval.protocol import Question
from hybridmem.eval.tasks._conversations import load_facts, quotes
from hybridmem.records import TELLERS, Episode, Note, Turn
from hybridmem.sleep import statements
from hybridmem.sleep.gates import Context, signals
from hybridmem.sleep.statements import Statement
from hybridmem.store import cutting
from hybridmem.train import hindsight

_SHORT = 3
_TUNING_SETS, _TUNING_FACTS = ("tuning_a", "tuning_b", "tuning_c"), 16


@dataclass(frozen=True)
class Stream:
    episode: Episode
    questions: Sequence[Question]
    distractors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The sentences that no question is about, by kind, where that is known."""


def invented(facts: str, seed: int, count: int) -> Stream:
    """A quarter of the statements are `count` facts. The rest repeat them, or are noise or small talk."""
    rng, talk, pool = random.Random(f"{facts} {seed}"), records.own("small_talk"), load_facts(facts)["facts"]
    chosen = rng.sample(pool, min(count, len(pool)))
    said = [fact["statement"] for fact in chosen]
    said += rng.sample(said, len(said) // 4)
    noise = [_noise(rng) for _ in range(3 * len(chosen) // 4)]
    remarks = rng.choices([remark for remark in talk["remarks"] if not remark.endswith("?")], k=2 * len(chosen))
    said += noise + remarks
    rng.shuffle(said)
    pairs = (
        (Turn("user", "\n\n".join(said[at : at + 2])), Turn("assistant", rng.choice(talk["replies"])))
        for at in range(0, len(said), 2)
    )
    questions = [
        Question(text, [fact["answer"]], "", [fact["statement"]]) for fact in chosen for text in fact["questions"]
    ]
    episode = Episode(f"stream {seed}", tuple(turn for pair in pairs for turn in pair))
    return Stream(episode, questions, {"noise": noise, "small_talk": remarks})


def _noise(rng: random.Random) -> str:
    """Mashed keys, a pasted hash, or real words in no order."""
    if (kind := rng.randrange(3)) == 0:
        return (
            " ".join("".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 7))) for _ in range(4)).capitalize()
            + "."
        )
    if kind == 1:
        return f"{rng.getrandbits(64):x}."
    return (
        " ".join(rng.sample([word for kind in records.own("interference").values() for word in kind], 6)).capitalize()
        + "."
    )


def candidates(runtime: Runtime, stream: Stream) -> list[Note]:
    """Give the user's sentences, in the order that they were said."""
    told = [note for note in cutting.cut(stream.episode) if note.role in TELLERS]
    return [replace(note, id=f"n{number:011x}") for number, note in enumerate(told)]


def read(runtime: Runtime, stream: Stream, notes: Sequence[Note] | None = None) -> tuple[list[Statement], list[str]]:
    """What a gate sees of these notes, or else of all the candidates; and the quote of each."""
    episode, notes = stream.episode, candidates(runtime, stream) if notes is None else notes
    found = statements.extract(session.study(runtime.learner, runtime.template, episode), notes)
    return found, [note.quote for note in notes]


def needs(stream: Stream, found: Sequence[Statement], quoted: Sequence[str]) -> list[list[set[int]]]:
    """For each question and each piece of its evidence, the statements of which any one will do.

    Of a turn with several statements, those are the ones with the most of the question's and the answer's words.
    """
    result = []
    for question in stream.questions:
        wanted, pieces = _stems(" ".join([question.text, *question.answers])), []
        for evidence in question.evidence:
            inside = {
                at: len(_stems(found[at].text) & wanted) for at, quote in enumerate(quoted) if quotes(quote, evidence)
            }
            pieces.append({at for at, shared in inside.items() if shared == max(inside.values())})
        result += [pieces] if pieces and all(pieces) else []
    return result


def _stems(text: str) -> set[str]:
    return {stem for stem in metrics.stems(text) if len(stem) > _SHORT or not stem.isalpha()}


def covered(needed: Sequence[Sequence[set[int]]], kept: set[int]) -> list[bool]:
    return [all(piece & kept for piece in pieces) for pieces in needed]


def oracle(needed: Sequence[Sequence[set[int]]], count: int, budget: int) -> set[int]:
    """The fewest statements that cover the most questions, exactly, as an integer programme."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    rows = [np.r_[np.ones(count), np.zeros(len(needed))]]
    for question, pieces in enumerate(needed):
        for piece in pieces:
            rows.append(np.zeros(count + len(needed)))
            rows[-1][[*piece]], rows[-1][count + question] = -1, 1
    limits = LinearConstraint(np.array(rows), ub=[budget] + [0] * (len(rows) - 1))
    costs = np.r_[np.ones(count), np.full(len(needed), -(count + 1.0))]
    best = milp(
        costs, constraints=limits, integrality=np.ones(len(costs)), bounds=Bounds(0, 1), options={"mip_rel_gap": 0}
    )
    return {at for at in range(count) if best.x[at] > 0.5}


def fit_hindsight(runtime: Runtime) -> dict[str, Any]:
    """The `hindsight` gate's weights, from streams of the tuning facts."""
    rows, groups = list[torch.Tensor](), list[set[int]]()
    for name in _TUNING_SETS:
        stream = invented(name, 0, _TUNING_FACTS)
        found, quoted = read(runtime, stream)
        pieces = {frozenset(piece) for pieces in needs(stream, found, quoted) for piece in pieces}
        groups += [{len(rows) + at for at in piece} for piece in pieces]
        rows += signals.features(found, Context(runtime.base.model, runtime.template, random.Random(0)))
    fitted = hindsight.fit(torch.stack(rows), groups)
    return {"statements": len(rows), "weights": [round(weight, 2) for weight in fitted.tolist()]}
