"""Reads whole texts: `study` turns a session into the trace that sleep promotes, and the rest score and answer.

A live chat's fast weights end with it. Its words are read again here, alone, so a trace depends on nothing else.
"""

import re
from collections.abc import Collection, Sequence
from statistics import fmean

import torch
from torch import Tensor

from hybridmem.engine.loop import Engine, Request
from hybridmem.engine.template import Template
from hybridmem.errors import InputError
from hybridmem.host.progress import Progress, silent
from hybridmem.model import deltas
from hybridmem.model.llama import Model
from hybridmem.model.read import Want, finish, read
from hybridmem.model.sampling import Sampling
from hybridmem.model.state import State, start
from hybridmem.model.trace import Trace, held_out
from hybridmem.records import MAX_EPISODE_CHARACTERS, Episode, Score, Turn, clean_text

_LONGEST_TOKEN = 128
_TOKENS_FOR_EACH_RANK = 8
_WORD = re.compile(r"[A-Za-z]+|\S")


def read_long(
    model: Model, state: State, ids: Sequence[int], progress: Progress, stage: str, want: Want = "loss"
) -> tuple[State, list[float], list[float]]:
    """Read one row, with progress. Return the new state, the losses and the gradient's norms."""
    loss = []
    norms = []
    # A stride's last chunk goes through the suffix twice, so strides are long.
    stride = 16 * model.config.chunk
    for first in range(0, len(ids), stride):
        progress(stage, first, len(ids))
        output, state = read(model, state, torch.tensor([ids[first : first + stride]]), want=want)
        loss += output.loss[0].tolist()
        norms += output.gradient_norm[0].tolist()
    return state, loss, norms


def study(model: Model, template: Template, episode: Episode, progress: Progress = silent) -> Trace:
    """Read a finished conversation or a document as one session, with no memory, and return what that leaves."""
    if episode.is_document:
        tokens = template.document(episode.turns[0].content)
    else:
        tokens = template.conversation(episode.turns)
    learned = len(tokens.ids) - held_out(len(tokens.ids))
    stage = f"Reading {episode.source}"

    state, loss, norms = read_long(model, start(model), tokens.ids[:learned], progress, stage)
    last_chunk, finished = finish(model, state)
    rank = min(max(learned // _TOKENS_FOR_EACH_RANK, 1), model.config.delta_rank)
    delta = _compress(model, finished, rank)
    if learned < len(tokens.ids):
        # The held-out tokens are read for their surprise alone.
        output, state = read(model, state, torch.tensor([tokens.ids[learned:]]), want="loss")
        loss += output.loss[0].tolist()
        norms += output.gradient_norm[0].tolist()
        last_chunk, _ = finish(model, state)

    # A prediction's gradient is credited to the token that it predicts, so the first token has none.
    gradient_norm = torch.tensor([0.0, *norms, *last_chunk.gradient_norm[0].tolist()])
    losses = torch.tensor(loss).nan_to_num(0.0, 0.0)
    places = torch.tensor(tokens.places, dtype=torch.int32)
    rarity = _rarity_of_words(model.rarity[tokens.ids], places, episode)
    return Trace(delta, torch.tensor(tokens.ids, dtype=torch.int32), gradient_norm * losses * rarity, losses, places)


def _compress(model: Model, state: State, rank: int) -> dict[str, deltas.Factors]:
    if not all(fast.delta.isfinite().all() for fast in state.fast.values()):
        return {}
    return {name: deltas.compress(fast.delta[0], model.statistics[name], rank) for name, fast in state.fast.items()}


def _rarity_of_words(rarity: Tensor, places: Tensor, episode: Episode) -> Tensor:
    """Make each token as rare as the rarest of its word, since a rare word often begins with a common piece."""
    rarity = rarity.clone()
    for number, turn in enumerate(episode.turns):
        in_turn = places[:, 0] == number
        starts = torch.tensor([match.start() for match in _WORD.finditer(turn.content)], dtype=places.dtype)
        words = torch.searchsorted(starts, places[in_turn, 1])
        rarest = rarity.new_zeros(len(starts) + 1).scatter_reduce(0, words, rarity[in_turn], "amax")
        rarity[in_turn] = rarest[words]
    return rarity


def tokens_to_score(template: Template, text: str, max_tokens: int | None) -> list[int]:
    # Cutting the text first spares tokenising a whole library for its first page.
    text = text if max_tokens is None else text[: max(max_tokens, 0) * _LONGEST_TOKEN]
    if len(text) > MAX_EPISODE_CHARACTERS:
        raise InputError(
            f"The text is over the limit of {MAX_EPISODE_CHARACTERS:,} characters. Set a maximum of tokens."
        )
    ids = template.document(clean_text(text)).ids[:max_tokens]
    if len(ids) < 2:
        raise InputError("Scoring needs at least 2 tokens.")
    return ids


def score(model: Model, ids: Sequence[int], learning: bool, progress: Progress = silent) -> Score:
    _, loss, _ = read_long(model, start(model, learning=learning), ids, progress, "Scoring")
    width = 2 * model.config.chunk
    stretches = [(max(first, 1), min(first + width, len(ids))) for first in range(0, len(ids), width)]
    by_position = [{"start": low, "end": high, "loss": fmean(loss[low:high])} for low, high in stretches]
    return Score(len(ids), fmean(loss[1:]), by_position)


def answer(
    model: Model,
    template: Template,
    stops: Collection[int],
    questions: Sequence[str],
    sampling: Sampling,
    progress: Progress = silent,
    engine: Engine | None = None,
) -> list[tuple[str, bool]]:
    """Reply to each question alone in its context, with learning off, and say whether the reply was cut short."""
    empty = start(model, learning=False)
    requests = []
    for text in questions:
        ids = template.conversation([Turn("user", clean_text(text))], prompt=True).ids
        requests.append(Request(model, empty, ids, sampling, stops))
    (engine or Engine()).run(requests, progress, "Answering")
    return [(template.decode(request.tokens).strip(), request.tokens[-1] not in stops) for request in requests]
