"""Who may ask, how much they may send, and errors in OpenAI's shape."""

import ipaddress
import secrets
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hybridmem.errors import AuditError, HybridmemError, InputError, StaleError

MAX_BODY_BYTES = 32 << 20
HEALTH = ("/health", "/healthz", "/v1/health")
_STATUS = {InputError: 400, StaleError: 409, AuditError: 409, HybridmemError: 500}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def describe(error: Exception) -> tuple[int, dict[str, Any]]:
    status, message, field = 500, "The server failed. Its log has the cause.", None
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        field = next((part for part in fault["loc"][1:] if isinstance(part, str)), None)
        status, message = 400, f"{field or 'The body'}: {fault['msg']}."
    elif isinstance(error, HybridmemError):
        status, message = next(code for kind, code in _STATUS.items() if isinstance(error, kind)), str(error)
    kind, code = "server_error" if status >= 500 else "invalid_request_error", {401: "invalid_api_key"}.get(status)
    return status, {
        "error": {"message": message.encode(errors="replace").decode(), "type": kind, "param": field, "code": code}
    }


def respond(_: Request | None, error: Exception) -> JSONResponse:
    status, body = describe(error)
    return JSONResponse(body, status)


class Gatekeeper:
    """Runs before a body is read."""

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def bounded() -> Message:
            nonlocal received
            message = await receive()
            _check_size(received := received + len(message.get("body", b"")))
            return message

        try:
            if scope["type"] == "http" and scope["path"] not in HEALTH:
                self._admit(Headers(scope=scope))
        except HTTPException as error:
            return await respond(None, error)(scope, receive, send)
        return await self._app(scope, bounded, send)

    def _admit(self, headers: Headers) -> None:
        if self._key:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), self._key.encode()):
                raise HTTPException(401, "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`.")
        # A web page can reach a loopback port by pointing its own name at it.
        elif not any(map(is_loopback, (host := headers.get("host", ""), host.rpartition(":")[0]))):
            raise HTTPException(403, "Without an API key, the server answers only to a loopback name.")
        if len(headers.getlist("x-memory")) > 1:
            raise HTTPException(400, "Give one X-Memory header.")
        _check_size(int(headers.get("content-length", 0)))


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB.")
