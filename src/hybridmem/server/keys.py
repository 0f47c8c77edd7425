"""API keys, and the memories that each opens."""

import secrets
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import yaml

from hybridmem.errors import InputError
from hybridmem.readers.decoding import read_text

Keys = Mapping[str, Sequence[str]]
"""For each key, names of memories, in which * stands for anything."""


def load(file: Path | None, master: str | None) -> Keys:
    """Load the keys. `master` opens every memory."""
    return (_read(file) if file else {}) | ({master: ["*"]} if master else {})


def granted(keys: Keys, given: str) -> Sequence[str] | None:
    """Find what a key opens, or None. Every key is compared, so the time taken tells nothing of them."""
    found = [names for key, names in keys.items() if secrets.compare_digest(given.encode(), key.encode())]
    return found[0] if found else None


def opens(names: Sequence[str], memory: str) -> bool:
    return any(fnmatchcase(memory, name) for name in names)


def _read(file: Path) -> dict[str, Sequence[str]]:
    """Read the file of keys. No error quotes it, since it is secret."""
    try:
        # As nodes, so that 007 and `no` stay as written, and a key that is given twice shows.
        root = yaml.compose(read_text(file).expandtabs(2), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{file} is not valid YAML or JSON. Put any name that begins with * in quotes.") from None
    if not isinstance(root, yaml.MappingNode) or not root.value:
        raise InputError(f"{file} must give each key its memories, as in `KEY: [ada, team-*]`.")
    keys: dict[str, Sequence[str]] = {}
    for key, value in root.value:
        where = f"{file}, line {key.start_mark.line + 1}"
        names = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(node, yaml.ScalarNode) and node.value for node in (key, *names)):
            raise InputError(f"{where}: expected a key, and a memory's name or a list of them.")
        if key.value in keys or not all("!" <= character <= "~" for character in key.value):
            raise InputError(f"{where}: a key must be given once, in ASCII with no spaces.")
        keys[key.value] = [node.value for node in names]
    return keys
