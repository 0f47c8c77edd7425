"""Cuts documents into training sequences, and deals them out.

What a rank reads is a function of the seed and the step, so a step's number is the whole position in the data.
"""

import hashlib
import math
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from hybridmem.config import Config
from hybridmem.errors import InputError
from hybridmem.host.progress import Progress
from hybridmem.train.meta import shards, sources


def sequence_length(config: Config) -> int:
    return math.ceil(config.train.windows * config.window / config.chunk) * config.chunk


def shortest_sequence(config: Config) -> int:
    """Return a window and two chunks. A sequence that does not get past the window teaches nothing."""
    return (math.ceil(config.window / config.chunk) + 2) * config.chunk


class Corpus:
    """Training sequences. They may differ in length, and none spans two documents."""

    def __init__(
        self, paths: Sequence[str], reading: sources.Reading, tokenizer: Any, config: Config, progress: Progress
    ) -> None:
        self._config = config
        self._opening = tokenizer("")["input_ids"]
        folders = [Path(path) for path in paths if Path(path, shards.INDEX).is_file()]
        raw = [path for path in paths if Path(path) not in folders]
        if raw:
            self._scratch = tempfile.TemporaryDirectory(prefix="hybridmem-", ignore_cleanup_errors=True)
            folders.append(Path(self._scratch.name, "shards"))
            shards.write(folders[-1], sources.documents(raw, reading), tokenizer, config.model, progress)

        digest = hashlib.sha256()
        self._tokens: list[np.ndarray] = []
        pieces = []
        longest = 0
        for folder in folders:
            folder_digest, folder_shards = shards.read(folder, tokenizer)
            digest.update(folder_digest.encode())
            for tokens, lengths in folder_shards:
                pieces += self._cut(len(self._tokens), lengths)
                self._tokens.append(tokens)
                longest = max(longest, int(lengths.max()))
        if not pieces:
            raise InputError(
                f"No document is long enough to train on: one needs {shortest_sequence(config) + 1:,} tokens, and the "
                f"longest has {longest:,}."
            )
        self._pieces = np.array(pieces, dtype=np.int64)
        self.digest = digest.hexdigest()[:16]
        self.left_out = 1 - int(self._pieces[:, 2].sum()) / sum(map(len, self._tokens))

    def __len__(self) -> int:
        return len(self._pieces)

    def hold_out(self, count: int) -> list[list[int]]:
        """Take the last sequences out of training, and return them. At most a tenth of all go."""
        kept = len(self) - min(count, len(self) // 10)
        held = [self._ids(*piece) for piece in self._pieces[kept:]]
        self._pieces = self._pieces[:kept]
        return held

    def spread(self, count: int) -> list[list[int]]:
        """Return some sequences, evenly spaced."""
        count = min(count, len(self))
        return [self._ids(*self._pieces[(2 * index + 1) * len(self) // (2 * count)]) for index in range(count)]

    def batches(self, step: int, rank: int, ranks: int) -> list[list[list[list[int]]]]:
        """Return a rank's batches for a step, counted from 1.

        A step takes the next `ranks * batch * accumulation` sequences, so only that product decides what it learns.
        """
        settings = self._config.train
        size = ranks * settings.batch * settings.accumulation
        rows = [self.sequence(place) for place in range((step - 1) * size + rank, step * size, ranks)]
        return [rows[first : first + settings.batch] for first in range(0, len(rows), settings.batch)]

    def sequence(self, place: int) -> list[list[int]]:
        """Return the sessions of the run's sequence number `place`: one, or two with a sleep between them."""
        config = self._config
        epoch, index = divmod(place, len(self))
        shard, first, length = self._pieces[_shuffled(config.seed, epoch, len(self))[index]]
        random = np.random.RandomState([config.seed, 1, place])
        if random.random() >= config.train.boundaries:
            return [self._ids(shard, first, length)]
        chunks = length // config.chunk
        cut = config.chunk * int(random.randint(chunks // 2, chunks - chunks // 4))
        return [self._ids(shard, first, cut), self._ids(shard, first + cut, length - cut)]

    def _ids(self, shard: int, first: int, length: int) -> list[int]:
        return [*self._opening, *self._tokens[shard][first : first + length + 1].tolist()][: length + 1]

    def _cut(self, shard: int, lengths: np.ndarray) -> list[tuple[int, int, int]]:
        """List each sequence's shard, first token and length, which is whole chunks and leaves a last target."""
        chunk = self._config.chunk
        longest = sequence_length(self._config)
        shortest = shortest_sequence(self._config)
        starts = np.cumsum(lengths) - lengths
        pieces = []
        for document in np.flatnonzero(lengths > shortest):
            usable = (lengths[document] - 1) // chunk * chunk
            for offset in range(0, usable - shortest + 1, longest):
                pieces.append((shard, starts[document] + offset, min(longest, usable - offset)))
        return pieces


@lru_cache(maxsize=2)
def _shuffled(seed: int, epoch: int, count: int) -> np.ndarray:
    # NumPy promises never to change this generator's stream, so a run resumes the same after an upgrade.
    return np.random.RandomState([seed, 0, epoch]).permutation(count)
