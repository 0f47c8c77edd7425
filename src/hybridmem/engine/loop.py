"""The step loop, which batches the reading and decoding of many sessions.

Each step reads a piece of the waiting prompts, and then decodes one token for every session that is replying.
Sessions join and leave between steps. A server runs the loop in a thread of its own. Otherwise whoever waits for a
result takes the steps.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from hybridmem.host.progress import Progress, silent
from hybridmem.model import decode
from hybridmem.model.llama import Model
from hybridmem.model.read import CHUNKS_IN_A_BLOCK, pad, read
from hybridmem.model.sampling import Sampling, choose
from hybridmem.model.state import State, select, tightened

MOST_ROWS = 64
# In a smaller piece, calling each operation costs more than running it.
_SMALLEST_PIECE = 128
_LONGEST_OPENING = 16
# Those who wait report their progress this often, which is also how they learn that their client has gone.
_WAIT_SECONDS = 0.1


@dataclass(eq=False)
class Request:
    """Read `ids` after `state`, which has one row. With `sampling`, then write up to and including a stop token."""

    model: Model
    state: State | None
    """Without `sampling`, it ends up as the state after `ids`."""
    ids: Sequence[int]
    sampling: Sampling | None = None
    stops: Collection[int] = ()
    generator: torch.Generator = field(default_factory=torch.Generator)

    read: int = 0
    """How many of `ids` have been read."""
    tokens: list[int] = field(default_factory=list)
    row: decode.Row | None = None
    done: bool = False
    error: BaseException | None = None
    changed: threading.Event = field(default_factory=threading.Event)

    def begin_decoding(self, state: State) -> None:
        """Go on from `state` a token at a time, through the rest of `ids` and then the reply."""
        assert self.sampling is not None
        self.row = decode.Row(self.model, state, len(self.ids) - self.read + self.sampling.max_tokens)
        self.state = None

    def next_input(self) -> int:
        """Take the token to decode next: the rest of `ids` first, and then the one that was written last."""
        if self.read == len(self.ids):
            return self.tokens[-1]
        self.read += 1
        return self.ids[self.read - 1]

    def finish(self, error: BaseException | None = None) -> None:
        self.error = error
        self.row = None
        self.done = True
        self.changed.set()


class Engine:
    def __init__(self) -> None:
        self._waiting = deque[Request]()
        self._active: list[Request] = []
        self._stepping = threading.Lock()
        self._arrived = threading.Event()
        self._threads = 0
        self._next_long_read = 0.0

    def read(self, model: Model, state: State, ids: Sequence[int], progress: Progress = silent) -> State:
        request = Request(model, state, ids)
        self.run([request], progress)
        assert request.state is not None
        return request.state

    def run(self, requests: Sequence[Request], progress: Progress = silent, stage: str = "Reading") -> None:
        """Wait until all of these are done. If `progress` raises, they are given up."""
        total = sum(len(request.ids) + bool(request.sampling) for request in requests)
        with self._submitted(requests):
            for request in requests:
                while not request.done:
                    progress(stage, sum(other.read + other.done for other in requests), total)
                    self._wait(request)
                if request.error:
                    raise request.error

    def stream(self, request: Request) -> Generator[int, None, None]:
        """Yield each token as it is written. Closing the iterator gives the request up."""
        given = 0
        with self._submitted([request]):
            while not request.done or given < len(request.tokens):
                if given < len(request.tokens):
                    yield request.tokens[given]
                    given += 1
                else:
                    self._wait(request)
            if request.error:
                raise request.error

    @contextmanager
    def running(self) -> Iterator[None]:
        """Take the steps in a thread of the loop's own, so that no session waits for another's caller."""
        stopping = threading.Event()

        def loop() -> None:
            while not stopping.is_set():
                self._arrived.wait()
                self._arrived.clear()
                while (self._waiting or self._active) and not stopping.is_set():
                    with self._stepping:
                        self.step()

        thread = threading.Thread(target=loop, name="engine", daemon=True)
        self._threads += 1
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            self._arrived.set()
            thread.join()
            self._threads -= 1

    def step(self) -> None:
        self._drop_finished()
        while self._waiting and len(self._active) < MOST_ROWS:
            self._active.append(self._waiting.popleft())

        self._join_early()
        reading = [request for request in self._active if request.row is None and not request.done]
        long = [request for request in reading if len(request.ids) - request.read > self._piece(request)]
        self._read_short([request for request in reading if request not in long])
        if long:
            self._read_long(long[0], others=len(self._active) - len(long))

        replying = [request for request in self._active if request.row is not None and not request.done]
        # A row at the end of its chunk has an inner step to take. One a step keeps the others' pause short.
        learning = [request for request in replying if request.row and not request.row.room]
        self._decode([request for request in replying if request not in learning])
        if learning:
            self._decode(learning[:1])
            self._send_to_back(learning[0])

    def _send_to_back(self, request: Request) -> None:
        """Let the others have their turn first, at work that only one request gets in each step."""
        self._active.remove(request)
        self._active.append(request)

    def _drop_finished(self) -> None:
        self._active = [request for request in self._active if not request.done]

    def _join_early(self) -> None:
        """Decode the few tokens that open a reply, if so many share each step that this beats a pass of their own."""
        replies = [request for request in self._active if request.sampling]
        for request in replies:
            left = len(request.ids) - request.read
            if request.state and 0 < left <= min(len(replies), _LONGEST_OPENING):
                request.begin_decoding(request.state)

    def _read_short(self, requests: list[Request]) -> None:
        """Read prompts whole, oldest first, until they come to a piece. Those after one state are read as a batch."""
        tokens = 0
        while requests and tokens < self._piece(requests[0]):
            first = requests[0]
            batch = [other for other in requests if other.model is first.model and other.state is first.state]
            requests = [other for other in requests if other not in batch]
            prompts = [other.ids[other.read :] for other in batch]
            tokens += sum(map(len, prompts))
            with _failing(batch):
                assert first.state is not None
                _, state = read(first.model, select(first.state, [0] * len(batch)), *pad(prompts))
                for number, request in enumerate(batch):
                    _begin_reply(request, select(state, [number]))

    def _read_long(self, request: Request, others: int) -> None:
        """Read one piece. The long prompts take turns, and together get as much time as one of the `others`."""
        began = time.monotonic()
        if others and began < self._next_long_read:
            return
        size = self._piece(request)
        with _failing([request]):
            assert request.state is not None
            ids = torch.tensor([request.ids[request.read : request.read + size + 1]])
            _, request.state = read(request.model, request.state, ids, stop=size)
            request.read += size
            request.changed.set()
            if others:
                # This waits for a GPU, so that the clock counts the work and not only its launch.
                request.state.skipped.cpu()
        self._send_to_back(request)
        self._next_long_read = time.monotonic() + others * (time.monotonic() - began)

    def _piece(self, request: Request) -> int:
        """Count the tokens to read at once. A piece ends where a chunk does, and is longer if nobody can be waiting."""
        chunk = request.model.config.chunk
        alone = not self._threads and len(self._active) == 1
        chunks = max(math.ceil(_SMALLEST_PIECE / chunk), CHUNKS_IN_A_BLOCK if alone else 1)
        pending = request.state.pending[0] if request.state else 0
        return chunks * chunk - pending % chunk

    def _decode(self, requests: Sequence[Request]) -> None:
        rows = {request: request.row for request in requests if request.row}
        with _failing(requests):
            decode.step(list(rows.values()), [request.next_input() for request in rows])
            writing = [request for request in rows if request.read == len(request.ids)]
            _write_tokens(writing, [rows[request].logits for request in writing])

    @contextmanager
    def _submitted(self, requests: Sequence[Request]) -> Iterator[None]:
        self._waiting.extend(requests)
        self._arrived.set()
        try:
            yield
        finally:
            for request in requests:
                request.done = True
            # There may be no later step to let go of their states.
            if self._stepping.acquire(blocking=False):
                self._drop_finished()
                self._stepping.release()

    def _wait(self, request: Request) -> None:
        if self._threads:
            request.changed.wait(_WAIT_SECONDS)
            request.changed.clear()
            return
        with self._stepping:
            if not request.done:
                self.step()


@contextmanager
def _failing(requests: Sequence[Request]) -> Iterator[None]:
    """Give a failure to the requests that it struck, so that the others go on."""
    try:
        yield
    except BaseException as error:
        for request in requests:
            if not request.done:
                request.finish(error)
        if not isinstance(error, Exception):
            raise


def _begin_reply(request: Request, state: State) -> None:
    request.read = len(request.ids)
    if request.sampling is None:
        request.state = tightened(state)
        request.finish()
        return
    request.begin_decoding(state)
    _write_tokens([request], [state.logits[0]])


def _write_tokens(requests: Sequence[Request], logits: Sequence[torch.Tensor]) -> None:
    """Choose each request's next token. The greedy ones wait for the device once between them."""
    if not requests:
        return
    scores = torch.stack(list(logits))
    tokens = choose(scores, Sampling(), requests[0].generator)
    for row, request in enumerate(requests):
        if request.sampling and request.sampling.temperature:
            with _failing([request]):
                (tokens[row],) = choose(scores[row : row + 1], request.sampling, request.generator)
    for request, token in zip(requests, tokens, strict=True):
        assert request.sampling is not None
        if request.done:
            continue
        request.tokens.append(token)
        request.changed.set()
        if token in request.stops or len(request.tokens) == request.sampling.max_tokens:
            request.finish()
