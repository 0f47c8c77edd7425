"""A sleep on chosen notes, and how far each part of what it made moves the model along each of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from hybridmem.agent import Agent, studying, traces
from hybridmem.agent.runtime import Runtime
from hybridmem.eval.systems.merged import merged_model
from hybridmem.interp import runs
from hybridmem.model.llama import Model
from hybridmem.records import Episode, Note, Turn
from hybridmem.store.studies import Study

PARTS = ("adapter", "promoted", "merged")


def sleep_on(lender: Runtime, folder: Path, episode: Episode, notes: Sequence[Note]) -> tuple[Agent, list[Note]]:
    """Make a memory of the episode whose adapters recite these notes alone. Give it, and the notes as it has them."""
    agent = Agent.on(lender).beside(folder, lender.config)
    runtime = agent.runtime
    if not agent.log().episodes:
        agent.learn_episodes([episode])
    stored = traces.stored(agent.memory, agent.log().episodes[0].id)
    by_place = {(note.turn, note.start): note for note in agent.memory.notebook.told(stored.id)}
    chosen = [replace(by_place[note.turn, note.start], before="") for note in notes]
    readings, _ = studying.read(runtime, stored, lambda _: None)
    slots, files = studying.train_adapters(runtime, chosen, runtime.progress)
    recipe = studying.recipe(runtime, rehearse=True)
    agent.memory.studies.begin(stored.id, recipe, slots, partial(studying.write_adapters, agent.memory, files))
    agent.memory.studies.keep(Study(stored.id, recipe, readings, [], slots))
    agent.sleep()
    return agent, chosen


@torch.no_grad()
def changes(agent: Agent, notes: Sequence[Note], part: str) -> dict[int, float]:
    """By place among the notes that were slept on: the move of the last block's output, as a share of its norm.

    An episode's `adapter` acts only after a slot's cue, so it is measured there, along the note, and a note that it
    could not learn has no figure. The other parts are measured along the note's quote, as a user's turn.
    """
    runtime = agent.runtime
    reader, template, found = runtime.reader, runtime.template, {}
    moment, head = runtime.head()
    slots = {slot.note: slot for slot in runtime.memory.studies.slots(moment.version)}
    slept = merged_model(agent) if part == "merged" else reader.with_lora(head.promoted)
    for at, note in enumerate(notes):
        runtime.progress(f"Measuring the change by the {part}", at, len(notes))
        if part != "adapter":
            tokens = template.conversation([Turn("user", note.quote)])
            own = [place for place, (turn, _) in enumerate(tokens.places) if turn == 0]
            found[at] = _move(reader, slept, tokens.ids[: own[-1] + 1], own[0])
        elif note.id in slots:
            slot = slots[note.id]
            cue = runtime.reciter._cue(slot.number)
            reciting = reader.with_lora(runtime.slot_adapter(slot.adapter or ""))
            found[at] = _move(reader, reciting, cue + template.fragment(f" {note.text}"), len(cue) - 1)
    return found


def _move(before: Model, after: Model, ids: Sequence[int], first: int) -> float:
    x = runs.prefix(before, ids)
    old, new = (runs.suffix(model, x)[0][first:].float() for model in (before, after))
    return float((new - old).norm() / old.norm())
