"""The `writer` policy as a gate. The score is its chance of storing a statement anywhere."""

from collections.abc import Sequence

from hybridmem.notes import stores
from hybridmem.sleep.gates.context import Context
from hybridmem.sleep.statements import Statement


def score(statements: Sequence[Statement], context: Context) -> list[float]:
    assert context.models
    choices = [stores.choice(statement.text, None) for statement in statements]
    return [1 - chances["skip"] for chances in context.models.policy("writer").chances(choices)]
