"""Runs `hybridmem bench forgetting`."""

from argparse import ArgumentParser

from hybridmem.eval import _entry
from hybridmem.eval.bench import forgetting

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, help="each tells one fact (default: 10)")
    parser.add_argument("--facts", type=int, default=40, help="at most 40; with more episodes, they are told again")
    _entry.main(parser, lambda bench, flags: forgetting.measure(bench, flags.episodes, flags.facts))
