"""Documents from text, JSON, Parquet or a hub data set, one at a time."""

import gzip
import json
import re
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hybridmem.errors import InputError
from hybridmem.readers import json_values
from hybridmem.readers.decoding import read_text
from hybridmem.readers.limits import MAX_BYTES
from hybridmem.readers.reading import Unusable
from hybridmem.records import clean_text

HUB = "hf:"


@dataclass(frozen=True)
class Reading:
    """How to find the text in a source."""

    field: str = "text"
    unwrap: bool = False
    split: str = "train"
    subset: str | None = None
    warn: Callable[[str], object] = warnings.warn


def unwrap(text: str) -> str:
    """Join hard-wrapped lines. A model would otherwise spend much of its loss on where they break."""
    return re.sub(r"(?<!\n)\n(?!\n)", " ", text)


def documents(sources: Iterable[str], reading: Reading) -> Iterator[str]:
    for source in sources:
        if source.startswith(HUB):
            texts = _hub(source.removeprefix(HUB), reading)
        else:
            texts = _file_or_folder(Path(source), reading)
        for text in texts:
            text = clean_text(text).strip()
            if text:
                yield unwrap(text) if reading.unwrap else text


def _file_or_folder(source: Path, reading: Reading) -> Iterator[str]:
    """Read a file, or a folder's files but for those that are hidden or are not text."""
    for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
        if path != source and (not path.is_file() or any(part[0] == "." for part in path.relative_to(source).parts)):
            continue
        try:
            yield from _file(path, reading.field)
        except Unusable as error:
            if path == source:
                raise InputError(f"{path}: {error.reason}. Save it as UTF-8.") from error
            reading.warn(f"Skipped {path}: {error.reason}.")


def _file(path: Path, field: str) -> Iterator[str]:
    try:
        with path.open("rb") as file:
            opening = file.read(4)
        gzipped = opening.startswith(b"\x1f\x8b")
        if opening == b"PAR1":
            yield from _parquet(path, field)
        elif gzipped or path.stat().st_size > MAX_BYTES:
            yield from _lines(path, field, gzipped)
        else:
            yield from _text_or_json(path, field)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _text_or_json(path: Path, field: str) -> Iterator[str]:
    text = read_text(path)
    if text.strip() and json_values.is_meant_as_json(text, path.name):
        for item in json_values.items(text, str(path)):
            yield _text(item.value, field, f"{path}, line {item.line}")
    else:
        yield text


def _lines(path: Path, field: str, gzipped: bool) -> Iterator[str]:
    """Stream a large or compressed file, which has to be JSON Lines in UTF-8."""
    with gzip.open(path) if gzipped else path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES), b""), 1):
            try:
                record = json.loads(line) if line.strip() else {field: ""}
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{path}, line {number}: broken JSON. A file that is compressed, or over {MAX_BYTES >> 20} MiB, "
                    "must be JSON Lines."
                ) from error
            yield _text(record, field, f"{path}, line {number}")


def _text(record: Any, field: str, place: str) -> str:
    if isinstance(record, Mapping) and field in record and isinstance(record[field], str | None):
        return record[field] or ""
    keys = f" It has {', '.join(map(str, list(record)[:12]))}." if isinstance(record, Mapping) else ""
    raise InputError(f"{place}: there is no text in a field named {field!r}.{keys} Choose one with --field.")


def _require(module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"Reading {purpose} needs {module}. Install hybridmem's `data` extra.")


def _parquet(path: Path, field: str) -> Iterator[str]:
    _require("pyarrow", "Parquet")
    from pyarrow import ArrowException, parquet

    try:
        file = parquet.ParquetFile(path)
        _text(dict.fromkeys(file.schema_arrow.names), field, str(path))
        for batch in file.iter_batches(batch_size=64, columns=[field]):
            yield from (_text(record, field, str(path)) for record in batch.to_pylist())
    except ArrowException as error:
        raise InputError(f"{path} is not a whole Parquet file ({error}).") from error


def _hub(name: str, reading: Reading) -> Iterator[str]:
    _require("datasets", "a hub data set")
    import datasets

    try:
        for record in datasets.load_dataset(name, reading.subset, split=reading.split, streaming=True):
            yield _text(record, reading.field, HUB + name)
    except InputError:
        raise
    except Exception as error:  # The errors of datasets and of the hub share no base class.
        raise InputError(f"Cannot read {HUB}{name}: {' '.join(str(error).split())[:300]}") from error
