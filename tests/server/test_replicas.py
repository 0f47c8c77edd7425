"""`serve --replicas` on a Ray of its own, on loopback."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import openai
import pytest
from servers import HTTP, KEY, post, said, user, wait_until

from hybridmem import Agent
from hybridmem.errors import InputError
from hybridmem.server import app, replicas
from hybridmem.server.memories import ALONE, Memories


def test_replicas_take_a_gpu_each_or_share_the_cores():
    assert replicas._resources({"CPU": 16, "GPU": 2}, 2, "auto") == {"num_cpus": 1, "num_gpus": 1}
    assert replicas._resources({"CPU": 2, "GPU": 2}, 3, "cpu") == {"num_cpus": 0.66}
    with pytest.raises(InputError, match="3 replicas need a GPU each"):
        replicas._resources({"CPU": 16, "GPU": 2}, 3, "auto")


def test_a_replica_serves_what_the_front_sends_it(tmp_path):
    plain = Agent(None, preset="tiny", device="cpu")
    headers = [(b"host", b"localhost"), (b"x-memory", b"ada"), (b"content-type", b"application/json")]
    path = "/v1/chat/completions"
    values = ["http", {"version": "3.0"}, "1.1", "POST", "http", path, path.encode(), b"", headers]
    body = json.dumps({"messages": [user("Hi.")], "max_tokens": 2, "stream": True}).encode()

    def build(share):
        return app.create(Memories(tmp_path, plain, lambda _: plain.config, 0, 2, 4, share=share), {})

    async def ask():
        scope = dict(zip(replicas._SCOPE, values, strict=True))
        return [message async for message in replicas._Replica(build, ALONE).respond(scope, body)]

    start, *parts = asyncio.run(ask())
    assert start["status"] == 200
    assert b"".join(part["body"] for part in parts).endswith(b"data: [DONE]\n\n")
    assert said(tmp_path / "ada")[0] == "Hi."


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    pytest.importorskip("ray", reason="The `ray` extra is not installed.")
    home = tmp_path_factory.mktemp("home")
    # The server keeps Ray from asking the clouds' metadata addresses. Should it fail to, this still does.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    env = os.environ | {"HOME": str(home), "RAY_ADDRESS": "local", "RAY_USAGE_STATS_ENABLED": "0"}
    command = [sys.executable, "-m", "hybridmem", "serve", "--preset=tiny", "--device=cpu", "--memory=memories"]
    command += ["--port=0", "--json", f"--api-key={KEY}", "--idle-seconds=0", "--replicas=2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, cwd=home) as server:
        try:
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            with openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, timeout=300) as client:
                yield SimpleNamespace(url=url[:-3], client=client, folder=home / "memories", pid=server.pid)
        finally:
            server.send_signal(signal.SIGINT)


def health(served, replica):
    return HTTP.get(f"{served.url}/health", params={"replica": replica}).json()


@pytest.mark.slow
def test_streams_hang_ups_keys_and_mcp_pass_the_front(served):
    options = {"model": "m", "messages": [user("Go on and on.")], "extra_headers": {"X-Memory": "ada"}}
    with served.client.chat.completions.create(**options, max_tokens=100_000, stream=True) as stream:
        next(stream)
    wait_until(lambda: said(served.folder / "ada") and not any(health(served, index)["requests"] for index in (0, 1)))
    assert post(served, "memory/remember", "ada", {"text": "Hi."}, Authorization="Bearer wrong").status_code == 401
    headers = {"Authorization": f"Bearer {KEY}", "Accept": "application/json, text/event-stream", "X-Memory": "ada"}
    listed = HTTP.post(f"{served.url}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, headers=headers)
    assert "remember" in listed.text
    assert "0 to 1" in health(served, 2)["error"]["message"]


@pytest.mark.slow
def test_ray_has_a_home_of_its_own_and_the_replicas_have_the_user_s(served):
    import psutil

    homes = {" ".join(child.cmdline()): child for child in psutil.Process(served.pid).children()}
    (dashboard,) = [Path(child.environ()["HOME"]) for command, child in homes.items() if "dashboard.py" in command]
    assert (dashboard / "ray_bootstrap_config.yaml").exists()
    assert dashboard != served.folder.parent
    assert post(served, "chat/completions", "ada", {"messages": [user("Hi.")], "max_tokens": 1}).status_code == 200
    assert [path.name for path in dashboard.iterdir() if path.name != ".ray"] == ["ray_bootstrap_config.yaml"]


@pytest.mark.slow
def test_a_replica_that_is_killed_under_load_loses_no_acknowledged_exchange(served):
    import psutil

    names = [f"user{number}" for number in range(20)]
    acknowledged = defaultdict(list)
    routes = defaultdict(set)
    failures = []
    stop = threading.Event()
    completions = served.client.chat.completions.with_raw_response

    def talk(name):
        for number in count():
            if stop.is_set():
                return
            text = f"Entry {number} of {name}."
            stream = number % 2 == 1
            options = {"max_tokens": 2, "extra_headers": {"X-Memory": name}, "extra_body": {"recall": "none"}}
            try:
                raw = completions.create(model="m", messages=[user(text)], stream=stream, **options)
                if stream:
                    assert list(raw.parse())[-1].choices[0].finish_reason
            except (openai.InternalServerError, openai.APIConnectionError):
                failures.append(name)
            else:
                acknowledged[name].append(text)
                routes[name].add(raw.headers["x-replica"])

    def wait_for_more(more):
        wanted = {name: len(acknowledged[name]) + more for name in names}
        wait_until(lambda: has_crashed() or all(len(acknowledged[name]) >= wanted[name] for name in names), 600)

    def has_crashed():
        return any(client.done() for client in talking)

    children = psutil.Process(served.pid).children(recursive=True)
    (victim,) = [child for child in children if f"hybridmem-{served.pid}-0" in " ".join(child.cmdline())]
    with ThreadPoolExecutor(len(names)) as clients:
        talking = [clients.submit(talk, name) for name in names]
        try:
            wait_for_more(2)
            victim.kill()
            wait_for_more(2)
        finally:
            stop.set()
    for client in talking:
        client.result()
    print(f"{sum(map(len, acknowledged.values()))} exchanges were acknowledged, and {len(failures)} failed.")
    assert failures
    assert {tuple(routes[name]) for name in failures} == {("0",)}
    assert {tuple(route) for route in routes.values()} == {("0",), ("1",)}
    for name in names:
        stored = [text for text in said(served.folder / name) if text.startswith("Entry")]
        assert [text for text in stored if text in acknowledged[name]] == acknowledged[name]
        assert all(text.endswith(f" {name}.") for text in stored)
