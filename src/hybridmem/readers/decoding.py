"""Bytes to text, however the file was saved."""

import codecs
import io
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from hybridmem.errors import InputError
from hybridmem.readers.limits import MAX_BYTES, check
from hybridmem.readers.reading import Unusable
from hybridmem.records import clean_text

SNIFFED = 4096
NOT_TEXT = "it is not text"
REMEDY = "Save it as UTF-8. Or name its encoding, as in --encoding utf-16-le."
# UTF-32's mark begins with UTF-16's.
MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_bytes(file: BinaryIO, name: str, limit: int = MAX_BYTES, opening: bytes = b"") -> bytes:
    """Read to the end or to the limit, since a pipe has no size to ask for."""
    content = io.BytesIO()
    content.write(opening)
    for piece in iter(lambda: file.read(1 << 20), b""):
        check(content.tell() + len(piece), limit, name)
        content.write(piece)
    return content.getvalue()


def read_file(path: Path, first: int | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            if first:
                return file.read(first)
            check(path.stat().st_size, MAX_BYTES, str(path))
            return read_bytes(file, str(path))
    except IsADirectoryError as error:
        raise InputError(f"{path} is a folder. Name the files in it.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    return clean_text(decode(read_file(path), str(path)))


def codec(encoding: str) -> str:
    try:
        # This also rules out codecs that are not for text, such as base64.
        "a".encode(encoding)
        return codecs.lookup(encoding).name
    except (LookupError, ValueError) as error:
        raise InputError(f"Unknown encoding {encoding!r}. Give one such as utf-8, cp1250 or shift_jis.") from error


def decode(
    content: bytes, name: str, encoding: str | None = None, warnings: list[str] | None = None, declared: str = ""
) -> str:
    """Decode by the user's `encoding` or the file's `declared` one, or else by chardet's guess, with a warning."""
    used = _known_encoding(content, encoding, declared)
    if used is None:
        import chardet

        used = chardet.detect(content, prefer_superset=True)["encoding"]
        if warnings is not None:
            warnings.append(f"{name} is not UTF-8, and was read as {used}. Its letters may be wrong. {REMEDY}")
    if used is None:
        raise Unusable(name, NOT_TEXT, REMEDY)
    try:
        text = content.decode(used)
    except UnicodeDecodeError as error:
        raise Unusable(name, f"it is not {used}, or is damaged at byte {error.start}", REMEDY) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Unusable(name, f"{NOT_TEXT}: line {line} holds a NUL", REMEDY)
    # Joined files carry a mark at each seam, and DOS editors end a file with Ctrl-Z.
    return text.replace("\ufeff", "").removesuffix("\x1a")


def _known_encoding(content: bytes, encoding: str | None, declared: str) -> str | None:
    """Settle what needs no guess. Training has no chardet, and a folder may mix UTF-8 with a named encoding."""
    for mark, marked in MARKS.items():
        if content.startswith(mark):
            return marked
    # ASCII is no sign of UTF-8: all of ISO 2022 and much of UTF-16 is ASCII too.
    for candidate in (encoding, declared, "utf-8") if content.isascii() else ("utf-8", encoding, declared):
        with suppress(LookupError, ValueError):
            if candidate and "\0" not in content.decode(candidate):
                return candidate
    return encoding
