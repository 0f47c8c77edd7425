"""Gives the figures of `hybridmem eval retention`."""

from argparse import ArgumentParser
from pathlib import Path

from hybridmem.eval import _entry
from hybridmem.eval.tasks._conversations import SETS

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("facts", help=SETS)
    parser.add_argument("--sleeps", type=int, default=1, help="spread the facts over this many")
    parser.add_argument("--recall", default="none,weights,both,peft", help="the modes to ask in; peft is the export")
    parser.add_argument("--text", type=Path, action="append", default=[], help="general text to score")
    _entry.main(
        parser,
        lambda bench, flags: _entry.figures(
            bench, "retention", flags.recall.split(","), facts=flags.facts, sleeps=flags.sleeps, text=flags.text
        ),
    )
