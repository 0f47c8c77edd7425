"""Times a memory's learning, sleep and answer at a preset's shape. Run as a module, it takes the preset and a file.

The weights are random, so only time and memory mean anything. It needs no helper model and none of the readers'
packages, which a GPU image lacks.
"""

import json
import re
import sys
import tempfile
import textwrap
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from hybridmem import texts
from hybridmem.agent import Agent
from hybridmem.agent.runtime import Runtime
from hybridmem.config import TINY, from_preset, override
from hybridmem.eval.bench.latency import with_random_weights
from hybridmem.host import machine
from hybridmem.host.files import write_atomically
from hybridmem.host.progress import silent
from hybridmem.model.loading import choose_device
from hybridmem.records import Episode, Turn


def measure(preset: str, file: Path) -> None:
    """Write the report to `file` after each stage."""
    settings: dict[str, Any] = {"sleep.budget": 2, "sleep.min_surprise": 0, "sleep.max_harm": 99}
    settings["notes"] = asdict(from_preset(TINY).notes)
    config = override(with_random_weights(from_preset(preset)), settings)
    device, dtype = choose_device("auto")
    report = machine.describe(device, dtype) | {"model": config.model, "settings": settings}
    chat = _chat(max(2 * config.window, 200))
    with tempfile.TemporaryDirectory() as scratch:
        agent = Agent.on(Runtime(None, config, "auto", "auto", silent)).beside(Path(scratch, "memory"), config)
        stages: dict[str, Callable[[], Any]] = {
            "learn": lambda: agent.learn_episodes([chat]).episodes[0],
            "sleep": lambda: agent.sleep().audit,
            "ask": lambda: agent.ask("What does a lock do?", max_tokens=32),
        }
        for name, stage in stages.items():
            if device.type == "cuda":
                torch.cuda.reset_peak_memory_stats(device)
            began = machine.clock(device)
            outcome = stage()
            figures = {"seconds": machine.clock(device) - began, "peak_memory_bytes": machine.peak_bytes(device)}
            report[name] = figures | asdict(outcome)
            write_atomically(file, json.dumps(report, indent=2).encode(), private=False)


def _chat(length: int) -> Episode:
    """Make a chat of about `length` bytes, which are tokens here. No turn needs cutting into sentences."""
    words = " ".join(re.findall(r"\w+", " ".join(texts.load("generic")["audit"]))) + " "
    text = (words * (1 + length // len(words)))[:length]
    return Episode("chat", tuple(Turn("user", line) for line in textwrap.wrap(text, 60)))


if __name__ == "__main__":
    measure(sys.argv[1], Path(sys.argv[2]))
