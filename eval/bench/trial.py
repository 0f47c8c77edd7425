"""Times one system at one length. Run as a module, it takes a `Trial` as JSON and prints its figures."""

import gc
import json
import subprocess
import sys
from dataclasses import asdict, dataclass
from statistics import fmean, median
from typing import Any

import numpy as np
import torch

from hybridmem.config import Config, override
from hybridmem.errors import HybridmemError
from hybridmem.eval.bench import engines, peer
from hybridmem.host import machine
from hybridmem.model import loading

_WARM_UP_STEPS = 8


class DoesNotFitError(Exception):
    pass


@dataclass(frozen=True)
class Trial:
    config: dict[str, Any]
    device: str
    system: str
    engine: str
    length: int
    repeats: int
    max_seconds: float
    steps: int
    """How many tokens to decode."""
    gguf: str = ""
    """The model's file, for llama.cpp."""


def run(trial: Trial) -> dict[str, Any]:
    """Run a trial. On a CPU it gets a process of its own, since the peak memory is that of the process."""
    if trial.device != "cpu":
        try:
            return _measure(trial)
        except torch.OutOfMemoryError:
            pass
        finally:
            gc.collect()
            torch.cuda.empty_cache()
        raise DoesNotFitError
    command = [sys.executable, "-m", __name__, json.dumps(asdict(trial))]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    # The kernel ends a process that takes too much with SIGKILL.
    if result.returncode == -9 or "can't allocate memory" in result.stderr:
        raise DoesNotFitError
    if result.returncode:
        raise HybridmemError(f"Timing {trial.system} failed: {result.stderr.strip().rpartition(chr(10))[2]}")
    return json.loads(result.stdout.splitlines()[-1])


def _engine(trial: Trial, config: Config) -> engines.Engine:
    longest = trial.length + max(trial.steps, _WARM_UP_STEPS)
    if trial.system in peer.SYSTEMS:
        return peer.Peer(trial.system, trial.gguf, torch.device(trial.device), longest)
    base = loading.load(config, trial.device, engines.backend(trial.engine))
    return engines.build(trial.system, trial.engine, base, longest)


def _measure(trial: Trial) -> dict[str, Any]:
    config = override(Config(), trial.config)
    device = torch.device(trial.device)
    engine = _engine(trial, config)
    vocabulary = loading.describe(config.model, config.revision).vocab_size
    ids = torch.randint(vocabulary, (1, trial.length), generator=torch.Generator().manual_seed(0))

    def once(length: int, steps: int) -> tuple[float, float, list[float]]:
        """Give the seconds of the prefill, those until the first token, and those of each later token."""
        began = machine.clock(device)
        logits = engine.prefill(ids[:, :length])
        prefilled = machine.clock(device)
        token = int(logits.argmax())
        marks = [machine.clock(device)]
        for _ in range(steps):
            token = int(engine.step(token).argmax())
            marks.append(machine.clock(device))
        return prefilled - began, marks[0] - began, np.diff(marks).tolist()

    # Past the window, so that every kernel is compiled. cuDNN plans anew for each length.
    warm_up = trial.length if trial.engine == engines.CUDNN else config.window + 2 * config.chunk
    once(min(trial.length, warm_up), _WARM_UP_STEPS)
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    began = machine.clock(device)
    runs = [once(trial.length, trial.steps)]
    while len(runs) < trial.repeats and (machine.clock(device) - began) * (1 + 1 / len(runs)) < trial.max_seconds:
        runs.append(once(trial.length, trial.steps))
    prefills, firsts, decodes = zip(*runs, strict=True)
    # PyTorch sees none of what llama.cpp holds on a GPU.
    unseen = trial.system in peer.SYSTEMS and device.type == "cuda"
    return {
        "prefill_tokens_per_s": trial.length / median(prefills),
        "time_to_first_token_s": median(firsts),
        "decode_ms_per_token": 1000 * median(map(fmean, decodes)),
        "decode_p99_ms": 1000 * float(np.percentile(decodes, 99)),
        "decode_max_ms": 1000 * float(np.max(decodes)),
        "peak_memory_bytes": None if unseen else machine.peak_bytes(device),
        "repeats": len(runs),
        "decode_tokens": trial.steps,
    }


if __name__ == "__main__":
    print(json.dumps(_measure(Trial(**json.loads(sys.argv[1])))))
