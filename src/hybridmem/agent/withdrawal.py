"""Saves from an erasure the work that holds nothing of what was erased, so that the rebuild repeats little."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from hybridmem.agent import studying, traces
from hybridmem.records import Episode
from hybridmem.sleep import stretches
from hybridmem.store.memory import TRACE, Memory
from hybridmem.store.studies import Slot


@contextmanager
def saving_work(memory: Memory) -> Iterator[None]:
    """Enclose an erasure, which a sweep must follow. Whatever this fails to save is swept away, and made again."""
    slots = memory.studies.by_note()
    before = _episodes(memory)
    yield
    # Nothing may keep the sweep from running, not even a lack of memory for the sums.
    with suppress(Exception):
        renamed: dict[str, str] = {}
        for number, name in _episodes(memory).items():
            # An episode that loses a line keeps its number, and gets a new id.
            shortened = memory.archive.episode(name) if before.get(number, name) != name else None
            if shortened:
                renamed |= _hand_over(memory, before[number], shortened, slots)
        traces.withdraw(memory, renamed)


def _episodes(memory: Memory) -> dict[int, str]:
    with memory.database.read() as db:
        return dict(db.execute("SELECT number, id FROM episodes"))


def _hand_over(
    memory: Memory, old: str, episode: Episode, slots: Mapping[str, Sequence[tuple[str, Slot]]]
) -> dict[str, str]:
    """Give a shortened episode the traces and adapters of its unchanged stretches. Return their old and new keys."""
    cut = stretches.cut(episode)
    digests = {stretch.digest for stretch in cut}
    unchanged = set()
    for path in memory.traces.glob(f"{old}-{TRACE}*.safetensors"):
        digest = path.stem.rpartition("_")[2]
        if digest in digests:
            path.rename(path.with_name(path.name.replace(old, episode.id, 1)))
            unchanged.add(digest)

    by_recipe = defaultdict(list)
    for stretch, notes in zip(cut, studying.told(memory, episode, cut), strict=True):
        for note in notes if stretch.digest in unchanged else ():
            for recipe, slot in slots.get(note.id, ()):
                # An older format's adapter may recite the notes of several stretches.
                if not recipe.startswith("old "):
                    by_recipe[recipe].append(slot)
    for recipe, kept in by_recipe.items():
        memory.studies.begin(episode.id, recipe, kept, lambda: None)
    return {f"{old}-{digest}": f"{episode.id}-{digest}" for digest in unchanged}
