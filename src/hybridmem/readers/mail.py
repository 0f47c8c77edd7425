"""A mail, or an mbox of them. Each is a dated document whose lines carry the sender's name."""

import re
from collections.abc import Iterator
from datetime import datetime
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import parsedate_to_datetime
from itertools import chain, pairwise

from hybridmem.host.progress import Progress
from hybridmem.readers import dates, days, decoding, markup
from hybridmem.readers.reading import Reading, document, label, library
from hybridmem.records import Skipped, clean_text
from hybridmem.wrapping import unwrap

_HEADERS = re.compile(r"(?:From \S+ .*\n)?((?:[!-9;-~]++:.*+(?:\n[ \t].*+)*+(?:\n|$))++)")
_OF_A_MAILER = {"message-id", "mime-version", "received", "return-path", "delivered-to", "content-type"}
# A line of a body may begin with "From " too, but is not followed by a time and then a header.
_SEPARATOR = re.compile(rb"(?<![^\r\n])From \S+ [^\r\n]{0,60}\d:\d\d[^\r\n]*+[\r\n]++(?=[!-9;-~]+:)")
# Relays and editors pad lines. The parser would then not know the transfer encoding, or a soft line break.
_PADDING = re.compile(rb"(?<=\S)[ \t]++(?=\r?\n)")


def recognises(opening: str, name: str) -> bool:
    """Tell mail from a note that begins with "From:" and "Date:", by its addresses and a mail program's headers."""
    headers = _HEADERS.match(opening)
    if not headers:
        return False
    fields = {key.lower(): value for key, value in re.findall(r"^(\S+?):(.*)", headers[1], re.MULTILINE)}
    if "from" not in fields:
        # A server's own headers may be longer than the opening.
        return bool({"received", "delivered-to"} & fields.keys()) and len(_OF_A_MAILER & fields.keys()) > 1
    named = name.lower().endswith((".eml", ".mbox")) or opening.startswith("From ")
    return named or bool(_OF_A_MAILER & fields.keys()) or ("@" in fields["from"] and "date" in fields)


def read(content: bytes, name: str, progress: Progress, encoding: str | None) -> Reading:
    if b"\0" in content[:8]:
        # A mail is never UTF-16 on the wire, but an editor may have saved it so.
        content = decoding.decode(content, name, encoding).encode()
    content = content.removeprefix(b"\xef\xbb\xbf").lstrip()
    content = content if b"\n" in content else content.replace(b"\r", b"\n")
    if not _SEPARATOR.match(content):
        return _read_one(content, name, encoding)
    reading = Reading()
    # The standard library's `mailbox` can only open a path, and this may come from a zip or a pipe.
    starts = [separator.start() for separator in _SEPARATOR.finditer(content)]
    for number, (start, end) in enumerate(pairwise([*starts, len(content)]), 1):
        progress(f"Reading the mails of {name}", start, len(content))
        message = re.sub(rb"(?m)^>(>*From )", rb"\1", content[start:end])
        with reading.skipping(f"{name}#{number}"):
            reading.add(_read_one(message, f"{name}#{number}", encoding))
    reading.oldest_first()
    return reading


def _read_one(content: bytes, name: str, encoding: str | None) -> Reading:
    reading = Reading()
    with library(name, "a mail"):
        message = message_from_bytes(_PADDING.sub(b"", content), policy=policy.default)
        body = "\n".join(_texts(message, name, encoding, reading))
        senders = message["from"].addresses if message["from"] else ()
        sender = label(_header(senders[0].display_name or senders[0].addr_spec, name, encoding)) if senders else ""
        subject = _header(message["subject"] or "", name, encoding)
        written = next((value for key, value in message.raw_items() if key.lower() == "date"), "")
    try:
        time: datetime | None = parsedate_to_datetime(written)
    except (ValueError, OverflowError):
        time = dates.parse(written, name, reading.warnings)
    lines = []
    for line in days.nonblank_lines(f"{subject}\n{unwrap(body)}"):
        # What is quoted was said by someone else.
        lines.append(f"{sender}: {line}" if sender and line[0] != ">" else line)
    reading.add(document(name, "\n".join(lines), time, speakers=(sender,) if sender else ()))
    return reading


def _header(value: str, name: str, encoding: str | None) -> str:
    """Read a header. The parser hands back the bytes of a raw accent as surrogates."""
    return decoding.decode(value.encode("utf-8", "surrogateescape"), name, encoding)


def _texts(part: EmailMessage, name: str, encoding: str | None, reading: Reading) -> Iterator[str]:
    kind = part.get_content_type()
    payload = part.get_payload(decode=True)
    if part.is_attachment() or kind == "message/rfc822":
        reading.add(Skipped(f"{name}/{label(part.get_filename() or kind)}", "an attachment"))
    elif part.is_multipart():
        parts = [list(_texts(child, name, encoding, reading)) for child in part.iter_parts()]  # type: ignore[arg-type]
        # Alternatives come plainest first, but some mailers leave that one empty.
        yield from next(filter(None, parts), []) if kind == "multipart/alternative" else chain(*parts)
    elif kind in ("text/plain", "text/html") and isinstance(payload, bytes):
        text = decoding.decode(payload, name, encoding, reading.warnings, part.get_content_charset(""))
        text = markup.from_html(text, name) if kind == "text/html" else clean_text(text).strip()
        if text:
            yield text + "\n"
