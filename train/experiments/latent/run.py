"""Trains a weaver into a folder. Run again, it goes on from where it stopped."""

import random
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hybridmem.agent.runtime import Runtime
from hybridmem.host.files import write_atomically
from hybridmem.model import llama
from hybridmem.recall import downloads
from hybridmem.train import experiments, fitting
from hybridmem.train.experiments.latent.lessons import Lesson
from hybridmem.train.experiments.latent.weaver import Weaver
from hybridmem.train.notes import jobs

_LORA_RANK = 8
_ADDED_RANK = 32
_RATE = 2e-3
_BATCH = 2
_MATCHING_SHARE = 0.25
# The frame starts as these words, which it is then free to leave.
_FRAME_WORDS = ('My next step: "', '"\n\n')
_FRAME_TOKENS_A_SIDE = 4


def train(runtime: Runtime, data: Path | None, out: Path, epochs: float) -> dict[str, Any]:
    """Give the run's `setup`, and the losses of the steps of `matching` and of `reward`. The folder has the same."""
    data = data or jobs.DATA
    examples = jobs.load(data)
    base = runtime.base.model.fingerprint
    setup = {"data": fitting.data_digest(data), "epochs": epochs, "seed": runtime.config.seed, "base": base}
    report = experiments.open_report(out / "weaver.json", setup)
    if not (out / "weaver.safetensors").exists():
        weaver = _untrained(runtime)
        report |= _fit(runtime, weaver, examples, epochs, out / "weaver.checkpoint")
        experiments.save_report(out / "weaver.json", report)
        downloads.write_lora(out, downloads.Pinned("weaver", base, ""), weaver.tensors())
    curves = {f"Loss of the {stage} stage": report[stage] for stage in ("matching", "reward")}
    write_atomically(out / "weaver.png", fitting.plot(curves))
    return report | {"path": str(out)}


def _fit(
    runtime: Runtime, weaver: Weaver, examples: Sequence[tuple[jobs.Chat, str]], epochs: float, checkpoint: Path
) -> dict[str, list[float]]:
    rng = random.Random(runtime.config.seed)
    order = []
    for _ in range(int(epochs) + 1):
        order += rng.sample(range(len(examples)), len(examples))
    order = order[: max(round(epochs * len(examples)), 2 * _BATCH)]
    batches = [order[first : first + _BATCH] for first in range(0, len(order), _BATCH)]
    matching_steps = max(round(_MATCHING_SHARE * len(batches)), 1)

    @cache
    def lesson(number: int) -> Lesson:
        return Lesson(runtime.reader, runtime.template, *examples[number])

    def loss(step: int) -> Tensor:
        stage = Lesson.matching_loss if step < matching_steps else Lesson.reward_loss
        return torch.stack([stage(lesson(number), weaver) for number in batches[step]]).mean()

    parameters = [*weaver.beside_lora().values(), *(factor for term in weaver.lora.values() for factor in term)]
    losses = fitting.fit(parameters, range(len(batches)), loss, _RATE, checkpoint, runtime.progress)
    return {"matching": losses[:matching_steps], "reward": losses[matching_steps:]}


def _untrained(runtime: Runtime) -> Weaver:
    model = runtime.reader
    seed = runtime.config.seed
    shapes = {name: model.weights[f"{name}.weight"].shape for name in model.suffix_matrices()}
    table = model.weights[llama.EMBEDDING]
    features = table.shape[1]
    space = runtime.template.fragment(" ")[-1]
    frame = []
    for words in _FRAME_WORDS:
        frame += ([space] * _FRAME_TOKENS_A_SIDE + runtime.template.fragment(words))[-_FRAME_TOKENS_A_SIDE:]

    def trainable(tensor: Tensor) -> Tensor:
        return tensor.to(model.device, torch.float32).clone().requires_grad_()

    return Weaver(
        lora=fitting.fresh_lora(shapes, _LORA_RANK, model.device, seed),
        probe=trainable(torch.zeros(features + 2)),
        # So small, a step changes a vector by little beside an embedding's own size.
        down=trainable(torch.randn(features, _ADDED_RANK, generator=torch.Generator().manual_seed(seed)) / features),
        up=trainable(torch.zeros(_ADDED_RANK, features)),
        blank=trainable(table[space]),
        frame=trainable(table[frame]),
    )
