"""The model as transformers knows it. This file only arranges the registration, and imports nothing heavy.

`import hybridmem` is all that a program needs before `from_pretrained`. Registering at once would add seconds to every
command, and `auto_map` would ask users to trust remote code, so an import hook waits for transformers' registry.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_REGISTRY = "transformers.models.auto.configuration_auto"
_OURS = "hybridmem.hf.configuration"


def register() -> None:
    """Register the model at once if transformers has loaded its registry, which costs seconds, or else when it does."""
    if _REGISTRY in sys.modules:
        import_module(_OURS)
    else:
        sys.meta_path.insert(0, _Watcher())


class _Watcher:
    def __init__(self) -> None:
        self._looking = False

    def find_spec(self, name: str, _: Sequence[str] | None, __: ModuleType | None = None) -> ModuleSpec | None:
        if name != _REGISTRY or self._looking:
            return None
        self._looking = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._looking = False
        execute = spec.loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            import_module(_OURS)

        spec.loader.exec_module = execute_and_register
        return spec
