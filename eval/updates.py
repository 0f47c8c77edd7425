"""Gives the figures of `hybridmem eval updates`."""

from argparse import ArgumentParser

from hybridmem.eval import _entry

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("pairs", choices=["tuning", "test"])
    _entry.main(parser, lambda bench, flags: _entry.figures(bench, "updates", pairs=flags.pairs))
