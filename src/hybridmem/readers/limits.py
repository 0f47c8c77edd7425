"""How much is read. Sizes and counts are checked before the content is loaded."""

from hybridmem.errors import InputError
from hybridmem.records import MAX_EPISODE_CHARACTERS

MAX_BYTES = 1 << 30
"""Of a file that holds many episodes, or mostly pictures."""
MAX_TEXT_BYTES = 1 << 25
"""Of the text or markup that makes one episode. One emoji makes Python hold it in four times the space."""
MAX_RTF_BYTES = 15 << 20
"""Its parser is slow, so it is given no more than an episode can hold."""
MAX_CODE_BYTES = 1 << 20
MAX_FOLDER_BYTES = 4 << 30
MAX_FILES = 500_000
MAX_DEPTH = 64
MAX_PAGES = 10_000
MAX_OPEN_TAGS = 10_000
# Chats shrink about tenfold. Only a file made to exhaust memory is both large and this repetitive.
MAX_RATIO = 200
ANY_RATIO_BYTES = 1 << 26


def check(count: int, limit: int, name: str, unit: str = "bytes") -> None:
    if count > limit:
        most = f"{limit >> 20:,} MiB" if unit == "bytes" else f"{limit:,} {unit}"
        raise InputError(f"{name} is over the limit of {most}. Learn it in parts.")


def check_length(characters: int, name: str) -> None:
    check(characters, MAX_EPISODE_CHARACTERS, name, "characters")
