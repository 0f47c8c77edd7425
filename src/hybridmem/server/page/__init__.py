"""The page at `/`. Its files hold nothing of any memory, so they need no key. Its routes do."""

from pathlib import Path

from fastapi import FastAPI, Response
from starlette.exceptions import HTTPException

from hybridmem.server.memories import Memories
from hybridmem.server.page import reads, work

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


def add(app: FastAPI, memories: Memories) -> None:
    for routes in (reads.routes(memories), work.routes(memories)):
        app.include_router(routes, prefix="/v1/memory", tags=["page"])

    @app.get("/page/{name}", include_in_schema=False)
    def file(name: str) -> Response:
        path = _FILES.get(name)
        if path is None:
            raise HTTPException(404, "The page has no such file.")
        return Response(path.read_bytes(), media_type=_TYPES[path.suffix], headers=_HEADERS)

    @app.get("/", include_in_schema=False)
    def index() -> Response:
        return file("index.html")
