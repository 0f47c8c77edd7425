"""The supervised loop for a LoRA, its checkpoints, and the record of a run."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor
from torch.optim import Optimizer

from hybridmem.errors import HybridmemError
from hybridmem.host import plots
from hybridmem.host.files import write_atomically
from hybridmem.host.progress import Progress
from hybridmem.weights import LowRank

Batch = TypeVar("Batch")
_CHECKPOINT_EVERY = 50
_WARM_UP = 0.04
_SMOOTHED_OVER = 25
_MOMENTS = ("exp_avg", "exp_avg_sq", "step")


def fresh_lora(shapes: Mapping[str, Sequence[int]], rank: int, device: torch.device, seed: int) -> dict[str, LowRank]:
    generator = torch.Generator().manual_seed(seed)
    terms = {}
    for name, (rows, columns) in shapes.items():
        a = torch.randn(rank, columns, generator=generator) / math.sqrt(columns)
        terms[name] = LowRank(a.to(device).requires_grad_(), torch.zeros(rows, rank, device=device, requires_grad=True))
    return terms


def fit(
    parameters: Sequence[Tensor],
    batches: Sequence[Batch],
    loss: Callable[[Batch], Tensor],
    rate: float,
    checkpoint: Path,
    progress: Progress,
) -> list[float]:
    """Train, from the checkpoint if there is one, and give each step's loss."""
    optimiser = torch.optim.AdamW(parameters, rate, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    losses = _restore(checkpoint, parameters, optimiser, len(batches)) if checkpoint.exists() else []
    for step in range(len(losses), len(batches)):
        progress(f"Training the {checkpoint.stem}", step, len(batches))
        # The rate warms up, holds, and falls in a line to 0.
        done = (step + 1) / len(batches)
        optimiser.param_groups[0]["lr"] = rate * min(done / _WARM_UP, 1.0, 1.3 * (1 - done) + 0.01)
        with torch.enable_grad():
            step_loss = loss(batches[step])
            step_loss.backward()
        if not torch.nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
            raise HybridmemError(f"Training the {checkpoint.stem} diverged at step {step}.")
        optimiser.step()
        optimiser.zero_grad()
        losses.append(step_loss.item())
        if len(losses) % _CHECKPOINT_EVERY == 0:
            _save(checkpoint, parameters, optimiser, len(batches), losses)
    checkpoint.unlink(missing_ok=True)
    return losses


def _save(path: Path, parameters: Sequence[Tensor], optimiser: Optimizer, steps: int, losses: list[float]) -> None:
    saved = {"losses": torch.tensor(losses), "steps": torch.tensor(steps)}
    for at, part in enumerate(parameters):
        saved |= {f"{at}": part.detach()} | {f"{at}.{key}": optimiser.state[part][key] for key in _MOMENTS}
    write_atomically(path, safetensors.torch.save(saved))


@torch.no_grad()
def _restore(path: Path, parameters: Sequence[Tensor], optimiser: Optimizer, steps: int) -> list[float]:
    saved = safetensors.torch.load(path.read_bytes())
    if saved["steps"] != steps:
        raise HybridmemError(f"{path} is of a run with other data or epochs. Remove it, or choose another folder.")
    for at, part in enumerate(parameters):
        part.copy_(saved[f"{at}"])
        optimiser.state[part] = {key: saved[f"{at}.{key}"].to(part.device) for key in _MOMENTS}
    return saved["losses"].tolist()


def data_digest(data: Path) -> str:
    files = sorted([*data.rglob("*.txt"), *data.rglob("*.tsv")])
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()[:16]


def finished(out: Path, job: str, recipe: Mapping[str, Any]) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        run = json.loads((out / f"{job}.json").read_bytes())
        if run["recipe"] == recipe and (out / f"{job}.safetensors").is_file():
            return run
    return None


def plot(runs: Mapping[str, Sequence[float]]) -> bytes:
    figure = plots.figure(5 * len(runs), 3.5)
    for axes, (job, losses) in zip(figure.subplots(1, len(runs), squeeze=False)[0], runs.items(), strict=True):
        axes.plot(losses, color="0.8", linewidth=0.5)
        axes.plot([fmean(losses[max(step + 1 - _SMOOTHED_OVER, 0) : step + 1]) for step in range(len(losses))])
        axes.set(title=job, xlabel="Step", ylabel=f"Each step, and the mean of {_SMOOTHED_OVER}")
    return plots.png(figure)
