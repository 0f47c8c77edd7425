"""A memory on disk. `docs/memory-format.md` describes the files."""
