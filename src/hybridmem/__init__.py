"""A Llama that learns from experience. Only the names here are public; `docs/reference.md` describes them."""

from typing import TYPE_CHECKING, Any

from hybridmem import hf
from hybridmem.errors import HybridmemError, InputError

if TYPE_CHECKING:
    from hybridmem.agent import Agent

__all__ = ["Agent", "HybridmemError", "InputError"]

hf.register()


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `--help` and `log` should not pay.
    if name == "Agent":
        from hybridmem.agent import Agent

        return Agent
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
