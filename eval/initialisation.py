"""Gives the figures of `hybridmem eval initialisation`."""

from argparse import ArgumentParser
from pathlib import Path

from hybridmem.eval import _entry

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("book", type=Path, help="a Project Gutenberg text")
    parser.add_argument("--init", required=True, help="what `train` wrote, or the name of a shipped one")
    parser.add_argument("--control", required=True, help="the same run with train.inner=false")
    parser.add_argument("--tokens", type=int, default=16_384)
    parser.add_argument("--out", type=Path, default=Path("loss-by-position.png"))
    _entry.main(
        parser,
        lambda bench, flags: _entry.figures(
            bench,
            "initialisation",
            data=flags.book,
            init=flags.init,
            control=flags.control,
            tokens=flags.tokens,
            plot=flags.out,
        ),
    )
