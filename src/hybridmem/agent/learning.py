"""Stores episodes, reads each as a session, and has its notes written."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hybridmem.agent import noting
from hybridmem.agent.runtime import Runtime
from hybridmem.records import Episode, LearnReport, Skipped, clean_text
from hybridmem.store.novelty import Origin


def learn(runtime: Runtime, episodes: Sequence[Episode], origin: Origin, paths: Sequence[Path] = ()) -> LearnReport:
    """One at a time, so that an import that is interrupted keeps what it has done.

    `paths` are those that they were read from. Only a file on disk can have been edited: any other source is a label.
    """
    memory, report = runtime.memory, LearnReport([], [])
    runtime.check_base()
    sizes, done = [sum(len(turn.content) for turn in episode.turns) for episode in episodes], 0
    total, places = sum(sizes), _places(episodes, paths)

    def progress(_: str, read: int, tokens: int) -> None:
        runtime.progress("Reading", done + size * read // tokens, total)

    for episode, size in zip(episodes, sizes, strict=True):
        new = memory.archive.unseen(episode, origin, place := places.get(episode.source))
        if isinstance(new, Episode):
            # Whatever is wrong with the model or the head shows before anything is stored.
            _ = runtime.learner, runtime.head()
            noting.load_models(runtime)
            runtime.create()
        if place or isinstance(new, Episode):
            new = memory.archive.add(episode, origin, place)
        if isinstance(new, Skipped):
            report.skipped.append(new)
        else:
            runtime.trace(new, progress)
            noting.catch_up(runtime, runtime.progress, [new.id])
            report.episodes.extend(filter(None, [memory.archive.summary(new.id)]))
        done += size
    return report


def _places(episodes: Sequence[Episode], paths: Sequence[Path]) -> dict[str, str]:
    """Each source's full path, however it was typed and from whatever folder."""
    roots, counts = {}, Counter(source for source, _ in {(episode.source, episode.id) for episode in episodes})
    for path in paths:
        with suppress(OSError):
            if str(path) != "-" and (path.is_file() or path.is_dir()):
                roots[clean_text(str(path))] = path.resolve()
    found = {}
    for source in (source for source, count in counts.items() if count == 1):
        ends = [len(source), *(at for at in reversed(range(len(source))) if source[at] in "/\\#")]
        if (end := next((end for end in ends if source[:end] in roots), None)) is not None:
            found[source] = f"{roots[source[:end]]}{source[end:]}"
        elif "." in roots and source != "stdin":
            found[source] = str(roots["."] / source)
    return found
