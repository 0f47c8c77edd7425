"""The base is asked whether a statement is worth remembering. The score is its chance of yes, against no."""

from collections.abc import Sequence

from hybridmem import texts
from hybridmem.model.read import pad, read
from hybridmem.model.state import select, start
from hybridmem.records import Turn
from hybridmem.sleep.gates.context import Context
from hybridmem.sleep.statements import Statement

_ROWS = 16


def score(statements: Sequence[Statement], context: Context, wording: int = 0) -> list[float]:
    model, template, question = context.base, context.template, texts.load("gates")["wordings"][wording]
    missing = [text for text in dict.fromkeys(one.text for one in statements) if (wording, text) not in context.reports]
    yes, no = ([template.fragment(form)[0] for form in (word, word.lower())] for word in ("Yes", "No"))
    for first in range(0, len(missing), _ROWS):
        batch = missing[first : first + _ROWS]
        prompts = [
            template.conversation([Turn("user", question.replace("{}", text))], prompt=True).ids for text in batch
        ]
        # The opening that they share is read once.
        shared = next((at for at, tokens in enumerate(zip(*prompts, strict=False)) if len(set(tokens)) > 1), 1)
        _, state = read(model, start(model, learning=False), *pad([prompts[0][:shared]]))
        _, state = read(model, select(state, [0] * len(batch)), *pad([prompt[shared:] for prompt in prompts]))
        chances = (state.logits[:, yes].logsumexp(-1) - state.logits[:, no].logsumexp(-1)).sigmoid()
        context.reports.update(zip(((wording, text) for text in batch), chances.tolist(), strict=True))
    return [context.reports[wording, statement.text] for statement in statements]
