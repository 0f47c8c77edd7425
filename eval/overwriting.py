"""Gives the figures of `hybridmem eval overwriting`."""

from argparse import ArgumentParser

from hybridmem.eval import _entry

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--sleeps", type=int, default=3)
    _entry.main(parser, lambda bench, flags: _entry.figures(bench, "overwriting", sleeps=flags.sleeps))
