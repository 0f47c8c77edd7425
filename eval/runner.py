"""Runs a task over systems, keeps every prediction, and sums them up."""

import json
import pkgutil
import runpy
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from hybridmem.agent import Agent
from hybridmem.errors import InputError
from hybridmem.eval import metrics
from hybridmem.eval.protocol import Bench, Case, Prediction, Question, Reply, Study, System, Task, Unit
from hybridmem.host import machine
from hybridmem.host.files import write_atomically
from hybridmem.host.progress import Progress
from hybridmem.model.loading import choose_device
from hybridmem.store.versions import stored_settings

FORMAT = 2
_TOTALS = ("seconds", "prompt_tokens", "no_evidence", "reader_missed")


def find(kind: str, name: str, parent: type) -> Any:
    """Find the class of this name in `eval/systems` or `eval/tasks`, or the last in a file of the user's."""
    if name.endswith(".py") and Path(name).is_file():
        classes = _subclasses(runpy.run_path(name), parent)
        if not classes:
            raise InputError(f"{name} defines no subclass of hybridmem.eval.protocol.{parent.__name__}.")
        return classes[-1]
    package = import_module(f"hybridmem.eval.{kind}s")
    shipped = {}
    for module in pkgutil.iter_modules(package.__path__):
        if not module.name.startswith("_"):
            for subclass in _subclasses(vars(import_module(f"{package.__name__}.{module.name}")), parent):
                shipped[vars(subclass).get("name", module.name)] = subclass
    if name not in shipped:
        known = ", ".join(sorted(shipped))
        raise InputError(f"There is no {kind} {name!r}. Choose from {known}, or name a Python file.")
    return shipped[name]


def _subclasses(namespace: Mapping[str, Any], parent: type) -> list[type]:
    """List the public subclasses that a module defines, and not those that it imports."""
    classes = [value for key, value in namespace.items() if isinstance(value, type) and not key.startswith("_")]
    return [value for value in classes if issubclass(value, parent) and value.__module__ == namespace["__name__"]]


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
    systems = list(dict.fromkeys(systems or task.systems))
    about = {}
    if isinstance(task, Study):
        known = [*task.systems, *task.optional]
        for system in systems:
            if system not in known:
                raise InputError(f"{name} has no system {system!r}. It compares {', '.join(known)}.")
        units = list(task.units(systems))
    else:
        classes = {system: find("system", system, System) for system in systems}
        # Each is made once here, so that a bad option is found before any long work.
        about = {system: subclass(bench).about for system, subclass in classes.items()}
        units = list(_questions(task, classes, out))
    if not units:
        raise InputError(f"{bench.data or name} has no questions for these options.")
    for key in bench.options:
        if key not in bench.used:
            raise InputError(f"Nothing here takes the option {key}. These do: {', '.join(bench.used) or 'none'}.")

    setup = {"format": FORMAT, "task": name, "data": bench.data, "config": stored_settings(bench.runtime.config)}
    # In a study the limit may change each unit. Elsewhere it only says how many are done.
    _claim(out, setup | {"limit": bench.limit if isinstance(task, Study) else None}, bench.used)
    bench.scratch.mkdir(exist_ok=True)
    finished = _finish(task, units, out)

    lines = []
    for unit in finished:
        lines += [json.dumps(prediction) + "\n" for prediction in unit["predictions"]]
    write_atomically(out / "predictions.jsonl", "".join(lines).encode())
    report = setup | {"limit": bench.limit, "options": bench.used, "seed": bench.runtime.config.seed} | _machine(bench)
    report |= _summarise(finished, about) | {"figures": task.figures}
    write_atomically(out / "results.json", json.dumps(report, indent=2).encode())
    return report


def _machine(bench: Bench) -> dict[str, Any]:
    return machine.describe(*choose_device(bench.arguments.get("device", "auto"), bench.runtime.config.dtype))


def _questions(task: Task, classes: Mapping[str, type[System]], out: Path) -> Iterator[Unit]:
    """Give a unit for each question and system, so that a run goes on from the question at which it stopped."""
    bench = task.bench
    left = bench.limit
    max_tokens = bench.option("max_tokens", 0)
    for whole in task.cases():
        case = replace(whole, questions=whole.questions[:left], max_tokens=max_tokens or whole.max_tokens)
        for name, subclass in classes.items():
            groups = {}
            unasked: list[Question] = []
            for first in range(0, len(case.questions), case.together):
                group = case.questions[first : first + case.together]
                key = f"{case.id}, {name}, question {first + len(group)}"
                groups[key] = group
                if not _file_of(key, out).exists():
                    unasked += group
            replies = _replies(subclass(bench), case, unasked)
            for key, group in groups.items():
                yield key, partial(_score, task, case, name, group, replies)
        if left is not None:
            left -= len(case.questions)
            if left == 0:
                return


def _replies(system: System, case: Case, questions: Sequence[Question]) -> Iterator[Reply]:
    """Yield a system's replies. It learns the history only when the first is wanted."""
    system.learn(case.nights, case.awake, system.bench.scratch / metrics.digest(case.id))
    yield from system.answer([question.text for question in questions], case.max_tokens)


def _score(task: Task, case: Case, name: str, group: Sequence[Question], replies: Iterator[Reply]) -> list[Prediction]:
    return task.predictions(case, name, list(zip(group, islice(replies, len(group)), strict=True)))


def _file_of(key: str, out: Path) -> Path:
    return out / "done" / f"{metrics.digest(key)}.json"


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


def _finish(task: Task, units: list[Unit], out: Path) -> list[dict[str, Any]]:
    """Give each unit's record, from its file or else by doing it."""
    finished: list[dict[str, Any]] = []
    total = len(units)
    while units:
        # Dropping a system's last unit frees it, and the models that it has made.
        key, work = units.pop(0)
        path = _file_of(key, out)
        if not path.exists():
            task.bench.runtime.progress(key, len(finished), total)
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
