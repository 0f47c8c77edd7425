"""A benchmark's records: our own, a file's, or the hub's."""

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

_HUB = "hf:"
_FRONT_MATTER = 8000


def parse(content: bytes) -> Any:
    """Read YAML, through libyaml where PyYAML has it, since that is far faster."""
    return yaml.load(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def own(name: str) -> Any:
    return parse((resources.files("hybridmem.eval") / "data" / f"{name}.yaml").read_bytes())


def book(path: str | Path | None) -> str:
    """Read a Project Gutenberg text from past its front matter, and unwrap its lines."""
    if not path:
        raise InputError("This task reads a book. Give a plain text with --data.")
    text = decoding.read_text(Path(path))[_FRONT_MATTER:]
    if not text.strip():
        raise InputError(f"{path} is too short: its first {_FRONT_MATTER:,} characters are skipped as front matter.")
    return unwrap(text)


def load(source: str | None, hub: str | None = None, split: str = "train") -> list[Any]:
    """Read a JSON, JSON Lines or Parquet file, or hf:NAME. With no `source`, read the set `hub` on the hub."""
    if not source and not hub:
        raise InputError("This task is not on the hub. Download its file, and give it with --data.")
    source = source or f"{_HUB}{hub}"
    if not source.startswith(_HUB) and decoding.read_file(Path(source), 4) != b"PAR1":
        return [item.value for item in json_values.items(decoding.read_text(Path(source)), source)]
    try:
        if source.startswith(_HUB):
            import datasets

            return list(datasets.load_dataset(source.removeprefix(_HUB), split=split, streaming=True))
        from pyarrow import parquet

        return parquet.read_table(source).to_pylist()
    except ImportError as error:
        raise InputError(f"Reading {source} needs hybridmem's `data` extra.") from error
    except Exception as error:  # The errors of datasets, Arrow and the hub share no base class.
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot read {source}: {reason} Give a file with --data.") from error


def nested(value: Any) -> Any:
    """Unpack a list or an object that a set keeps in a string. Anything else stays as it is."""
    if isinstance(value, str):
        for read in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, RecursionError):
                return read(value)
    return value


@contextmanager
def schema(source: str | None, number: int) -> Iterator[None]:
    """Turn a failure to read a record's fields into an error that names the record."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        record = f"{source or 'The data'}, record {number + 1}"
        raise InputError(f"{record}, is not in this task's schema ({error!r}).") from error
