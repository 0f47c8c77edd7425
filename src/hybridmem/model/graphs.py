"""CUDA graphs."""

import threading
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

# Its kernels must have run before a capture, and a very short reply is not worth one.
_RUNS_BEFORE_CAPTURE = 3
# A process can capture one graph at a time, and a graph has one input buffer.
_LOCK = threading.Lock()


def available(device: torch.device) -> bool:
    return device.type == "cuda"


def capture(work: Callable[[], Sequence[Tensor]], device: torch.device) -> Callable[[], Sequence[Tensor]]:
    """Capture `work`, and return what replays it. That gives the same tensors each time."""
    graph = torch.cuda.CUDAGraph()
    # The default stream for captures belongs to the first device that was used, and the default mode fails the
    # capture if any other thread so much as allocates.
    stream = torch.cuda.Stream(device)
    with torch.cuda.device(device), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        outputs = work()

    def replay() -> Sequence[Tensor]:
        graph.replay()
        return outputs

    return replay


class Graph:
    """Runs `work` on a table. Whatever changes from run to run must be in that table, or at an address in it."""

    def __init__(self, work: Callable[[Tensor], Sequence[Tensor]], table: Tensor) -> None:
        self._work = work
        self._table = table
        self._runs = 0
        self._replay: Callable[[], Sequence[Tensor]] | None = None

    def run(self, table: Tensor) -> Sequence[Tensor]:
        with _LOCK:
            self._table.copy_(table, non_blocking=True)
            self._runs += 1
            if self._runs <= _RUNS_BEFORE_CAPTURE:
                return self._work(self._table)
            if self._replay is None:
                self._replay = capture(lambda: self._work(self._table), self._table.device)
            return [output.clone() for output in self._replay()]
