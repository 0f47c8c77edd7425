"""What `hybridmem eval` and `hybridmem bench` run: one runner, with its systems and tasks, and the benchmarks.

A module here that runs with `python -m` only translates its flags for one of those. See `_entry`.
"""
