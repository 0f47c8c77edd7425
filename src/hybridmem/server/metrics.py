"""What `/metrics` gives, in Prometheus's format. No label holds a memory's name, or anything else from a client."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hybridmem.server.memories import Memories

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)


class Metrics:
    def __init__(self, memories: Memories) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = self._counter("requests", "Requests that have ended.", "route", "status")
        self.exchanges = self._counter("exchanges", "Chat requests: learned, private or with no_memory.", "outcome")
        self.tokens = self._counter("tokens", "Tokens of our own model's replies: prompt or completion.", "kind")
        self.request_seconds = self._histogram("request_seconds", "Time to a response's last byte.", "route")
        self.first_token_seconds = self._histogram("first_token_seconds", "Time to our own model's first text.")
        gauges = {
            "queued_requests": ("Requests that are running or waiting.", lambda: len(memories.jobs)),
            "live_sessions": ("Conversations whose state is loaded.", lambda: len(memories.live)),
            "session_bytes": ("Bytes held or reserved for those states.", lambda: memories.live.size),
            "sleeping_memories": ("Memories that are asleep or being rebuilt.", lambda: len(memories.sleeping)),
            "failed_memories": ("Memories that failed to sleep or to store.", lambda: len(memories.failures)),
        }
        for name, (meaning, measure) in gauges.items():
            Gauge(f"hybridmem_{name}", meaning, registry=self.registry).set_function(measure)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"hybridmem_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        return Histogram(f"hybridmem_{name}", meaning, labels, registry=self.registry, buckets=_SECONDS)


class Timer:
    """Counts and times each request, by the pattern of its route."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = time.perf_counter()
        status = 500

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, watched)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.request_seconds.labels(route).observe(time.perf_counter() - began)
