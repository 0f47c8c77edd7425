"""Gates on the gradient that a statement caused when it was read."""

from collections.abc import Sequence
from itertools import accumulate

from hybridmem.sleep.gates.context import Context
from hybridmem.sleep.statements import Statement

_MOMENTUM = 0.9
# A token is expected if its loss is under this, in nats. In ordinary sentences at least this share is.
_EXPECTED, _FLUENT = 4.0, 0.4


def highest(statement: Statement) -> float:
    """The peak of Titans' running surprise. A mean would punish a fact for the plain words around it."""
    tokens = statement.surprise.tolist()
    return max(accumulate(tokens, lambda past, now: _MOMENTUM * past + (1 - _MOMENTUM) * now, initial=0.0))


def peak(statements: Sequence[Statement], _: Context) -> list[float]:
    return list(map(highest, statements))


def fluency(statement: Statement) -> float:
    return float((statement.loss < _EXPECTED).float().mean()) if len(statement.loss) else 0.0


def fluent(statements: Sequence[Statement], context: Context) -> list[float]:
    """News is a surprise in a sentence that otherwise makes sense. Noise surprises throughout."""
    scores = peak(statements, context)
    return [score * min(1.0, fluency(one) / _FLUENT) ** 3 for one, score in zip(statements, scores, strict=True)]
