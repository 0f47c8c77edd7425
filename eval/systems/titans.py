"""Titans' neural memory (Behrouz et al., 2024), as a layer between a frozen base's prefix and its suffix.

The memory is a two-layer MLP from keys to values, which takes one step of gradient descent on each chunk. Its starting
point, its projections and its gates are the outer weights, which are trained on the next-token loss.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem.config import override
from hybridmem.eval.protocol import Bench, Reply
from hybridmem.eval.systems.context import Window
from hybridmem.host.progress import Progress
from hybridmem.model import calibration, llama
from hybridmem.model.cache import Cache, send
from hybridmem.model.llama import Model
from hybridmem.train.meta import data, objective, sources

_WIDTH = 128
_TAPS = 4
_OUTER_RATE = 2e-3
_LARGEST_INNER_RATE = 2.0

Outer = Mapping[str, Tensor]


class Memory(NamedTuple):
    layers: Sequence[Tensor]
    momenta: Sequence[Tensor]
    recent: Tensor
    """The last inputs, which the convolution reaches back to."""


class _State(NamedTuple):
    memory: Memory
    prefix: Sequence[Cache | None]
    suffix: Sequence[Cache | None]
    position: int


class Titans(Window):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._data = bench.option("titans.data", "")
        self._steps = bench.option("titans.steps", 48 if self._data else 8)
        self._windows = bench.option("titans.windows", 12)
        budget = f"{self._steps} steps on {self._data or 'samples from the base, which is less than ours had'}"
        self.about = f"our reimplementation of Titans' memory as a layer, on the frozen base, trained for {budget}"

    def answer(self, questions: Sequence[str], max_tokens: int) -> Iterator[Reply]:
        runtime = self.runtime
        model = runtime.base.model
        outer = self._trained()
        ids = self.opening(self.history)
        history = _State(begin(outer), [None] * len(model.prefix), [None] * len(model.suffix), 0)
        for first in range(0, len(ids), model.config.chunk):
            runtime.progress("Reading the history", first, len(ids))
            history, _ = _read(model, outer, history, ids[first : first + model.config.chunk], write=True)

        seen = self.last_tokens(model.config.window)
        for question in questions:
            prompt = self.closing(question)
            state = history
            reply: list[int] = []
            while len(reply) < max_tokens and runtime.base.stops.isdisjoint(reply[-1:]):
                state, hidden = _read(model, outer, state, reply[-1:] or prompt, write=False)
                reply.append(int(llama.head(model, hidden).argmax()))
            yield Reply(runtime.template.decode(reply).strip(), seen, len(ids) + len(prompt))

    def _trained(self) -> Outer:
        """Give the outer weights, which are trained once for each base and recipe."""
        base = self.runtime.base
        progress = self.runtime.progress
        config = override(base.model.config, {"train.windows": self._windows, "train.boundaries": 0})
        if self._data:
            corpus = data.Corpus([self._data], sources.Reading(), base.tokenizer, config, progress)
            sequences = [corpus.sequence(step)[0] for step in range(self._steps)]
        else:
            samples = calibration.generic_samples(base, progress)
            length = 4 * config.window + 1
            sequences = [samples.roll(5 * step, 0).flatten()[:length].tolist() for step in range(self._steps)]
        recipe = [sequences, config.chunk, config.seed]
        outer = calibration.cached(base.model, "titans", recipe, partial(train, base.model, sequences, progress))
        return {name: tensor.to(base.model.device) for name, tensor in outer.items()}


def untrained(features: int, seed: int) -> dict[str, Tensor]:
    """Make outer weights whose output is zero, so that they do no harm."""
    generator = torch.Generator().manual_seed(seed)

    def normal(rows: int, columns: int) -> Tensor:
        return torch.randn(rows, columns, generator=generator) / columns**0.5

    shared = normal(_WIDTH, features)
    # A key starts as the token before its value, so that the first thing it can learn is what followed what.
    taps = torch.zeros(3, _TAPS)
    taps[0, -1] = taps[1, -2] = taps[2, -1] = 1
    return {
        "project": torch.stack([shared, shared, normal(_WIDTH, features)]),
        "taps": taps,
        "first": normal(2 * _WIDTH, _WIDTH) * _WIDTH**0.5,
        "second": torch.zeros(_WIDTH, 2 * _WIDTH),
        "gates": torch.zeros(4, features),
        "bias": torch.tensor([-1.0, 0.0, -5.0, 0.0]),
        "out": torch.zeros(features, _WIDTH),
    }


def begin(outer: Outer) -> Memory:
    layers = [outer["first"], outer["second"]]
    momenta = [torch.zeros_like(layer) for layer in layers]
    return Memory(layers, momenta, outer["out"].new_zeros(_TAPS - 1, len(outer["out"])))


def step(outer: Outer, memory: Memory, x: Tensor, write: bool) -> tuple[Tensor, Memory]:
    """Add what the memory recalls to a chunk `x`, [tokens, features], and then write the chunk to it."""
    inputs = torch.cat([memory.recent, x.float()])
    memory = memory._replace(recent=inputs[1 - _TAPS :])
    normed = F.rms_norm(inputs, x.shape[-1:])
    projected = normed @ outer["project"].mT
    convolved = (projected.unfold(1, _TAPS, 1) * outer["taps"][:, None, None]).sum(-1)
    queries, keys, values = F.normalize(convolved, dim=-1)
    rate, momentum, decay, gate = F.linear(normed[_TAPS - 1 :], outer["gates"] / 16, outer["bias"]).sigmoid().T

    first, second = memory.layers
    recalled = F.linear(F.silu(F.linear(queries, first)), second)
    recalled = F.linear(F.rms_norm(recalled, [_WIDTH], eps=1e-4), outer["out"])
    size = x.float().square().mean(-1, keepdim=True).sqrt()
    output = x + (gate[:, None] * recalled * size).to(x.dtype)
    if not write:
        return output, memory

    # The gradient of the associative loss, written out so that it can itself be differentiated cheaply.
    hidden = F.linear(keys, first)
    active = F.silu(hidden)
    silu_slope = hidden.sigmoid() + active * (1 - hidden.sigmoid())
    error = _LARGEST_INNER_RATE / len(x) * rate[:, None] * (F.linear(active, second) - values)
    gradients = [((error @ second) * silu_slope).T @ keys, error.T @ active]
    layers = []
    momenta = []
    for layer, past, gradient in zip(memory.layers, memory.momenta, gradients, strict=True):
        # Clipped, as ours is.
        momenta.append(momentum.mean() * past - gradient / gradient.norm().clamp_min(1.0))
        layers.append((1 - decay.mean()) * layer + momenta[-1])
    return output, Memory(layers, momenta, memory.recent)


@torch.enable_grad()
def train(model: Model, sequences: Sequence[Sequence[int]], progress: Progress) -> dict[str, Tensor]:
    """Train the outer weights, by one step of AdamW on each sequence's next-token loss."""
    outer = untrained(model.weights[llama.EMBEDDING].shape[1], model.config.seed)
    outer = {name: tensor.to(model.device).requires_grad_() for name, tensor in outer.items()}
    optimiser = torch.optim.AdamW(outer.values(), _OUTER_RATE, weight_decay=0.0)
    for done, ids in enumerate(sequences):
        progress("Training Titans (once for each model)", done, len(sequences))
        session = objective.open_session(model, ids)
        memory = begin(outer)
        outputs = []
        for x in session.inputs[0].split(model.config.chunk):
            output, memory = step(outer, memory, x, write=True)
            outputs.append(output)
        joined = torch.cat(outputs)
        joined.backward(_suffix_gradient(model, joined.detach(), session.ids) / len(joined))

        optimiser.param_groups[0]["lr"] = _OUTER_RATE * min(1.0, 2 * (1 - done / len(sequences)))
        if torch.nn.utils.clip_grad_norm_(outer.values(), 1.0).isfinite():
            optimiser.step()
        optimiser.zero_grad()
    return {name: tensor.detach().cpu() for name, tensor in outer.items()}


def _suffix_gradient(model: Model, inputs: Tensor, ids: Tensor) -> Tensor:
    """Give the loss's gradient at the suffix's inputs. Earlier chunks' keys are constant, as in our first order."""
    caches: Sequence[Cache | None] = [None] * len(model.suffix)
    gradients: list[Tensor] = []
    for first in range(0, len(inputs), model.config.chunk):
        x = inputs[first : first + model.config.chunk].requires_grad_()
        hidden, kept = llama.blocks(model, model.suffix, x[None], llama.locate(model, [first], [len(x)]), caches)
        normed = llama.final_norm(model, hidden)
        _, error = llama.head_loss(model, normed.detach(), ids[:, first + 1 : first + 1 + len(x)], gradient=True)
        gradients += torch.autograd.grad(normed, x, error)
        caches = [Cache(*map(Tensor.detach, cache)) for cache in kept]
    return torch.cat(gradients)


@torch.no_grad()
def _read(model: Model, outer: Outer, state: _State, ids: Sequence[int], write: bool) -> tuple[_State, Tensor]:
    """Take these tokens through the prefix, the memory and the suffix. Give the state and the last one's output."""
    span = llama.locate(model, [state.position], [len(ids)])
    x = llama.embed(model, send([ids], model.device))
    x, prefix = llama.blocks(model, model.prefix, x, span, state.prefix)
    x, memory = step(outer, state.memory, x[0], write)
    hidden, suffix = llama.blocks(model, model.suffix, x[None], span, state.suffix)
    return _State(memory, prefix, suffix, state.position + len(ids)), hidden[:, -1]
