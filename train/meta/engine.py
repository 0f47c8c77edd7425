"""Takes the outer steps: in plain PyTorch for one process, and through DeepSpeed under a launcher.

This is the only module that imports DeepSpeed.
"""

import json
import math
import os
from collections.abc import Sequence
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from hybridmem.config import TrainConfig, read_settings
from hybridmem.errors import InputError
from hybridmem.train.meta.parameters import Batch, Parameters

# The `train.*` settings decide these.
_RESERVED = (
    "optimizer",
    "scheduler",
    "train_batch_size",
    "train_micro_batch_size_per_gpu",
    "gradient_accumulation_steps",
)


def launched() -> bool:
    return "RANK" in os.environ and "WORLD_SIZE" in os.environ


def deepspeed_config(settings: TrainConfig, file: Path | None = None) -> dict[str, Any]:
    """Merge the shipped DeepSpeed config, the settings and the user's `file`, and check the result."""
    config = json.loads((resources.files("hybridmem.configs") / "deepspeed" / "zero.json").read_bytes())
    config["zero_optimization"]["stage"] = settings.zero
    config["bf16"] = {"enabled": settings.bf16}
    config["fp16"] = {"enabled": False}
    for key, value in (read_settings(file) if file else {}).items():
        if key in _RESERVED:
            raise InputError(f"{file} sets {key}, which comes from the train.* settings. Remove it.")
        if key in config and isinstance(config[key], dict) != isinstance(value, dict):
            raise InputError(f"In {file}, {key} has the wrong type.")
        config[key] = config.get(key, {}) | value if isinstance(value, dict) else value
    _refuse_unsupported(config)
    config["train_micro_batch_size_per_gpu"] = settings.batch
    config["gradient_accumulation_steps"] = settings.accumulation
    return config


def _refuse_unsupported(config: dict[str, Any]) -> None:
    zero = config["zero_optimization"]
    if zero["stage"] not in (0, 1, 2):
        raise InputError(
            "ZeRO stage 3 frees a weight after its module's forward pass, but the inner loop needs it for every chunk. "
            "Use stage 1 or 2."
        )
    if config["fp16"]["enabled"]:
        raise InputError("fp16's loss scaling does not reach the inner gradient. Use train.bf16=true.")
    if zero["stage"] == 0 and config["bf16"]["enabled"]:
        raise InputError("ZeRO stage 0 keeps no fp32 master weights, so bf16 would round steps away. Use stage 1 or 2.")
    # `cpu_offload` is the older name.
    for key in ("offload_optimizer", "cpu_offload"):
        offload = zero.get(key)
        if isinstance(offload, dict):
            offload = offload.get("device", "none") != "none"
        if offload:
            raise InputError(
                f"DeepSpeed's {key} is not supported, since it needs DeepSpeed's own CPU optimiser. "
                "Remove it: ZeRO already shares the optimiser's state among the GPUs."
            )


def join(device_name: str) -> str:
    """Join the launcher's process group, if there is one, and return this rank's device."""
    if not launched():
        return device_name
    if find_spec("deepspeed") is None:
        raise InputError("Training under a launcher needs DeepSpeed. Install hybridmem's `train` extra.")
    on_gpu = device_name != "cpu" and torch.cuda.is_available()
    if not on_gpu:
        os.environ.setdefault("DS_ACCELERATOR", "cpu")
    import deepspeed

    if on_gpu:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    else:
        # It would spend minutes compiling a shared-memory all-reduce that gloo does well enough.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    deepspeed.init_distributed("nccl" if on_gpu else "gloo", auto_mpi_discovery=False, verbose=False)
    return f"cuda:{torch.cuda.current_device()}" if on_gpu else "cpu"


def is_first() -> bool:
    return not launched() or dist.get_rank() == 0


def broadcast(tensor: Tensor) -> None:
    """Overwrite `tensor` with the first rank's. One that is not contiguous is an expanded zero on every rank."""
    if launched() and tensor.is_contiguous():
        dist.broadcast(tensor, 0)


def leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


class Update(NamedTuple):
    loss: float
    gradient_norm: float
    """Before clipping."""
    applied: bool
    """False if a loss or a gradient was not finite on some rank."""


class _AdamW(torch.optim.AdamW):
    skip = False

    def step(self, closure: Any = None) -> Any:
        return None if self.skip else super().step(closure)


class Engine:
    def __init__(self, parameters: Parameters, config: dict[str, Any]) -> None:
        if not parameters.names:
            raise InputError("Every learning rate is 0, so there is nothing to train.")
        self.parameters = parameters
        self.rank = dist.get_rank() if launched() else 0
        self.ranks = dist.get_world_size() if launched() else 1
        self.layout = "one process"
        self._max_norm = config["gradient_clipping"] or math.inf
        self._optimiser = _AdamW(parameters.groups(), betas=(0.9, 0.95), eps=1e-10, weight_decay=0.0)
        self._deepspeed: Any = None
        if launched():
            import deepspeed

            self._deepspeed = deepspeed.initialize(model=parameters, optimizer=self._optimiser, config=config)[0]
            precision = "bf16" if config["bf16"]["enabled"] else "fp32"
            self.layout = f"{self.ranks} ranks, ZeRO {config['zero_optimization']['stage']}, {precision}"

    def step(self, batches: Sequence[Batch], rate_share: float, stop: Event) -> Update | None:
        """Accumulate the batches' gradients, and update at this share of the peak learning rates.

        If `stop` is set on any rank before the update, nothing changes, and every rank returns None.
        """
        for group in self._optimiser.param_groups:
            group["lr"] = rate_share * group["peak"]
        self.parameters.finite = torch.ones_like(self.parameters.finite)
        loss = 0.0
        for number, batch in enumerate(batches, 1):
            # Signals are handled only in this thread, which would otherwise sleep through a GPU's backward pass.
            with torch.autograd.set_multithreading_enabled(False):
                loss += self._backward(batch, len(batches)) / len(batches)
            if self._deepspeed and number < len(batches):
                # DeepSpeed counts the batches by these calls, and updates only at the last.
                self._deepspeed.step()
        loss, broken, stopped = self.total([loss / self.ranks, float(~self.parameters.finite), stop.is_set()])
        self._optimiser.skip = broken + stopped > 0
        gradient_norm = self._update()
        if stopped:
            return None
        return Update(loss, math.nan if broken else gradient_norm, applied=not broken)

    def _backward(self, batch: Batch, accumulation: int) -> float:
        if self._deepspeed:
            loss = self._deepspeed(batch)
            self._deepspeed.backward(loss)
        else:
            loss = self.parameters(batch)
            (loss / accumulation).backward()
        return loss.item()

    def _update(self) -> float:
        """Clip the gradient, apply it and clear it. Return its norm, or NaN where DeepSpeed keeps none."""
        if self._deepspeed:
            self._deepspeed.step()
            norm = self._deepspeed.get_global_grad_norm()
            return math.nan if norm is None else float(norm)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters.parameters(), self._max_norm)
        self._optimiser.step()
        self._optimiser.zero_grad()
        return float(norm)

    def total(self, values: Sequence[float]) -> list[float]:
        """Sum each value over the ranks. No rank goes on until all have called this."""
        summed = torch.tensor(values, dtype=torch.float64, device=self.parameters.finite.device)
        if self._deepspeed:
            dist.all_reduce(summed)
        return summed.tolist()

    def shard(self) -> dict[str, Tensor]:
        """Return this rank's master weights and moments. DeepSpeed's own checkpoints are pickles, so go unused."""
        tensors = {}
        for index, master in enumerate(self._masters()):
            tensors[f"{index}.master"] = master
            for key, value in self._optimiser.state.get(master, {}).items():
                tensors[f"{index}.{key}"] = value
        return tensors

    @torch.no_grad()
    def restore(self, offsets: dict[str, Tensor], shard: dict[str, Tensor]) -> None:
        for name, offset in zip(self.parameters.names, self.parameters.offsets, strict=True):
            offset.copy_(offsets[name])
        masters = self._masters()
        for name, value in shard.items():
            index, key = name.split(".")
            master = masters[int(index)]
            if key == "master":
                master.copy_(value)
            else:
                self._optimiser.state[master][key] = value.to("cpu" if key == "step" else master.device, copy=True)

    def _masters(self) -> list[Tensor]:
        """ZeRO puts each rank's flat fp32 partition in the place of the optimiser's parameters."""
        return [master for group in self._optimiser.param_groups for master in group["params"]]
