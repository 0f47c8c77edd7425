"""Another OpenAI-compatible server, and what may pass to and from it."""

import json
import os
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote

import httpx
from starlette.exceptions import HTTPException
from starlette.requests import Request

from hybridmem.errors import InputError

KEY = "HYBRIDMEM_UPSTREAM_KEY"
_CONNECT_SECONDS = 10
# By name, since any other header may carry the client's key or its memory's name.
_SENT = (
    *("accept", "content-type", "user-agent", "idempotency-key"),
    *("openai-beta", "anthropic-beta", "http-referer", "x-title"),
)
# These describe the upstream's connection, or give rights on its origin.
_WITHHELD = (
    *("connection", "keep-alive", "transfer-encoding", "trailer", "upgrade", "content-length", "content-encoding"),
    *("date", "server", "alt-svc", "strict-transport-security", "set-cookie", "location", "access-control-"),
)
_ERROR = re.compile(rb'"error"\s*:\s*[{"]|"type"\s*:\s*"error"')


@dataclass
class Upstream:
    url: str
    """What OpenAI's clients call the base URL."""
    model: str | None
    """For requests that name none."""
    seconds: float
    """How long it may be silent."""
    context_tokens: int
    key: str = field(default_factory=lambda: os.environ.get(KEY, "").strip(), repr=False)

    def __post_init__(self) -> None:
        try:
            parsed = httpx.URL(self.url)
        except httpx.InvalidURL:
            parsed = httpx.URL()
        # No error quotes the URL, which may hold a secret.
        if parsed.scheme not in ("http", "https") or not parsed.host or not 0 < (parsed.port or 1) < 1 << 16:
            raise InputError("--upstream takes a URL such as http://localhost:8080/v1.")
        if parsed.userinfo or parsed.query or parsed.fragment:
            raise InputError(f"The upstream's URL must hold no password or query. Put its key in {KEY}.")
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError(f"{KEY} holds a line break or another character that no key has.")
        self.url = self.url.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")

    @cached_property
    def client(self) -> httpx.AsyncClient:
        timeout = httpx.Timeout(self.seconds, connect=min(self.seconds, _CONNECT_SECONDS))
        return httpx.AsyncClient(timeout=timeout, limits=httpx.Limits(max_connections=None))

    async def send(self, path: str, given: Request, body: bytes) -> httpx.Response:
        """Send a client's request on, with this body. The caller reads the response's body, and closes it."""
        headers = [(name.encode(), given.headers[name].encode("latin-1")) for name in _SENT if name in given.headers]
        if self.key:
            headers.append((b"authorization", f"Bearer {self.key}".encode()))
        # Not built by the client, which would carry one user's cookies to the next.
        request = httpx.Request(
            given.method,
            f"{self.url}/{path}",
            params=tuple(given.query_params.multi_items()),
            headers=headers,
            content=body or None,
            extensions={"timeout": self.client.timeout.as_dict()},
        )
        try:
            return await self.client.send(request, stream=True)
        except httpx.HTTPError as error:
            raise self._fault(error) from None

    def headers(self, response: httpx.Response) -> dict[str, str]:
        """Return those that a client may see."""
        passed = {}
        for raw_name, value in response.headers.raw:
            name = raw_name.decode("latin-1").lower()
            if not name.startswith(_WITHHELD):
                passed[name] = (value if response.is_success else self._masked(value)).decode("latin-1")
        return passed

    async def read(self, response: httpx.Response) -> bytes:
        try:
            body = await response.aread()
        except httpx.HTTPError as error:
            raise self._fault(error) from None
        finally:
            await response.aclose()
        if response.is_redirect:
            raise HTTPException(502, f"The upstream at {self.url} has moved. Give --upstream its present URL.")
        return self._masked_if_error(body) if response.is_success else self._masked(body)

    async def lines(self, response: httpx.Response) -> AsyncIterator[bytes]:
        """Yield a stream's lines as they become whole, and at its end whatever is left."""
        rest = b""
        try:
            async for chunk in response.aiter_bytes():
                rest += chunk
                end = max(rest.rfind(b"\n"), rest.rfind(b"\r")) + 1
                if end:
                    yield b"".join(map(self._masked_if_error, rest[:end].splitlines(keepends=True)))
                    rest = rest[end:]
        except httpx.HTTPError as error:
            raise self._fault(error) from None
        if rest:
            yield self._masked_if_error(rest)

    def broken(self, cause: str) -> HTTPException:
        return HTTPException(502, f"The upstream at {self.url} broke off its reply ({cause}).")

    def _fault(self, error: httpx.HTTPError) -> HTTPException:
        """Describe an error by its kind alone, since its text may quote a header."""
        where = f"The upstream at {self.url}"
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return HTTPException(502, f"{where} cannot be reached. Check that it is running, and its certificate.")
        if isinstance(error, httpx.TimeoutException):
            return HTTPException(504, f"{where} was silent for {self.seconds:g} seconds. See --upstream-seconds.")
        return self.broken(type(error).__name__)

    def _masked_if_error(self, content: bytes) -> bytes:
        """Mask the key in an error. A reply is left alone, since a local server's key may be a common word."""
        return self._masked(content) if _ERROR.search(content) else content

    def _masked(self, content: bytes) -> bytes:
        """Hide the key, however an error has escaped it."""
        in_json = json.dumps(self.key)[1:-1]
        for form in filter(None, (self.key, in_json, in_json.replace("/", "\\/"), quote(self.key, safe=""))):
            content = content.replace(form.encode(), b"***")
        return content
