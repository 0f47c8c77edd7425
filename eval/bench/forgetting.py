"""Times a sleep, a forget and answers as a memory grows, and checks that forgetting is exact.

Every memory that `--keep` holds already, at any depth, is copied and measured. With none, one is made first. Times are
in processor seconds.
"""

import shutil
import tempfile
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from hybridmem.agent import Agent
from hybridmem.eval import records
from hybridmem.eval.bench import timing
from hybridmem.eval.protocol import Bench, told
from hybridmem.store import database
from hybridmem.store.studies import Slot

_PLANTED = "Zyxwombat"
# Asked in their own words, so that a miss is the forget's and not the search's.
_NEIGHBOURS = {
    "My kayak is stored in Lucerne.": ("Where is my kayak stored?", "Lucerne"),
    "My piano tuner is called Ferreira.": ("Who is my piano tuner?", "Ferreira"),
    "The code for my greenhouse is 8203.": ("What is the code for my greenhouse?", "8203"),
    "My fencing lesson is on Thursdays.": ("When is my fencing lesson?", "Thursday"),
}


def measure(bench: Bench, episodes: int) -> dict[str, Any]:
    if not any(bench.scratch.rglob(database.FILE_NAME)):
        facts = islice(cycle(records.own("facts/dev")["facts"]), episodes)
        bench.agent("memory").learn_episodes([told("chat", [fact["text"]]) for fact in facts])
    memories = {}
    for path in sorted(bench.scratch.rglob(database.FILE_NAME)):
        with tempfile.TemporaryDirectory() as work:
            memories[str(path.parent.relative_to(bench.scratch))] = _forget_note(bench, path.parent, Path(work))
    return {"memories": memories}


def _forget_note(bench: Bench, original: Path, work: Path) -> dict[str, Any]:
    """Tell a copy five more facts in one chat, and forget the middle one. A twin is told only the others."""
    folder = shutil.copytree(original, work / "memory")
    agent = bench.agent(folder)
    questions = list(_NEIGHBOURS.values())
    # This loads every model before anything is timed.
    agent.remember("My umbrella stand is made of teak.")
    agent.sleep()
    _share_recalled(agent, questions[:1])
    result: dict[str, Any] = {"episodes": len(agent.log().episodes), "notes": len(agent.notes(all=True).notes)}
    others = _slots(agent)
    twin = agent.beside(shutil.copytree(folder, work / "twin"), agent.config)

    said = list(_NEIGHBOURS)
    agent.learn_episodes([told("chat", [*said[:2], f"My sailing boat is named {_PLANTED}.", *said[2:]])])
    seconds = {"sleep": timing.processor_seconds(agent.sleep)}
    before = _share_recalled(agent, questions)
    planted = [note.id for note in agent.notes().notes if _PLANTED in note.text]
    seconds["forget_note"] = timing.processor_seconds(lambda: agent.forget(*planted))
    seconds["ten_answers"] = timing.processor_seconds(lambda: _share_recalled(agent, (3 * questions)[:10]))

    twin.learn_episodes([told("chat", said)])
    files = [path.read_bytes().lower() for path in folder.rglob("*") if path.is_file()]
    return result | {
        "seconds": seconds,
        "files_with_the_word": sum(_PLANTED.lower().encode() in content for content in files),
        "neighbours": {
            "questions": len(said),
            "share_before": before,
            "share_after": _share_recalled(agent, questions),
        },
        "other_adapters": len({slot.adapter for slot in others}),
        "other_adapters_kept": others <= _slots(agent) and agent.verify().ok,
        "same_digest": agent.memory.moment().digest == twin.sleep().digest,
    }


def _share_recalled(agent: Agent, questions: Sequence[tuple[str, str]]) -> float:
    """Ask the weights each question by itself. A refusal is never right, though it may show the nearest note."""
    right = 0
    for question, wanted in questions:
        answer = agent.ask(question, recall="weights")
        right += answer.remembered and wanted in answer.answer
    return right / len(questions)


def _slots(agent: Agent) -> set[Slot]:
    return set(agent.memory.studies.slots(agent.memory.moment().version))
