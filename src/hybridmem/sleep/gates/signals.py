"""Gates that weigh several signals."""

import re
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from hybridmem import texts
from hybridmem.english import claims, sentences, words
from hybridmem.sleep.gates import counting, self_report, surprise
from hybridmem.sleep.gates.context import Context
from hybridmem.sleep.statements import Statement

# Only the latest statements with a word are compared, so that a book takes linear time.
_COMPARED = 16
_FORMLESS = 0.03


def novelty(statements: Sequence[Statement], context: Context) -> list[float]:
    """One less the largest share of its words that one earlier statement has."""
    holding: dict[str, list[set[str]]] = defaultdict(list)
    found = []
    for stems in map(words.stems, [*context.known, *(statement.text for statement in statements)]):
        shared = max((len(stems & other) for stem in stems for other in holding[stem][-_COMPARED:]), default=0)
        found.append(1 - shared / len(stems) if stems else 0.0)
        for stem in stems:
            holding[stem].append(stems)
    return found[len(context.known) :]


def content_type(text: str) -> float:
    """Highest for a claim about the speaker that names something, and lowest for a passing remark."""
    personal, named = re.search(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b", text), re.search(r"\s(?:[A-Z][a-z]|\d)", text)
    return (bool(claims.parse(text)) + bool(personal) + bool(named)) / 3


def form(statement: Statement) -> float:
    return content_type(sentences.split_speaker(statement.text)[1])


def claim_surprise(statements: Sequence[Statement], _: Context) -> list[float]:
    """Noise surprises more than any fact, so surprise counts as far as a statement has the form of a claim."""
    return [surprise.highest(one) * (_FORMLESS + form(one) ** 2) for one in statements]


def confidence(text: str) -> float:
    """A-MAC checks that a candidate is supported by its source. Ours are quotations, so only a hedge lowers it."""
    return float(set(words.key(text).split()).isdisjoint(texts.load("gates")["hedges"].split()))


def amac(statements: Sequence[Statement], context: Context) -> list[float]:
    """A-MAC's five signals: utility, confidence, novelty, recency and content type."""
    columns = [
        self_report.score(statements, context),
        [confidence(statement.text) for statement in statements],
        novelty(statements, context),
        counting.recency(statements, context),
        [content_type(statement.text) for statement in statements],
    ]
    return (torch.tensor(texts.load("gates")["amac"]) @ torch.tensor(columns)).tolist()


def features(statements: Sequence[Statement], context: Context) -> Tensor:
    """[statements, features], for the gate that is trained on hindsight."""
    columns = [
        [1.0] * len(statements),
        torch.tensor(surprise.peak(statements, context)).log1p().tolist(),
        torch.tensor(surprise.fluent(statements, context)).log1p().tolist(),
        list(map(surprise.fluency, statements)),
        novelty(statements, context),
        [confidence(statement.text) for statement in statements],
        [content_type(statement.text) for statement in statements],
    ]
    return torch.tensor(columns).T


def hindsight(statements: Sequence[Statement], context: Context) -> list[float]:
    return (features(statements, context) @ torch.tensor(texts.load("gates")["hindsight"])).sigmoid().tolist()
