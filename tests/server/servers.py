"""The `serve` command in a thread of the test's own process, and a stand-in for an upstream. Both are on loopback."""

import json
import shutil
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import openai
import pytest
import uvicorn
from tokenizers import Tokenizer

from hybridmem import cli
from hybridmem.engine import loop
from hybridmem.model import tiny
from hybridmem.server import app
from hybridmem.store.memory import Memory

KEY = "key-of-the-client"
# As in Llama 3.1: the tools are in the first message, a call is bare JSON and stands alone, and a result is quoted.
BARE = (
    "{% for m in messages %}<|im_start|>{{ 'ipython' if m.role == 'tool' else m.role }}\n"
    "{% if tools and loop.first %}{% for t in tools %}{{ t | tojson }}\n{% endfor %}{% endif %}"
    "{% if 'tool_calls' in m %}{% if m.tool_calls | length > 1 %}{{ raise_exception('one call') }}{% endif %}"
    '{% set f = m.tool_calls[0].function %}{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}}'
    "{% elif m.role == 'tool' %}{{ m.content | tojson }}{% else %}{{ m.content }}{% endif %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CALL = '{"name": "book", "parameters": {"at": "8 {pm}"}}'
HTTP = httpx.Client(timeout=120)


@contextmanager
def serve(folder, *flags):
    started, made, create = Future(), [], app.create

    class Server(uvicorn.Server):
        def run(self, sockets):
            started.set_result((self, sockets[0].getsockname()[1]))
            super().run(sockets)

    command = ["serve", "--preset=tiny", "--device=cpu", f"--memory={folder}", "--port=0", f"--api-key={KEY}", *flags]
    with ThreadPoolExecutor(1) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(uvicorn, "Server", Server)
            patch.setattr(app, "create", lambda memories, *rest: made.append(memories) or create(memories, *rest))
            running = pool.submit(cli.app, command, standalone_mode=False)
            wait_until(lambda: started.done() or (running.done() and running.result()))
        server, port = started.result()
        url = f"http://127.0.0.1:{port}"
        try:
            with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0, timeout=120) as client:
                yield SimpleNamespace(url=url, client=client, folder=folder, memories=made[0])
        finally:
            server.should_exit = True


def serve_with_tools(tmp_path_factory):
    """The tiny model, with a template that has tools."""
    model = shutil.copytree(tiny.folder(), tmp_path_factory.mktemp("base") / "model")
    (model / "chat_template.jinja").write_text(BARE)
    flags = [f"--model={model}", "--set=chunk=64", "--set=window=64", "--idle-seconds=0"]
    return serve(tmp_path_factory.mktemp("memories"), *flags)


def script(monkeypatch, *replies):
    """Have the tiny model write these replies in turn."""
    tokenizer = Tokenizer.from_file(str(tiny.folder() / "tokenizer.json"))
    ids = iter(tokenizer.encode("".join(f"{reply}<|im_end|>" for reply in replies)).ids)
    monkeypatch.setattr(loop, "choose", lambda *_: [next(ids)])


def post(served, path, memory, body, **headers):
    headers = {"Authorization": f"Bearer {KEY}", "X-Memory": memory} | headers
    return HTTP.post(f"{served.url}/v1/{path}", json=body, headers=headers)


def wait_until(holds, seconds=120):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def user(text):
    return {"role": "user", "content": text}


def said(folder):
    archive = Memory(folder).archive
    return [turn.content for one in archive.summaries() for turn in archive.episode(one.id).turns]


def completion(text="Noted.", **fields):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return json.dumps({"id": "c", "object": "chat.completion", "model": "m", "choices": [choice]} | fields).encode()


def event(delta, reason=None):
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    chunk["choices"] = [{"index": 0, "delta": delta, "finish_reason": reason}]
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Type") == "application/json":
            body = json.loads(body or "null")
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        status, headers, parts = self.server.replies.pop(0) if self.server.replies else self.server.usual(body)
        with suppress(OSError):
            self.send_response(status)
            for name, value in ({"Content-Type": "application/json"} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            for part in parts:
                self.wfile.write(part) if isinstance(part, bytes) else part(self.connection)

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def upstream():
    """It gives its `replies` in turn: a status, headers, and parts that are bytes to send or something to do."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.replies, server.usual = [], [], lambda body: (200, {}, [completion()])
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
