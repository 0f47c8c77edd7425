"""A forget: erase what its plan lists, save the work that holds none of it, and make a new head from the rest."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hybridmem.agent import sleeping, traces
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import HybridmemError
from hybridmem.host.progress import Progress
from hybridmem.recall import rarity
from hybridmem.records import ForgetReport
from hybridmem.sleep import stretches
from hybridmem.store import database, erasure, planning, sweeping
from hybridmem.store.memory import TRACE, Memory


def request(
    runtime: Runtime, ids: Sequence[str], source: str | os.PathLike[str] | None, matching: str | None
) -> planning.Request:
    return planning.Request(ids, source, matching, rarity.choose(runtime.config.notes))


def erase(memory: Memory, request: planning.Request, token: str | None) -> ForgetReport:
    """Erase what was asked for, and then every file that was derived from it."""
    forgotten, versions, shortened = erasure.erase(memory, request, token)
    # Nothing may keep the sweep from running, not even a lack of memory. What this fails to save is made again.
    with suppress(Exception):
        renamed: dict[str, str] = {}
        for episode in shortened:
            renamed |= _hand_over(memory, episode)
        traces.withdraw(memory, renamed)
    try:
        warning = sweeping.sweep(memory)
    except HybridmemError as error:
        warning = f"It is erased, but files made from it remain until the next sleep or forget. {error.__cause__}."
    head = memory.moment()
    return ForgetReport(head.version, head.digest, forgotten, versions, warning)


def rebuild(runtime: Runtime, erased: ForgetReport, progress: Progress) -> ForgetReport:
    """Make a new head, if the erasure took the old one. The words are gone already, so a failure is only a warning."""
    if erased.version is not None or not erased.erased_versions:
        return erased
    try:
        report = sleeping.sleep(runtime, runtime.config, progress)
    except HybridmemError as error:
        cause = str(error).removesuffix(database.UNCHANGED).strip()
        failure = f"It is erased, but not rebuilt. {cause} The head is empty until a sleep succeeds."
        return replace(erased, warning=" ".join(filter(None, [failure, erased.warning])))
    return replace(erased, version=report.version, digest=report.digest)


def _hand_over(memory: Memory, shortened: erasure.Shortened) -> dict[str, str]:
    """Give a shortened episode the traces and adapters of its unchanged stretches. Return their old and new keys."""
    old, rest, slots = shortened
    paths = list(memory.traces.glob(f"{old}-{TRACE}*.safetensors"))
    if not paths:
        return {}
    cut = stretches.cut(rest)
    digests = {stretch.digest for stretch in cut}
    unchanged = set()
    for path in paths:
        digest = path.stem.rpartition("_")[2]
        if digest in digests:
            path.rename(path.with_name(path.name.replace(old, rest.id, 1)))
            unchanged.add(digest)

    recited = list(memory.notebook.get([slot.note for _, slot in slots]).values())
    untouched: set[str] = set()
    for stretch, notes in zip(cut, stretches.share_out(cut, recited), strict=True):
        if stretch.digest in unchanged:
            untouched.update(note.id for note in notes)
    by_recipe = defaultdict(list)
    for recipe, slot in slots:
        # An older format's adapter may recite the notes of several stretches.
        if slot.note in untouched and not recipe.startswith("old "):
            by_recipe[recipe].append(slot)
    for recipe, kept in by_recipe.items():
        memory.studies.begin(rest.id, recipe, kept)
    return {f"{old}-{digest}": f"{rest.id}-{digest}" for digest in unchanged}
