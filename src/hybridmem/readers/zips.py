"""A zip, read as the folder that it would unpack to. Nothing is written to disk."""

import io
import stat
import zipfile
from collections import defaultdict
from functools import partial
from pathlib import Path, PurePosixPath

from hybridmem.errors import InputError
from hybridmem.progress import Progress
from hybridmem.readers import decoding, folders
from hybridmem.readers.folders import Entry
from hybridmem.readers.reading import Reading, Unusable
from hybridmem.records import clean_text

MAGIC_BYTES = 4
# Chats shrink about tenfold. Only a file made to exhaust memory is both large and this repetitive.
MAX_RATIO, _ANY_RATIO_BYTES = 200, 1 << 26


def is_zip(content: bytes) -> bool:
    return content.startswith((b"PK\3\4", b"PK\5\6"))


def read(file: Path | bytes, name: str, progress: Progress) -> Reading:
    try:
        archive = zipfile.ZipFile(io.BytesIO(file) if isinstance(file, bytes) else file)
    except Exception as error:  # zipfile lets the errors of struct and of codecs through.
        raise InputError(f"{name} is a damaged zip ({error}). Download it again.") from error
    with archive:
        members = archive.infolist()
        if {"[Content_Types].xml", "mimetype"} & {member.filename for member in members}:
            raise Unusable(name, "unrecognised format: an office document or an e-book", "Save it as plain text.")
        unzipped, zipped = (sum(getattr(one, size) for one in members) for size in ("file_size", "compress_size"))
        if unzipped > max(_ANY_RATIO_BYTES, MAX_RATIO * zipped):
            raise InputError(f"{name} unzips to {unzipped >> 20:,} MiB, over the limit of {MAX_RATIO} times its size.")
        tree: dict[PurePosixPath, dict[str, Entry | str | None]] = defaultdict(dict)
        for member in members:
            parts = [part for part in clean_text(member.filename).replace("\\", "/").split("/") if part.strip(".")]
            path = PurePosixPath(*parts[: folders.MAX_DEPTH + 2])
            for folder in path.parents[:-1]:
                tree[folder.parent][folder.name] = None
            if parts and not member.is_dir():
                entry = Entry(path, member.file_size, partial(_load, archive, member, f"{name}/{path}"))
                is_link = stat.S_ISLNK(member.external_attr >> 16)
                tree[path.parent].setdefault(path.name, "a symbolic link" if is_link else entry)
        return folders.read(lambda folder: tree[folder].items(), name, progress)


def _load(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, first: int | None) -> bytes:
    decoding.check_size(first or member.file_size, name)
    try:
        with archive.open(member) as file:
            # With a size, no more is inflated than the entry declared.
            return file.read(first or member.file_size + 1)
    except Exception as error:  # Each way of compressing has its own errors.
        raise InputError(f"Cannot unzip {name}: {error}.") from error
