"""Who may ask, how much they may send, and errors in OpenAI's shape."""

import ipaddress
from collections.abc import Sequence
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hybridmem.errors import AuditError, HybridmemError, InputError, StaleError
from hybridmem.server import keys
from hybridmem.server.jobs import BusyError
from hybridmem.server.memories import StoppedError

MAX_BODY_BYTES = 32 << 20
HEALTH = ("/health", "/healthz", "/v1/health")
NOT_JSON = "The body must be JSON, sent with `Content-Type: application/json`."
_STATUS = {InputError: 400, StaleError: 409, AuditError: 409, BusyError: 429, StoppedError: 503, HybridmemError: 500}
_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}
_RETRY_SECONDS = 2


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def describe(error: Exception) -> tuple[int, dict[str, Any]]:
    status = 500
    message = "The server failed. Its log has the cause."
    field = None
    if isinstance(error, HTTPException):
        status = error.status_code
        message = error.detail
    elif isinstance(error, RequestValidationError) and isinstance(error.body, bytes):
        # FastAPI leaves a body of any other type unparsed.
        status = 400
        message = NOT_JSON
    elif isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        field = ".".join(part for part in map(str, fault["loc"][1:]) if part.isidentifier()) or None
        status = 400
        message = f"{field or 'The body'}: {fault['msg']}."
    elif isinstance(error, HybridmemError):
        status = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
        message = str(error)
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = _CODES.get(status)
    return status, {
        "error": {"message": message.encode(errors="replace").decode(), "type": kind, "param": field, "code": code}
    }


def respond(_: Request | None, error: Exception) -> JSONResponse:
    status, body = describe(error)
    return JSONResponse(body, status, {"Retry-After": str(_RETRY_SECONDS)} if status == 429 else None)


class Gatekeeper:
    """Runs before a body is read."""

    def __init__(self, app: ASGIApp, known: keys.Keys) -> None:
        self._app = app
        self._keys = known

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def bounded() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received)
            return message

        try:
            if scope["type"] == "http" and scope["path"] not in HEALTH:
                names = self._admit(Headers(scope=scope), _is_static(scope))
                scope.setdefault("state", {})["opens_all"] = "*" in names
        except HTTPException as error:
            return await respond(None, error)(scope, receive, send)
        return await self._app(scope, bounded, send)

    def _admit(self, headers: Headers, static: bool) -> Sequence[str]:
        """Return the patterns of the memories that the request's key opens."""
        if _is_foreign(headers):
            raise HTTPException(403, "The server does not answer pages of another origin.")
        names = self._granted(headers) if self._keys and not static else ["*"]
        if not all(keys.opens(names, memory) for memory in headers.getlist("x-memory")):
            raise HTTPException(403, "This API key does not open that memory.")
        host = headers.get("host", "")
        # A web page can reach a loopback port by pointing its own name at it.
        if not (self._keys or is_loopback(host) or is_loopback(host.rpartition(":")[0])):
            raise HTTPException(403, "Without an API key, the server answers only to a loopback name.")
        if len(headers.getlist("x-memory")) > 1:
            raise HTTPException(400, "Give one X-Memory header.")
        _check_size(int(headers.get("content-length", 0)))
        return names

    def _granted(self, headers: Headers) -> Sequence[str]:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        names = keys.granted(self._keys, given.strip())
        if scheme.lower() != "bearer" or names is None:
            raise HTTPException(401, "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`.")
        return names


def _is_static(scope: Scope) -> bool:
    """Tell the page's own files, which hold nothing of any memory, and for which a browser can send no key."""
    return scope["method"] in ("GET", "HEAD") and (scope["path"] == "/" or scope["path"].startswith("/page/"))


def _is_foreign(headers: Headers) -> bool:
    """Say whether another site's page sent this. Desktop apps and extensions have schemes of their own."""
    scheme, _, host = headers.get("origin", "").lower().partition("://")
    # A proxy in front may have rewritten Host, and then the browser's own verdict is all there is.
    same = host == headers.get("host", "").lower() or headers.get("sec-fetch-site") == "same-origin"
    return scheme in ("http", "https", "null") and not same


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB.")
