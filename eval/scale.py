"""Runs `hybridmem bench scale`."""

from argparse import ArgumentParser

from hybridmem.eval import _entry
from hybridmem.eval.bench import scale

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--megabytes", type=int, default=200)
    _entry.main(parser, lambda bench, flags: scale.measure(bench, flags.episodes, flags.megabytes))
