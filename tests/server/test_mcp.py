"""The tools through the official MCP client, over standard input and output and over HTTP."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
import servers
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from servers import KEY, said, wait_until

from hybridmem.server import mcp
from hybridmem.store.memory import Memory

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memories")
    (folder / "keys.yaml").write_text("key-of-ann: ann")
    with servers.serve(folder, f"--keys={folder / 'keys.yaml'}", "--idle-seconds=0") as server:
        yield server


@asynccontextmanager
async def connected(served, memory, mode="auto"):
    headers = {"Authorization": f"Bearer {KEY}"} | ({"X-Memory": memory} if memory else {})
    async with (
        httpx2.AsyncClient(headers=headers, timeout=120) as http,
        Client(streamable_http_client(f"{served.url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return result.content[0].text if result.is_error else result.structured_content


def test_over_stdio_a_fact_is_recalled_at_once_slept_on_when_idle_and_kept(tmp_path):
    flags = ["-m", "hybridmem", "mcp", "--preset=tiny", f"--memory={tmp_path / 'my memory'}", "--idle-seconds=0.2"]
    memory, faults = Memory(tmp_path / "my memory"), []

    async def note_fault(message):
        faults.extend([message] if isinstance(message, Exception) else [])

    async def use():
        server = StdioServerParameters(command=sys.executable, args=flags, env=dict(os.environ))
        async with Client(stdio_client(server), mode="legacy", message_handler=note_fault) as client:
            hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
            assert list(hints) == ["remember", "recall", "list_notes", "forget", "fold", "read_block"]
            assert [name for name, hint in hints.items() if hint.destructive_hint] == ["forget"]
            assert [name for name, hint in hints.items() if hint.read_only_hint] == [
                "recall",
                "list_notes",
                "read_block",
            ]
            notes = (await call(client, "remember", text="My hen is Dot."))["notes"]
            assert (await call(client, "recall", query="Who is my hen?"))["notes"] == notes
            await asyncio.to_thread(wait_until, lambda: memory.moment().version)

    asyncio.run(use())
    assert (said(memory.folder), faults) == (["My hen is Dot."], [])


@pytest.mark.slow
def test_the_handshake_needs_no_torch_and_a_call_outlasts_its_client(tmp_path):
    code = "import sys, hybridmem.cli, hybridmem.server.mcp; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "remember", "arguments": {"text": "I keep bees."}}},
        {"id": 3, "method": "ping"},
    ]
    command = [sys.executable, "-m", "hybridmem", "mcp", "--preset=tiny", f"--memory={tmp_path}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        server.stdin.write("".join(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages))
        server.stdin.flush()
        assert [json.loads(server.stdout.readline())["id"] for _ in range(2)] == [1, 3]
        rest, _ = server.communicate()
    assert all(json.loads(line)["id"] == 2 for line in rest.splitlines())
    assert (server.returncode, said(tmp_path)) == (0, ["I keep bees."])


@pytest.mark.parametrize("mode", ["auto", pytest.param("legacy", marks=pytest.mark.slow)])
def test_over_http_notes_are_corrected_listed_and_forgotten_in_the_chosen_memory(served, mode):
    async def use():
        async with connected(served, mode, mode) as client, connected(served, "other", mode) as stranger:
            (old,) = (await call(client, "remember", text="My locker is 7316."))["notes"]
            (new,) = (await call(client, "remember", text="My locker is 2958.", replaces=old["id"]))["notes"]
            (hen,) = (await call(client, "remember", text="Dot lays eggs."))["notes"]
            assert await call(client, "list_notes") == {"notes": [hen, new], "total": 2}
            assert await call(client, "list_notes", limit=1, offset=1) == {"notes": [new], "total": 2}
            found = await call(client, "recall", query="Which locker?")
            assert found["notes"][0] == new
            assert " 7316" not in str(found)
            assert await call(stranger, "recall", query="Which locker?") == {"notes": [], "passages": []}
            assert "There is no note" in await call(stranger, "forget", note=hen["id"])
            assert await call(client, "forget", note=hen["id"]) == {"forgotten": [hen["id"]]}
            assert "Dot" not in str(await call(client, "recall", query="Who lays eggs?"))

    asyncio.run(use())
    assert said(served.folder / mode) == ["My locker is 7316.", "My locker is 2958."]


def test_a_preview_lists_each_place_and_one_call_erases_them(served):
    async def use():
        async with connected(served, "places") as client:
            (note,) = (await call(client, "remember", text="The shed's code is 4482."))["notes"]
            stale = (await call(client, "forget", note=note["id"], preview=True))["plan"]
            block = {"title": "log", "text": "Opened with 4482.\nOiled the chain."}
            folded = await call(client, "fold", summary="", blocks=[block])
            assert "has changed" in await call(client, "forget", note=note["id"], token=stale["token"])
            plan = (await call(client, "forget", note=note["id"], preview=True))["plan"]
            assert sorted(plan["words"]) == ["Opened with 4482.", "The shed's code is 4482."]
            assert await call(client, "forget", note=note["id"], token=plan["token"]) == {"forgotten": [note["id"]]}
            rest = await call(client, "read_block", block=folded["summary"].split("[")[1].partition("]")[0])
            assert rest == {"text": "Oiled the chain."}

    asyncio.run(use())


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("kiln.py", "def firing_schedule():\n    return 1220\n"),
        ("kiln.md", "# Kiln\n\nThe firing schedule peaks at 1220.\n"),
        ("kiln.srt", "1\n00:00:01,000 --> 00:00:03,000\nThe firing schedule peaks at 1220.\n"),
    ],
)
def test_whatever_recall_gives_can_be_forgotten_by_its_id(served, source, text):
    servers.post(served, "memory/learn", source, {"text": text, "source": source})

    async def use():
        async with connected(served, source) as client:
            found = await call(client, "recall", query="firing schedule")
            assert bool(found["passages"]) == source.endswith(".py")
            (hit,) = [hit for hit in found["notes"] + found["passages"] if "1220" in hit["text"]]
            assert await call(client, "forget", note=hit["id"]) == {"forgotten": [hit["id"]]}

    asyncio.run(use())
    assert "1220" not in str(said(served.folder / source))


def test_each_documented_configuration_names_its_memory():
    """A client does not pass HYBRIDMEM_MEMORY on, so without the flag it would get a memory of its own."""
    page = (Path(__file__).parents[2] / "docs/server.md").read_text()
    commands = re.findall(r'(?:hybridmem mcp|\["mcp")(.{12})', page)
    assert len(commands) >= 3
    assert all("--memory" in command for command in commands)


def test_a_folded_block_is_read_back_from_its_own_memory_alone(served):
    async def use():
        async with connected(served, "folding") as client, connected(served, "other") as stranger:
            folded = await call(client, "fold", summary="Goal: ship.", blocks=[{"title": "log", "text": "id 9f31c2"}])
            name = folded["summary"].split("[")[1].partition("]")[0]
            assert folded["summary"] == f"Goal: ship.\nArchived blocks:\n[{name}] log"
            assert await call(client, "read_block", block=name) == {"text": "id 9f31c2"}
            assert "There is no block" in await call(stranger, "read_block", block=name)
            assert await call(client, "forget", note=name) == {"forgotten": [name]}
            assert "There is no block" in await call(client, "read_block", block=name)
            assert "1 to 100 blocks" in await call(client, "fold", summary="", blocks=[])

    asyncio.run(use())


@pytest.mark.parametrize("blank", ["", None, " "])
def test_a_placeholder_is_taken_as_absent(served, blank):
    async def use():
        async with connected(served, f"blank-{len(str(blank))}") as client:
            notes = (await call(client, "remember", text="My kiln fires at 1220 degrees.", replaces=blank))["notes"]
            for arguments in ({"limit": blank, "offset": blank}, {"limit": "5", "offset": "0"}, None):
                assert (await client.call_tool("list_notes", arguments)).structured_content["notes"] == notes

    asyncio.run(use())


@pytest.mark.parametrize("line", ["kiln log line\n", '"窯"\t\n'])
def test_a_long_block_comes_in_parts_that_a_client_accepts(served, line):
    text = line * (45_000 // len(line.encode())) + "end"

    async def use():
        async with connected(served, "paged") as client:
            folded = await call(client, "fold", summary="", blocks=[{"title": "log", "text": text}])
            block = folded["summary"].split("[")[1].partition("]")[0]
            parts = [{"text": "", "next_offset": 0}]
            while "next_offset" in parts[-1]:
                result = await client.call_tool("read_block", {"block": block, "offset": parts[-1]["next_offset"]})
                assert len(result.content[0].text.encode()) < 25_000
                parts.append(result.structured_content)
            return "".join(part["text"] for part in parts)

    assert asyncio.run(use()) == text


def test_a_long_list_of_notes_comes_in_parts_too(served, monkeypatch):
    monkeypatch.setattr(mcp, "_PAGE_BYTES", 200)

    async def use():
        async with connected(served, "many") as client:
            for text in ("My hen is Dot.", "My kite is red.", "My boat is the Petrel."):
                await call(client, "remember", text=text)
            first = await call(client, "list_notes")
            rest = await call(client, "list_notes", offset=first["next_offset"])
            assert (len(first["notes"]), len(rest["notes"]), "next_offset" in rest) == (2, 1, False)

    asyncio.run(use())


def test_a_bad_call_tells_the_model_why(served):
    async def use():
        async with connected(served, "bad") as client, connected(served, None) as nameless:
            assert "A fact has 1 to" in await call(client, "remember", text=" ")
            assert "A query has 1 to" in await call(client, "recall", query="")
            await call(client, "remember", text="I keep bees.")
            episode = Memory(served.folder / "bad").archive.summaries()[0].id
            assert "There is no note" in await call(client, "forget", note=episode)
            assert "X-Memory" in await call(nameless, "list_notes")

    asyncio.run(use())


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"X-Memory": "ann"}, 200),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"X-Memory": "bob"}, 403),
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "https://memory.example", "Host": "memory.example"}, 200),
    ],
)
def test_the_route_keeps_the_server_s_checks(served, headers, status):
    usual = {"Authorization": "Bearer key-of-ann", "Accept": "application/json, text/event-stream"}
    assert httpx2.post(f"{served.url}/mcp", json=LIST, headers=usual | headers).status_code == status
