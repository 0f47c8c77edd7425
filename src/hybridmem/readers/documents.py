"""PDF, RTF, notebooks, DOCX, XLSX and EPUB. Each is one document."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from threading import Lock
from typing import Any
from urllib.parse import unquote
from warnings import catch_warnings
from xml.etree import ElementTree
from zipfile import ZipFile

from hybridmem.host.progress import Progress
from hybridmem.readers import decoding, limits, markup
from hybridmem.readers.reading import Reading, Unusable, document, label, library
from hybridmem.records import Skipped, clean_text
from hybridmem.wrapping import unwrap

# PDFium is not safe to call from two threads.
_PDFIUM = Lock()
_CONTAINER = "META-INF/container.xml"
_ENCRYPTION = "META-INF/encryption.xml"
_MARKUP = (".xml", ".rels", ".opf", ".xhtml", ".html", ".htm")
# XHTML may close any tag at once. To an HTML parser, <title/> or <script/> would swallow the rest of the chapter.
_EMPTY_TAG = re.compile(r"<(?!br\b)([a-z][\w:]*+)([^<>]*)(?<=/)>")


def is_pdf(opening: bytes) -> bool:
    return opening[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-")


def read_pdf(content: bytes, name: str, progress: Progress) -> Reading:
    with _PDFIUM, library(name, "a PDF"):
        pages = list(_pdf_pages(content, name, progress))
    blank = [str(number) for number, text in enumerate(pages, 1) if not text]
    if len(blank) == len(pages):
        raise Unusable(name, "it has no text, as in a scan", "Run OCR on it first.")
    skipped = [Skipped(f"{name}, page {', '.join(blank)}", "no text, as in a scan")] if blank else []
    return Reading([document(name, unwrap("\n".join(filter(None, pages))))], skipped)


def _pdf_pages(content: bytes, name: str, progress: Progress) -> Iterator[str]:
    import pypdfium2

    characters = 0
    with closing(pypdfium2.PdfDocument(content)) as pdf:
        limits.check(len(pdf), limits.MAX_PAGES, name, "pages")
        for number in range(len(pdf)):
            progress(f"Reading the pages of {name}", number, len(pdf))
            with closing(pdf[number]) as page:
                text = clean_text(page.get_textpage().get_text_range())
            characters += len(text)
            limits.check_length(characters, name)
            # These stand for a hyphen that broke a word at the end of a line.
            yield re.sub("[\0\x02\ufffe]", "", text).strip()


def read_rtf(text: str, name: str) -> Reading:
    from striprtf.striprtf import rtf_to_text

    with library(name, "RTF"):
        # RTF spells an emoji as the two halves of a surrogate pair.
        text = rtf_to_text(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return Reading([document(name, text.replace("\0", ""))])


def read_notebook(text: str, name: str) -> Reading:
    """Read its Markdown, and its code in fences. Outputs are left out, as tool results are from chats."""
    blocks = []
    with library(name, "a notebook"):
        import nbformat

        # `nbformat.reads` would validate too, which is slow and logs faults that do not matter here.
        for cell in nbformat.convert(nbformat.reader.reads(text), 4).cells:
            source = cell.source.strip()
            if source:
                blocks.append(f"```\n{source}\n```" if cell.cell_type == "code" else source)
    return Reading([document(name, markup.EMBEDDED.sub("", "\n\n".join(blocks)))])


def is_package(zipped: ZipFile) -> bool:
    """Tell a document that is a zip of markup from a zip of files."""
    return not {"[Content_Types].xml", "mimetype", _CONTAINER}.isdisjoint(zipped.namelist())


def read_package(zipped: ZipFile, name: str) -> Reading:
    size = sum(part.file_size for part in zipped.infolist() if part.filename.lower().endswith(_MARKUP))
    limits.check(size, limits.MAX_TEXT_BYTES, f"The markup of {name}")
    for part, kind, read in [(_CONTAINER, "an EPUB", _epub), ("word/", "a DOCX", _docx), ("xl/", "an XLSX", _xlsx)]:
        if any(member.startswith(part) for member in zipped.namelist()):
            with library(name, kind):
                return read(zipped, name)
    raise Unusable(name, "unrecognised format: an office document that is not DOCX or XLSX", "Save it as PDF or text.")


def _docx(zipped: ZipFile, name: str) -> Reading:
    import mammoth

    html = mammoth.convert_to_html(zipped.fp, convert_image=lambda image: []).value
    return Reading([document(name, markup.from_html(html, name))])


def _xlsx(zipped: ZipFile, name: str) -> Reading:
    """Read each sheet that is shown, under its name, with a line for each row."""
    import openpyxl

    lines = []
    skipped = []
    characters = 0
    # It warns of styles and extensions that it would not save.
    with catch_warnings(action="ignore"):
        values = openpyxl.load_workbook(zipped.fp, read_only=True, data_only=True)
        formulas = openpyxl.load_workbook(zipped.fp, read_only=True)
        for sheet in values.worksheets:
            if sheet.sheet_state != "visible":
                skipped.append(Skipped(f"{name}#{label(sheet.title)}", "a hidden sheet"))
                continue
            heading = f"\n# {sheet.title}\n\n"
            for row in _rows(sheet, formulas[sheet.title]):
                characters += len(row)
                limits.check_length(characters, name)
                lines.append(heading + row)
                heading = ""
    return Reading([document(name, "\n".join(lines))], skipped)


def _rows(values: Any, formulas: Any) -> Iterator[str]:
    # Some writers declare a wrong size, and rows outside it would be lost.
    values.reset_dimensions()
    formulas.reset_dimensions()
    for row, written in zip(values.iter_rows(), formulas.iter_rows(), strict=True):
        # A script's workbook has formulas that were never computed.
        cells = [_shown(formula if cell.value is None else cell) for cell, formula in zip(row, written, strict=True)]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield f"| {' | '.join(cells)} |"


def _shown(cell: Any) -> str:
    """Write a cell's whole value. Its format counts only where it changes the meaning, as in 15% or 0042."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return " ".join(str(getattr(value, "text", value)).split())
    if cell.number_format.endswith("0%"):
        return f"{100 * value:.15g}%"
    digits = f"{value:.15g}" if isinstance(value, float) else str(value)
    return digits.zfill(len(cell.number_format)) if set(cell.number_format) == {"0"} else digits


def _epub(zipped: ZipFile, name: str) -> Reading:
    """Read the chapters in the order of the spine."""

    def load(part: str) -> bytes:
        size = zipped.getinfo(part).file_size
        limits.check(size, limits.MAX_TEXT_BYTES, f"{name}/{part}")
        return zipped.open(part).read(size + 1)

    def elements(part: str, tag: str) -> list[dict[str, str]]:
        return [element.attrib for element in ElementTree.fromstring(load(part)).iterfind(f".//{{*}}{tag}")]

    package = elements(_CONTAINER, "rootfile")[0]["full-path"]
    links = {item["id"]: unquote(item["href"]) for item in elements(package, "item")}
    locked = elements(_ENCRYPTION, "CipherReference") if _ENCRYPTION in zipped.namelist() else []
    chapters = {}
    for item in elements(package, "itemref"):
        part = posixpath.normpath(posixpath.join(posixpath.dirname(package), links[item["idref"]]))
        if any(unquote(lock["URI"]) == part for lock in locked):
            raise Unusable(name, "its text is encrypted (DRM)")
        if part not in chapters:
            html = _EMPTY_TAG.sub(r"<\1\2></\1>", decoding.decode(load(part), f"{name}/{part}"))
            # Every chapter's title tag tends to repeat the book's.
            chapters[part] = markup.from_html(re.sub("<title>[^<]*</title>", "", html), name)
    return Reading([document(name, "\n\n".join(filter(None, chapters.values())))])
