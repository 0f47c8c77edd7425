"""JSON and JSON Lines."""

import json
import re
from pathlib import Path
from typing import Any

from hybridmem.errors import InputError

_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
# Between values there may also be comment lines, and the fence of a block that was copied from Markdown.
_SPACE = re.compile(r"(?:\s|(?:#|//|```)[^\n]*+)*+")


def is_meant_as_json(text: str, path: Path) -> bool:
    """Prose may begin with a bracket too, but not with a key. Markdown may begin with a heading and some JSON."""
    start = space.end() if (space := _SPACE.match(text)) else 0
    if _OPENING.match(text) or (path.suffix.lower() in (".json", ".jsonl") and text.startswith(("[", "{"), start)):
        return True
    ending = text[-200:].rstrip().removesuffix("```").rstrip()
    return bool(_OPENING.match(text, start)) and ending.endswith(("]", "}")) and '"role"' in text[start : start + 4096]


def parse(text: str, source: str) -> list[tuple[int, Any]]:
    """Each top-level value, with the line on which it starts."""
    decoder, values = json.JSONDecoder(strict=False), []
    line, counted, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line, counted = line + text.count("\n", counted, space.end()), space.end()
        try:
            value, end = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise InputError(f"{source}, {where}: broken JSON ({error.msg.removesuffix(' at')}).") from error
        except (RecursionError, ValueError) as error:
            raise InputError(f"{source}, line {line}: the JSON is nested too deeply or holds a huge number.") from error
        values.append((line, value))
    return values
