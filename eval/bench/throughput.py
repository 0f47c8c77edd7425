"""Times many sessions at once: each reads a context of its own, and then they all write a reply."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from secrets import token_hex
from typing import Any
from urllib.request import Request, urlopen

import numpy as np
import torch

from hybridmem import texts
from hybridmem.agent.runtime import Runtime
from hybridmem.config import Config
from hybridmem.engine.conversation import Conversation, Usage
from hybridmem.errors import HybridmemError, InputError
from hybridmem.eval.bench import engines, peer
from hybridmem.eval.serving import serving
from hybridmem.host import machine, plots, shapes
from hybridmem.host.progress import Progress
from hybridmem.model import state as states
from hybridmem.model.calibration import with_stand_in_statistics
from hybridmem.model.sampling import Sampling

SYSTEMS = ("engine", "server", engines.STOCK, *peer.SYSTEMS)
_WARM_UP_SESSIONS = 8
_WARM_UP_TOKENS = 8
_GO_ON = "Go on with this text, and write at least a thousand words more."

Report = dict[str, Any]


@dataclass
class Session:
    """When one session's tokens came, in seconds."""

    first_token: float
    """Since it sent its context."""
    asked: float
    times: list[float]
    """Of each piece of its reply, on the same clock as `asked`."""
    tokens: int
    context_tokens: int
    bytes: int | None = None


System = Callable[[int, int, int], Sequence[Session]]
"""Runs so many sessions, with contexts and replies of so many tokens."""


def measure(
    config: Config,
    device: str,
    backend: str,
    sessions: Sequence[int],
    lengths: Sequence[int],
    names: Sequence[str],
    urls: Mapping[str, str],
    tokens: int | None,
    read_once: bool,
    progress: Progress,
    keep: Callable[[Report], None],
) -> Report:
    """Time each system. A reply is one chunk long by default, so that each session takes one inner step.

    With `read_once`, the engine and llama.cpp read one context, and each session gets a copy of what that leaves.
    """
    for name in names:
        if name not in SYSTEMS:
            raise InputError(f"There is no system {name!r}. Choose among {', '.join(SYSTEMS)}.")
    runtime = Runtime(None, config, device, backend, progress)
    tokens = tokens or config.chunk
    report = machine.describe(runtime.device, runtime.base.model.dtype)
    report |= {"model": config.model, "precision": config.dtype, "reply_tokens": tokens, "rows": []}
    for name in [*names, *urls]:
        with ExitStack() as stack:
            system: System = partial(_over_http, runtime, urls.get(name, ""), "unused")
            if name not in urls:
                system = _open(name, runtime, device, backend, stack, read_once)
            system(1, min(max(lengths), config.chunk + 1), _WARM_UP_TOKENS)
            system(min(max(sessions), _WARM_UP_SESSIONS), _WARM_UP_TOKENS, _WARM_UP_TOKENS)
            for length, count in product(lengths, sessions):
                progress(f"{name}: {count} sessions of {length:,} tokens", 0, 1)
                report["rows"].append({"system": name, "sessions": count, "length": length})
                report["rows"][-1] |= _figures(system(count, length, tokens))
                if read_once:
                    del report["rows"][-1]["first_token_p95_s"]
                keep(report)
    return report


def plot(report: Report) -> bytes:
    """Draw tokens a second against sessions as a PNG, with a panel for each length."""
    rows = report["rows"]
    lengths = sorted({row["length"] for row in rows})
    counts = sorted({row["sessions"] for row in rows})
    figure = plots.figure(4.5 * len(lengths), 3.6)
    for length, axes in zip(lengths, figure.subplots(1, len(lengths), sharey=True, squeeze=False)[0], strict=True):
        for name in dict.fromkeys(row["system"] for row in rows):
            own = [row for row in rows if (row["system"], row["length"]) == (name, length)]
            axes.plot([row["sessions"] for row in own], [row["tokens_per_s"] for row in own], "o-", label=name)
        axes.set_xscale("log", base=2)
        axes.set_xticks(counts, map(str, counts))
        axes.set(xlabel="Sessions", title=f"Contexts of {length:,} tokens")
        axes.grid(alpha=0.25)
    figure.axes[0].set(ylabel="Tokens a second, in all", ylim=(0, None))
    figure.axes[-1].legend(frameon=False, fontsize="small")
    figure.suptitle(f"{report['model']} on {report['device']}", parse_math=False, fontsize=10)
    return plots.png(figure)


def _open(name: str, runtime: Runtime, device: str, backend: str, stack: ExitStack, read_once: bool) -> System:
    if name == "engine":
        stack.enter_context(runtime.engine.running())
        return partial(_in_engine, runtime, read_once)
    if name == engines.STOCK:
        return partial(_in_lockstep, lambda longest, count: engines.Stock(runtime.base), False)
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hybridmem-bench-")))
    if name == "server":
        url, key = stack.enter_context(serving(scratch, runtime.config, device, backend, "--max-queue=256"))
        return partial(_over_http, runtime, url, key)
    peer.require(runtime.device)
    path = scratch / "model.gguf"
    peer.write(runtime.base, runtime.config.dtype, path)
    build = partial(peer.Peer, name, str(path), runtime.device)
    return partial(_in_lockstep, build, read_once)


def _figures(sessions: Sequence[Session]) -> dict[str, Any]:
    seconds = max(session.times[-1] for session in sessions) - min(session.asked for session in sessions)
    pauses = np.concatenate([np.diff([session.asked, *session.times]) for session in sessions])
    tokens = sum(session.tokens for session in sessions)
    return {
        "tokens": tokens,
        "context_tokens": sessions[0].context_tokens,
        "tokens_per_s": tokens / seconds,
        "first_token_p95_s": float(np.percentile([session.first_token for session in sessions], 95)),
        "token_p95_ms": 1000 * float(np.percentile(pauses, 95)),
        "longest_pause_s": float(pauses.max()),
        "session_mb": sessions[0].bytes and sessions[0].bytes / 1e6,
    }


def _in_engine(runtime: Runtime, read_once: bool, count: int, length: int, tokens: int) -> list[Session]:
    """Run our step loop in this process. No token ends a reply."""
    is_random = runtime.config.model.startswith(shapes.RANDOM)
    model = with_stand_in_statistics(runtime.base.model) if is_random else runtime.learner

    def read(ids: list[int]) -> tuple[Conversation, float]:
        began = time.perf_counter()
        conversation = Conversation.open(model, runtime.template, (), engine=runtime.engine).read(ids)
        float(conversation.state.logits[0, 0])
        return conversation, time.perf_counter() - began

    def reply(conversation: Conversation, first_token: float) -> Session:
        asked = time.perf_counter()
        usage = Usage()
        times = _timed(conversation.reply(Sampling(max_tokens=tokens), torch.Generator(), usage))
        return Session(first_token, asked, times, usage.completion_tokens, length, conversation.size())

    with ThreadPoolExecutor(count) as pool:
        readings = list(pool.map(read, _ids(1 if read_once else count, length).tolist()))
        readings += [(_copied(readings[0][0]), 0.0) for _ in range(count - len(readings))]
        return list(pool.map(reply, *zip(*readings, strict=True)))


def _copied(conversation: Conversation) -> Conversation:
    saved = states.stored(conversation.model, conversation.state)
    own = {name: tensor.clone() for name, tensor in saved.items()}
    return replace(conversation, state=states.restore(conversation.model, own))


def _over_http(runtime: Runtime, url: str, key: str, count: int, length: int, tokens: int) -> list[Session]:
    """Chat with a server of OpenAI's API. A context is sent once to be read, and then again for its reply."""
    prose = runtime.template.fragment(" ".join(texts.load("generic")["audit"]))
    context = runtime.template.decode((prose * (length // len(prose) + 1))[:length])
    messages = [f"{token_hex(4)}\n{context}\n\n{_GO_ON}" for _ in range(count)]

    def chat(message: str, max_tokens: int) -> Session:
        body = {"model": "any", "messages": [{"role": "user", "content": message}], "max_tokens": max_tokens}
        body |= {"temperature": 0, "stream": True, "stream_options": {"include_usage": True}}
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
        asked = time.perf_counter()
        times = []
        usage: dict[str, int] = {}
        try:
            with urlopen(Request(f"{url}/chat/completions", json.dumps(body).encode(), headers)) as response:
                for line in response:
                    if line.startswith(b"data: {"):
                        times.append(time.perf_counter())
                        usage = json.loads(line.removeprefix(b"data: ")).get("usage") or usage
            return Session(times[0] - asked, asked, times, usage["completion_tokens"], usage["prompt_tokens"])
        except (OSError, ValueError, LookupError) as error:
            raise HybridmemError(f"{url} gave no streamed reply with its usage: {error}") from error

    with ThreadPoolExecutor(count) as pool:
        firsts = list(pool.map(partial(chat, max_tokens=1), messages))
        replies = pool.map(partial(chat, max_tokens=tokens), messages)
        return [replace(reply, first_token=first.first_token) for first, reply in zip(firsts, replies, strict=True)]


def _in_lockstep(
    build: Callable[[int, int], engines.Engine], read_once: bool, count: int, length: int, tokens: int
) -> list[Session]:
    """Run a peer's own batch, in which all rows take each step together."""
    engine = build(length + tokens, count)
    began = time.perf_counter()
    token = int(engine.prefill(_ids(1 if read_once else count, length))[0].argmax())
    asked = time.perf_counter()
    times = []
    for _ in range(tokens):
        token = int(engine.step(token)[0].argmax())
        times.append(time.perf_counter())
    return [Session(asked - began, asked, times, tokens, length)] * count


def _ids(count: int, length: int) -> torch.Tensor:
    return torch.randint(256, (count, length), generator=torch.Generator().manual_seed(0))


def _timed(pieces: Iterator[str]) -> list[float]:
    return [time.perf_counter() for _ in pieces]
