"""Starts the server, or its MCP tools alone."""

import socket
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hybridmem.cli.options import Options, require, with_options
from hybridmem.cli.output import note, print_json, show_progress
from hybridmem.config import Config
from hybridmem.errors import HybridmemError, InputError
from hybridmem.host.files import default_memory
from hybridmem.store.database import FILE_NAME

if TYPE_CHECKING:
    from fastapi import FastAPI

    from hybridmem.server.memories import Memories

_GRACE_SECONDS = 10
_IDLE_SECONDS = 60
_MCP_CALLS_AT_ONCE = 64


@with_options
def serve(
    options: Options,
    host: Annotated[str, typer.Option(help="Any but a loopback address needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    api_key: Annotated[str | None, typer.Option(envvar="HYBRIDMEM_API_KEY", help="Opens every memory.")] = None,
    keys_file: Annotated[
        Path | None, typer.Option("--keys", metavar="FILE", help="More keys, each with the memories that it opens.")
    ] = None,
    idle_seconds: Annotated[
        float | None,
        typer.Option(min=0, help="A memory sleeps after so long unused; 0 never. Default: 60, or 0 with --upstream."),
    ] = None,
    ignore_store: Annotated[
        bool, typer.Option("--ignore-store", help="Learn also from requests with `store: false`.")
    ] = False,
    max_sessions: Annotated[int, typer.Option(min=1, help="Conversations whose state stays on the device.")] = 64,
    max_queue: Annotated[int, typer.Option(min=1, max=4096, help="Requests at once. More get status 429.")] = 64,
    max_session_gb: Annotated[
        float | None,
        typer.Option(min=0.001, help="For those states. Default: 50% of free memory; 90% on a GPU."),
    ] = None,
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Another OpenAI-compatible model replies. Key: $HYBRIDMEM_UPSTREAM_KEY."),
    ] = None,
    upstream_model: Annotated[str | None, typer.Option(metavar="NAME", help="For requests that name none.")] = None,
    upstream_seconds: Annotated[float, typer.Option(min=0.001, help="How long the upstream may be silent.")] = 300,
    context_tokens: Annotated[int, typer.Option(min=1, help="The most to add to a request to the upstream.")] = 640,
    replicas: Annotated[int | None, typer.Option(min=1, help="Run so many on Ray Serve, one for each GPU.")] = None,
) -> None:
    """Serve OpenAI's API and MCP. --memory is a folder of memories, which the X-Memory header chooses among."""
    require("server", "fastapi", "uvicorn", "httpx", "cachetools", "prometheus_client")
    if replicas:
        require("ray", "ray")
    import uvicorn

    from hybridmem.agent import Agent
    from hybridmem.server import app, guards, keys, memories
    from hybridmem.server.replicas import running
    from hybridmem.server.upstream import Upstream

    known = keys.load(keys_file, api_key)
    folder = options.folder if options.memory else default_memory().expanduser().with_name("memories")
    # A replica may have another working folder.
    folder = folder.absolute()
    if not (known or guards.is_loopback(host)):
        raise InputError(f"Others could reach {host!r}, so it needs an API key. Set HYBRIDMEM_API_KEY or --keys.")
    # A folder of that name is just another memory.
    if folder.is_file() or (folder / FILE_NAME).is_file():
        raise InputError(f"{folder} is not a folder of memories. Serve the folder above, with X-Memory: {folder.name}.")
    if upstream_model and upstream is None:
        raise InputError("--upstream-model needs --upstream URL.")
    other = None if upstream is None else Upstream(upstream, upstream_model, upstream_seconds, context_tokens)
    if idle_seconds is None:
        # No reply of an upstream would use what a sleep makes.
        idle_seconds = 0 if other else _IDLE_SECONDS

    # With no model named, the one that the memories were made for is served.
    example = None if options.preset or options.model else next(iter(memories.stored(folder)), None)
    config = options.resolve(example)

    def configure(path: Path) -> Config:
        return options.resolve(path) if (path / FILE_NAME).exists() else config

    def build(share: memories.Share) -> "FastAPI":
        with show_progress() as progress:
            plain = Agent.without_memory(config, options.device, options.backend, progress)
            # What the first request would otherwise wait for.
            if other:
                _ = plain.runtime.note_models.embed(["-"]), plain.runtime.note_models.rerank
            else:
                _ = plain.runtime.learner
        session_bytes = max_session_gb and max_session_gb * 1e9
        served = memories.Memories(
            folder, plain, configure, idle_seconds, max_sessions, max_queue, session_bytes, share
        )
        return app.create(served, known, other, ignore_store)

    with _listen(host, port) as listener, ExitStack() as stack:
        if replicas:
            note(f"Starting {replicas} replicas on Ray Serve.")
            routes = stack.enter_context(running(build, replicas, options.device, known))
        else:
            routes = build(memories.ALONE)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/v1"
        note(f"Serving {other.url if other else config.model} and the memories in {folder} at {url}")
        if options.json:
            print_json({"url": url})
        settings = uvicorn.Config(routes, access_log=False, ws="none", timeout_graceful_shutdown=_GRACE_SECONDS)
        uvicorn.Server(settings).run([listener])


@with_options
def mcp(
    options: Options,
    idle_seconds: Annotated[float, typer.Option(min=0, help="The memory sleeps after so long unused; 0 never.")] = 0,
) -> None:
    """Give the memory to an MCP client, as the tools remember, recall, list_notes and forget."""
    require("mcp", "mcp")
    config = options.resolve(options.folder)
    folder = options.folder.absolute()
    from hybridmem.server.mcp import serve_stdio

    def load() -> "Memories":
        from hybridmem.agent import Agent
        from hybridmem.server.memories import OneMemory

        plain = Agent.without_memory(config, options.device, options.backend, lambda stage, *_: note(stage))
        return OneMemory(folder, plain, lambda _: config, idle_seconds, 1, _MCP_CALLS_AT_ONCE)

    note(f"Serving the memory in {folder} over MCP, on standard input and output.")
    serve_stdio(load, folder.name)


def _listen(host: str, port: int) -> socket.socket:
    """Open the port before the model loads, so that one in use is found at once."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise HybridmemError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from error
