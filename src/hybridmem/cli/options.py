"""The flags that commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hybridmem.config import DEFAULT_PRESET, Config, presets, resolve
from hybridmem.errors import InputError
from hybridmem.host.files import default_memory
from hybridmem.host.progress import Progress
from hybridmem.store.memory import Memory

if TYPE_CHECKING:
    from hybridmem.agent import Agent

# The larger presets cannot be meta-trained on a CPU.
TRAINING_PRESET = "smollm2-135m"
_PRESETS = f"{', '.join(presets())}. Default: the memory's, or {DEFAULT_PRESET} ({TRAINING_PRESET} to train)."


def _flag(name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=text, metavar=metavar, rich_help_panel="Shared options")


RecallFrom = Annotated[
    str, typer.Option(metavar="FROM", help="both, weights, archive, or none to leave the memory out.")
]


def pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    """Parse the values of a flag that takes KEY=VALUE."""
    parsed = {}
    for setting in given or []:
        key, separator, value = setting.partition("=")
        if not separator:
            raise InputError(f"{flag} takes KEY=VALUE, not {setting!r}.")
        parsed[key.strip()] = value.strip()
    return parsed


def require(extra: str, *packages: str) -> None:
    missing = [name for name in packages if not find_spec(name)]
    if missing:
        raise InputError(f"This needs {', '.join(missing)}. Install hybridmem's `{extra}` extra.")


@dataclass(frozen=True)
class Options:
    memory: Annotated[Path | None, _flag("--memory", "Default: $HYBRIDMEM_MEMORY, or your data folder.", "DIR")] = None
    preset: Annotated[str | None, _flag("--preset", _PRESETS, "NAME")] = None
    config: Annotated[Path | None, _flag("--config", "Settings in YAML or JSON, or a recipe's name.", "FILE")] = None
    settings: Annotated[list[str] | None, _flag("--set", "One setting. May be repeated.", "KEY=VALUE")] = None
    model: Annotated[str | None, _flag("--model", "A Llama, Mistral or Qwen, by hub id or folder.", "ID_OR_DIR")] = None
    init: Annotated[str | None, _flag("--init", "A folder from `train`, a hub id, or none.", "DIR")] = None
    reader: Annotated[str | None, _flag("--reader", "Who answers: base, quote, a model or a URL.", "NAME|URL")] = None
    device: Annotated[str, _flag("--device", "auto, cpu, cuda or cuda:N.", "NAME")] = "auto"
    backend: Annotated[str, _flag("--backend", "auto, triton, sdpa, flash or reference.", "NAME")] = "auto"
    dtype: Annotated[str | None, _flag("--dtype", "CPU: w8a8, int8, fp32, bf16. GPU: bf16, fp8.", "NAME")] = None
    json: Annotated[bool, _flag("--json", "Print one JSON document.")] = False

    @property
    def folder(self) -> Path:
        return (self.memory or default_memory()).expanduser()

    def parsed_settings(self) -> dict[str, str]:
        named = {"init": self.init, "notes.reader": self.reader, "dtype": self.dtype}
        return pairs("--set", self.settings) | {key: value for key, value in named.items() if value}

    def check(self) -> None:
        """Refuse bad settings in a command that loads no model, as the others do."""
        self.resolve(self.folder)

    def open(self) -> Memory:
        """Open the store alone, so that a command that needs no model starts quickly."""
        self.check()
        return Memory(self.folder)

    def resolve(self, folder: Path | None) -> Config:
        identity = Memory(folder).identity() if folder else None
        remembered = identity.config if identity else None
        return resolve(remembered, self.preset, self.config, self.parsed_settings(), self.model)

    def arguments(self) -> dict[str, Any]:
        """Give the model, settings and device, as `Agent` takes them."""
        named = {name: getattr(self, name) for name in ("preset", "config", "model", "device", "backend")}
        return named | {"settings": self.parsed_settings()}

    def agent(self, folder: Path | None, progress: Progress) -> "Agent":
        from hybridmem.agent import Agent

        return Agent(folder, progress=progress, **self.arguments())


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Options` in place of the command's first parameter."""
    shared = inspect.signature(Options).parameters
    specific = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        options = Options(**{name: values.pop(name) for name in shared})
        command(options, **values)

    parameters = [*specific, *shared.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
