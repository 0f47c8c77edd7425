"""Runs `hybridmem bench rehearsal`."""

from argparse import ArgumentParser

from hybridmem.eval import _entry
from hybridmem.eval.bench import rehearsal
from hybridmem.eval.tasks._conversations import SETS

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("facts", help=SETS)
    parser.add_argument("--limit", type=int, help="use only this many of the facts")
    _entry.main(parser, lambda bench, flags: rehearsal.measure(bench, flags.facts, flags.limit))
