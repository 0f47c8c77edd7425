"""What belongs to each episode alone: the traces of its stretches, the gate's decisions, and the reciting adapters."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import torch
from torch import Tensor

from hybridmem import weights
from hybridmem.agent import traces
from hybridmem.agent.runtime import Runtime
from hybridmem.host.progress import Progress
from hybridmem.model.trace import Trace
from hybridmem.recall import reciting
from hybridmem.records import Episode, Note, StatementDecision, TraceSummary
from hybridmem.sleep import gates, selection, stretches
from hybridmem.sleep.stretches import Stretch
from hybridmem.store import blobs
from hybridmem.store.memory import Memory
from hybridmem.store.studies import Slot, Study
from hybridmem.weights import Adapter, Delta

Files = dict[str, dict[str, Tensor]]
"""The tensors of some adapters, by digest."""
Advance = Callable[[float], None]
"""Hears what share of some work is done."""


def studies(runtime: Runtime, episodes: Sequence[str], rehearse: bool, progress: Progress) -> list[Study]:
    """Study these episodes. Each step is stored as it is made, so neither a crash nor a forget has it done again."""
    memory = runtime.memory
    made = memory.studies.made(recipe(runtime, rehearse), episodes)
    missing = [name for name in episodes if name not in made or not are_there(memory, digests(made[name].slots))]
    sizes = memory.studies.sizes(missing)
    total = sum(sizes.values())
    done = 0.0

    def advance(share: float) -> None:
        # One stage for all of it, so that the time left is the whole sleep's.
        progress("Studying", int(done + share * sizes.get(name, 0)), total)

    for name in missing:
        made[name] = _study(runtime, traces.stored(memory, name), rehearse, advance)
        done += sizes.get(name, 0)
    return [made[name] for name in episodes]


def _study(runtime: Runtime, episode: Episode, rehearse: bool, advance: Advance) -> Study:
    memory = runtime.memory
    key = recipe(runtime, rehearse)
    reading_share = 0.5 if rehearse and not episode.code else 1.0
    summaries, whole = read(runtime, episode, lambda share: advance(share * reading_share))
    decisions, kept = gate(runtime, episode, whole)

    earlier = {slot.note: slot for slot in memory.studies.begun(episode.id, key)}
    slots: list[Slot] = []
    for number, (notes, wanted) in enumerate(kept if rehearse else []):
        reused = [earlier[note.id] for note in notes if note.id in earlier]
        if [slot.note for slot in reused] != [note.id for note in wanted] or not are_there(memory, digests(reused)):
            progress = _within(lambda share: advance(0.5 + share / 2), number, len(kept))
            reused, files = train_adapters(runtime, wanted, progress)
            memory.studies.begin(episode.id, key, reused, partial(write_adapters, memory, files))
        slots += reused

    for slot in slots:
        if slot.adapter is None:
            decisions[slot.note] = replace(decisions[slot.note], action="drop", reason=reciting.UNLEARNED)
    study = Study(episode.id, key, summaries, list(decisions.values()), slots)
    memory.studies.keep(study)
    return study


def gate(
    runtime: Runtime, episode: Episode, whole: Trace
) -> tuple[dict[str, StatementDecision], list[tuple[list[Note], list[Note]]]]:
    """Give the gate's decision on each note by its id and, for each stretch, its notes and those of them that stay."""
    shares = told(runtime.memory, episode, stretches.cut(episode))
    notes = list(chain(*shares))
    judged = gates.judge(runtime.base.model, runtime.template, episode, whole, notes)
    decisions = {note.id: decision for note, decision in zip(notes, judged, strict=True)}
    return decisions, [(share, [note for note in share if decisions[note.id].action != "drop"]) for share in shares]


def told(memory: Memory, episode: Episode, cut: Sequence[Stretch]) -> list[list[Note]]:
    """List each stretch's notes that an adapter may recite. None has a word of another stretch, which may be erased."""
    return [reciting.told(share) for share in stretches.share_out(cut, memory.notebook.of(episode.id))]


def read(runtime: Runtime, episode: Episode, advance: Advance) -> tuple[list[TraceSummary], Trace]:
    """Read each stretch of a stored episode, unless its trace is kept. Give their summaries and their tokens."""
    cut = stretches.cut(episode)
    summaries = []
    parts = []
    for number, stretch in enumerate(cut):
        trace = traces.read(runtime, episode.id, stretch, _within(advance, number, len(cut)))
        summaries.append(selection.summarise(stretch.digest, trace))
        parts.append(replace(trace, delta={}))
    whole = stretches.join(cut, parts)
    runtime.memory.note_reading(episode.id, len(whole.ids), whole.mean_surprise)
    return summaries, whole


def _within(advance: Advance, number: int, count: int) -> Progress:
    return lambda _, done, total: advance((number + done / max(total, 1)) / count)


def train_adapters(runtime: Runtime, notes: Sequence[Note], progress: Progress) -> tuple[list[Slot], Files]:
    """Train adapters to recite these notes, and give each note's slot. One that was not learned has no adapter."""
    slots = [Slot(note.id, None, 0) for note in notes]
    files: Files = {}
    for adapter, numbers in runtime.reciter.train([reciting.as_recited(note) for note in notes]):
        if numbers:
            tensors = weights.flatten(adapter, "")
            digest = weights.digest(tensors)
            files[digest] = tensors
            for index, number in numbers.items():
                slots[index] = Slot(notes[index].id, digest, number)
            progress("Training adapters", max(numbers) + 1, len(notes))
    return slots, files


def recipe(runtime: Runtime, rehearse: bool) -> str:
    """Hash all that a study depends on, besides the episode and the base."""
    config = runtime.config
    gating = [config.sleep.gate, config.sleep.budget, config.sleep.document_characters, config.sleep.min_surprise]
    return hashlib.sha256(json.dumps([runtime.reading(None), config.seed, rehearse, gating]).encode()).hexdigest()[:16]


def version_tensors(promoted: Delta, slots: Sequence[Slot]) -> dict[str, Tensor]:
    """Give a version's file. It lists the reciting adapters, so that its digest stands for them too."""
    listed = bytes.fromhex("".join(digests(slots)))
    return Adapter(promoted).tensors() | {"adapters": torch.tensor(list(listed), dtype=torch.uint8)}


def write_adapters(memory: Memory, files: Mapping[str, Mapping[str, Tensor]]) -> None:
    for digest, tensors in files.items():
        blobs.write(memory.adapter_file(digest), tensors)


def digests(slots: Iterable[Slot]) -> list[str]:
    return sorted({slot.adapter for slot in slots if slot.adapter})


def are_there(memory: Memory, adapters: Iterable[str]) -> bool:
    """Tell whether these adapters have files. Reading them all is left to `verify`, or sleeps would slow with age."""
    return all(memory.adapter_file(digest).exists() for digest in adapters)
