"""Times the commands that must stay quick: `log` and `search` on many episodes, and a dry run of large exports."""

import json
import os
import random
import subprocess
import sys
import time
from statistics import median
from typing import Any

from hybridmem.eval.protocol import Bench
from hybridmem.eval.tasks._conversations import load_facts, tell
from hybridmem.records import Episode, Turn
from hybridmem.store.memory import Memory

# A child's peak memory starts from its parent's, so a small process stands between.
_PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL, check=True); "
_PEAK += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"


def _run(*arguments: str | os.PathLike[str]) -> tuple[float, int]:
    """Seconds and peak MiB, on Linux."""
    began, command = time.perf_counter(), [sys.executable, "-c", _PEAK, sys.executable, "-m", "hybridmem", *arguments]
    peak = subprocess.run(command, capture_output=True, check=True).stdout
    return round(time.perf_counter() - began, 2), int(peak) >> 10


def _exported(number: int, turns: list[dict[str, str]]) -> dict[str, Any]:
    messages = (
        {
            "author": {"role": turn["role"]},
            "create_time": 1.7e9 + number,
            "content": {"parts": [f"{turn['content']} {number}. " * 8]},
        }
        for turn in turns
    )
    nodes = {str(at): {"parent": str(at - 1), "message": message} for at, message in enumerate(messages)}
    return {"id": f"c{number}", "current_node": str(len(turns) - 1), "mapping": nodes}


def measure(bench: Bench, episodes: int, megabytes: int) -> dict[str, Any]:
    scratch, progress = bench.scratch, bench.runtime.progress
    facts, rng = [fact["statement"] for fact in load_facts("forty")["facts"]], random.Random(0)
    talks = [tell(rng.sample(facts, 3), seed) for seed in range(100)]
    (scratch / "first.txt").write_text(facts[0])
    bench.agent("memory").learn(scratch / "first.txt")
    memory = Memory(scratch / "memory")
    with memory.database.write():
        for number in range(episodes - 1):
            progress("Storing episodes", number, episodes)
            turns = (Turn("user", f"This is chat {number}."), *(Turn(**turn) for turn in rng.choice(talks)))
            memory.archive.add(Episode(f"chat {number}", turns), "file")
    result: dict[str, Any] = {
        " ".join(command): median(_run(*command, "--memory", scratch / "memory")[0] for _ in range(3))
        for command in (["log"], ["log", "--json"], ["search", "my favorite cheese"])
    }
    for size in (megabytes // 4, megabytes):
        progress(f"Reading an export of {size} MB", 0, 1)
        with (scratch / "export.json").open("w") as file:
            number = 0
            while file.tell() < size * 10**6:
                file.write(("," if number else "[") + json.dumps(_exported(number, rng.choice(talks))))
                number += 1
            file.write("]")
        result[f"dry run of {size} MB"] = _run("learn", "--dry-run", "--json", scratch / "export.json")
    return result
