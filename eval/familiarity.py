"""Gives the figures of `hybridmem eval familiarity`."""

from argparse import ArgumentParser
from pathlib import Path

from hybridmem.eval import _entry

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("book", type=Path, help="a Project Gutenberg text")
    parser.add_argument("unrelated", type=Path, nargs="+", help="texts that the book should not disturb")
    parser.add_argument("--tokens", type=int, default=16_384)
    _entry.main(
        parser,
        lambda bench, flags: _entry.figures(
            bench, "familiarity", data=flags.book, text=flags.unrelated, tokens=flags.tokens
        ),
    )
