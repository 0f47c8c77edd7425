"""Tells one file's format, and gives it to that format's reader."""

import re
from dataclasses import dataclass, field
from pathlib import PurePath

from hybridmem import texts
from hybridmem.host.progress import Progress, silent
from hybridmem.readers import (
    assistants,
    chats,
    decoding,
    documents,
    json_values,
    limits,
    mail,
    markup,
    messengers,
    subtitles,
    transcripts,
)
from hybridmem.readers.reading import Reading, Unusable, document
from hybridmem.records import clean_text

_RTF = "{\\rtf"


@dataclass(frozen=True)
class Context:
    """What is known of a file from outside it."""

    progress: Progress = silent
    encoding: str | None = None
    in_tree: bool = False
    path: str = ""
    """Where it stands in its folder."""
    people: dict[str, str] = field(default_factory=dict)
    """The names of a Slack workspace's members, by id."""
    zips: int = 0
    """How many zips it is inside."""


def read(content: bytes, name: str, context: Context) -> Reading:
    if documents.is_pdf(content):
        return documents.read_pdf(content, name, context.progress)
    # Each part of a mail has an encoding of its own.
    if not (context.in_tree or is_code(name)) and mail.recognises(_outline(content), name):
        return mail.read(content, name, context.progress, context.encoding)
    check_is_text(content[: decoding.SNIFFED], name, context)
    warnings: list[str] = []
    # What was saved from a terminal has its colours.
    text = re.sub("\x1b\\[[0-9;]*m", "", decoding.decode(content, name, context.encoding, warnings))
    reading = _read_text(clean_text(text).strip(), name, context)
    reading.warnings[:0] = warnings
    return reading


def _read_text(text: str, name: str, context: Context) -> Reading:
    """Read a text file. In a source tree, all but prose is code, since the chats and pages in it are fixtures."""
    suffix = PurePath(name.lower()).suffix[1:]
    if context.in_tree and suffix == "ipynb":
        return documents.read_notebook(text, name)
    if not context.in_tree and json_values.is_meant_as_json(text, name):
        return chats.read(text, name, context.progress, context.people)
    if not context.in_tree and subtitles.recognises(text):
        return subtitles.read(text, name)
    if text.startswith(_RTF):
        return documents.read_rtf(text, name)
    if is_code(name) or (context.in_tree and suffix not in texts.load("trees")["prose"].split()):
        return Reading([document(name, text, code=True, title=clean_text(context.path or PurePath(name).name))])
    if not context.in_tree and transcripts.recognises(text):
        return transcripts.read(text, name)
    table = messengers.read_discord_table(text, name)
    if table:
        return table
    if markup.is_page(text, name):
        page = markup.parse(text, name)
        chat = assistants.read_gemini_page(page, name) or messengers.read_discord_page(page, name)
        return chat or Reading([document(name, markup.page_text(page, name))])
    return markup.read(text, name)


def is_zip(opening: bytes) -> bool:
    return opening.startswith((b"PK\3\4", b"PK\5\6"))


def is_code(name: str) -> bool:
    path = PurePath(name.lower())
    known = texts.load("trees")
    return path.suffix[1:] in known["code"].split() or path.name in known["projects"].split()


def check_is_text(opening: bytes, name: str, context: Context) -> None:
    """Refuse a picture or a film by its opening. Text has next to none of the bytes 1 to 8."""
    if context.encoding or opening.startswith(tuple(decoding.MARKS)) or documents.is_pdf(opening):
        return
    if len(re.findall(b"[\1-\x08]|\0{8}", opening)) > 1 + len(opening) // 100:
        raise Unusable(name, decoding.NOT_TEXT, decoding.REMEDY)


def size_limit(opening: bytes, name: str) -> int:
    """Give the limit for a file that opens in this way. One that holds many episodes may be larger."""
    text = _outline(opening)
    is_export = json_values.is_meant_as_json(text + "]", name) or transcripts.recognises(text)
    if is_export or mail.recognises(text, name) or documents.is_pdf(opening) or is_zip(opening):
        return limits.MAX_BYTES
    return limits.MAX_RTF_BYTES if text.startswith(_RTF) else limits.MAX_TEXT_BYTES


def _outline(content: bytes) -> str:
    """Take the ASCII of a file's opening, which is enough to tell its format in any encoding."""
    return clean_text(content[: decoding.SNIFFED].replace(b"\0", b"").decode("ascii", "ignore")).lstrip()
