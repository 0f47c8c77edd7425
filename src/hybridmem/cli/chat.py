"""A conversation in the terminal."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import typer

from hybridmem.cli.options import Options, with_options
from hybridmem.cli.output import note, plain, print_json, show_progress

_EXITS = ("/exit", "/quit")


@with_options
def chat(
    options: Options,
    system: Annotated[str | None, typer.Option(help="A system prompt.")] = None,
    temperature: Annotated[float, typer.Option(min=0, help="0 always takes the likeliest token.")] = 0.2,
    top_p: Annotated[float, typer.Option(min=0.001, max=1)] = 0.9,
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest reply.")] = 256,
) -> None:
    """Talk with a model that learns as it goes. Ctrl-D or /exit ends the session and stores it."""
    with show_progress() as progress:
        session = options.agent(options.folder, progress).session(system=system)
    screen, turns = sys.stderr if options.json else sys.stdout, []
    with session:
        for message in _messages():
            reply = ""
            # Ctrl-C cuts a reply short and keeps the session.
            with suppress(KeyboardInterrupt):
                for piece in session.stream(message, temperature=temperature, top_p=top_p, max_tokens=max_tokens):
                    reply += piece
                    print(plain(piece), end="", file=screen, flush=True)
            print(file=screen)
            turns += [{"role": "user", "content": message}, {"role": "assistant", "content": reply}]
    episode = session.close()
    if episode:
        note(f"Stored episode {episode.id}. Run `hybridmem sleep` to consolidate it.")
    if options.json:
        print_json({"episode": episode, "turns": turns})


def _messages() -> Iterator[str]:
    typed = sys.stdin.isatty()
    if typed:
        with suppress(ImportError):
            import readline  # noqa: F401  (importing it gives `input` line editing)
        note("Ctrl-D or /exit ends the session and stores it.")
    while True:
        try:
            line = input("> " if typed and sys.stdout.isatty() else "").removeprefix("\ufeff").strip()
        except (EOFError, KeyboardInterrupt):
            return
        except UnicodeDecodeError:
            note("That line is not valid in this terminal's encoding, and was left out.")
            continue
        if line in _EXITS:
            return
        if line:
            yield line
