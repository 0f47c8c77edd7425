"""Gives the figures of `hybridmem eval gate` for the gate in the settings."""

from argparse import ArgumentParser

from hybridmem.eval import _entry
from hybridmem.eval.tasks._conversations import SETS

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("facts", help=SETS)
    _entry.main(
        parser,
        lambda bench, flags: _entry.figures(
            bench, "gate", [gate := bench.runtime.config.sleep.gate], facts=flags.facts
        )[gate],
    )
