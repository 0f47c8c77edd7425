"""lm-eval's own command, with a `hybridmem` model. Importing this registers the model."""

import json
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import lm_eval.models  # noqa: F401  (registering first would hide lm-eval's own models)
import torch
from lm_eval.api.model import LM
from lm_eval.api.registry import register_model

from hybridmem.agent import merging
from hybridmem.agent.runtime import Runtime
from hybridmem.config import resolve
from hybridmem.engine.session import read_long
from hybridmem.errors import InputError
from hybridmem.host.progress import in_lines, silent
from hybridmem.model.decode import Row
from hybridmem.model.read import read
from hybridmem.model.sampling import Sampling, choose
from hybridmem.model.state import State, start
from hybridmem.records import Turn, clean_text
from hybridmem.store.memory import Memory

_CHAT = "\ue000"
# lm-eval's names for the length of a reply, in its order of precedence.
_LIMITS = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")
_progress = in_lines(partial(print, file=sys.stderr))


@register_model("hybridmem")
class Hybridmem(LM):
    """Each request starts from a fresh state, and is read whole however long it is. No retrieved text is added.

    The model has the head's promoted LoRA, as a session's has, or with `merged` the head's merged adapter.
    """

    def __init__(
        self,
        memory: str | None = None,
        preset: str | None = None,
        model: str | None = None,
        learning: bool = True,
        device: str | None = None,
        batch_size: object = None,
        max_batch_size: object = None,
        merged: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__()
        store = Memory(Path(memory).expanduser()) if memory else None
        identity = store.identity() if store else None
        if store and not identity:
            raise InputError(f"There is no memory in {memory}.")
        # lm-eval reads the word "none" as None.
        settings = {key: "none" if value is None else value for key, value in settings.items()}
        config = resolve(identity.config if identity else None, preset, None, settings, model)
        # lm-eval asks for a GPU by default, whether or not there is one.
        runtime = Runtime(store, config, device if device and torch.cuda.is_available() else "auto", "auto", _progress)
        moment, head = runtime.head()
        lora = merging.merged(runtime, moment.version).lora() if merged else head.promoted
        self._model = (runtime.learner if learning else runtime.reader).with_lora(lora)
        self._template = runtime.template
        self._stops = runtime.base.stops
        self._learning = learning
        self._last: tuple[list[int], State] | None = None

    @property
    def tokenizer_name(self) -> str:
        """Names lm-eval's cache of requests, which do not depend on the tokenizer here."""
        return "hybridmem"

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        """Pack the messages for `_encode`. Rendered as text, a task's words could not be told from control tokens."""
        if add_generation_prompt:
            return _CHAT + json.dumps(chat_history, ensure_ascii=False)
        *earlier, begun = chat_history
        return self.apply_chat_template(earlier) + begun["content"]

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        results = []
        for context, continuation in _arguments(requests):
            # A space belongs to the word after it.
            opening = context.rstrip()
            state = self._after(opening)
            ids = self._template.fragment(clean_text(context[len(opening) :] + continuation))
            output, _ = read(self._model, state, torch.tensor([ids], dtype=torch.long), want="logits")
            likeliest = [int(state.logits.argmax()), *output.logits[0].argmax(-1).tolist()] if ids else []
            results.append((-float(output.loss[0].sum()), likeliest[: len(ids)] == ids))
        return results

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        results = []
        for (text,) in _arguments(requests):
            ids = self._template.fragment(clean_text(text))
            _, losses, _ = read_long(self._model, self._after(""), ids, silent, "")
            results.append(-sum(losses))
        return results

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        return [self._generate(context, options) for context, options in _arguments(requests)]

    def _generate(self, context: str, options: dict[str, Any]) -> str:
        until = [options["until"]] if isinstance(options.get("until"), str) else options.get("until") or []
        temperature = options.get("temperature", 1.0) if options.get("do_sample") else 0.0
        longest = next((int(options[name]) for name in _LIMITS if options.get(name) is not None), 256)
        sampling = Sampling(temperature, options.get("top_p", 1.0), longest)
        row = Row(self._model, self._after(context), longest)
        ids: list[int] = []
        text = ""
        while len(ids) < longest and not any(stop in text for stop in until):
            token = choose(row.logits[None], sampling, torch.default_generator)[0]
            if token in self._stops:
                break
            ids.append(token)
            text = self._template.decode(ids)
            row.step(token)
        return text[: min((text.index(stop) for stop in until if stop in text), default=None)]

    def _encode(self, context: str) -> list[int]:
        if not context.startswith(_CHAT):
            return self._template.document(clean_text(context)).ids or [self._template.first_token]
        messages, end = json.JSONDecoder().raw_decode(context, len(_CHAT))
        turns = [Turn(message["role"], clean_text(message["content"])) for message in messages]
        return self._template.conversation(turns, prompt=True).ids + self._template.fragment(clean_text(context[end:]))

    def _after(self, context: str) -> State:
        """Give the state after a context. It is a value, so the choices of one question can share it."""
        ids = self._encode(context)
        if self._last is None or self._last[0] != ids:
            _, state = read(self._model, start(self._model, learning=self._learning), torch.tensor([ids]))
            self._last = ids, state
        return self._last[1]


def _arguments(requests: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    for done, request in enumerate(requests):
        _progress("Requests", done, len(requests))
        yield request.args


if __name__ == "__main__":
    from lm_eval.__main__ import cli_evaluate

    cli_evaluate()
