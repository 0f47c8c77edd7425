"""The server on loopback and in this process, so that a test can reach into its memories."""

import socket
import threading
from contextlib import contextmanager
from typing import NamedTuple

import httpx
import uvicorn

from hybridmem.agent import Agent
from hybridmem.server import app
from hybridmem.server.memories import Memories
from hybridmem.server.upstream import Upstream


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

    def sleep(self, memory):
        """Train no reciting adapter, which would take most of a test's time."""
        return self.post(memory, "sleep", rehearse=False).raise_for_status().json()

    def texts(self, memory):
        """List every line that is stored, oldest first."""
        notes = self.get(memory, "browse", all=True, limit=200).raise_for_status().json()["notes"]
        return [note["text"] for note in reversed(notes) if note["role"] != "assistant"]


@contextmanager
def serving(folder, keys=None, upstream=None, port=0):
    plain = Agent(None, preset="tiny", settings={"chunk": 16}, device="cpu")
    memories = Memories(folder, plain, lambda _: plain.config, idle_seconds=0, sessions=8, queue=16)
    routes = app.create(memories, keys or {}, upstream and Upstream(upstream, "m", seconds=60, context_tokens=500))
    server = uvicorn.Server(uvicorn.Config(routes, log_level="critical", timeout_graceful_shutdown=0))
    with socket.create_server(("127.0.0.1", port)) as listener:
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
