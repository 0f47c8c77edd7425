"""A small model with a LoRA that makes a memory's decisions. It picks among options, or writes a few words."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from hybridmem import weights
from hybridmem.config import Config
from hybridmem.engine.template import Template
from hybridmem.model import llama, loading, packing
from hybridmem.model.read import pad, read
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import select, start
from hybridmem.recall import downloads
from hybridmem.train import experiments

_CHOICES_IN_A_PACK = 12
_WRITTEN_AT_ONCE = 32
_WRITTEN_TOKENS = 7
_LINE_CHARACTERS = 300

Chances = dict[str, float]


class Choice(NamedTuple):
    prompt: str
    options: tuple[str, ...] = ()
    """With none, the answer is a few words."""


def line(label: str, text: str | None) -> str:
    """Write a line of a prompt. No text can begin another line."""
    return f"{label}: {' '.join(text[:_LINE_CHARACTERS].split())}\n" if text else ""


def likeliest(chances: Chances) -> str:
    return max(chances, key=chances.__getitem__)


def load_base(name: str, device: str) -> loading.Base:
    dtype = downloads.precision(loading.choose_device(device)[0])
    return loading.load(Config(model=name, window=2048), device, "sdpa", dtype)


class Policy:
    def __init__(self, base: loading.Base, lora: weights.Delta) -> None:
        """Training changes `lora` in place."""
        self.lora = lora
        self._base = base.model
        self._template = Template(base.tokenizer)

    @classmethod
    def load(cls, folder: Path, name: str, device: str) -> "Policy":
        path = experiments.weights_file(folder, name, "train-policy")
        base, tensors = downloads.read_any_lora(path, f"{name} policy")
        return cls(load_base(base, device), weights.unflatten(tensors, ""))

    @torch.no_grad()
    def chances(
        self, choices: Iterable[Choice], count: int = 1, generator: torch.Generator | None = None
    ) -> dict[Choice, Chances]:
        """Give the chance of each option or, where there are none, each answer's share of `count` that are written.

        They are sampled with the generator, or else written greedily.
        """
        distinct = list(dict.fromkeys(choices))
        closed = [choice for choice in distinct if choice.options]
        free = [choice for choice in distinct if not choice.options]
        chances = {}
        asked = [(choice, choice.options) for choice in closed]
        for choice, logprobs in zip(closed, self.logprobs(asked), strict=True):
            chances[choice] = dict(zip(choice.options, logprobs.exp().tolist(), strict=True))
        size = max(_WRITTEN_AT_ONCE // count, 1)
        for first in range(0, len(free), size):
            written = self._write(free[first : first + size], count, generator)
            for row, choice in enumerate(free[first : first + size]):
                answers = written[row * count : (row + 1) * count]
                chances[choice] = {answer: answers.count(answer) / count for answer in answers}
        return chances

    def logprobs(self, asked: Sequence[tuple[Choice, Sequence[str]]]) -> list[Tensor]:
        """Give the logprobs of these answers to each choice. Where there are options, they share all the chance."""
        results = []
        for first in range(0, len(asked), _CHOICES_IN_A_PACK):
            pack = asked[first : first + _CHOICES_IN_A_PACK]
            rows = [(choice, answer) for choice, answers in pack for answer in choice.options or answers]
            sums = self._summed_logprobs(rows).split([len(choice.options or answers) for choice, answers in pack])
            for (choice, answers), logprobs in zip(pack, sums, strict=True):
                if choice.options:
                    logprobs = logprobs.log_softmax(0)[[choice.options.index(answer) for answer in answers]]
                results.append(logprobs)
        return results

    def prompt_ids(self, choice: Choice) -> list[int]:
        return [self._template.first_token, *self._template.fragment(choice.prompt)]

    def answer_ids(self, choice: Choice, answer: str) -> list[int]:
        return self._template.fragment(f" {answer}" if choice.options else f" {answer}\n")

    def _write(self, choices: Sequence[Choice], count: int, generator: torch.Generator | None) -> list[str]:
        """Write `count` answers to each choice in turn. Each prompt is read once."""
        model = self._model()
        prompts = [self.prompt_ids(choice) for choice in choices]
        _, state = read(model, start(model, len(prompts), learning=False), *pad([ids[:-1] for ids in prompts]))
        rows = [row for row in range(len(prompts)) for _ in range(count)]
        last_tokens = [prompts[row][-1:] for row in rows]
        sampling = Sampling(temperature=1.0 if generator else 0.0, max_tokens=_WRITTEN_TOKENS)
        stops = self._template.line_ends
        answers = complete(model, select(state, rows), last_tokens, sampling, stops, generator or torch.Generator())
        return [" ".join(self._template.decode(ids).split()) for ids in answers]

    def _summed_logprobs(self, rows: Sequence[tuple[Choice, str]]) -> Tensor:
        """Score each answer after its prompt, in one pass that reads what the rows share only once."""
        model = self._model()
        sequences = []
        places = []
        for row, (choice, answer) in enumerate(rows):
            prompt = self.prompt_ids(choice)
            ids = self.answer_ids(choice, answer)
            sequences.append(prompt + ids[:-1])
            places += [(row, column, token) for column, token in enumerate(ids, len(prompt) - 1)]
        row_of, column_of, token_of = torch.tensor(places, device=model.device).T
        packed = packing.pack(sequences, model.device)
        distinct, which = packed.rows[row_of, column_of].unique(return_inverse=True)
        hidden = packing.run(model, model.suffix, packing.run_prefix(model, packed), packed)
        logprobs = llama.head(model, packing.pick(hidden, distinct)).log_softmax(-1)[which, token_of]
        return logprobs.new_zeros(len(rows)).index_add(0, row_of, logprobs)

    def _model(self) -> llama.Model:
        return replace(self._base, lora=weights.move(self.lora, self._base.device, self._base.dtype))
