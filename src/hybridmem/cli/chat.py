"""A conversation in the terminal."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import typer

from hybridmem.cli.options import Options, RecallFrom, with_options
from hybridmem.cli.output import note, note_sources, plain, print_json, show_progress
from hybridmem.errors import InputError
from hybridmem.recall import modes

_EXITS = ("/exit", "/quit")
_SAVE = "/save"


@with_options
def chat(
    options: Options,
    system: Annotated[str | None, typer.Option(help="A system prompt.")] = None,
    temperature: Annotated[float, typer.Option(min=0, help="0 always takes the likeliest token.")] = 0.2,
    top_p: Annotated[float, typer.Option(min=0.001, max=1)] = 0.9,
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest reply.")] = 256,
    recall: RecallFrom = modes.DEFAULT,
    resume: Annotated[str | None, typer.Option(metavar="ID", help="Go on with an open session from `log`.")] = None,
    fork: Annotated[bool, typer.Option("--fork", help="With --resume: go on in a copy, and leave it saved.")] = False,
) -> None:
    """Talk with a model that learns as it goes. Ctrl-D or /exit ends the session and stores it; /save puts it aside."""
    if fork and resume is None:
        raise InputError("--fork needs --resume ID.")
    with show_progress() as progress:
        session = options.agent(options.folder, progress).session(system=system, recall=recall, resume=resume)
        if fork:
            original = session
            session = session.fork()
            original.save()
    screen = sys.stderr if options.json else sys.stdout
    turns = []
    saved = None
    with session:
        for message in _messages():
            if message == _SAVE:
                saved = session.save()
                note(f"Saved. Go on with `hybridmem chat --resume {saved}`.")
                break
            reply = ""
            # Ctrl-C cuts a reply short and keeps the session.
            with suppress(KeyboardInterrupt):
                for piece in session.stream(message, temperature=temperature, top_p=top_p, max_tokens=max_tokens):
                    reply += piece
                    print(plain(piece), end="", file=screen, flush=True)
            print(file=screen)
            if session.last:
                note_sources(session.last)
            turns += [{"role": "user", "content": message}, {"role": "assistant", "content": reply}]
    episode = session.close()
    if episode:
        note(f"Stored episode {episode.id}. Run `hybridmem sleep` to consolidate it.")
    if options.json:
        print_json({"episode": episode, "saved": saved, "turns": turns})


def _messages() -> Iterator[str]:
    typed = sys.stdin.isatty()
    if typed:
        with suppress(ImportError):
            import readline  # noqa: F401  (importing it gives `input` line editing)
        note("Ctrl-D or /exit ends the session and stores it. /save puts it aside.")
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
