"""Runs `hybridmem bench crashes`."""

from argparse import ArgumentParser
from pathlib import Path

from hybridmem.eval import _entry
from hybridmem.eval.bench import crashes

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--format-1", type=Path, metavar="DIR", help="also kill the migration of copies of this memory")
    _entry.main(parser, lambda bench, flags: crashes.measure(bench, flags.kills, flags.format_1))
