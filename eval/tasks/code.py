"""Questions on a real codebase: modules of the standard library of the Python that runs them, in one memory."""

import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hybridmem.errors import InputError
from hybridmem.eval import records
from hybridmem.eval.protocol import Case
from hybridmem.eval.tasks import _personal
from hybridmem.readers import read_paths


class Code(_personal.Personal):
    systems = ("bm25", "archive")

    def cases(self) -> Iterator[Case]:
        self.notes.append(f"The modules are those of Python {sys.version.split()[0]}.")
        for name, items in self.files(f"code/{self.split()}.yaml").items():
            with records.schema(self.bench.data, 0):
                modules = dict.fromkeys(item["module"] for item in items)
                questions = [_personal.question(item) for item in items]
            episodes, _ = read_paths(_source(module) for module in modules)
            # Named by its file alone, a module reads the same on every machine.
            episodes = [replace(episode, source=Path(episode.source).name) for episode in episodes]
            yield Case(name, [episodes], self.unseen(questions)[:: self.bench.count("every", 1)], _personal.MAX_TOKENS)


def _source(module: str) -> Path:
    path = Path(sysconfig.get_path("stdlib"), f"{module}.py")
    if module not in sys.stdlib_module_names or not path.is_file():
        raise InputError(f"{module!r} is not a module of one file in this Python's standard library.")
    return path
