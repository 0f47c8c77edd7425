"""Markdown, which stays as written bar its front matter and embedded files, and HTML, which becomes Markdown."""

import re
from contextlib import suppress
from typing import Any

import yaml

from hybridmem.errors import InputError
from hybridmem.readers.reading import when

_FRONT_MATTER = re.compile(r"---[ \t]*\n([\w-]+:.{0,20000}?)\n(?:---|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_EMBEDDED = re.compile(
    r"""!\[[^\[\]\n]*+\]\(<?data:[^()]*+\) | <img\b[^<>]*?["']data:[^<>]*+> | ^\[[^\[\]\n]*+\]:\s*<?data:\S*""",
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_PAGE = re.compile(r"<!doctype html|<html\b", re.IGNORECASE)
_MAX_HTML_CHARACTERS = 1 << 24


def read(text: str, name: str) -> tuple[str, str | None]:
    """The text, and its date if it gives one. Plain text passes through."""
    if _PAGE.match(text):
        return from_html(text, name), None
    date = None
    if front := _FRONT_MATTER.match(text):
        text = text[front.end() :]
        with suppress(yaml.YAMLError, ValueError, RecursionError):
            line = re.search(r"^date:(.{1,60})$", front[1], re.MULTILINE | re.IGNORECASE)
            date = line and when(yaml.safe_load(line[1]))
    return _EMBEDDED.sub("", text).strip(), date


def from_html(html: str, name: str) -> str:
    from markdownify import markdownify

    if len(html) > _MAX_HTML_CHARACTERS:
        raise InputError(f"{name} is over the limit of {_MAX_HTML_CHARACTERS:,} characters of HTML. Split it.")
    try:
        options: dict[str, Any] = {
            "escape_asterisks": False,
            "escape_underscores": False,
            "heading_style": "atx",
            "bullets": "-",
        }
        return markdownify(html, strip=["img", "button", "svg"], **options).strip()
    except Exception as error:  # The parser has no error class of its own, and recurses on nesting.
        raise InputError(f"{name}: its HTML is broken or nested too deeply.") from error
