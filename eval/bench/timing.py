"""How long some work takes. Other jobs disturb processor seconds less than they do the clock's."""

import time
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> dict[str, float]:
    clock = time.perf_counter()
    processor = time.process_time()
    work()
    return {"clock": time.perf_counter() - clock, "processor": time.process_time() - processor}


def processor_seconds(work: Callable[[], object]) -> float:
    return round(seconds(work)["processor"], 2)
