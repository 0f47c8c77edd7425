"""A benchmark's records, from a path or from the hub."""

import ast
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from hybridmem.errors import InputError
from hybridmem.readers import decoding, json_values
from hybridmem.train.meta.sources import unwrap

HUB = "hf:"
_FRONT_MATTER = 8000


def parse(content: bytes) -> Any:
    """YAML, through libyaml where PyYAML has it, since that is far faster."""
    return yaml.load(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def own(name: str) -> Any:
    return parse((resources.files("hybridmem.eval") / "data" / f"{name}.yaml").read_bytes())


def book(path: str | Path | None) -> str:
    """A Project Gutenberg text from past its front matter, with its lines unwrapped."""
    if not path:
        raise InputError("This task reads a book. Give a plain text with --data.")
    if not (text := decoding.read_text(Path(path))[_FRONT_MATTER:]).strip():
        raise InputError(f"{path} is too short: its first {_FRONT_MATTER:,} characters are skipped as front matter.")
    return unwrap(text)


def load(source: str | None, hub: str | None = None, split: str = "train", subset: str | None = None) -> list[Any]:
    """`source` is a JSON, JSON Lines or Parquet file, or hf:NAME. `hub` is the default, where there is one."""
    if not (source := source or (hub and HUB + hub)):
        raise InputError("This task is not on the hub. Download its file, and give it with --data.")
    if not source.startswith(HUB) and decoding.read_file(Path(source), 4) != b"PAR1":
        return [item.value for item in json_values.items(decoding.read_text(Path(source)), source)]
    try:
        if source.startswith(HUB):
            import datasets

            return list(datasets.load_dataset(source.removeprefix(HUB), subset, split=split, streaming=True))
        from pyarrow import parquet

        return parquet.read_table(source).to_pylist()
    except ImportError as error:
        raise InputError(f"Reading {source} needs hybridmem's `data` extra.") from error
    except Exception as error:  # The errors of datasets, Arrow and the hub share no base class.
        raise InputError(
            f"Cannot read {source}: {' '.join(str(error).split())[:300]} Give a file with --data."
        ) from error


def nested(value: Any) -> Any:
    """Some sets keep a list or an object in a string."""
    for read in (json.loads, ast.literal_eval) if isinstance(value, str) else ():
        with suppress(ValueError, SyntaxError, RecursionError):
            return read(value)
    return value


@contextmanager
def schema(source: str | None, number: int) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{source or 'The data'}, record {number + 1}, is not in this task's schema ({error!r})."
        ) from error
