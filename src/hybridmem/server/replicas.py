"""`serve --replicas`: whole servers as deployments of Ray Serve, behind a front that knows where each memory goes.

Each deployment has one replica, so a memory waits for its own to be started again, and never moves to another.
"""

import asyncio
import logging
import os
import secrets
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hybridmem.errors import InputError
from hybridmem.server import clients, guards
from hybridmem.server.keys import Keys
from hybridmem.server.memories import Share

Build = Callable[[Share], FastAPI]
"""Loads a server. It is sent to each replica, and called there."""

_LOG = logging.getLogger("uvicorn.error")
_SCOPE = ("type", "asgi", "http_version", "method", "scheme", "path", "raw_path", "query_string", "headers")
# A server has a queue of its own, and answers 429 beyond it.
_MOST_REQUESTS = 8192


@contextmanager
def running(build: Build, count: int, device: str, keys: Keys) -> Iterator[ASGIApp]:
    """Start the replicas on the cluster at $RAY_ADDRESS, or else on this machine, and give their front."""
    if ":" in device:
        raise InputError("Each replica takes a GPU of its own. Choose among them with CUDA_VISIBLE_DEVICES.")
    address = os.environ.get("RAY_ADDRESS") or "local"
    if address == "local":
        # Despite its name, this is what keeps Ray on loopback. It is read when Ray is imported.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # Its processes would otherwise look for their token in two different homes.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray
    from ray import serve

    connect = partial(ray.init, address, include_dashboard=False, logging_level=logging.WARNING, log_to_driver=False)
    names = [f"hybridmem-{os.getpid()}-{index}" for index in range(count)]
    with ExitStack() as stack:
        if address == "local":
            # Unless its home holds this file, a new Ray asks the clouds' metadata addresses where it runs.
            home = stack.enter_context(TemporaryDirectory(prefix="hybridmem-ray-"))
            Path(home, "ray_bootstrap_config.yaml").write_text("{}")
            replicas_home = {"HOME": str(Path.home())}
            with mock.patch.dict(os.environ, HOME=home):
                connect(runtime_env={"env_vars": replicas_home})
        else:
            connect()
        stack.callback(ray.shutdown)
        resources = _resources(ray.cluster_resources(), count, device)
        serve.start(proxy_location="Disabled")
        deployment = serve.deployment(_Replica, max_ongoing_requests=_MOST_REQUESTS, ray_actor_options=resources)
        targets = []
        for index, name in enumerate(names):
            targets.append(serve.RunTarget(deployment.bind(build, Share(index, count)), name, route_prefix=None))
            stack.callback(serve.delete, name)
        yield guards.Gatekeeper(_Front(serve.run_many(targets)), keys)


def _resources(cluster: dict[str, float], count: int, device: str) -> dict[str, float]:
    gpus = int(cluster.get("GPU", 0))
    if device == "cpu" or (device == "auto" and not gpus):
        # Ray gives a replica as many threads as it has whole cores.
        return {"num_cpus": cluster["CPU"] * 100 // count / 100}
    if count > gpus:
        raise InputError(f"{count} replicas need a GPU each, and Ray has {gpus}. Ask for fewer, or use --device cpu.")
    return {"num_cpus": 1, "num_gpus": 1}


class _Replica:
    def __init__(self, build: Build, share: Share) -> None:
        self._app = build(share)
        self._started = asyncio.Event()
        self._lifespan: asyncio.Task[None] | None = None
        self._running: set[asyncio.Task[None]] = set()

    async def respond(self, scope: Scope, body: bytes) -> AsyncIterator[Message]:
        """Yield what the server sends. When this is cancelled, the server hears that its client has gone."""
        self._lifespan = self._lifespan or asyncio.create_task(self._live())
        await self._started.wait()
        received = asyncio.Queue[Message]()
        sent = asyncio.Queue[Message | None]()
        received.put_nowait({"type": "http.request", "body": body})

        async def receive() -> Message:
            message = await received.get()
            if message["type"] == "http.disconnect":
                received.put_nowait(message)
            return message

        task = asyncio.create_task(self._app(scope, receive, sent.put))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        task.add_done_callback(lambda _: sent.put_nowait(None))
        try:
            message = await sent.get()
            while message is not None:
                yield message
                message = await sent.get()
        finally:
            received.put_nowait({"type": "http.disconnect"})

    async def _live(self) -> None:
        async with self._app.router.lifespan_context(self._app):
            self._started.set()
            await asyncio.Future()


class _Front:
    def __init__(self, handles: Sequence[Any]) -> None:
        self._handles = [handle.options(stream=True) for handle in handles]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        try:
            index = self._replica_for(request)
            body = await request.body()
            await clients.while_connected(request, self._relay(index, scope, body, send))
        except HTTPException as error:
            if error.status_code != clients.CLIENT_GONE:
                await guards.respond(None, error)(scope, receive, send)

    def _replica_for(self, request: Request) -> int:
        """Without a memory, a client keeps to one replica too, unless it names one, as a scrape of /metrics does."""
        count = len(self._handles)
        if clients.HEADER in request.headers:
            return Share.index_of(request.headers[clients.HEADER], count)
        named = request.query_params.get("replica")
        if named is None:
            return Share.index_of(request.client.host if request.client else "", count)
        if named not in map(str, range(count)):
            raise HTTPException(404, f"The replicas are 0 to {count - 1}.")
        return int(named)

    async def _relay(self, index: int, scope: Scope, body: bytes, send: Send) -> None:
        from ray.exceptions import RayError
        from ray.serve.exceptions import RayServeException

        messages = self._handles[index].respond.remote({key: scope[key] for key in _SCOPE}, body)
        begun = False
        try:
            async for message in messages:
                if not begun:
                    message["headers"] = [*message["headers"], (b"x-replica", str(index).encode())]
                    begun = True
                await send(message)
        except (RayError, RayServeException) as error:
            _LOG.error("Replica %d failed: %s", index, error)
            # A response that has begun is left unfinished, which closes its connection.
            if not begun:
                raise HTTPException(503, f"Replica {index} failed, and is being started again. Try again.") from None
        except asyncio.CancelledError:
            messages.cancel()
            raise
