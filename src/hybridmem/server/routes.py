"""The routes under /v1/memory that do what the commands of the same names do."""

import asyncio
import json
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, Field

from hybridmem import records
from hybridmem.agent import Agent
from hybridmem.errors import InputError
from hybridmem.readers import chats, files
from hybridmem.readers.reading import Reading
from hybridmem.server.clients import Caller
from hybridmem.server.requests import MAX_PROMPT_CHARACTERS, Tokens
from hybridmem.store import sources

router = APIRouter()


class Learn(BaseModel, extra="forbid"):
    text: str | None = None
    """The content of any file that `learn` reads."""
    messages: list[Any] | None = None
    source: Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(records.clean_text)] = "upload"
    relearn: bool = False


@router.post("/learn")
async def learn(client: Caller, body: Learn) -> records.LearnReport:
    if (body.text is None) == (body.messages is None):
        raise InputError("Give either text or messages.")

    def work(agent: Agent) -> records.LearnReport:
        reading = Reading()
        with client.memories.jobs.bulk(len(body.text or json.dumps(body.messages, ensure_ascii=False))):
            if body.messages is not None:
                reading.add(chats.from_messages(body.messages, body.source))
            else:
                reading.add(files.read(records.clean_text(body.text or "").encode(), body.source, files.Context()))
            if not reading.episodes:
                raise InputError("There is nothing to learn in this.")
            report = agent.learn_episodes(reading.episodes, body.relearn)
        return replace(report, skipped=reading.skipped + report.skipped, warnings=reading.warnings + report.warnings)

    return await client.run(work)


class Sleep(BaseModel, extra="forbid"):
    rehearse: bool = True
    merge: bool = False


@router.post("/sleep")
async def sleep(client: Caller, body: Sleep | None = None) -> records.SleepReport:
    return await asyncio.wrap_future(client.memories.sleep(client.name, **dict(body or Sleep())))


class Remember(BaseModel, extra="forbid"):
    text: str
    date: str | None = None
    replaces: str | None = None


@router.post("/remember")
async def remember(client: Caller, body: Remember) -> records.NoteList:
    return await client.run(lambda agent: agent.remember(**dict(body)))


@router.get("/notes")
async def notes(client: Caller, text: str | None = None, all: bool = False) -> records.NoteList:
    return await client.run(lambda agent: agent.notes(text, all=all))


class Context(BaseModel, extra="forbid"):
    text: Annotated[str, Field(max_length=MAX_PROMPT_CHARACTERS)]
    max_tokens: Tokens | None = None


@router.post("/context")
async def context(client: Caller, body: Context) -> records.Context:
    return await client.run(lambda agent: agent.context(**dict(body)))


@router.get("/log")
def log(client: Caller) -> dict[str, Any]:
    return client.memories.sleep_status(client.name) | vars(client.agent.log())


@router.get("/show/{what}")
def show(client: Caller, what: str) -> dict[str, Any]:
    return client.agent.show(what)


@router.get("/search")
def search(client: Caller, text: str, limit: int = 10) -> dict[str, Any]:
    return {"results": client.agent.search(text, limit=limit)}


class Rollback(BaseModel, extra="forbid"):
    version: int | str
    head: int | None = None


@router.post("/rollback")
def rollback(client: Caller, body: Rollback) -> records.Head:
    return client.agent.rollback(**dict(body))


class Ids(BaseModel, extra="forbid"):
    ids: list[str] = []


@router.post("/restore")
def restore(client: Caller, body: Ids | None = None) -> dict[str, list[str]]:
    with client.memories.using(client.name) as agent:
        return {"restored": agent.restore(*(body or Ids()).ids)}


class Plan(Ids):
    matching: str | None = None
    source: Annotated[str, AfterValidator(sources.named_remotely)] | None = None


@router.post("/forget/plan")
def plan(client: Caller, body: Plan) -> records.ForgetPlan:
    return client.agent.plan_forget(*body.ids, source=body.source, matching=body.matching)


class Forget(Plan):
    rebuild: bool = True
    token: str | None = None


@router.post("/forget")
def forget(client: Caller, body: Forget) -> records.ForgetReport:
    return client.memories.forget(client.name, **dict(body), wait=True)
