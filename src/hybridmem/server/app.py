"""The routes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException

from hybridmem.agent import Agent
from hybridmem.errors import HybridmemError
from hybridmem.records import Context, ForgetPlan, ForgetReport, Head, LearnReport, NoteList, SleepReport
from hybridmem.server import clients, guards, metrics, page, replies, requests
from hybridmem.server.chats import Chats
from hybridmem.server.keys import Keys
from hybridmem.server.memories import Memories
from hybridmem.server.naming import Name

if TYPE_CHECKING:
    from hybridmem.server.upstream import Upstream


def create(memories: Memories, keys: Keys, upstream: "Upstream | None" = None, ignore_store: bool = False) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            async with tools, upstream.client if upstream else nullcontext():
                yield
        finally:
            memories.stop()

    # The pages of docs would load scripts from elsewhere. /openapi.json remains.
    app = FastAPI(title="hybridmem", docs_url=None, redoc_url=None, lifespan=lifespan)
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

    app.include_router(_memory_routes(memories))
    page.add(app, memories)
    tools = _add_mcp(app, memories)
    if upstream:
        from hybridmem.server import proxy

        app.include_router(proxy.routes(chats, upstream))
    else:
        app.include_router(replies.routes(chats))
    return app


def _add_mcp(app: FastAPI, memories: Memories) -> AbstractAsyncContextManager[None]:
    if find_spec("mcp"):
        from hybridmem.server.mcp import http

        return http.add(app, memories)

    @app.post("/mcp", include_in_schema=False)
    def missing() -> None:
        raise HTTPException(501, "This needs the MCP SDK. Install hybridmem's `mcp` extra, and start the server again.")

    return nullcontext()


def _memory_routes(memories: Memories) -> APIRouter:
    routes = APIRouter(prefix="/v1/memory")

    @routes.post("/learn")
    async def learn(body: requests.Learn, name: Name, request: Request) -> LearnReport:
        def work(agent: Agent) -> LearnReport:
            with memories.jobs.bulk(body.characters):
                found = body.reading()
                report = agent.learn_episodes(found.episodes, body.relearn)
            return replace(report, skipped=found.skipped + report.skipped, warnings=found.warnings + report.warnings)

        return await clients.start(memories, name, request, work)

    @routes.post("/sleep")
    async def sleep(name: Name, body: requests.Sleep | None = None) -> SleepReport:
        how = (body or requests.Sleep()).model_dump()
        return await asyncio.wrap_future(memories.sleep(name, **how))

    @routes.post("/remember")
    async def remember(body: requests.Remember, name: Name, request: Request) -> NoteList:
        work = partial(Agent.remember, text=body.text, date=body.date, replaces=body.replaces)
        return await clients.start(memories, name, request, work)

    @routes.get("/notes")
    async def notes(name: Name, request: Request, text: str | None = None, all: bool = False) -> NoteList:
        return await clients.start(memories, name, request, partial(Agent.notes, text=text, all=all))

    @routes.post("/context")
    async def context(body: requests.Context, name: Name, request: Request) -> Context:
        work = partial(Agent.context, text=body.text, max_tokens=body.max_tokens)
        return await clients.start(memories, name, request, work)

    @routes.get("/log")
    def log(name: Name) -> dict[str, Any]:
        sleep = {"sleep_failure": memories.failures.get(name), "sleeping": memories.sleeping.get(name)}
        return vars(memories.agent(name).log()) | sleep

    @routes.get("/show/{what}")
    def show(what: str, name: Name) -> dict[str, Any]:
        return memories.agent(name).show(what)

    @routes.get("/search")
    def find(text: str, name: Name, limit: int = 10) -> dict[str, Any]:
        return {"results": memories.agent(name).search(text, limit=limit)}

    @routes.post("/rollback")
    def rollback(body: requests.Rollback, name: Name) -> Head:
        return memories.agent(name).rollback(body.version)

    @routes.post("/restore")
    def restore(name: Name, body: requests.Restore | None = None) -> dict[str, list[str]]:
        with memories.using(name) as agent:
            return {"restored": agent.restore(*(body.ids if body else ()))}

    @routes.post("/forget/plan")
    def plan(body: requests.Plan, name: Name) -> ForgetPlan:
        return memories.agent(name).plan_forget(*body.ids, source=body.source, matching=body.matching)

    @routes.post("/forget")
    def forget(body: requests.Forget, name: Name) -> ForgetReport:
        with memories.using(name):
            report = memories.erase(name, body.ids, body.source, body.matching, body.token)
            return memories.rebuild(name, report).result() if body.rebuild else report

    return routes
