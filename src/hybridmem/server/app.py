"""Puts the routes together."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

from fastapi import Depends, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException
from starlette.routing import Route

from hybridmem.errors import HybridmemError
from hybridmem.server import clients, guards, metrics, page, proxy, replies, routes
from hybridmem.server.chats import Chats
from hybridmem.server.keys import Keys
from hybridmem.server.memories import Memories
from hybridmem.server.upstream import Upstream


def create(memories: Memories, keys: Keys, upstream: Upstream | None = None, ignore_store: bool = False) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            async with tools, upstream.client if upstream else nullcontext():
                yield
        finally:
            memories.stop()

    # The pages of docs would load scripts from elsewhere. /openapi.json remains.
    app = FastAPI(title="hybridmem", docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.memories = memories
    chats = Chats(memories, ignore_store)
    app.add_middleware(guards.Gatekeeper, known=keys)
    app.add_middleware(metrics.Timer, metrics=chats.metrics)
    for kind in (HybridmemError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, guards.respond)

    async def health() -> dict[str, Any]:
        return {"status": "ok", "live_sessions": len(memories.live), "requests": len(memories.jobs)}

    for path in guards.HEALTH:
        app.get(path)(health)

    @app.get("/metrics")
    def measurements() -> Response:
        return Response(generate_latest(chats.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    for router in (routes.router, page.router):
        app.include_router(router, prefix="/v1/memory", dependencies=[Depends(clients.require_name)])
    app.include_router(page.files)
    tools = _add_mcp(app, memories)
    app.include_router(proxy.routes(chats, upstream) if upstream else replies.routes(chats))
    return app


def _add_mcp(app: FastAPI, memories: Memories) -> AbstractAsyncContextManager[None]:
    """Serve the tools at /mcp, behind the server's own checks. The app must run inside what this returns."""
    if not find_spec("mcp"):

        @app.post("/mcp", include_in_schema=False)
        def missing() -> None:
            raise HTTPException(501, "This needs the MCP SDK. Install hybridmem's `mcp` extra, and start again.")

        return nullcontext()

    from mcp.server.transport_security import TransportSecuritySettings

    from hybridmem.server import mcp

    server = mcp.create(lambda: memories, clients.name_in)
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    # With no sessions, each call's own key and X-Memory decide what it reaches.
    inner = server.streamable_http_app(stateless_http=True, json_response=True, transport_security=unchecked)
    app.router.routes.append(Route("/mcp", inner, methods=["POST"]))
    return server.session_manager.run()
