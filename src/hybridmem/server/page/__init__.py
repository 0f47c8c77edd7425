"""The page at `/`, and the routes that only it uses. Its files hold nothing of any memory, so they need no key."""

import json
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException

from hybridmem.agent import Agent, surprises
from hybridmem.errors import HybridmemError, StaleError
from hybridmem.readers import read_content
from hybridmem.records import clean_text
from hybridmem.server import guards
from hybridmem.server.clients import Caller, Client
from hybridmem.server.jobs import LONG_CHARACTERS
from hybridmem.server.memories import stored
from hybridmem.store import browsing
from hybridmem.store.database import now

# By our own table, since the system's may call a script plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir() if path.suffix in _TYPES}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
# An upload that keeps less of the stored one of its name may be another file, so the user is asked.
_SHARE_OF_AN_EDIT = 0.5

Json = dict[str, Any]
Offset = Annotated[int, Query(ge=0)]
Limit = Annotated[int, Query(ge=1, le=200)]
Ids = Annotated[list[str], Query(max_length=200)]
Text = Annotated[str, Query(max_length=1000)]
Source = Annotated[str, Query(min_length=1, max_length=1000)]
PostedIds = Annotated[tuple[str, ...], Body(embed=True, max_length=1000)]
PostedText = Annotated[str, Body(embed=True)]
PostedSource = Annotated[str | None, Body(embed=True)]

files = APIRouter(include_in_schema=False)
router = APIRouter(tags=["page"])


@files.get("/")
def index() -> Response:
    return file("index.html")


@files.get("/page/{name}")
def file(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404, "The page has no such file.")
    return Response(_FILES[name].read_bytes(), media_type=_TYPES[_FILES[name].suffix], headers=_HEADERS)


@router.get("/names")
def names(client: Caller) -> Json:
    """List the memories, unless a key is used, which must not learn of those that it does not open."""
    paths = stored(client.agent.memory.folder.parent)
    return {"names": [] if "authorization" in client.request.headers else [path.name for path in paths]}


@router.get("/overview")
def overview(client: Caller) -> Json:
    # The status is read first, so that the counts are those of after a sleep that is said to be over.
    return client.memories.sleep_status(client.name) | browsing.counts(client.agent.memory)


@router.get("/browse")
def browse(client: Caller, text: Text = "", all: bool = False, offset: Offset = 0, limit: Limit = 25) -> Json:
    return browsing.notes(client.agent.memory, text, all, offset, limit)


@router.get("/describe")
def describe(client: Caller, id: Ids) -> Json:
    return {"notes": browsing.described(client.agent.memory, id)}


@router.get("/related")
async def related(client: Caller, text: Text) -> Json:
    return await client.run(lambda agent: describe(client, [note.id for note in agent.relevant(text)]))


@router.post("/said")
def said(client: Caller, text: PostedText) -> Json:
    """List what is stored of a message. This is a POST, since a message may be too long for an address."""
    return {"notes": browsing.stored_of(client.agent.memory, text)}


@router.get("/sources")
def sources(client: Caller, text: Text = "", rolled_back: bool = False, offset: Offset = 0, limit: Limit = 25) -> Json:
    return browsing.sources_having(client.agent.memory, text, rolled_back, offset, limit)


@router.get("/source")
def source(client: Caller, id: Ids, offset: Offset = 0, limit: Limit = 25) -> Json:
    return browsing.source(client.agent.memory, id, offset, limit)


@router.get("/versions")
def versions(client: Caller, offset: Offset = 0, limit: Limit = 25) -> Json:
    return browsing.versions(client.agent.memory, offset, limit)


@router.get("/changes")
def changes(client: Caller, old: str, new: str) -> Json:
    return browsing.changes(client.agent.memory, old, new)


@router.get("/snapshot/{version}")
def snapshot(client: Caller, version: int) -> Json:
    return browsing.snapshot(client.agent.memory, version)


@router.post("/erase/preview")
def preview(client: Caller, ids: PostedIds = (), source: PostedSource = None) -> Json:
    """Give the plan of a forget. Each note is cut down to its id, since a whole export may have millions."""
    plan = client.agent.plan_forget(*ids, source=source)
    titles = browsing.titles(client.agent.memory, [loss.id for loss in plan.losses])
    losses = []
    for loss in plan.losses:
        notes = [{"id": note.id} for note in loss.notes]
        losses.append(vars(loss) | {"title": titles.get(loss.id, ""), "notes": notes})
    return vars(plan) | {"losses": losses, "returning": [note.text for note in plan.returning]}


@router.post("/erase")
def erase(client: Caller, token: PostedText, ids: PostedIds = (), source: PostedSource = None) -> Json:
    """Forget, and give the record of what went, of which the memory keeps no copy."""
    plan = preview(client, ids, source)
    if plan["token"] != token:
        raise StaleError("The memory has changed since you were shown what would go. Nothing was erased.")
    report = client.memories.forget(client.name, ids, source=source, token=token)
    return {
        "memory": client.name,
        "erased_at": now(),
        "forgotten": report.forgotten,
        "losses": plan["losses"],
        "erased_versions": report.erased_versions,
        "head_before": plan["head"],
        "head": report.version,
        "warning": report.warning,
    }


@router.post("/upload")
async def upload(client: Caller, source: Source, replace: bool = False, relearn: bool = False) -> Response:
    """Learn the file that is the body."""
    content = await client.request.body()
    source = clean_text(source)

    def work(agent: Agent) -> Json:
        with client.memories.jobs.bulk(len(content)):
            reading = read_content(content, source, agent.progress)
        share = browsing.share_kept(agent.memory, source, reading.episodes)
        if share is not None and share < _SHARE_OF_AN_EDIT and not (replace or relearn):
            return {"free_name": browsing.free_name(agent.memory, source)}
        # A small zip may hold a long read.
        characters = sum(len(turn.content) for episode in reading.episodes for turn in episode.turns)
        with client.memories.jobs.bulk(characters):
            report = agent.learn_episodes(reading.episodes, relearn, upload=source)
        return {
            "episodes": report.episodes,
            "skipped": reading.skipped + report.skipped,
            "warnings": reading.warnings + report.warnings,
            "updated": share is not None,
        }

    return _with_progress(client, work)


@router.get("/surprise/{episode}")
async def surprise(client: Caller, episode: str, part: Offset = 0) -> Response:
    return _with_progress(client, lambda agent: surprises.of_episode(agent.runtime, episode, part))


@router.post("/surprise")
async def surprise_of_text(client: Caller, text: PostedText) -> Response:
    return _with_progress(client, lambda agent: surprises.of_text(agent.runtime, text))


@router.post("/inspect/{version}")
async def inspect(client: Caller, version: int) -> Response:
    def work(agent: Agent) -> Json:
        # It trains a merged adapter, so it waits its turn as a long file does.
        with client.memories.jobs.bulk(LONG_CHARACTERS + 1), TemporaryDirectory() as folder:
            return {"html": Path(agent.inspect(folder, version)["path"]).read_text("utf-8")}

    return _with_progress(client, work)


def _with_progress(client: Client, work: Callable[[Agent], Json]) -> Response:
    """Stream long work as lines of JSON: any number with `progress`, and then one with `result` or `error`."""

    def watched(send: Callable[[Json], object], agent: Agent) -> None:
        def progress(stage: str, done: int, total: int) -> None:
            send({"progress": {"stage": stage, "done": done, "total": total}})

        with client.memories.reporting(progress):
            send({"result": work(agent)})

    steps = client.stream(watched)

    async def lines() -> AsyncIterator[str]:
        try:
            async with aclosing(steps):
                async for step in steps:
                    yield json.dumps(step, default=asdict) + "\n"
        except Exception as error:
            if not isinstance(error, HybridmemError | HTTPException):
                logging.getLogger("uvicorn.error").exception("A request of the page failed.")
            yield json.dumps(guards.describe(error)[1]) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson", headers={"Cache-Control": "no-store"})
