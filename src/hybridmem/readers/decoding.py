"""Bytes to text, however the file was saved."""

import codecs
import io
import re
from pathlib import Path
from typing import BinaryIO

from hybridmem.errors import InputError
from hybridmem.readers.reading import Unusable
from hybridmem.records import clean_text

MAX_BYTES = 1 << 30
SNIFFED = 4096
NOT_TEXT = "it is not text"

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_BYTES >> 20:,} MiB. Split it.")


def read_bytes(file: BinaryIO, name: str) -> bytes:
    """A pipe has no size to ask for, so the reading itself is bounded."""
    content = io.BytesIO()
    while piece := file.read(1 << 20):
        check_size(content.tell() + len(piece), name)
        content.write(piece)
    return content.getvalue()


def read_file(path: Path, first: int | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            if first:
                return file.read(first)
            check_size(path.stat().st_size, str(path))
            return read_bytes(file, str(path))
    except IsADirectoryError as error:
        raise InputError(f"{path} is a folder. Name the files in it.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    return decode(read_file(path), str(path))


def is_binary(content: bytes) -> bool:
    opening = content[:SNIFFED]
    text = opening.decode(_wide_encoding(opening) or "latin-1", "replace")
    return opening.startswith(b"%PDF-") or "\0" in text or len(_CONTROL.findall(text)) > 2 + len(text) // 50


def decode(content: bytes, name: str) -> str:
    try:
        text = "\0" if is_binary(content) else content.decode(_wide_encoding(content) or _encoding(content))
    except UnicodeDecodeError as error:
        raise Unusable(name, f"it is not text, or is damaged at byte {error.start}", "Save it as UTF-8.") from error
    if "\0" in text:
        raise Unusable(name, NOT_TEXT, "Convert it to plain text.")
    # Joined files carry a mark at each seam, and DOS editors end a file with Ctrl-Z.
    return clean_text(text.replace("\ufeff", "").removesuffix("\x1a"))


def _wide_encoding(content: bytes) -> str | None:
    """What a mark or a pattern of zero bytes gives away."""
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    even, odd = content[0:SNIFFED:2], content[1:SNIFFED:2]
    if odd.count(0) > len(odd) / 2 and even.count(0) < len(even) / 8:
        return "utf-16-le"
    if even.count(0) > len(even) / 2 and odd.count(0) < len(odd) / 8:
        return "utf-16-be"
    return None


def _encoding(content: bytes) -> str:
    lenient = content.decode("utf-8", "ignore")
    # Text in a legacy code page almost never forms valid multi-byte sequences, so this is UTF-8, whole or damaged.
    if len(content) - len(lenient.encode()) <= len(lenient.encode()) - len(lenient):
        return "utf-8"
    # Detection is unreliable on a few scattered accents, which nearly always mean Windows-1252.
    if not re.search(rb"[\x81\x8d\x8f\x90\x9d]", content) and len(lenient) > 0.85 * len(content):
        return "cp1252"
    from charset_normalizer import from_bytes

    guess = from_bytes(content[: 1 << 20]).best()
    return guess.encoding if guess else "utf-8"
