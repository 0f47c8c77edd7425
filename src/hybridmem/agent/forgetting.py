"""A forget: erase what its plan lists, save the work that holds none of it, and make a new head from the rest."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from hybridmem.agent import sleeping, traces
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import HybridmemError
from hybridmem.records import ForgetReport, SleepReport
from hybridmem.sleep import stretches
from hybridmem.store import database, erasure, sweeping
from hybridmem.store.memory import TRACE, Memory


def erase(memory: Memory, request: erasure.Request, token: str | None) -> ForgetReport:
    """Erase what was asked for, and then every file that was derived from it."""
    erased = erasure.erase(memory, request, token)
    # Nothing may keep the sweep from running, not even a lack of memory. What this fails to save is made again.
    with suppress(Exception):
        traces.withdraw(memory, _hand_over(memory, erased))
    try:
        warning = sweeping.sweep(memory)
    except HybridmemError as error:
        warning = f"It is erased, but files made from it remain until the next sleep or forget. {error.__cause__}."
    head = memory.moment()
    return ForgetReport(head.version, head.digest, erased.named, erased.versions, warning)


def rebuild(runtime: Runtime, erased: ForgetReport) -> ForgetReport:
    """Make a new head, if the erasure took the old one. The words are gone already, so a failure is only a warning."""
    if erased.version is not None or not erased.erased_versions:
        return erased
    try:
        report = _sleep_again(runtime)
    except HybridmemError as error:
        cause = str(error).removesuffix(database.UNCHANGED).strip()
        failure = f"It is erased, but not rebuilt. {cause} The next sleep makes the head."
        return replace(erased, warning=" ".join(filter(None, [failure, erased.warning])))
    return replace(erased, version=report.version, digest=report.digest)


def _sleep_again(runtime: Runtime) -> SleepReport:
    """Repeat the erased head's sleeps, each with its own settings, and then sleep on whatever else is pending."""
    memory = runtime.memory
    sleeps = list(memory.versions.erased_sleeps())
    # Any later sleep discards a replay.
    sleeps[:-1] = [(replace(settings, replay_tokens=0), rehearse, names) for settings, rehearse, names in sleeps[:-1]]
    sleeps.append((runtime.config.sleep, True, []))
    later = {episode.id for episode in memory.archive.summaries()}
    for (settings, rehearse, names), following in pairwise(sleeps):
        later.difference_update(names)
        # Sleeps in a row that were alike give what one does.
        if (settings, rehearse) != following[:2]:
            sleeping.sleep(runtime.beside(memory, replace(runtime.config, sleep=settings)), rehearse, later=later)
    return sleeping.sleep(runtime)


def _hand_over(memory: Memory, erased: erasure.Erasure) -> dict[str, str]:
    """Give the shortened episodes the traces and adapters of their unchanged stretches. Map those old keys to new."""
    renamed = {}
    for old, rest in erased.shortened.items():
        paths = list(memory.traces.glob(f"{old}-{TRACE}*.safetensors"))
        if not paths:
            continue
        cut = stretches.cut(rest)
        digests = {stretch.digest for stretch in cut}
        for path in paths:
            digest = path.stem.rpartition("_")[2]
            if digest in digests:
                path.rename(path.with_name(path.name.replace(old, rest.id, 1)))
                renamed[f"{old}-{digest}"] = f"{rest.id}-{digest}"
        untouched: set[str] = set()
        for stretch, notes in zip(cut, stretches.share_out(cut, memory.notebook.of(rest.id)), strict=True):
            if f"{old}-{stretch.digest}" in renamed:
                untouched.update(note.id for note in notes)
        slots = [(rest.id, recipe, note, *slot) for _, recipe, note, *slot in erased.slots if note in untouched]
        memory.database.change_each("INSERT INTO slots VALUES (?, ?, ?, ?, ?)", slots)
    return renamed
