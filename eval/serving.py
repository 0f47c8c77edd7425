"""A server of a measurement's own, in another process and on loopback."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from secrets import token_hex
from typing import Any
from urllib.parse import urlsplit

from hybridmem.config import Config
from hybridmem.errors import HybridmemError

_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Server:
    port: int
    key: str

    def send(self, memory: str, body: dict[str, Any]) -> HTTPConnection:
        """A chat request, whose reply is left to be read."""
        connection = HTTPConnection("127.0.0.1", self.port, _TIMEOUT_SECONDS)
        headers = {"Content-Type": "application/json", "X-Memory": memory, "Authorization": f"Bearer {self.key}"}
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        return connection

    def requests(self) -> int:
        with closing(HTTPConnection("127.0.0.1", self.port, _TIMEOUT_SECONDS)) as connection:
            connection.request("GET", "/health")
            return json.load(connection.getresponse())["requests"]


@contextmanager
def serving(folder: Path, config: Config, device: str, backend: str, *more: str) -> Iterator[Server]:
    """Serves the memories in `folder / "memories"`, which never sleep. `more` are further flags."""
    (folder / "config.json").write_text(json.dumps(asdict(config)))
    key = token_hex(16)
    (folder / "keys.json").write_text(json.dumps({key: "*"}))
    flags = {"config": folder / "config.json", "keys": folder / "keys.json", "memory": folder / "memories"}
    command = [sys.executable, "-m", "hybridmem", "serve", "--json", "--port=0", "--idle-seconds=0"]
    command += [f"--{name}={value}" for name, value in (flags | {"device": device, "backend": backend}).items()]
    with subprocess.Popen([*command, *more], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            announced = "".join(process.stdout.readline() for _ in range(3))
            if not announced:
                raise HybridmemError(f"The server did not start, and gave status {process.wait()}.")
            yield Server(urlsplit(json.loads(announced)["url"]).port, key)
        except (OSError, HTTPException) as error:
            raise HybridmemError(f"The server stopped answering: {error}") from error
        finally:
            process.terminate()
