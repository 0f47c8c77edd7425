"""The page's routes that use a model, or change the memory."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response

from hybridmem.agent import Agent, surprises
from hybridmem.errors import StaleError
from hybridmem.readers import read_content
from hybridmem.records import ForgetPlan, Head, clean_text
from hybridmem.server import clients
from hybridmem.server.jobs import LONG_CHARACTERS
from hybridmem.server.memories import Memories
from hybridmem.server.naming import Name
from hybridmem.server.page import progress
from hybridmem.server.page.reads import Offset, Text
from hybridmem.store import browsing
from hybridmem.store.database import now

# An upload that keeps less of the stored one of its name may be another file, so the user is asked.
_SHARE_OF_AN_EDIT = 0.5

Ids = Annotated[tuple[str, ...], Body(embed=True, max_length=1000)]
Field = Annotated[str, Body(embed=True)]
OptionalField = Annotated[str | None, Body(embed=True)]
Number = Annotated[int, Body(embed=True, ge=0)]


def routes(memories: Memories) -> APIRouter:
    router = APIRouter()

    @router.get("/related")
    async def related(name: Name, request: Request, text: Text) -> dict[str, Any]:
        def work(agent: Agent) -> list[dict[str, Any]]:
            return browsing.described(agent.memory, [note.id for note in agent.relevant(text)])

        return {"notes": await clients.start(memories, name, request, work)}

    @router.post("/upload")
    async def upload(
        name: Name,
        request: Request,
        source: Annotated[str, Query(min_length=1, max_length=1000)],
        replace: bool = False,
        relearn: bool = False,
    ) -> Response:
        """The body is the file."""
        work = partial(_learn, memories, await request.body(), clean_text(source), replace or relearn, relearn)
        return await progress.stream(memories, name, request, work)

    @router.get("/surprise/{episode}")
    async def surprise(name: Name, request: Request, episode: str, part: Offset = 0) -> Response:
        def work(agent: Agent) -> dict[str, Any]:
            return surprises.of_episode(agent.runtime, episode, part)

        return await progress.stream(memories, name, request, work)

    @router.post("/surprise")
    async def surprise_of_text(name: Name, request: Request, text: Field) -> Response:
        def work(agent: Agent) -> dict[str, Any]:
            return surprises.of_text(agent.runtime, text)

        return await progress.stream(memories, name, request, work)

    @router.post("/inspect/{version}")
    async def inspect(name: Name, request: Request, version: int) -> Response:
        return await progress.stream(memories, name, request, partial(_inspect, memories, version))

    @router.post("/move")
    def move(name: Name, version: Number, head: Number) -> Head:
        """Roll back or restore, if the head is still the one that the preview began from."""
        return memories.agent(name).rollback(version, head=head)

    @router.post("/erase/preview")
    def preview(name: Name, ids: Ids = (), source: OptionalField = None) -> dict[str, Any]:
        agent = memories.agent(name)
        plan = agent.plan_forget(*ids, source=source)
        return vars(plan) | {"losses": _losses(agent, plan), "returning": [note.text for note in plan.returning]}

    @router.post("/erase")
    def erase(name: Name, token: Field, ids: Ids = (), source: OptionalField = None) -> dict[str, Any]:
        """Give the record of what went, of which the memory keeps no copy."""
        agent = memories.agent(name)
        plan = agent.plan_forget(*ids, source=source)
        if plan.token != token:
            raise StaleError("The memory has changed since you were shown what would go. Nothing was erased.")
        losses = _losses(agent, plan)
        report = memories.forget_now(name, ids, source=source, token=token)
        return {
            "memory": name,
            "erased_at": now(),
            "forgotten": report.forgotten,
            "losses": losses,
            "erased_versions": report.erased_versions,
            "head_before": plan.head,
            "head": report.version,
            "warning": report.warning,
        }

    return router


def _losses(agent: Agent, plan: ForgetPlan) -> list[dict[str, Any]]:
    """Cut each note down to its id, since a whole export may have millions."""
    titles = browsing.titles(agent.memory, [loss.id for loss in plan.losses])
    losses = []
    for loss in plan.losses:
        notes = [{"id": note.id} for note in loss.notes]
        losses.append(vars(loss) | {"title": titles.get(loss.id, ""), "notes": notes})
    return losses


def _learn(
    memories: Memories, content: bytes, source: str, replace: bool, relearn: bool, agent: Agent
) -> dict[str, Any]:
    with memories.jobs.bulk(len(content)):
        reading = read_content(content, source, agent.progress)
    share = browsing.share_kept(agent.memory, source, reading.episodes)
    if share is not None and share < _SHARE_OF_AN_EDIT and not replace:
        return {"free_name": browsing.free_name(agent.memory, source)}
    # A small zip may hold a long read.
    with memories.jobs.bulk(sum(len(turn.content) for episode in reading.episodes for turn in episode.turns)):
        report = agent.learn_episodes(reading.episodes, relearn, upload=source)
    return {
        "episodes": report.episodes,
        "skipped": reading.skipped + report.skipped,
        "warnings": reading.warnings + report.warnings,
        "updated": share is not None,
    }


def _inspect(memories: Memories, version: int, agent: Agent) -> dict[str, str]:
    # It trains a merged adapter, so it waits its turn as a long file does.
    with memories.jobs.bulk(LONG_CHARACTERS + 1), TemporaryDirectory() as folder:
        report = agent.inspect(folder, version)
        return {"html": Path(report["path"]).read_text("utf-8")}
