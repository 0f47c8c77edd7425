"""Starts the MCP server on standard input and output."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from hybridmem.cli.options import Options, with_options
from hybridmem.cli.output import note
from hybridmem.errors import InputError

if TYPE_CHECKING:
    from hybridmem.server.mcp.work import Work

_CALLS_AT_ONCE = 64


@with_options
def mcp(
    options: Options,
    idle_seconds: Annotated[float, typer.Option(min=0, help="The memory sleeps after so long unused; 0 never.")] = 0,
) -> None:
    """Give the memory to an MCP client, as the tools remember, recall, list_notes and forget."""
    if not find_spec("mcp"):
        raise InputError("This needs the MCP SDK. Install hybridmem's `mcp` extra.")
    config = options.resolve(options.folder)
    folder = options.folder.absolute()
    from hybridmem.server.mcp import stdio

    def load() -> "Work":
        from hybridmem.agent import Agent
        from hybridmem.server.mcp.work import Work
        from hybridmem.server.memories import OneMemory

        plain = Agent.without_memory(config, options.device, options.backend, lambda stage, *_: note(stage))
        return Work(OneMemory(folder, plain, lambda _: config, idle_seconds, 1, _CALLS_AT_ONCE), folder.name)

    note(f"Serving the memory in {folder} over MCP, on standard input and output.")
    stdio.serve(load)
