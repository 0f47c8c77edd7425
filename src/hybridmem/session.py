"""Text in and out of a model that learns as it reads."""

from collections.abc import Collection, Iterator, Sequence
from statistics import fmean

import torch

from hybridmem import weights
from hybridmem.errors import InputError
from hybridmem.model import deltas
from hybridmem.model.decode import Decoder
from hybridmem.model.llama import Model
from hybridmem.model.read import finish, read
from hybridmem.model.sampling import Sampling, choose, complete
from hybridmem.model.state import State, start
from hybridmem.progress import Progress, silent
from hybridmem.records import MAX_EPISODE_CHARACTERS, Episode, Score, Turn, clean_text
from hybridmem.template import TEMPLATE, Place, Template, Tokens
from hybridmem.trace import Trace

_QUESTIONS_AT_ONCE = 32
_LONGEST_TOKEN = 128


def _read_long(
    model: Model, state: State, ids: Sequence[int], progress: Progress = silent, stage: str = "Reading"
) -> tuple[State, list[float], list[float]]:
    """`read` for one row, with progress: the new state, the losses and the surprises."""
    loss, surprise = [], []
    # A stride's last chunk goes through the suffix twice, so strides are long.
    stride = 16 * model.config.chunk
    for first in range(0, len(ids), stride):
        progress(stage, first, len(ids))
        output, state = read(model, state, torch.tensor([ids[first : first + stride]]), want="loss")
        loss += output.loss[0].tolist()
        surprise += output.surprise[0].tolist()
    return state, loss, surprise


class Reader:
    """One sequence's state, with what its trace needs to know of each token."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._place: State | Decoder = start(model)
        self._tokens = Tokens([], [])
        self._loss: list[float] = []
        # Nothing predicts the first token.
        self._surprise = [0.0]

    @property
    def logits(self) -> torch.Tensor:
        return self._place.logits

    def feed(self, tokens: Tokens) -> None:
        """If this is interrupted, none of the tokens count as read."""
        self._place, loss, surprise = _read_long(self.model, self._state(), tokens.ids)
        self._record(tokens, loss, surprise)

    def feed_one(self, token: int, place: Place, expected: int) -> None:
        """`feed` for a token of a reply that may run to about `expected` tokens."""
        if isinstance(self._place, State):
            self._place = Decoder(self.model, self._place, expected)
        loss = -self.logits[0].log_softmax(-1)[token]
        surprise = self._place.step([token])
        self._record(Tokens([token], [place]), [float(loss)], surprise[0].tolist() if surprise else [])

    def _state(self) -> State:
        return self._place if isinstance(self._place, State) else self._place.state()

    def _record(self, tokens: Tokens, loss: list[float], surprise: list[float]) -> None:
        self._tokens.ids.extend(tokens.ids)
        self._tokens.places.extend(tokens.places)
        self._loss += loss
        self._surprise += surprise

    def close(self, ending: Tokens, progress: Progress = silent, stage: str = "Reading") -> Trace:
        """The trace if the sequence ends with these tokens. The reader stays as it is, so this can be repeated."""
        state, loss, surprise = _read_long(self.model, self._state(), ending.ids, progress, stage)
        rest, state = finish(self.model, state)
        delta, _ = deltas.compress(
            self.model, {name: weights.factor(fast.delta[0]) for name, fast in state.fast.items()}
        )
        return Trace(
            delta,
            surprise=torch.tensor(self._surprise + surprise + rest.surprise[0].tolist()),
            loss=torch.tensor(self._loss + loss).nan_to_num(0.0, 0.0),
            rarity=self.model.rarity[self._tokens.ids + ending.ids],
            places=torch.tensor(self._tokens.places + ending.places, dtype=torch.int32),
        )


def study(model: Model, template: Template, episode: Episode, progress: Progress = silent) -> Trace:
    """Read a finished conversation or a document as one session."""
    tokens = (
        template.document(episode.turns[0].content) if episode.is_document else template.conversation(episode.turns)
    )
    return Reader(model).close(tokens, progress, f"Reading {episode.source}")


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
    _, loss, _ = _read_long(model, start(model, learning=learning), ids, progress, "Scoring")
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
) -> list[str]:
    """Each question alone in its context, with learning off."""
    prompts = [template.conversation([Turn("user", clean_text(text))], prompt=True).ids for text in questions]
    replies = []
    for first in range(0, len(prompts), _QUESTIONS_AT_ONCE):
        progress("Answering", first, len(prompts))
        batch = prompts[first : first + _QUESTIONS_AT_ONCE]
        replies += complete(model, start(model, len(batch), learning=False), batch, sampling, stops, torch.Generator())
    return [template.decode(reply).strip() for reply in replies]


class Conversation:
    """A live exchange. Each turn costs the same, however many came before."""

    def __init__(self, model: Model, template: Template, stops: Collection[int], system: str | None, seed: int) -> None:
        self.turns = [Turn("system", clean_text(system))] if system else []
        self._template, self._stops = template, stops
        self._reader = Reader(model)
        self._generator = torch.Generator().manual_seed(seed)

    def reply(self, text: str, sampling: Sampling) -> Iterator[str]:
        """Yield the reply in pieces. One that is abandoned part way stays in the record as far as it got."""
        if not text.strip():
            raise InputError("The message is empty.")
        said = Turn("user", clean_text(text))
        self._reader.feed(self._continuation([said], prompt=True))
        self.turns += [said, Turn("assistant", "")]
        turn, shown = len(self.turns) - 1, 0
        ids: list[int] = []
        while len(ids) < sampling.max_tokens and turn == len(self.turns) - 1:
            (token,) = choose(self._reader.logits, sampling, self._generator)
            if token in self._stops:
                break
            ids.append(token)
            reply = self._template.decode(ids)
            self._reader.feed_one(token, (turn, len(reply)), sampling.max_tokens)
            self.turns[turn] = Turn("assistant", reply)
            # A character may span several tokens, and decodes as U+FFFD until its last one comes.
            whole = len(reply.rstrip("\ufffd"))
            if whole > shown:
                piece, shown = reply[shown:whole], whole
                yield piece
        if rest := self.turns[turn].content[shown:]:
            yield rest

    def close(self) -> Trace:
        return self._reader.close(self._continuation([], prompt=False))

    def _continuation(self, new: list[Turn], prompt: bool) -> Tokens:
        if not self.turns or self.turns[-1].role != "assistant":
            return self._template.conversation(self.turns + new, prompt)
        # What a template puts after a reply does not depend on what was said, so a stand-in exchange will do.
        tokens = self._template.conversation([Turn("user", "-"), Turn("assistant", "-"), *new], prompt, after=1)
        places = [TEMPLATE if turn < 0 else (turn - 2 + len(self.turns), end) for turn, end in tokens.places]
        return Tokens(tokens.ids, places)
