"""The scores of the shipped gates. Each function gives one for every statement."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor

from hybridmem import texts
from hybridmem.model.read import pad, read
from hybridmem.model.state import select, start
from hybridmem.records import Turn
from hybridmem.sleep import surprise
from hybridmem.sleep.gates.context import Context
from hybridmem.sleep.statements import Statement
from hybridmem.store import terms

# Nearly every statement has words as short as this.
_SHORT_WORD = 3
# Only the latest statements with a word are compared, so that a book takes linear time.
_COMPARED = 16
_ASKED_AT_ONCE = 16


def peak_surprise(statements: Sequence[Statement], _: Context) -> list[float]:
    return [surprise.peak(statement.surprise) for statement in statements]


def claim_surprise(statements: Sequence[Statement], _: Context) -> list[float]:
    """Count surprise as far as the statement makes sense, since noise surprises more than any fact."""
    return [surprise.peak(statement.surprise) * surprise.learnable(statement.loss) for statement in statements]


def reservoir(statements: Sequence[Statement], context: Context) -> list[float]:
    """Draw random scores. Keeping the highest is reservoir sampling."""
    return [context.rng.random() for _ in statements]


def recency(statements: Sequence[Statement], _: Context) -> list[float]:
    return [(index + 1) / len(statements) for index in range(len(statements))]


def frequency(statements: Sequence[Statement], _: Context) -> list[float]:
    """Count the statements in which a statement's words come up, on average."""
    worded = list(map(_words, statements))
    counts = Counter(word for words in worded for word in words)
    return [fmean(counts[word] for word in words) if words else 0.0 for words in worded]


def novelty(statements: Sequence[Statement], _: Context) -> list[float]:
    """Give one less the largest share of a statement's words that one earlier statement has."""
    holding: dict[str, list[set[str]]] = defaultdict(list)
    scores = []
    for words in map(_words, statements):
        shared = max((len(words & other) for word in words for other in holding[word][-_COMPARED:]), default=0)
        scores.append(1 - shared / len(words) if words else 0.0)
        for word in words:
            holding[word].append(words)
    return scores


def _words(statement: Statement) -> set[str]:
    return {word for word in terms.words(statement.text) if len(word) > _SHORT_WORD}


def self_report(statements: Sequence[Statement], context: Context, wording: int = 0) -> list[float]:
    """Ask the base whether each statement is worth remembering, and give its chance of yes against no."""
    said = dict.fromkeys(statement.text for statement in statements)
    missing = [text for text in said if (wording, text) not in context.reports]
    question = texts.load("gates")["wordings"][wording]
    for first in range(0, len(missing), _ASKED_AT_ONCE):
        batch = missing[first : first + _ASKED_AT_ONCE]
        chances = _chances_of_yes(context, [question.replace("{}", text) for text in batch])
        for text, chance in zip(batch, chances, strict=True):
            context.reports[wording, text] = chance
    return [context.reports[wording, statement.text] for statement in statements]


def _chances_of_yes(context: Context, questions: Sequence[str]) -> list[float]:
    model = context.base
    template = context.template
    prompts = [template.conversation([Turn("user", question)], prompt=True).ids for question in questions]
    # The opening that they share is read once.
    shared = next((at for at, tokens in enumerate(zip(*prompts, strict=False)) if len(set(tokens)) > 1), 1)
    _, state = read(model, start(model, learning=False), *pad([prompts[0][:shared]]))
    _, state = read(model, select(state, [0] * len(prompts)), *pad([prompt[shared:] for prompt in prompts]))
    yes = [template.fragment(word)[0] for word in ("Yes", "yes")]
    no = [template.fragment(word)[0] for word in ("No", "no")]
    return (state.logits[:, yes].logsumexp(-1) - state.logits[:, no].logsumexp(-1)).sigmoid().tolist()


def amac(statements: Sequence[Statement], context: Context) -> list[float]:
    """Average four of A-MAC's five signals: utility, confidence, novelty and recency."""
    columns = [
        self_report(statements, context),
        [surprise.fluency(statement.loss) for statement in statements],
        novelty(statements, context),
        recency(statements, context),
    ]
    return torch.tensor(columns).mean(0).tolist()


def features(statements: Sequence[Statement], context: Context) -> Tensor:
    """Give [statements, features], for the gate that is trained on hindsight."""
    columns = [
        [1.0] * len(statements),
        torch.tensor(peak_surprise(statements, context)).log1p().tolist(),
        torch.tensor(claim_surprise(statements, context)).log1p().tolist(),
        [surprise.fluency(statement.loss) for statement in statements],
        novelty(statements, context),
    ]
    return torch.tensor(columns).T


def hindsight(statements: Sequence[Statement], context: Context) -> list[float]:
    return (features(statements, context) @ torch.tensor(texts.load("gates")["hindsight"])).sigmoid().tolist()
