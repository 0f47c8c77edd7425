"""A server of a measurement's own, in another process and on loopback."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from secrets import token_hex

from hybridmem.config import Config
from hybridmem.errors import HybridmemError


@contextmanager
def serving(folder: Path, config: Config, device: str, backend: str, *more: str) -> Iterator[tuple[str, str]]:
    """Serve the memories in `folder / "memories"`, which never sleep, and give the URL and key. `more` are flags."""
    (folder / "config.json").write_text(json.dumps(asdict(config)))
    key = token_hex(16)
    (folder / "keys.json").write_text(json.dumps({key: "*"}))
    command = [sys.executable, "-m", "hybridmem", "serve", "--json", "--port=0", "--idle-seconds=0", *more]
    command += [f"--config={folder / 'config.json'}", f"--keys={folder / 'keys.json'}"]
    command += [f"--memory={folder / 'memories'}", f"--device={device}", f"--backend={backend}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            announced = "".join(process.stdout.readline() for _ in range(3))
            if not announced:
                raise HybridmemError(f"The server did not start, and gave status {process.wait()}.")
            yield json.loads(announced)["url"], key
        finally:
            process.terminate()
