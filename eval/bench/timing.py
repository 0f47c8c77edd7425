"""How long some work takes. Other jobs disturb processor seconds less than they do the clock's."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from hybridmem.host.files import write_atomically


def seconds(work: Callable[[], object]) -> dict[str, float]:
    clock = time.perf_counter()
    processor = time.process_time()
    work()
    return {"clock": time.perf_counter() - clock, "processor": time.process_time() - processor}


def processor_seconds(work: Callable[[], object]) -> float:
    return round(seconds(work)["processor"], 2)


def once(scratch: Path, name: str, work: Callable[[], object]) -> float:
    """The processor seconds that it took. Work that an earlier run did is skipped."""
    path = scratch / "seconds.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    if name not in known:
        known[name] = processor_seconds(work)
        write_atomically(path, json.dumps(known).encode())
    return known[name]
