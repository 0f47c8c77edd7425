"""Makes a virtual environment and installs into it with uv, from wherever pip is set to look.

    python .ci/install.py .venv --editable ".[dev]"

uv is several times faster than pip, but reads none of pip's settings. Without them it would miss a company's mirror,
or a folder that holds torch's CPU build.
"""

import ast
import os
import subprocess
import sys
import venv
from pathlib import Path

# Each of pip's settings, with uv's name for it and what uv puts between its values.
SOURCES = {
    "index-url": ("UV_INDEX_URL", " "),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
}


def sources(pip: list[str | Path]) -> dict[str, str]:
    listed = subprocess.check_output([*pip, "config", "list"], text=True)
    settings = dict(line.split("=", 1) for line in listed.splitlines())
    # pip takes the best release from any index, where uv would stop at the first that has the package.
    found = {"UV_INDEX_STRATEGY": "unsafe-best-match"}
    for section in ("global", "install", ":env:"):
        for name, (variable, separator) in SOURCES.items():
            if value := settings.get(f"{section}.{name}"):
                found[variable] = separator.join(ast.literal_eval(value).split())
    return found


def install(folder: str, *arguments: str) -> None:
    python = Path(folder, "bin/python")
    if not python.with_name("pip").exists():
        venv.create(folder, with_pip=True, symlinks=True)
    pip: list[str | Path] = [python, "-m", "pip"]
    subprocess.run([*pip, "install", "--quiet", "uv>=0.9"], check=True)
    command = [python.with_name("uv"), "pip", "install", "--python", python, *arguments]
    sys.exit(subprocess.call(command, env=sources(pip) | os.environ))


if __name__ == "__main__":
    install(*sys.argv[1:])
