"""A text word by word with its surprise, and what the gate makes of its notes."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import regex

from hybridmem.agent import sleeping, studying, traces
from hybridmem.agent.runtime import Runtime
from hybridmem.engine import session
from hybridmem.errors import InputError
from hybridmem.model.trace import Trace
from hybridmem.records import Decision, Episode, Note, TraceSummary, Turn, clean_text
from hybridmem.sleep import gates, selection
from hybridmem.store import cutting
from hybridmem.store.studies import Study

PART = 6000
"""The characters that are shown at once."""
# Scripts without spaces go by the character.
_PIECE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]+|\s+|\X", regex.V1)


def of_episode(runtime: Runtime, name: str, part: int) -> dict[str, Any]:
    """Show a part of an episode, with the decision of the head's sleep, or else the one that it would get alone."""
    memory = runtime.memory
    episode = traces.stored(memory, memory.archive.resolve(name))
    summaries, trace = studying.read(runtime, episode, lambda share: runtime.progress("Reading", int(100 * share), 100))
    notes = memory.notebook.told(episode.id)
    lineage = memory.versions.lineage(memory.moment().version)
    about = {"id": episode.id, "source": episode.source, "title": episode.title}
    for version, decision in memory.versions.decisions(episode.id):
        # A version of an older format decided on other notes.
        if version in lineage and [said.text for said in decision.statements] == [note.text for note in notes]:
            return about | {"version": version} | _shown(episode, trace, notes, decision, part)
    decision = _decide(runtime, episode, summaries, trace, notes)
    return about | {"version": None} | _shown(episode, trace, notes, decision, part)


def of_text(runtime: Runtime, text: str) -> dict[str, Any]:
    """Show a text as if the user had said it. Nothing is stored."""
    text = clean_text(text).strip()
    if not 0 < len(text) <= PART:
        raise InputError(f"Give 1 to {PART:,} characters. A longer text can be learned, and looked at then.")
    episode = Episode("the text", (Turn("user", text),))
    trace = session.study(runtime.learner, runtime.template, episode, runtime.progress)
    notes = cutting.cut(episode)
    decision = _decide(runtime, episode, [selection.summarise(episode.digest, trace)], trace, notes)
    return {"id": None, "source": None, "title": "", "version": None} | _shown(episode, trace, notes, decision, 0)


def _decide(
    runtime: Runtime, episode: Episode, summaries: Sequence[TraceSummary], trace: Trace, notes: Sequence[Note]
) -> Decision:
    statements = gates.judge(runtime.base.model, runtime.template, episode, trace, notes)
    verdicts = selection.select(summaries, runtime.config.sleep)
    return sleeping.decide(Study(episode.id, "", summaries, statements, []), verdicts)


def _shown(episode: Episode, trace: Trace, notes: Sequence[Note], decision: Decision, part: int) -> dict[str, Any]:
    parts = -(-sum(len(turn.content) for turn in episode.turns) // PART)
    if not 0 <= part < parts:
        raise InputError(f"The parts of this text are numbered 0 to {parts - 1}.")
    places = trace.places.numpy()
    surprise = trace.surprise.float().nan_to_num(0, 0).numpy()
    turns = []
    skipped = part * PART
    for number, turn in enumerate(episode.turns):
        start = max(skipped, 0)
        stop = min(skipped + PART, len(turn.content))
        skipped -= len(turn.content)
        if start >= stop:
            continue
        in_turn = places[:, 0] == number
        decided = [
            asdict(said) | {"id": note.id, "start": note.start, "stop": note.end}
            for note, said in zip(notes, decision.statements, strict=False)
            if note.turn == number and note.start < stop and note.end > start
        ]
        words = list(_words(turn.content, start, stop, places[in_turn, 1], surprise[in_turn], decided))
        turns.append({"role": turn.role, "words": words, "notes": decided})
    return {"part": part, "parts": parts, "mean": trace.mean_surprise, "reason": decision.reason, "turns": turns}


def _words(
    text: str, start: int, stop: int, ends: np.ndarray, surprise: np.ndarray, decided: Sequence[dict[str, Any]]
) -> Iterator[tuple[str, float, bool]]:
    """Give each piece of the text, the surprise of its most surprising token, and whether a kept note quotes it."""
    kept = [(note["start"], note["stop"]) for note in decided if note["action"] != "drop"]
    for piece in _PIECE.finditer(text, start, stop):
        first, last = np.searchsorted(ends, piece.span(), side="right")
        # A piece in which no token ends is the beginning of the next token.
        peak = surprise[first : max(last, first + 1)].max(initial=0.0) if piece[0].strip() else 0.0
        yield piece[0], round(float(peak), 2), any(low <= piece.start() < high for low, high in kept)
