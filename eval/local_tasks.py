"""Writes the tasks of `hybridmem eval general` for lm-eval's own command."""

from argparse import ArgumentParser
from pathlib import Path

from hybridmem.eval.tasks import general

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--book", help="a Project Gutenberg text")
    parser.add_argument("--squad", help="SQuAD's passages and questions")
    flags = parser.parse_args()
    for name, rows in general.questions(flags.book, flags.squad).items():
        general.write(flags.out, name, rows)
