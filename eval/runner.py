"""Runs a task over systems, keeps every prediction, and sums them up."""

import json
import pkgutil
import runpy
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any

from hybridmem.agent.hosted import HostedAgent
from hybridmem.errors import InputError
from hybridmem.eval import metrics
from hybridmem.eval.protocol import Bench, System, Task
from hybridmem.host import machine
from hybridmem.host.files import write_atomically
from hybridmem.host.progress import Progress
from hybridmem.model.loading import choose_device
from hybridmem.store.versions import stored_settings

FORMAT = 1
_FAULTS = ("no_evidence", "reader_missed")


def find(kind: str, name: str, parent: type) -> Any:
    """The class in a module of `eval/systems` or `eval/tasks`, or in a file of the user's."""
    package = import_module(f"hybridmem.eval.{kind}s")
    known = [module.name for module in pkgutil.iter_modules(package.__path__) if not module.name.startswith("_")]
    if name in known:
        space = vars(import_module(f"{package.__name__}.{name}"))
    elif name.endswith(".py") and Path(name).is_file():
        space = runpy.run_path(name)
    else:
        raise InputError(f"There is no {kind} {name!r}. Choose from {', '.join(known)}, or name a Python file.")
    classes = [one for one in space.values() if isinstance(one, type) and one.__module__ == space["__name__"]]
    if not (found := [one for one in classes if issubclass(one, parent)]):
        raise InputError(f"{name} defines no subclass of hybridmem.eval.protocol.{parent.__name__}.")
    return found[-1]


def prepare(scratch: Path, arguments: Mapping[str, Any], progress: Progress) -> Bench:
    """`arguments` are `Agent`'s."""
    return Bench(HostedAgent.open(None, progress, **arguments).runtime, scratch, arguments=arguments)


def measure(
    work: Callable[[Bench], dict[str, Any]], arguments: Mapping[str, Any], progress: Progress, keep: Path | None = None
) -> dict[str, Any]:
    """A benchmark's figures, after the machine's. Its memories are in `keep`, or else are removed."""
    with tempfile.TemporaryDirectory(prefix="hybridmem-bench-") as temporary:
        bench = prepare(keep or Path(temporary), arguments, progress)
        try:
            bench.scratch.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep memories in {keep}: {error.strerror}.") from error
        config = bench.runtime.config
        device, dtype = choose_device(arguments.get("device", "auto"), config.dtype)
        found = work(bench)
    return {"model": config.model} | machine.describe(device, dtype) | found


def choose(task: Task, name: str, names: Sequence[str]) -> list[str]:
    """The systems to run."""
    known = [*task.systems, *task.optional]
    if task.study and (others := [one for one in names if one not in known]):
        raise InputError(f"{name} has no system {others[0]!r}. It compares {', '.join(known)}.")
    return list(dict.fromkeys(names or task.systems))


def run(name: str, names: Sequence[str], bench: Bench, out: Path) -> dict[str, Any]:
    task: Task = find("task", name, Task)(bench)
    names = choose(task, name, names)
    classes = {} if task.study else {one: find("system", one, System) for one in names}
    # Made once here, so that a bad option is found before any long work.
    about = {one: kind(bench).about for one, kind in classes.items()}
    units = list(task.units(names, lambda one: classes[one](bench)))
    if not units:
        raise InputError(f"{bench.data or name} has no questions for these options.")
    if unknown := sorted(key for key in bench.options if key not in bench.used):
        raise InputError(f"Nothing here takes the option {unknown[0]}. These do: {', '.join(bench.used) or 'none'}.")
    settings = stored_settings(bench.runtime.config)
    setup = {"format": FORMAT, "task": name, "data": bench.data, "limit": bench.limit, "config": settings}
    done = _claim(out, json.loads(json.dumps(setup)), bench.used)

    bench.scratch.mkdir(exist_ok=True)
    finished = []
    for number, (key, work) in enumerate(units):
        if not (path := done / f"{metrics.digest(key)}.json").exists():
            bench.runtime.progress(f"{key} ({number + 1} of {len(units)})", 0, 1)
            began, predictions = time.perf_counter(), list(map(asdict, work()))
            unit = {"seconds": time.perf_counter() - began, "predictions": predictions, "notes": task.notes}
            write_atomically(path, json.dumps(unit | {"figures": task.figures}).encode())
        finished.append(json.loads(path.read_bytes()))
        task.figures = finished[-1].get("figures", {}) | task.figures
    lines = (json.dumps(prediction) + "\n" for unit in finished for prediction in unit["predictions"])
    write_atomically(out / "predictions.jsonl", "".join(lines).encode())
    model = bench.runtime.base.model
    report = setup | {"options": bench.used, "seed": model.config.seed} | machine.describe(model.device, model.dtype)
    report |= _summarise(finished, about) | {"figures": task.figures}
    write_atomically(out / "results.json", json.dumps(report, indent=2).encode())
    return report


def _claim(out: Path, setup: dict[str, Any], options: dict[str, Any]) -> Path:
    """A run may add systems to a folder, but not mix in results that were made another way."""
    path = out / "setup.json"
    try:
        before = json.loads(path.read_bytes()) if path.exists() else setup | {"options": {}}
    except ValueError as error:
        raise InputError(f"{path} is damaged. Choose another --out.") from error
    changed = [key for key in setup if before.get(key) != setup[key]]
    if changed := changed or [key for key, value in options.items() if before["options"].get(key, value) != value]:
        raise InputError(f"{out} holds a run with another {changed[0]}. Choose another --out.")
    write_atomically(path, json.dumps(setup | {"options": before["options"] | options}).encode())
    return out / "done"


def _summarise(units: Sequence[dict[str, Any]], about: dict[str, str]) -> dict[str, Any]:
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for unit in units:
        for prediction in unit["predictions"]:
            system, details = prediction["system"], prediction["details"]
            for metric, value in prediction["scores"].items():
                scores[system, metric].append(value)
            totals[system].update({"seconds": unit["seconds"] / len(unit["predictions"]), details.get("fault", ""): 1})
            totals[system]["prompt_tokens"] += details.get("prompt_tokens", 0)
    # One system's KL of 0 from itself is no count of failures, so a metric is judged by all of its scores.
    graded = {metric for (_, metric), values in scores.items() if not set(values) <= {0, 1}}
    results = []
    for (system, metric), values in scores.items():
        method, interval = ("bootstrap", metrics.bootstrap) if metric in graded else ("wilson", metrics.wilson)
        row = {"system": system, "metric": metric, "value": fmean(values)}
        row |= dict(zip(("low", "high"), interval(values), strict=True))
        results.append(row | {"n": len(values), "interval": method})
    systems = [
        {"system": system, "about": about.get(system, "")}
        | {key: total[key] for key in ("seconds", "prompt_tokens", *_FAULTS)}
        for system, total in totals.items()
    ]
    return {"results": results, "systems": systems, "notes": list(dict.fromkeys(n for u in units for n in u["notes"]))}
