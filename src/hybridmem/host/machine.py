"""The hardware under a measurement: what it is, its clock and its memory."""

import platform
import re
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

_PACKAGES = ("hybridmem", "torch", "triton", "transformers", "peft", "safetensors", "flash-attn", "flash-attn-4")


def describe(device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    else:
        processor = _field("/proc/cpuinfo", "model name") or platform.processor() or platform.machine()
        name = f"{processor} ({torch.backends.cpu.get_cpu_capability()}), threads: {torch.get_num_threads()}"
    versions = {"python": platform.python_version()} | {package: _version(package) for package in _PACKAGES}
    return {"device": name, "dtype": str(dtype).removeprefix("torch."), "versions": versions}


def clock(device: torch.device) -> float:
    """Read the clock, in seconds, once the device has finished its queue."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def peak_bytes(device: torch.device) -> int | None:
    """Give the most that tensors have held on a GPU, or that this whole process has on a CPU."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    # Linux's ru_maxrss starts from the parent's, so it comes second.
    peak = _field("/proc/self/status", "VmHWM")
    if peak:
        return int(peak.split()[0]) * 1024
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return None


def free_bytes(device: torch.device) -> int | None:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = _field("/proc/meminfo", "MemAvailable")
    if not free:
        return None
    # A container sees its host's figure, and has a limit of its own.
    limit = Path("/sys/fs/cgroup/memory.max")
    most = limit.read_text().strip() if limit.exists() else "max"
    available = int(free.split()[0]) * 1024
    return available if most == "max" else min(available, int(most))


def _field(file: str, name: str) -> str | None:
    match = Path(file).exists() and re.search(rf"^{name}\s*:\s*(.+)$", Path(file).read_text(), re.MULTILINE)
    return match[1] if match else None


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
