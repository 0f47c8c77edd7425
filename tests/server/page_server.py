"""The server on loopback and in this process, so that a test can reach into its memories."""

import socket
import threading
from contextlib import contextmanager
from typing import NamedTuple

import httpx
import uvicorn

from hybridmem.agent.hosted import HostedAgent
from hybridmem.server import app
from hybridmem.server.memories import Memories


class Served(NamedTuple):
    url: str
    memories: Memories
    client: httpx.Client

    def get(self, memory, route, **query):
        return self.client.get(route, params=query, headers={"X-Memory": memory})

    def post(self, memory, route, **body):
        return self.client.post(route, json=body, headers={"X-Memory": memory})

    def remember(self, memory, text, **more):
        return self.post(memory, "remember", text=text, **more).raise_for_status().json()["notes"]


@contextmanager
def serving(folder, keys=None):
    plain = HostedAgent.open(None, lambda *_: None, preset="tiny", device="cpu")
    memories = Memories(folder, plain, lambda _: plain.config, idle_seconds=0, sessions=8, queue=16)
    server = uvicorn.Server(uvicorn.Config(app.create(memories, keys or {}), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with httpx.Client(base_url=f"{url}/v1/memory/", timeout=120, trust_env=False) as client:
                yield Served(url, memories, client)
        finally:
            server.should_exit = True
            memories.stop()
            thread.join(30)
