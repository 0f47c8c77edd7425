"""Bytes to text, however the file was saved."""

import codecs
import re
from pathlib import Path

from hybridmem.errors import InputError
from hybridmem.records import clean_text

MAX_BYTES = 256 << 20

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            # A pipe has no size to ask for, so the read is bounded too.
            content = None if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES + 1)
    except IsADirectoryError as error:
        raise InputError(f"{path} is a folder. Name the files in it.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if content is None or len(content) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Split it.")
    try:
        text = content.decode(_encoding(content))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not text, or is damaged at byte {error.start}. Save it as UTF-8.") from error
    if content.startswith(b"%PDF-") or "\0" in text or len(_CONTROL.findall(text[:4096])) > 2 + len(text[:4096]) // 50:
        raise InputError(f"{path} is not text. Convert it to plain text or OpenAI-style messages.")
    # Joined files carry a mark at each seam, and DOS editors end a file with Ctrl-Z.
    return clean_text(text.replace("\ufeff", "").removesuffix("\x1a"))


def _encoding(content: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    even, odd = content[0:4096:2], content[1:4096:2]
    if odd.count(0) > len(odd) / 2 and even.count(0) < len(even) / 8:
        return "utf-16-le"
    if even.count(0) > len(even) / 2 and odd.count(0) < len(odd) / 8:
        return "utf-16-be"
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
