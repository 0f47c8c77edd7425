"""Runs a task over systems, keeps every prediction, and sums them up."""

import json
import pkgutil
import runpy
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any

from hybridmem.agent import Agent
from hybridmem.errors import InputError
from hybridmem.eval import metrics
from hybridmem.eval.protocol import Bench, System, Task, Unit
from hybridmem.host import machine
from hybridmem.host.files import write_atomically
from hybridmem.host.progress import Progress
from hybridmem.model.loading import choose_device
from hybridmem.store.versions import stored_settings

FORMAT = 2
_TOTALS = ("seconds", "prompt_tokens", "no_evidence", "reader_missed")


def find(kind: str, name: str, parent: type) -> Any:
    """Find the class in a module of `eval/systems` or `eval/tasks`, or in a file of the user's."""
    package = import_module(f"hybridmem.eval.{kind}s")
    known = [module.name for module in pkgutil.iter_modules(package.__path__) if not module.name.startswith("_")]
    if name in known:
        namespace = vars(import_module(f"{package.__name__}.{name}"))
    elif name.endswith(".py") and Path(name).is_file():
        namespace = runpy.run_path(name)
    else:
        raise InputError(f"There is no {kind} {name!r}. Choose from {', '.join(known)}, or name a Python file.")
    for value in reversed(namespace.values()):
        if isinstance(value, type) and issubclass(value, parent) and value.__module__ == namespace["__name__"]:
            return value
    raise InputError(f"{name} defines no subclass of hybridmem.eval.protocol.{parent.__name__}.")


def prepare(scratch: Path, arguments: Mapping[str, Any], progress: Progress) -> Bench:
    """Make a run's bench. `arguments` are `Agent`'s."""
    return Bench(Agent(None, progress=progress, **arguments).runtime, scratch, arguments=arguments)


def measure(
    work: Callable[[Bench], dict[str, Any]], arguments: Mapping[str, Any], progress: Progress, keep: Path | None = None
) -> dict[str, Any]:
    """Run a benchmark, and give its figures after the machine's. Its memories are in `keep`, or else are removed."""
    with tempfile.TemporaryDirectory(prefix="hybridmem-bench-") as temporary:
        bench = prepare(keep or Path(temporary), arguments, progress)
        try:
            bench.scratch.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep memories in {keep}: {error.strerror}.") from error
        figures = work(bench)
    return {"model": bench.runtime.config.model} | _machine(bench) | figures


def run(name: str, systems: Sequence[str], bench: Bench, out: Path) -> dict[str, Any]:
    """Do each unit of a task that `out` does not yet hold, and write the predictions and their summary there."""
    task: Task = find("task", name, Task)(bench)
    systems = _choose_systems(task, name, systems)
    classes = {} if task.study else {system: find("system", system, System) for system in systems}
    # Each is made once here, so that a bad option is found before any long work.
    about = {system: kind(bench).about for system, kind in classes.items()}
    units = list(task.units(systems, lambda system: classes[system](bench)))
    if not units:
        raise InputError(f"{bench.data or name} has no questions for these options.")
    for key in bench.options:
        if key not in bench.used:
            raise InputError(f"Nothing here takes the option {key}. These do: {', '.join(bench.used) or 'none'}.")

    setup = {"format": FORMAT, "task": name, "data": bench.data, "config": stored_settings(bench.runtime.config)}
    # In a study the limit may change each unit. Elsewhere it only says how many are done.
    _claim(out, setup | {"limit": bench.limit if task.study else None}, bench.used)
    bench.scratch.mkdir(exist_ok=True)
    finished = _finish(task, units, out / "done")

    lines = []
    for unit in finished:
        lines += [json.dumps(prediction) + "\n" for prediction in unit["predictions"]]
    write_atomically(out / "predictions.jsonl", "".join(lines).encode())
    config = bench.runtime.config
    report = setup | {"limit": bench.limit, "options": bench.used, "seed": config.seed} | _machine(bench)
    report |= _summarise(finished, about) | {"figures": task.figures}
    write_atomically(out / "results.json", json.dumps(report, indent=2).encode())
    return report


def _machine(bench: Bench) -> dict[str, Any]:
    return machine.describe(*choose_device(bench.arguments.get("device", "auto"), bench.runtime.config.dtype))


def _choose_systems(task: Task, name: str, systems: Sequence[str]) -> list[str]:
    known = [*task.systems, *task.optional]
    for system in systems:
        if task.study and system not in known:
            raise InputError(f"{name} has no system {system!r}. It compares {', '.join(known)}.")
    return list(dict.fromkeys(systems or task.systems))


def _claim(out: Path, setup: dict[str, Any], options: dict[str, Any]) -> None:
    """Record how the run is made. A later one may add systems and questions, but may not be made another way."""
    path = out / "setup.json"
    # Through JSON, tuples become lists, as they have in the file.
    setup = json.loads(json.dumps(setup))
    try:
        before = json.loads(path.read_bytes()) if path.exists() else setup | {"options": {}}
    except ValueError as error:
        raise InputError(f"{path} is damaged. Choose another --out.") from error
    changed = [key for key in setup if before.get(key) != setup[key]]
    changed += [key for key in options if before["options"].get(key, options[key]) != options[key]]
    if changed:
        raise InputError(f"{out} holds a run with another {changed[0]}. Choose another --out.")
    write_atomically(path, json.dumps(setup | {"options": before["options"] | options}).encode())


def _finish(task: Task, units: Sequence[Unit], folder: Path) -> list[dict[str, Any]]:
    """Give each unit's record, from its file in `folder` or else by doing it."""
    finished = []
    for number, (key, work) in enumerate(units):
        path = folder / f"{metrics.digest(key)}.json"
        if not path.exists():
            task.bench.runtime.progress(key, number, len(units))
            began = time.perf_counter()
            predictions = [asdict(prediction) for prediction in work()]
            seconds = time.perf_counter() - began
            record = {"seconds": seconds, "predictions": predictions, "notes": task.notes, "figures": task.figures}
            write_atomically(path, json.dumps(record).encode())
        finished.append(json.loads(path.read_bytes()))
        task.figures = finished[-1]["figures"] | task.figures
    return finished


def _summarise(units: Sequence[dict[str, Any]], about: dict[str, str]) -> dict[str, Any]:
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    totals: dict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(_TOTALS, 0))
    notes = []
    for unit in units:
        notes += unit["notes"]
        for prediction in unit["predictions"]:
            system = prediction["system"]
            details = prediction["details"]
            for metric, value in prediction["scores"].items():
                scores[system, metric].append(value)
            totals[system]["seconds"] += unit["seconds"] / len(unit["predictions"])
            totals[system]["prompt_tokens"] += details.get("prompt_tokens", 0)
            if details.get("fault"):
                totals[system][details["fault"]] += 1

    # One system's KL of 0 from itself is no count of failures, so a metric is judged by all of its scores.
    graded = {metric for (_, metric), values in scores.items() if not set(values) <= {0, 1}}
    results = []
    for (system, metric), values in scores.items():
        interval = metrics.bootstrap if metric in graded else metrics.wilson
        low, high = interval(values)
        row = {"system": system, "metric": metric, "value": fmean(values), "low": low, "high": high}
        results.append(row | {"n": len(values), "interval": interval.__name__})
    systems = [{"system": system, "about": about.get(system, ""), **total} for system, total in totals.items()]
    return {"results": results, "systems": systems, "notes": list(dict.fromkeys(notes))}
