"""Trains one policy into a folder, on demonstrations and then by GRPO. Run again, it goes on from where it stopped."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from hybridmem import weights
from hybridmem.config import Config, read_settings
from hybridmem.errors import InputError
from hybridmem.host.files import write_atomically
from hybridmem.host.progress import Progress
from hybridmem.model.llama import Model
from hybridmem.recall import downloads
from hybridmem.recall.models import NoteModels
from hybridmem.train import experiments, fitting
from hybridmem.train.experiments.policies import anchors, context, games, grpo, statements, writer
from hybridmem.train.experiments.policies.games import Game, Step
from hybridmem.train.experiments.policies.policy import Policy, load_base
from hybridmem.train.experiments.policies.search import Search

GAMES: dict[str, Callable[..., Game]] = {
    "anchors": anchors.Anchors,
    "writer": writer.Writer,
    "context": context.Context,
}
# The demonstrations stray this often, and the loss keeps as much chance on the other options. A start that was sure of
# itself would leave GRPO with groups whose rewards are all equal.
_NOISE = 0.2


@dataclass(frozen=True)
class Recipe:
    model: str
    rank: int
    layers: float
    """The share of the layers, from the top, that have a LoRA. No gradient is computed below them."""
    supervised_steps: int
    supervised_rate: float
    steps: int
    rate: float
    decisions: int
    """In a step. For GRPO, each is a group."""
    group: int
    binary: float = 0.0
    """For `anchors`: the share of the steps, at the end, whose reward is whether FIFO was beaten."""
    orders: int = 1
    """A decision's reward is the mean over so many orders of its episode. In one, most of it is luck of position."""

    @property
    def dense_steps(self) -> int:
        return self.steps - int(self.binary * self.steps)


def read_recipe(name: str, policy: str, given: Mapping[str, Any]) -> Recipe:
    """Read a shipped recipe or a file. A policy's section wins over the rest, and what is `given` over both."""
    shipped = Path(__file__).parent / f"{name}.yaml"
    settings = read_settings(shipped if name.isalnum() and shipped.is_file() else Path(name))
    types: dict[str, Any] = {field.name: field.type for field in fields(Recipe)}
    try:
        settings = {**settings, **settings.get(policy, {}), **given}
        recipe = Recipe(**{key: types[key](value) for key, value in settings.items() if key not in GAMES})
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot use the recipe {name} ({error}). It takes {', '.join(types)}.") from error
    sizes = [value for key, value in vars(recipe).items() if key not in ("model", "binary")]
    if not (all(size > 0 for size in sizes) and recipe.layers <= 1 and 0 <= recipe.binary < 1 and recipe.group > 1):
        raise InputError(f"The recipe {name} needs positive numbers, shares under 1, and a group of at least 2.")
    if recipe.binary and policy != "anchors":
        raise InputError(f"In the recipe {name}, binary belongs under anchors, which alone has that reward.")
    return recipe


def train(
    name: str, recipe: Recipe, config: Config, data: Path | None, out: Path, device: str, progress: Progress
) -> dict[str, Any]:
    """Give the run's `setup`, the supervised `losses` and GRPO's `log`. The folder has the same as NAME.json."""
    data = data or statements.DATA / "train"
    game = GAMES[name](statements.load(data), Search(NoteModels(config.notes, device, progress)))
    setup = asdict(recipe) | {"data": fitting.data_digest(data), "seed": config.seed, "embedder": config.notes.embedder}
    path = out / f"{name}.json"
    report = experiments.open_report(path, setup)
    start = downloads.Pinned(f"{name}-supervised", recipe.model, "")

    if not (out / f"{name}.safetensors").exists():
        base = load_base(recipe.model, device)
        if not (out / f"{start.job}.safetensors").exists():
            policy = Policy(base, fresh_lora(base.model, recipe, config.seed))
            batches = _demonstrations(game, recipe, config.seed, progress)
            loss = partial(_supervised_loss, policy)
            checkpoint = out / f"{start.job}.checkpoint"
            factors = _factors(policy)
            report["losses"] = fitting.fit(factors, batches, loss, recipe.supervised_rate, checkpoint, progress)
            experiments.save_report(path, report)
            downloads.write_lora(out, start, weights.flatten(policy.lora, ""))

        policy = Policy(base, weights.move(downloads.read_lora(out, start)[0], base.model.device))
        _reinforce(policy, game, recipe, report, path, progress)
        downloads.write_lora(out, start._replace(job=name), weights.flatten(policy.lora, ""))

    curves = {
        "Supervised loss": report["losses"],
        "GRPO: reward of an episode": report["log"]["reward"],
        "GRPO: groups with equal rewards": report["log"]["equal_groups"],
    }
    write_atomically(out / f"{name}.png", fitting.plot(curves))
    return report | {"path": str(out)}


def fresh_lora(model: Model, recipe: Recipe, seed: int) -> weights.Delta:
    layers = model.architecture.layers
    lowest = layers - max(round(recipe.layers * layers), 1)
    prefixes = tuple(f"model.layers.{layer}." for layer in range(lowest, layers))
    shapes = {}
    for name in sorted(model.weights):
        if name.startswith(prefixes) and name.endswith("_proj.weight"):
            shapes[name.removesuffix(".weight")] = model.weights[name].shape
    return fitting.fresh_lora(shapes, recipe.rank, model.device, seed)


def _factors(policy: Policy) -> list[Tensor]:
    return [factor.requires_grad_() for term in policy.lora.values() for factor in term]


def _demonstrations(game: Game, recipe: Recipe, seed: int, progress: Progress) -> list[list[Step]]:
    """Play episodes as the demonstrations do, and cut their decisions into batches."""
    rng = random.Random(seed)
    wanted = recipe.supervised_steps * recipe.decisions

    def demonstrate(asked: Sequence[Step]) -> list[str]:
        (step,) = asked
        return [rng.choice(step.choice.options or [step.taught]) if rng.random() < _NOISE else step.taught]

    steps: list[Step] = []
    while len(steps) < wanted:
        progress("Demonstrating", len(steps), wanted)
        (record,) = games.run([game.play(rng.getrandbits(32))], demonstrate)
        chosen = [step for step, _ in record.answered.values() if rng.random() < step.share]
        # Decisions on one statement share the opening of their prompts, which a pack holds once.
        steps += sorted(chosen, key=lambda step: step.choice.prompt)
    batches = [steps[first : first + recipe.decisions] for first in range(0, wanted, recipe.decisions)]
    return rng.sample(batches, len(batches))


def _supervised_loss(policy: Policy, batch: Sequence[Step]) -> Tensor:
    asked = [(step.choice, step.choice.options or [step.taught]) for step in batch]
    losses = []
    for step, logprobs in zip(batch, policy.logprobs(asked), strict=True):
        if step.choice.options:
            taught = logprobs[step.choice.options.index(step.taught)]
            losses.append(-(1 - _NOISE) * taught - _NOISE * logprobs.mean())
        else:
            losses.append(-logprobs[0] / (len(step.taught.split()) + 1))
    return torch.stack(losses).mean()


def _reinforce(
    policy: Policy, game: Game, recipe: Recipe, report: dict[str, Any], path: Path, progress: Progress
) -> None:
    """Train by GRPO. Log each step's mean reward, and its share of groups whose rewards are all equal."""
    log = report.setdefault("log", {"reward": [], "equal_groups": []})
    rollouts = grpo.Rollouts(policy, game, recipe.orders, f"{report['setup']['seed']} {len(log['reward'])}")

    def loss(step: int) -> Tensor:
        groups = rollouts.groups(recipe.decisions, recipe.group, "reward" if step < recipe.dense_steps else "binary")
        # After an interruption, the log may be ahead of the checkpoint.
        log["reward"][step:] = [rollouts.reward]
        log["equal_groups"][step:] = [fmean(len(set(group.rewards)) == 1 for group in groups)]
        experiments.save_report(path, report)
        return grpo.loss(policy, groups)

    fitting.fit(_factors(policy), range(recipe.steps), loss, recipe.rate, path.with_suffix(".checkpoint"), progress)
