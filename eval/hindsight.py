"""Runs `hybridmem train-gate`."""

from argparse import ArgumentParser

from hybridmem.eval import _entry, streams

if __name__ == "__main__":
    _entry.main(ArgumentParser(description=__doc__), lambda bench, flags: streams.fit_hindsight(bench.runtime))
